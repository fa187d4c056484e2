//! Ways over AF_XDP, between two hosts that take turns to have the next endpoint.

use super::hosts::joined_by;
use super::pair::{Frames, Way};
use flitwire::{Builder, Error, Remote};
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const QUEUES: u32 = 4;

pub fn between_two() -> Way {
    between([Remote::Xdp, Remote::Xdp])
}

pub fn to_udp() -> Way {
    between([Remote::Xdp, Remote::Udp])
}

pub fn from_udp() -> Way {
    between([Remote::Udp, Remote::Xdp])
}

fn between(devices: [Remote; 2]) -> Way {
    // The kernel would spread a socket's packets over its queues, and most would then miss the AF_XDP socket.
    let hosts = joined_by([1500; 2], devices.map(|device| if device == Remote::Xdp { QUEUES } else { 1 }));
    // A `udp` endpoint asks about routes in the namespace of the thread that uses it.
    hosts[usize::from(devices[1] == Remote::Udp)].enter();
    let opened = AtomicUsize::new(0);
    let open = move |builder: Builder| {
        let side = opened.fetch_add(1, Relaxed) % 2;
        // Each queue has a port, which shows at once whether it is taken.
        let open_on = |queue| {
            let place = format!("10.77.0.{}:{}", side + 1, 7000 + queue);
            builder.clone().remote(devices[side]).bind(&place).xdp_queue(queue).open()
        };
        let is_taken = |error: &Error| matches!(error, Error::System(error) if error.kind() == ErrorKind::AddrInUse);
        hosts[side].inside(|| (0..QUEUES).map(open_on).find(|opened| !opened.as_ref().is_err_and(is_taken)).unwrap())
    };
    // A packet that the kernel carries may be overtaken by one that it does not.
    Way { network: Some(Arc::new(open)), frames: Frames::Unordered, ..Way::udp() }
}
