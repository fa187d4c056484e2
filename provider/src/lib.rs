//! Flitwire as a libfabric provider. It translates calls and completions, and holds no protocol or matching.
//!
//! `abi` is the C boundary: it turns pointers into values, and stops panics. The rest is safe code, but for the lock
//! that a domain can do without. Each engine lives in a `Context`, which the queues and counters bound to it poll.

mod abi;
mod address_vector;
mod atomic_kinds;
mod completion_queue;
mod context;
mod counter;
mod domain;
mod endpoint;
mod engines;
mod errno;
mod event_queue;
mod lock;
mod meeting;
mod offer;
mod progress_thread;
mod reasons;
mod regions;
mod settings;
mod waiting;

const _: () = assert!(usize::BITS == u64::BITS, "a token holds a pointer, and the bindings are for 64 bits");
