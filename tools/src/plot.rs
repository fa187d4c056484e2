//! Draws figures by message size as an SVG file, with both axes logarithmic.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::size_label;

const CHART: (u32, u32) = (760, 460);
const FONT: &str = "sans-serif";
/// More labels than these would touch.
const MOST_TICKS: usize = 12;
/// Where a size of zero goes, as a logarithmic axis has no place for it.
const ZERO_SIZE: f64 = 0.25;
/// These stay apart for the colour-blind.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

/// One line of a plot.
#[derive(Clone, Debug)]
pub struct Series {
    /// What the legend calls it.
    pub name: String,
    /// Sizes in bytes with their figures, in any order. A figure that is not a positive number is left out.
    pub points: Vec<(usize, f64)>,
}

/// Fails unless [`draw`] could write to `path`, and leaves what is there as it is. Call it before a long measurement.
pub fn check_path(path: &Path) -> Result<()> {
    let check = || {
        ensure!(path.extension().is_some_and(|end| end.eq_ignore_ascii_case("svg")), "its name has to end in .svg");
        match File::create_new(path) {
            Ok(_) => fs::remove_file(path)?,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                ensure!(path.is_file(), "something that is not a file has that name");
                File::options().write(true).open(path)?;
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    };
    check().with_context(|| cannot_write(path))
}

/// Writes the plot to `path`, in place of any file that is there.
pub fn draw(path: &Path, title: &str, y_unit: &str, series: &[Series]) -> Result<()> {
    let write = || anyhow::Ok(fs::write(path, render(title, y_unit, series)?)?);
    write().with_context(|| cannot_write(path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write a plot to {path:?}")
}

fn render(title: &str, y_unit: &str, series: &[Series]) -> Result<String> {
    let lines: Vec<_> = series.iter().map(Series::placed).collect();
    let all = || lines.iter().flatten();
    let sizes = span(all().map(|point| point.0)).context("there is no figure above zero")?;
    let figures = span(all().map(|point| point.1)).context("there is no figure above zero")?;
    let figure_ticks = figure_ticks(figures);
    let longest_figure = figure_ticks.iter().map(|&tick| figure_label(tick).len()).max().unwrap_or(0);
    let longest_name = series.iter().map(|each| each.name.chars().count()).max().unwrap_or(0);

    let mut svg = String::new();
    let page = SVGBackend::with_string(&mut svg, (CHART.0 + 50 + 8 * longest_name as u32, CHART.1)).into_drawing_area();
    page.fill(&WHITE)?;
    let (left, right) = page.titled(&printable(title), (FONT, 22))?.split_horizontally(CHART.0);
    let mut chart = ChartBuilder::on(&left)
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(40 + 8 * longest_figure as u32)
        .build_cartesian_2d(axis(size_ticks(sizes)), axis(figure_ticks))?;
    chart
        .configure_mesh()
        .bold_line_style(BLACK.mix(0.12))
        .label_style((FONT, 15))
        .x_desc("Message size")
        .y_desc(printable(y_unit))
        .x_label_formatter(&|&size| size_label(size as usize))
        .y_label_formatter(&|&figure| figure_label(figure))
        .draw()?;
    for (index, (line, each)) in lines.iter().zip(series).enumerate() {
        let colour = COLOURS[index % COLOURS.len()];
        // A second round of the colours has hollow dots.
        let dot = if index < COLOURS.len() { colour.filled() } else { colour.into() };
        chart.draw_series(LineSeries::new(line.iter().copied(), colour.stroke_width(2)))?;
        chart.draw_series(line.iter().map(|&point| Circle::new(point, 4, dot)))?;
        add_to_legend(&right, index, &each.name, dot)?;
    }
    page.present()?;
    drop((chart, left, right, page));
    Ok(svg)
}

/// The legend is beside the chart, where it can hide no line.
fn add_to_legend(area: &DrawingArea<SVGBackend<'_>, Shift>, index: usize, name: &str, dot: ShapeStyle) -> Result<()> {
    let y = 24 + 22 * index as i32;
    area.draw(&PathElement::new([(4, y), (28, y)], dot.stroke_width(2)))?;
    area.draw(&Circle::new((16, y), 4, dot))?;
    Ok(area.draw(&Text::new(printable(name), (34, y - 5), (FONT, 15)))?)
}

impl Series {
    fn placed(&self) -> Vec<(f64, f64)> {
        let shown = self.points.iter().filter(|(_, figure)| figure.is_normal() && *figure > 0.0);
        let mut points: Vec<_> = shown.map(|&(size, figure)| ((size as f64).max(ZERO_SIZE), figure)).collect();
        points.sort_by(|left, right| left.0.total_cmp(&right.0));
        points
    }
}

/// The backend escapes markup, but XML has no escape for a control character.
fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}'), " ")
}

/// A tick is one digit and zeros, which are put in threes.
fn figure_label(tick: f64) -> String {
    if tick >= 1000.0 && tick.is_finite() { figure_label(tick / 1000.0) + ",000" } else { tick.to_string() }
}

fn span(values: impl Iterator<Item = f64>) -> Option<Range<f64>> {
    values.map(|value| value..value).reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))
}

