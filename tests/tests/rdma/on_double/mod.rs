//! The `efa` driver, as the double sees it from below, and on devices that fail.

/// Makes a test of each function. It runs in a process of its own, since the double's settings and counts are global.
macro_rules! on_double {
    ($($case:ident),+ $(,)?) => {$(
        mod $case {
            #[test]
            #[ignore = "needs the EFA double: tests/run efa"]
            fn double() {
                crate::harness::process::alone(super::$case);
            }
        }
    )+};
}

mod control;
mod copies;
mod devices;
mod driver;
mod queues;

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use flitwire::{Filter, Tag};

/// A pair whose handshake is over, and whose devices have fallen quiet.
fn connected(way: Way) -> Pair {
    let mut pair = Pair::new(way);
    for _ in 0..2 {
        pair.let_arrive();
        pair.turn();
    }
    settle(&mut pair);
    pair
}

fn settle(pair: &mut Pair) {
    for_ticks(3, || pair.poll());
}

/// Passes this many checked messages, all posted at once.
fn stream(pair: &mut Pair, count: u64, length: usize) {
    post(pair, count, length);
    collect(pair, count, length);
}

fn post(pair: &mut Pair, count: u64, length: usize) {
    for number in 0..count {
        pair.receive(Filter::any_tag(), length, number);
        pair.send(Tag(number), length, number);
    }
}

fn collect(pair: &mut Pair, count: u64, length: usize) {
    (0..count).for_each(|number| assert_message(&pair.received(number), length, number));
    pair.finish(count as usize);
}
