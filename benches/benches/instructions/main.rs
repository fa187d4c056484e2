//! The work that `benches/instructions` counts under callgrind. Given a device it lists the cases, and given a case too
//! it runs that one.

mod counted;
mod exchange;
mod local;
mod network;

use std::env;

/// A name, and the work to do on a device.
type Case = (&'static str, fn(&str));

fn main() {
    let arguments: Vec<_> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let Some(device) = arguments.first() else { return eprintln!("run this through benches/instructions") };
    let cases = if device == "shm" { local::CASES } else { network::CASES };
    match arguments.get(1) {
        None => cases.iter().for_each(|(name, _)| println!("{name}")),
        Some(wanted) => cases.iter().find(|(name, _)| name == wanted).expect("there is such a case").1(device),
    }
}
