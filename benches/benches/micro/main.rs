//! Micro-benchmarks of Flitwire's parts: `cargo bench -p flitwire-benches`.
//!
//! Each runs in one thread and checks its result. No cache line crosses between cores, so they show what the code
//! costs; `flitwire perf` shows what a message costs.

mod frame;
mod matching;
mod ring;
mod shm;
mod traffic;

fn main() {
    divan::main();
}