/// An axis from its first tick to its last, with room for the dots there.
fn axis(ticks: Vec<f64>) -> plotters::coord::combinators::WithKeyPoints<LogCoord<f64>> {
    (ticks[0] / 1.15..ticks[ticks.len() - 1] * 1.15).log_scale().with_key_points(ticks)
}

/// Powers of two, the same number of doublings apart.
fn size_ticks(sizes: Range<f64>) -> Vec<f64> {
    let (first, last) = (sizes.start.log2().floor() as i32, sizes.end.log2().ceil() as i32);
    let step = ((last - first) as usize).div_ceil(MOST_TICKS - 1).max(if first < 0 { 2 } else { 1 });
    (first..last + step as i32).step_by(step).map(|power| 2_f64.powi(power)).collect()
}

/// The round numbers that enclose the figures: 1, 2 and 5 of each decade, or only 1 if those would be too many.
fn figure_ticks(figures: Range<f64>) -> Vec<f64> {
    let decades = figures.start.log10().floor() as i32 - 1..=figures.end.log10().ceil() as i32 + 1;
    let enclosing = |digits: &[u8]| {
        // Parsed, since a product such as 5 × 0.00001 would print with a tail.
        let round = decades.clone().flat_map(|power| digits.iter().map(move |digit| format!("{digit}e{power}")));
        let round: Vec<f64> = round.filter_map(|number| number.parse().ok()).collect();
        let first = round.partition_point(|&tick| tick <= figures.start) - 1;
        round[first..=round.partition_point(|&tick| tick < figures.end)].to_vec()
    };
    Some(enclosing(&[1, 2, 5])).filter(|ticks| ticks.len() <= MOST_TICKS).unwrap_or_else(|| enclosing(&[1]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(name: &str, points: &[(usize, f64)]) -> Series {
        Series { name: name.into(), points: points.into() }
    }

    fn texts(svg: &str) -> Vec<String> {
        let document = roxmltree::Document::parse(svg).unwrap();
        let texts = document.descendants().filter(|node| node.has_tag_name("text"));
        texts.map(|node| node.text().unwrap().trim().to_owned()).collect()
    }

    #[test]
    fn markup_stays_text() {
        let markup = "</text><script>a && \"b\" 'é' ]]></script>";
        let svg = render(markup, markup, &[series(markup, &[(8, 1.0)]), series("bell\u{7}\u{0}", &[])]).unwrap();
        assert_eq!(texts(&svg).iter().filter(|text| *text == markup).count(), 3);
        assert!(texts(&svg).contains(&"bell".into()));
    }

    #[test]
    fn the_axes_enclose_the_points_with_round_labels() {
        let texts = texts(&render("", "ns", &[series("a", &[(3000, 0.03), (0, 130.0)])]).unwrap());
        for label in ["0 B", "1 B", "4 KiB", "0.01", "1", "1,000"] {
            assert!(texts.contains(&label.into()), "no {label} in {texts:?}");
        }
        assert_eq!(figure_ticks(82.0..500.0), [50.0, 100.0, 200.0, 500.0]);
        assert_eq!(size_ticks(8.0..8.0), [8.0]);
    }

    #[test]
    fn figures_that_have_no_logarithm_are_left_out() {
        let unfit = [(1, 0.0), (2, -1.0), (3, f64::NAN), (4, f64::INFINITY)];
        assert_eq!(series("a", &[&[(64, 2.0), (8, 1.0)], &unfit[..]].concat()).placed(), [(8.0, 1.0), (64.0, 2.0)]);
        assert!(render("", "", &[series("a", &unfit)]).is_err());
    }

    #[test]
    fn checking_a_path_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let [new, old] = ["new.SVG", "old.svg"].map(|name| folder.path().join(name));
        fs::write(&old, "kept").unwrap();
        check_path(&new).and(check_path(&old)).unwrap();
        assert!(!new.exists());
        assert_eq!(fs::read_to_string(old).unwrap(), "kept");
    }
}
