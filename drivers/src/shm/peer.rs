//! What is known of a local peer's process, apart from its ring.

use super::contact::Contact;
use super::doorbell::PeerDoorbell;
use super::regions::Exchanged;
use super::socket::Read;
use flitwire_core::Cause;

pub(super) struct Peer {
    pub contact: Contact,
    pub regions: Exchanged,
    pub doorbell: Option<PeerDoorbell>,
    /// Both sides have it switched on, and the kernel has not refused it.
    pub allows_cross_memory: bool,
    /// Set when the connection is found to be over. It is reported once the ring has been read to its end.
    pub end: Option<Cause>,
}

impl Peer {
    pub fn new(allows_cross_memory: bool) -> Self {
        Self {
            contact: Contact::default(),
            regions: Exchanged::default(),
            doorbell: None,
            allows_cross_memory,
            end: None,
        }
    }

    /// Takes in the regions that the peer has given or withdrawn. Only for a peer whose greeting has been read.
    pub fn read_notices(&mut self) {
        let Some(socket) = self.contact.inbound() else { return };
        loop {
            match socket.read(&mut [0; 256]) {
                Read::Message(notice, mut files) => {
                    if self.regions.on_notice(notice, files.next()).is_none() {
                        self.end = Some(Cause::Protocol);
                        return;
                    }
                }
                Read::OutOfFiles => {}
                Read::Nothing | Read::Closed => return,
            }
        }
    }
}
