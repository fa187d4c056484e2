//! The arguments that both commands take, and how what was typed is read.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

#[derive(clap::Args, Debug)]
pub struct Options {
    /// How long an endpoint has to answer before it counts as not polling
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = time)]
    pub wait: Duration,
    /// Print JSON, one object a line
    #[arg(long)]
    pub json: bool,
}

pub fn number<T: FromStr<Err: Display>>(text: &str) -> Result<T, String> {
    text.trim().parse().map_err(|error| format!("{error}"))
}

/// A number alone is seconds.
pub fn time(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| humantime::parse_duration(&text).ok());
    time.filter(|time| !time.is_zero()).ok_or_else(|| "use a time above zero, such as 2, 0.5 or 100ms".into())
}
