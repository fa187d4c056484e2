//! Which capability bits an endpoint gets, for those that were asked.

use crate::settings::Settings;
use flitwire::{Local, Remote};
use flitwire_fabric_sys::*;

const MESSAGES: u64 = FI_MSG | FI_TAGGED;
const MESSAGE_WAYS: u64 = FI_SEND | FI_RECV;
const ACCESSES: u64 = FI_RMA | FI_ATOMIC;
const ACCESS_WAYS: u64 = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
const TRANSFERS: u64 = MESSAGES | ACCESSES;

pub const REACH: u64 = FI_LOCAL_COMM | FI_REMOTE_COMM;
pub const TRANSMIT: u64 = TRANSFERS | FI_SEND | FI_READ | FI_WRITE | FI_NAMED_RX_CTX;
pub const RECEIVE: u64 = TRANSFERS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_RMA_EVENT | ON_RECEIVES;
const ON_RECEIVES: u64 = FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | FI_SOURCE_ERR;

/// Every bit that works on this type of endpoint with these devices.
pub fn supported(kind: fi_ep_type, settings: &Settings) -> u64 {
    let accesses = if kind == FI_EP_RDM { ACCESSES | ACCESS_WAYS | FI_RMA_EVENT } else { 0 };
    // Peers on one host would each need a queue of the interface, and would still meet only by xdp's slow path.
    let local = if settings.local == Local::Off && settings.remote == Remote::Xdp { 0 } else { FI_LOCAL_COMM };
    let remote = if settings.remote == Remote::Off { 0 } else { FI_REMOTE_COMM };
    MESSAGES | MESSAGE_WAYS | ON_RECEIVES | FI_NAMED_RX_CTX | accesses | local | remote
}

/// `None` if a bit is not supported, or lacks one that it needs.
pub fn granted(mut asked: u64, supported: u64) -> Option<u64> {
    if asked == 0 {
        return Some(supported & !FI_SOURCE_ERR);
    }
    // Open MPI asks for both whatever the job, and a user who names only `shm` has said that it is on one host.
    if asked & REACH == REACH {
        asked &= supported | !FI_REMOTE_COMM;
    }
    let mut caps = if asked & TRANSFERS == 0 { asked | supported & TRANSFERS } else { asked };
    for (transfers, ways) in [(MESSAGES, MESSAGE_WAYS), (ACCESSES, ACCESS_WAYS)] {
        match (caps & transfers, caps & ways) {
            (0, 1..) => return None,
            (1.., 0) => caps |= ways,
            _ => {}
        }
    }
    if caps & FI_RECV != 0 {
        caps |= FI_MULTI_RECV;
    }
    if caps & (FI_REMOTE_READ | FI_REMOTE_WRITE) != 0 {
        caps |= FI_RMA_EVENT;
    }
    if asked & REACH == 0 {
        caps |= supported & REACH;
    }
    (caps & !supported == 0 && caps & (FI_SOURCE | FI_SOURCE_ERR) != FI_SOURCE_ERR).then_some(caps)
}
