//! Sending without a copy by the simulated devices. A frame is read from their memory only when it arrives.

use super::{Datagram, Port};
use flitwire_core::network::{ZERO_COPY_MEMORY, ZeroCopy};
use flitwire_pkt::Locator;
use std::ops::Range;
use std::sync::{Arc, Mutex};

/// What an engine writes trains to, and a mirror of that for the fabric to read.
#[derive(Clone)]
pub(super) struct TrainMemory {
    written: Vec<u8>,
    mirror: Arc<Mutex<Vec<u8>>>,
}

/// Where a frame that is on its way really is.
#[derive(Clone)]
pub(super) struct Source {
    memory: Arc<Mutex<Vec<u8>>>,
    start: usize,
    /// Once one copy has arrived, the sender cannot know of the other.
    pub is_duplicated: bool,
}

impl Source {
    pub fn plus(&self, offset: usize) -> Self {
        Self { start: self.start + offset, ..self.clone() }
    }

    /// Gives `datagram` the bytes that are there now, and says whether they are new.
    pub fn read_into(&self, datagram: &mut Datagram) -> bool {
        let (memory, sent) = (self.memory.lock().unwrap(), &mut datagram.bytes);
        let present = &memory[self.start..][..sent.len()];
        let is_stale = present != sent;
        assert!(self.is_duplicated || !is_stale, "a frame was overwritten while it was on its way");
        // The header's first word has the connection and the length, but for a byte with the kind.
        assert!(present.get(1..8) == sent.get(1..8), "a frame's place was given to another connection or length");
        sent.copy_from_slice(present);
        is_stale
    }
}

impl ZeroCopy for Port {
    fn serves(&self, _: &Locator) -> bool {
        true
    }

    fn patience(&self) -> u32 {
        self.hardware.zero_copy_after.unwrap_or(u32::MAX)
    }

    fn memory(&mut self) -> Option<&mut [u8]> {
        self.fabric.borrow_mut().train_memories += u64::from(self.trains.is_none());
        let zeroes = || vec![0; ZERO_COPY_MEMORY + 64];
        let memory =
            self.trains.get_or_insert_with(|| TrainMemory { written: zeroes(), mirror: Arc::new(zeroes().into()) });
        let start = memory.written.as_ptr().align_offset(64);
        Some(&mut memory.written[start..][..ZERO_COPY_MEMORY])
    }

    fn transmit_from(&mut self, to: &Locator, train: Range<usize>, stride: usize) -> bool {
        assert!(
            stride <= self.hardware.frame_size && train.len() <= 65_507.min(64 * stride),
            "no socket would take it"
        );
        let memory = self.trains.as_ref().expect("it has been written to").mirror.clone();
        let bytes = self.memory().unwrap()[train.clone()].to_vec();
        memory.lock().unwrap()[train.clone()].copy_from_slice(&bytes);
        let source = Source { memory, start: train.start, is_duplicated: false };
        self.fabric.borrow_mut().transmit_from(self.place, to, (&bytes, stride), &source, &mut *self.gate.borrow_mut())
    }

    fn give_up(&mut self) {
        self.trains = None;
    }
}
