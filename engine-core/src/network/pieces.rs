//! Carries a frame that was made before its path was found to be narrower: it keeps its number, and goes in pieces.

use super::Device;
use super::path::WIDEST;
use super::sender::Wire;
use crate::memory::{Arena, FixedVec};
use flitwire_pkt::frame::{ConnectionId, Header, Kind, Piece, Sequence};
use zerocopy::{FromBytes, IntoBytes};

/// How many frames can be put together at once, for all peers. One that loses its place is sent again.
const BENCHES: usize = 8;
const OVERHEAD: usize = Header::SIZE + size_of::<Piece>();

const _: () = assert!(Header::LONGEST_FRAME.div_ceil(Piece::UNIT) <= u64::BITS as usize);

/// Sends the frame with this header and body in packets of at most `size`. A piece that the device refuses is lost.
#[cold]
pub(super) fn send(wire: &mut Wire<impl Device>, header: Header, body: &[u8], size: usize) {
    let (units, mut room) = ((size - OVERHEAD) / Piece::UNIT, [0; WIDEST]);
    for (start, part) in (0..).step_by(units).zip(body.chunks(units * Piece::UNIT)) {
        let packet = &mut room[..OVERHEAD + part.len()];
        let piece = Piece { kind: header.kind.0, start, total: (body.len() as u16).into() };
        Header { kind: Kind::PIECE, ..header }.write(packet);
        packet[Header::SIZE..OVERHEAD].copy_from_slice(piece.as_bytes());
        packet[OVERHEAD..].copy_from_slice(part);
        wire.device.transmit(wire.to, packet, packet.len());
    }
}

struct Bench {
    /// The frame, and the length of its body.
    owner: (ConnectionId, Sequence, usize),
    /// A bit for each unit that has not come.
    missing: u64,
    body: [u8; Header::LONGEST_FRAME],
}

/// The frames of which some pieces have come.
pub(super) struct Assembly<'m>(FixedVec<'m, Bench>);

/// A `PIECE` that makes no sense.
pub(super) struct Malformed;

/// A bit for each of the units in `length` bytes, which is not zero.
fn units_in(length: usize) -> u64 {
    u64::MAX >> (u64::BITS as usize - length.div_ceil(Piece::UNIT))
}

impl<'m> Assembly<'m> {
    pub fn new(arena: &mut Arena<'m>) -> Self {
        Self(arena.vec(BENCHES))
    }

    /// Takes a `PIECE`, and gives the kind and body of its frame if that is now whole.
    #[cold]
    pub fn add(&mut self, header: &Header, body: &[u8]) -> Result<Option<(Kind, &[u8])>, Malformed> {
        let (piece, part) = Piece::read_from_prefix(body).map_err(|_| Malformed)?;
        let (kind, start, total) = (Kind(piece.kind), usize::from(piece.start) * Piece::UNIT, piece.total.get().into());
        let end = start + part.len();
        let is_cut_right = !part.is_empty() && (end == total || end < total && end % Piece::UNIT == 0);
        if !(is_cut_right && total <= Header::LONGEST_FRAME && matches!(kind, Kind::RECORDS | Kind::MORE)) {
            return Err(Malformed);
        }
        let (owner, index) = (
            (header.connection, header.sequence, total),
            header.sequence.plus(header.connection.slot()).0 as usize % BENCHES,
        );
        self.0.grow_to(index + 1, || Bench { owner, missing: 0, body: [0; Header::LONGEST_FRAME] });
        let bench = &mut self.0[index];
        if bench.missing == 0 || bench.owner != owner {
            (bench.owner, bench.missing) = (owner, units_in(total));
        }
        bench.body[start..end].copy_from_slice(part);
        bench.missing &= !(units_in(part.len()) << piece.start);
        Ok((bench.missing == 0).then(|| (kind, &bench.body[..total])))
    }
}
