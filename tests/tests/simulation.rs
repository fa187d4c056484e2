//! Seeded runs of the simulator. `SIMULATION_SEEDS=7` replays one, and `SIMULATION_SEEDS=0..100000` runs a range.

use flitwire_tests::simulator;
use std::ops::Range;

const USUAL: Range<u64> = 0..600;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SIMULATION_SEEDS") else { return USUAL };
    let number = |text: &str| text.trim().parse().expect("SIMULATION_SEEDS is a number, or a range such as 0..1000");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(start, end)| number(start)..number(end))
}

#[test]
fn every_seed_keeps_to_the_model() {
    let fails = |&seed: &u64| std::panic::catch_unwind(|| simulator::run(seed)).is_err();
    let replay = |seed| format!("SIMULATION_SEEDS={seed} cargo test -p flitwire-tests --test simulation");
    let failures: Vec<_> = seeds().filter(fails).take(5).map(replay).collect();
    assert!(failures.is_empty(), "to replay:\n{}", failures.join("\n"));
}
