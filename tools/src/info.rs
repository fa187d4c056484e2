//! `flitwire info`: each device and its limits, or why it cannot be used, and what the machine allows.

use std::io::{self, Write};

use flitwire::{Finding, Survey};
use serde_json::{Map, Value, json};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (survey, out) = (Survey::take(), &mut io::stdout().lock());
    crate::has_reader(if args.json { writeln!(out, "{}", to_json(&survey)) } else { print(out, &survey) }).map(drop)
}

fn print(out: &mut impl Write, survey: &Survey) -> io::Result<()> {
    for (kind, Finding { name, outcome }) in &survey.devices {
        let title = format!("{kind} {}", name.escape_debug());
        match outcome {
            Ok(limits) => {
                writeln!(out, "{}", title.trim_end())?;
                limits.iter().try_for_each(|(name, value)| writeln!(out, "    {name}: {value}"))?;
            }
            Err(reason) => writeln!(out, "{}\n    unusable: {reason}", title.trim_end())?,
        }
    }
    writeln!(out)?;
    survey.machine.iter().try_for_each(|(name, value)| writeln!(out, "{name}: {value}"))
}

fn to_json(survey: &Survey) -> Value {
    let object = |facts: &[(&str, String)]| {
        facts.iter().map(|(name, value)| (name.to_string(), json!(value))).collect::<Map<_, _>>()
    };
    let devices = survey.devices.iter().map(|(kind, Finding { name, outcome })| match outcome {
        Ok(limits) => json!({ "kind": kind, "name": name, "limits": object(limits) }),
        Err(reason) => json!({ "kind": kind, "name": name, "unusable": reason }),
    });
    json!({ "devices": devices.collect::<Vec<_>>(), "machine": object(&survey.machine) })
}
