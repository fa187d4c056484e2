//! Puts code that works in shared memory under `loom`, with its layout and its constants as they are.
//!
//! Loom's atomics cannot be laid over memory. So each word holds, in place of its value, the number of a twin that
//! loom knows, which is the same through every mapping. The memory has to start as zeros in each execution.

use core::cell::{Cell, RefCell};
use core::ops::Deref;
use core::sync::atomic::Ordering::Relaxed;
use loom::cell::UnsafeCell;
use loom::thread::{Builder, JoinHandle};
use std::boxed::Box;
use std::vec::Vec;

const LINE: usize = 64;
const STACK: usize = 1 << 17;

/// Loom takes the making of a twin for a write, so all are made before any thread starts.
struct Twins<T> {
    all: Vec<T>,
    used: Cell<usize>,
}

impl<T: Default> Twins<T> {
    fn new(count: usize) -> Self {
        Self { all: core::iter::repeat_with(T::default).take(count).collect(), used: Cell::new(0) }
    }
}

struct Memory {
    narrow: Twins<loom::sync::atomic::AtomicU32>,
    wide: Twins<loom::sync::atomic::AtomicU64>,
    /// For plain bytes, by the cache line.
    lines: Vec<UnsafeCell<()>>,
    line_addresses: RefCell<Vec<usize>>,
}

loom::lazy_static! {
    static ref MEMORY: Box<Memory> = Box::new(Memory {
        narrow: Twins::new(32),
        wide: Twins::new(1600),
        lines: Twins::new(600).all,
        line_addresses: RefCell::default(),
    });
}

macro_rules! stand_in {
    ($name:ident, $number:ty, $twins:ident) => {
        /// A word of shared memory, which stands for a loom atomic that starts at zero.
        #[derive(Default)]
        #[repr(transparent)]
        pub struct $name(core::sync::atomic::$name);

        impl $name {
            /// # Safety
            /// As for the atomic in `core`.
            #[allow(unsafe_code)]
            pub unsafe fn from_ptr<'a>(word: *mut $number) -> &'a Self {
                // SAFETY: it has that atomic's layout, and the caller promises the rest.
                unsafe { &*word.cast() }
            }
        }

        impl Deref for $name {
            type Target = loom::sync::atomic::$name;

            fn deref(&self) -> &Self::Target {
                let twins = &MEMORY.$twins;
                if self.0.load(Relaxed) == 0 {
                    twins.used.set(twins.used.get() + 1);
                    self.0.store(twins.used.get() as $number, Relaxed);
                }
                &twins.all[self.0.load(Relaxed) as usize - 1]
            }
        }
    };
}

stand_in!(AtomicU32, u32, narrow);
stand_in!(AtomicU64, u64, wide);

/// Tells loom that plain bytes are being used, so that it fails the model if another thread may be using them too.
pub fn touch(start: *const u8, length: usize) {
    let mut addresses = MEMORY.line_addresses.borrow_mut();
    for line in (start.addr()..start.addr() + length).step_by(LINE).map(|address| address / LINE) {
        let number = addresses.iter().position(|&known| known == line).unwrap_or_else(|| {
            addresses.push(line);
            addresses.len() - 1
        });
        MEMORY.lines[number].with_mut(|_| ());
    }
}

/// Runs `model` in every order that loom tells apart.
pub fn check(model: fn()) {
    let mut builder = loom::model::Builder::new();
    // Filling a ring takes thousands of steps, though with one thread there is nothing to explore in them.
    builder.max_branches = 100_000;
    builder.check(move || {
        touch(core::ptr::null(), 0);
        spawn(model).join().expect("the model ends");
    });
}

/// Starts a thread of a model, with more stack than loom would give it.
pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().stack_size(STACK).spawn(work).expect("loom has room for a thread")
}
