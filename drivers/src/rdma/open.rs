//! Opens one queue pair for each context of an endpoint.

use super::advice::{self, during};
use super::raw::{Domain, QueuePair};
use super::search::{self, Port};
use super::{Options, Rdma};
use flitwire_hugepages::Policy;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

/// How many queue pairs may be made in vain, beyond one for each that is wanted.
const SPARE_ATTEMPTS: usize = 64;
/// Allows for the queues themselves, which most devices pin too.
const QUEUE_BYTES: usize = 512 << 10;

/// Opens `count` devices whose locators follow each other, on the first port that fits the options.
///
/// # Errors
/// If a library, a device, a privilege or locked memory is lacking. The text says which, and the cure.
pub fn open_run(options: &Options, count: usize) -> io::Result<Vec<Rdma>> {
    let (mut reasons, mut kind) = (Vec::new(), io::ErrorKind::NotFound);
    for (name, port) in search::ports(options)? {
        match port {
            // A failure here is final. Going on to the next port would put the endpoint on another network unasked.
            Ok(port) => return on_port(port, options.pages, count).map_err(during(name)),
            Err(error) => {
                reasons.push(format!("{name}: {error}"));
                kind = if kind == io::ErrorKind::NotFound { error.kind() } else { kind };
            }
        }
    }
    Err(io::Error::new(kind, reasons.join(". ")))
}

/// The locked memory that one context on this port takes.
pub(super) fn locked_bytes(port: &Port) -> usize {
    port.shape.pinned() + QUEUE_BYTES
}

pub(super) fn on_port(port: Port, pages: Policy, count: usize) -> io::Result<Vec<Rdma>> {
    let (needed, port) = (count * locked_bytes(&port), Arc::new(port));
    let failed = |action| move |error| during(action)(advice::on_pinning(error, needed));
    // A key is good on every queue pair of its domain, so stopping one keeps peers out only if it has its own.
    let make = || QueuePair::new(&Domain::new(&port.adapter)?, &port.shape).map(|pair| (pair.number, pair));
    let pairs = numbered_run(count, make).map_err(failed("making a queue pair"))?;
    pairs.into_iter().map(|pair| Rdma::new(&port, pair, pages).map_err(failed("setting up its packets"))).collect()
}

/// The device chooses the numbers, so this goes on making more until `count` of them follow each other. The others
/// are kept until then, or their numbers would only come again.
fn numbered_run<T>(count: usize, mut make: impl FnMut() -> io::Result<(u32, T)>) -> io::Result<Vec<T>> {
    let mut made = BTreeMap::new();
    for _ in 0..2 * count + SPARE_ATTEMPTS {
        let (number, pair) = make()?;
        made.insert(number, pair);
        let first = (0..=number).rev().take_while(|number| made.contains_key(number)).last().unwrap_or(number);
        if (first..).take(count).all(|number| made.contains_key(&number)) {
            return Ok(made.split_off(&first).into_values().take(count).collect());
        }
    }
    Err(io::Error::other(format!("the device gave no {count} numbers in a row; open separate endpoints instead")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(count: usize, mut numbers: impl Iterator<Item = u32>) -> Option<Vec<u32>> {
        numbered_run(count, || Ok(numbers.next().map(|number| (number, number)).unwrap())).ok()
    }

    #[test]
    fn a_run_is_found_among_scattered_numbers() {
        assert_eq!(run(1, 9..), Some(vec![9]));
        assert_eq!(run(3, [0, 1, 20, 7, 5, 6].into_iter()), Some(vec![5, 6, 7]));
        assert_eq!(run(2, (0..).step_by(2)), None);
    }
}
