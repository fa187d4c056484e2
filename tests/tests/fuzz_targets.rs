//! Each fuzz target on seeded noise.

use fastrand::Rng;
use flitwire_tests::fuzzing::{self, Verdict};

/// Runs `target` on `count` inputs of up to `longest` bytes.
fn check(target: fn(&[u8]) -> Verdict, count: u64, longest: usize) {
    let is_refused = |&seed: &u64| {
        let mut random = Rng::with_seed(seed);
        let mut input = vec![0; random.usize(..=longest)];
        random.fill(&mut input);
        std::panic::catch_unwind(|| target(&input)).unwrap_or_else(|_| panic!("seed {seed}")) == Verdict::Refused
    };
    let refused = (0..count).filter(is_refused).count() as u64;
    assert!(refused.min(count - refused) > count / 50, "{refused} of {count} were refused, which shows little");
}

#[test]
fn frames() {
    check(fuzzing::frames, 20_000, 40_000);
}

#[test]
fn addresses() {
    check(fuzzing::addresses, 30_000, 200);
}

#[test]
fn handshakes() {
    check(fuzzing::handshakes, 20_000, 400);
}

#[test]
fn ring() {
    check(fuzzing::ring, 10_000, 600);
}

#[test]
fn records() {
    check(fuzzing::records, 30_000, 500);
}

#[test]
fn conversation() {
    check(fuzzing::conversation, 10_000, 1000);
}

#[test]
fn datagrams() {
    check(fuzzing::datagrams, 3000, 1000);
}
