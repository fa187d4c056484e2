//! Seeded runs of the simulator. `SIMULATION_SEEDS=7` replays one, and `SIMULATION_SEEDS=0..100000` runs a range.

use flitwire_tests::simulator;
use std::ops::Range;

const USUAL: Range<u64> = 0..4000;
/// The seeds are dealt out to this many tests, which can run side by side.
const SHARES: u64 = 2;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SIMULATION_SEEDS") else { return USUAL };
    let number = |text: &str| text.trim().parse().expect("SIMULATION_SEEDS is a number, or a range such as 0..1000");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(start, end)| number(start)..number(end))
}

fn check(share: u64) {
    let fails = |&seed: &u64| std::panic::catch_unwind(|| simulator::run(seed)).is_err();
    let replay = |seed| format!("SIMULATION_SEEDS={seed} cargo test -p flitwire-tests --test simulation");
    let failures: Vec<_> = seeds().filter(|seed| seed % SHARES == share).filter(fails).take(5).map(replay).collect();
    assert!(failures.is_empty(), "to replay:\n{}", failures.join("\n"));
}

#[test]
fn even_seeds_keep_to_the_model() {
    check(0);
}

#[test]
fn odd_seeds_keep_to_the_model() {
    check(1);
}
