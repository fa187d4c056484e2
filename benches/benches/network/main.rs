//! Many peers at once: `cargo bench -p flitwire-benches --bench network -- [bottleneck] [idle]`.

mod bottleneck;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../../tests/tests/harness/hosts.rs"]
mod hosts;
mod idle;

use core_affinity::CoreId;

fn main() {
    let Some(&[first, second, ..]) = core_affinity::get_core_ids().as_deref() else {
        return eprintln!("these benchmarks need two cores");
    };
    let names: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, run) in [("idle", idle::run as fn([CoreId; 2])), ("bottleneck", bottleneck::run)] {
        if names.is_empty() || names.iter().any(|chosen| chosen == name) {
            run([first, second]);
        }
    }
}

fn pin(core: CoreId) {
    assert!(core_affinity::set_for_current(core));
}
