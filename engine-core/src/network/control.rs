//! Frames that stand outside the sequence. Each is sent once; if it matters, whatever caused it is repeated.

use super::Device;
use super::receiver::REACH;
use flitwire_pkt::Locator;
use flitwire_pkt::frame::{Ack, Callsign, Header, Kind, Reason};

/// An `ACK` with a whole bitmap.
const LONGEST: usize = Header::SIZE + size_of::<Ack>() + REACH as usize / 8;

pub(super) struct Control {
    to: Locator,
    length: usize,
    bytes: [u8; LONGEST],
}

impl Control {
    pub fn new(to: &Locator, header: Header, body: &[u8]) -> Self {
        let (mut bytes, length) = ([0; LONGEST], Header::SIZE + body.len());
        bytes[Header::SIZE..length].copy_from_slice(body);
        header.write(&mut bytes[..length]);
        Self { to: *to, length, bytes }
    }

    pub fn reset(to: &Locator, callsign: Callsign, reason: Reason) -> Self {
        Self::new(to, Header::to(Kind::RESET, callsign), &[reason.0])
    }

    pub fn send(&self, device: &mut impl Device) {
        device.transmit(&self.to, &self.bytes[..self.length], self.length);
    }
}

/// Answers that wait for the device to finish receiving. Past this many in one poll, askers have to ask again.
pub(super) type Answers = heapless::Vec<Control, 64>;
