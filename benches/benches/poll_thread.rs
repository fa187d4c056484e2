//! A message to oneself, directly and through a poll thread: `cargo bench -p flitwire-benches --bench poll_thread`.
//!
//! One iteration posts a receive, sends, takes both completions and checks the message. `line_round_trip` is the least
//! that a question to another core and its answer can cost. That depends on where the two cores are, which a virtual
//! machine changes from moment to moment, so it is timed both before and after.

use core_affinity::CoreId;
use divan::Bencher;
use flitwire::poll_thread::{Core, PollThread};
use flitwire::{Buffer, Direction, Endpoint, Filter, PeerId, Remote, Tag, Token};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;
use std::{mem, thread};

const TAG: Tag = Tag(7);
const LENGTHS: [usize; 2] = [8, 256];
const SAMPLES: u32 = 100;
const ITERATIONS: u32 = 2000;

/// This thread's core, and the other's.
static CORES: LazyLock<Vec<CoreId>> = LazyLock::new(|| core_affinity::get_core_ids().unwrap_or_default());

fn main() {
    if CORES.len() < 2 {
        return eprintln!("these benchmarks need two cores");
    }
    assert!(core_affinity::set_for_current(CORES[0]));
    divan::main();
}

/// With a network device and no local peer, each poll would make a system call.
fn open() -> (Endpoint, PeerId) {
    let builder = Endpoint::builder().remote(Remote::Off).yield_after(Duration::MAX).sleep_after(Duration::MAX);
    let mut endpoint = builder.open().expect("an endpoint opens");
    let own = endpoint.insert(&endpoint.address()).expect("it can reach itself");
    (endpoint, own)
}

/// The two buffers, between operations.
struct Buffers {
    outgoing: Buffer,
    incoming: Buffer,
    number: u64,
}

impl Buffers {
    fn new(length: usize) -> Self {
        Self { outgoing: Buffer::zeroed(length), incoming: Buffer::zeroed(length), number: 0 }
    }

    /// The next message, and the room for it.
    fn take(&mut self) -> (Buffer, Buffer) {
        self.number += 1;
        self.outgoing[..8].copy_from_slice(&self.number.to_le_bytes());
        (mem::take(&mut self.outgoing), mem::take(&mut self.incoming))
    }

    fn put_back(&mut self, direction: Direction, buffer: Buffer, length: usize) {
        assert!(length == buffer.len() && buffer[..8] == self.number.to_le_bytes());
        *if direction == Direction::Send { &mut self.outgoing } else { &mut self.incoming } = buffer;
    }
}

#[divan::bench(args = LENGTHS, sample_count = SAMPLES, sample_size = ITERATIONS)]
fn direct(bencher: Bencher, length: usize) {
    let ((mut endpoint, own), mut buffers) = (open(), Buffers::new(length));
    bencher.bench_local(|| {
        let (message, room) = buffers.take();
        endpoint.receive(Filter::tag(TAG), room, Token(0)).expect("the receive is accepted");
        endpoint.send(own, TAG, message, Token(1)).expect("the send is accepted");
        let mut ended = 0;
        while ended < 2 {
            endpoint.poll(|completion| {
                buffers.put_back(completion.direction, completion.buffer, completion.length);
                ended += 1;
            });
        }
    });
}

#[divan::bench(args = LENGTHS, sample_count = SAMPLES, sample_size = ITERATIONS)]
fn poll_thread(bencher: Bencher, length: usize) {
    let ((endpoint, own), mut buffers) = (open(), Buffers::new(length));
    let thread = PollThread::start(endpoint, Core::Pinned(CORES[1].id)).expect("the core is allowed");
    let mut client = thread.client();
    bencher.bench_local(|| {
        let (message, room) = buffers.take();
        client.receive(Filter::tag(TAG), room, Token(0)).expect("the receive is accepted");
        client.send(own, TAG, message, Token(1)).expect("the send is accepted");
        for _ in 0..2 {
            let outcome = client.wait(Duration::from_secs(10)).expect("both operations end");
            buffers.put_back(outcome.direction, outcome.buffer, outcome.length);
        }
    });
}

#[divan::bench(sample_count = SAMPLES, sample_size = ITERATIONS)]
fn line_round_trip(bencher: Bencher) {
    #[derive(Default)]
    #[repr(align(128))]
    struct Line(AtomicU64);
    const END: u64 = u64::MAX;

    let [Line(question), Line(answer)] = &<[Line; 2]>::default();
    thread::scope(|scope| {
        scope.spawn(|| {
            assert!(core_affinity::set_for_current(CORES[1]));
            let mut last = 0;
            while last != END {
                let asked = question.load(Acquire);
                if mem::replace(&mut last, asked) != asked {
                    answer.store(asked, Release);
                }
            }
        });
        let mut number = 0;
        bencher.bench_local(|| {
            number += 1;
            question.store(number, Release);
            while answer.load(Acquire) != number {}
        });
        question.store(END, Release);
    });
}

#[divan::bench(sample_count = SAMPLES, sample_size = ITERATIONS)]
fn round_trip_again(bencher: Bencher) {
    line_round_trip(bencher);
}
