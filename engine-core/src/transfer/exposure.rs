//! Opening an operation's buffer to a peer's device. The operation does not end until that has been undone.

use super::operation_table::Operations;
use crate::Buffer;
use crate::link::{CopyWay, Ending, Link, Slot};
use crate::memory::Index;
use flitwire_pkt::record::Exposure;

impl<B: Buffer> Operations<'_, B> {
    /// How `peer` can copy an operation's bytes in this direction, if it can.
    pub fn expose<L: Link>(&mut self, link: &mut L, peer: Slot, index: Index, way: CopyWay) -> Exposure {
        let operation = &mut self.all[index];
        if operation.is_exposed {
            return self.details(index).source;
        }
        #[allow(unsafe_code)]
        // SAFETY: a `Buffer`'s bytes stay put, and an operation that is exposed neither ends nor touches them until
        // `conceal`.
        let exposure = unsafe { link.expose(peer, &mut operation.buffer, way) };
        if L::CONCEALS && exposure.key != 0 {
            operation.is_exposed = true;
            self.details(index).source = exposure;
        }
        exposure
    }

    #[inline]
    pub fn conceal(&mut self, link: &mut impl Link, index: Index, ending: Ending) {
        if core::mem::take(&mut self.all[index].is_exposed) {
            link.conceal(self.details(index).source, ending);
        }
    }
}
