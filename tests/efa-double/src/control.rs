//! What a test can set and count.

use crate::adapter::adapter;
use std::ffi::{CStr, c_char};

macro_rules! named_numbers {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $field:ident = $start:expr,)+ }) => {
        $(#[$about])*
        pub struct $name { $($(#[$doc])* pub $field: u64,)+ }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $start,)+ }
            }
        }

        impl $name {
            fn named(&mut self, name: &str) -> &mut u64 {
                match name {
                    $(stringify!($field) => &mut self.$field,)+
                    _ => panic!("the EFA double has no {name:?} among its {}", stringify!($name)),
                }
            }
        }
    };
}

named_numbers! {
    /// What the device is like, and how it misbehaves. A switch is 0 or 1.
    Settings {
        /// Picks the order of deliveries and completions.
        seed = 1,
        /// How many devices there are, named `efa_0` and so on.
        devices = 1,
        /// The capability of RDMA reads.
        read = 1,
        /// The capability of RDMA writes.
        write = 1,
        /// The capability of setting how often a send is tried again when its receiver is not ready.
        rnr_retry = 1,
        /// That count until it is set. 7 is for ever; `SRD.txt` describes a device with 0.
        default_rnr_retry = 7,
        /// The capability of reporting the GID of an unknown sender.
        source_gid = 1,
        /// Whether a completion queue can have a channel. No capability bit tells.
        channels = 1,
        /// The longest RDMA read or write.
        rdma_size = 1 << 30,
        /// The most requests that a send queue can have.
        send_depth = 512,
        /// The most requests that a receive queue can have.
        receive_depth = 32768,
        /// The most address handles at a time.
        address_handles = 1024,
        /// How long making an address handle takes to fail, in milliseconds; or 0 for it to succeed.
        unreachable = 0,
        /// The most registrations at a time.
        regions = 262_144,
        /// Whether registrations count against `RLIMIT_MEMLOCK`, as those of an unprivileged process do.
        memlock = 0,
        /// Whether send queues' completions are held back.
        stall = 0,
        /// Whether every receive queue acts as if it were empty.
        not_ready = 0,
        /// How many of the next batches and chains are refused, as if the send queue were full.
        refuse_batches = 0,
        /// Setting it puts every queue pair in the error state, once.
        stop = 0,
        /// Likewise for the SQE state, in which only the send queue has stopped.
        stop_sends = 0,
    }
}

named_numbers! {
    /// What has happened in this process.
    Counts {
        /// Batches handed to a send queue.
        doorbells = 0,
        /// Batches handed to a receive queue.
        receive_doorbells = 0,
        /// Batches that were rolled back, or chains that were cut short, by a full send queue.
        refusals = 0,
        /// Sends posted, of any kind.
        sends = 0,
        /// Those on UD queue pairs.
        unreliable_sends = 0,
        /// Those with their bytes inline.
        inline_sends = 0,
        /// Bytes in all sends.
        sent_bytes = 0,
        /// RDMA reads posted.
        reads = 0,
        /// RDMA writes posted.
        writes = 0,
        /// Bytes in RDMA reads that succeeded.
        read_bytes = 0,
        /// Bytes in RDMA writes that succeeded.
        written_bytes = 0,
        /// Sends that failed because the receiver was not ready.
        not_ready_failures = 0,
        /// Requests that failed for any other reason.
        other_failures = 0,
        /// Completions that said that a local key was not valid.
        local_key_failures = 0,
        /// Registrations made.
        registrations = 0,
        /// Bytes in the pages of the registrations that there are now.
        pinned_bytes = 0,
        /// Address handles made.
        address_handles = 0,
        /// Those that could not be made because of `unreachable`.
        address_failures = 0,
        /// Protection domains that there are now.
        domains = 0,
        /// Objects of every kind that there are now.
        objects = 0,
    }
}

impl Settings {
    pub(crate) fn apply(&mut self, changes: &str) {
        for change in changes.split(',').filter(|change| !change.is_empty()) {
            let parsed = change.split_once('=').and_then(|(name, value)| Some((name, value.parse().ok()?)));
            let (name, value) = parsed.unwrap_or_else(|| panic!("the EFA double takes NAME=NUMBER, not {change:?}"));
            *self.named(name) = value;
        }
    }
}

/// Changes [`Settings`], given as in `EFA_DOUBLE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn efa_double_configure(changes: *const c_char) {
    let mut adapter = adapter();
    // SAFETY: The caller gives a C string.
    adapter.settings.apply(&unsafe { CStr::from_ptr(changes) }.to_string_lossy());
    let pairs: Vec<_> = adapter.queue_pairs.living.keys().copied().collect();
    if std::mem::take(&mut adapter.settings.stop) != 0 {
        pairs.iter().for_each(|&pair| adapter.stop(pair));
    }
    if std::mem::take(&mut adapter.settings.stop_sends) != 0 {
        pairs.iter().for_each(|&pair| adapter.stop_sends(pair));
    }
    adapter.background.rouse();
}

/// One of the [`Counts`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn efa_double_count(name: *const c_char) -> u64 {
    let mut adapter = adapter();
    adapter.counts.domains = adapter.domains.living.len() as u64;
    adapter.counts.objects = adapter.object_count() as u64;
    // SAFETY: The caller gives a C string.
    *adapter.counts.named(&unsafe { CStr::from_ptr(name) }.to_string_lossy())
}
