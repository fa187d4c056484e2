//! What is known of a local peer's process, apart from its ring.

use super::contact::Contact;
use super::doorbell::PeerDoorbell;
use super::regions::Exchanged;
use super::socket::Read;
use flitwire_core::Cause;

/// The first byte of a notice says what it is. The first kind does nothing but make the socket readable.
const WAKE: u8 = 0;
const BUFFERS: u8 = 1;
const WINDOW: u8 = 2;
/// More than a socket usually holds, but a peer that never stops cannot hold a poll. The rest wait for a tick.
const MOST_NOTICES: usize = 1024;

pub(super) struct Peer {
    pub contact: Contact,
    /// Those that hold engine buffers, and those that are open to reads, writes and atomics.
    pub regions: Exchanged,
    pub windows: Exchanged,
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
            regions: Exchanged::new(BUFFERS),
            windows: Exchanged::new(WINDOW),
            doorbell: None,
            allows_cross_memory,
            end: None,
        }
    }

    /// Has the peer look at its parked rings. One whose doorbell has not come yet may be asleep for all this side knows.
    #[cold]
    pub fn wake(&self) {
        if self.doorbell.as_ref().is_none_or(PeerDoorbell::ring)
            && let Some(socket) = &self.contact.socket
        {
            // A socket that is full wakes the peer as well.
            _ = socket.send(&[WAKE], &[]);
        }
    }

    /// Takes in the regions that the peer has given or withdrawn. Only for a peer whose greeting has been read.
    #[cold]
    pub fn read_notices(&mut self) {
        let Some(socket) = self.contact.inbound() else { return };
        for _ in 0..MOST_NOTICES {
            match socket.read(&mut [0; 256]) {
                Read::Message(notice, mut files) => {
                    let outcome = match notice {
                        [WAKE] => Some(()),
                        [BUFFERS, key @ ..] => self.regions.on_notice(key, files.next()),
                        [WINDOW, key @ ..] => self.windows.on_notice(key, files.next()),
                        _ => None,
                    };
                    if outcome.is_none() {
                        self.end = Some(Cause::Protocol);
                        return;
                    }
                }
                Read::OutOfFiles(_) => {}
                Read::Nothing | Read::Closed => return,
            }
        }
    }
}
