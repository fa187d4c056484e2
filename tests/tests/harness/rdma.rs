//! Ways over RDMA devices. `FLITWIRE_RDMA_DEVICE` chooses among several.

use super::pair::{Frames, Way};
use super::traffic::udp;
use flitwire::{Remote, Route};

pub fn verbs() -> Way {
    Way::new(udp().remote(Remote::Verbs), Route::Remote)
}

pub fn efa() -> Way {
    Way { frames: Frames::Unordered, ..Way::new(udp().remote(Remote::Efa), Route::Remote) }
}
