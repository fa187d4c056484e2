//! How a receiver learns where to answer a stranger.
//!
//! An EFA completion names only senders that the receiver has sent to, and an InfiniBand one may lack the GID. So the
//! few kinds of frame that can come from a stranger end with their sender's locator, and all the others go bare.

use super::place::Place;
use super::raw::Packet;
use flitwire_pkt::Locator;
use flitwire_pkt::frame::Kind;

/// Stands for the sender of a frame that its connection id identifies.
const UNNAMED: Locator = Locator([0; 24]);

#[inline(always)]
pub fn is_carried_by(frame: &[u8]) -> bool {
    !Kind::of(frame).is_some_and(Kind::is_traffic)
}

/// Parts a frame that carries its source into the two.
pub fn split(bytes: &[u8]) -> Option<(&[u8], Locator)> {
    bytes.split_last_chunk().map(|(frame, source)| (frame, Locator(*source)))
}

#[inline(always)]
pub fn deliver(packet: Packet, own: &Place, take: &mut dyn FnMut(&Locator, &[u8])) {
    if is_carried_by(packet.bytes) { deliver_named(packet, own, take) } else { take(&UNNAMED, packet.bytes) }
}

/// A source that the device contradicts is not believed, or a stranger could have answers sent anywhere.
#[cold]
fn deliver_named(packet: Packet, own: &Place, take: &mut dyn FnMut(&Locator, &[u8])) {
    let is_true = |source: Place| source.network() == own.network() && source.may_have_sent(&packet, own.link);
    match split(packet.bytes).filter(|(_, source)| Place::of(source).is_some_and(is_true)) {
        Some((frame, source)) => take(&source, frame),
        // The core counts it as malformed.
        None => take(&UNNAMED, &[]),
    }
}
