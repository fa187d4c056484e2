//! The receiving side of the transport: answers a send, a read or a write.

use crate::adapter::{Adapter, Event};
use crate::completion::{Ended, Entry, JUNK};
use crate::memory::length_of;
use crate::objects::Handle;
use crate::requester::Operation;
use crate::wire::{Header, Packet};
use flitwire_verbs_sys::*;
use zerocopy::TryFromBytes;

/// The room for a routing header before each UD message. Nothing documents that EFA fills it in.
const DATAGRAM_PREFIX: usize = 40;

/// How a request ends, numbered as the device does in `vendor_err`.
#[derive(Clone, Copy, PartialEq, Eq, TryFromBytes)]
#[repr(u8)]
pub enum Outcome {
    Done = 0,
    Flushed = 1,
    BadLocalKey = 5,
    ReceiveTooShort = 6,
    BadRemoteKey = 7,
    NoSuchQueuePair = 9,
    NotReady = 10,
    TooLongForReceiver = 11,
    Unresponsive = 13,
    UnknownInitiator = 14,
    Unreachable = 15,
}

impl Outcome {
    pub fn status(self) -> ibv_wc_status {
        match self {
            Self::Done => IBV_WC_SUCCESS,
            Self::Flushed => IBV_WC_WR_FLUSH_ERR,
            Self::BadLocalKey => IBV_WC_LOC_PROT_ERR,
            Self::ReceiveTooShort => IBV_WC_LOC_LEN_ERR,
            Self::BadRemoteKey => IBV_WC_REM_ACCESS_ERR,
            Self::NoSuchQueuePair => IBV_WC_REM_INV_RD_REQ_ERR,
            Self::NotReady => IBV_WC_RNR_RETRY_EXC_ERR,
            Self::TooLongForReceiver => IBV_WC_REM_INV_REQ_ERR,
            Self::UnknownInitiator => IBV_WC_REM_OP_ERR,
            Self::Unresponsive | Self::Unreachable => IBV_WC_RESP_TIMEOUT_ERR,
        }
    }
}

impl Adapter {
    pub fn respond(&mut self, request: Packet) -> Packet {
        let header = request.header;
        let (outcome, payload) = match self.serve(request) {
            Ok(payload) => (Outcome::Done, payload),
            Err(outcome) => (outcome, Vec::new()),
        };
        Packet { header: Header { is_answer: 1, outcome: outcome as u8, ..header }, payload }
    }

    fn serve(&mut self, Packet { header, payload }: Packet) -> Result<Vec<u8>, Outcome> {
        let wanted = (header.target, header.target_queue, header.qkey, header.is_reliable != 0);
        let found = self.queue_pairs.living.iter().find(|(_, pair)| {
            (pair.gid, pair.number, pair.qkey, pair.is_reliable) == wanted
                && pair.state >= IBV_QPS_RTR
                && !pair.is_stopped
        });
        let (handle, domain) = found.map(|(&handle, pair)| (handle, pair.domain)).ok_or(Outcome::NoSuchQueuePair)?;
        let address_number = self.address_number(domain, header.source);
        let remote = [ibv_sge { addr: header.remote_address, length: header.wanted, lkey: header.remote_key }];
        let accessed = match Operation::try_read_from_bytes(&[header.operation]).unwrap() {
            Operation::Send => return self.deliver(handle, &header, address_number, payload).map(|()| Vec::new()),
            _ if address_number.is_none() => return Err(Outcome::UnknownInitiator),
            Operation::Read => self.regions.read(domain, &remote, IBV_ACCESS_REMOTE_READ),
            Operation::Write => {
                self.regions.write(domain, &remote, IBV_ACCESS_REMOTE_WRITE, &payload).map(|()| Vec::new())
            }
        };
        accessed.map_err(|_| Outcome::BadRemoteKey)
    }

    fn deliver(
        &mut self,
        to: Handle,
        header: &Header,
        address_number: Option<u16>,
        mut bytes: Vec<u8>,
    ) -> Result<(), Outcome> {
        let pair = self.queue_pairs.get(to);
        let receive = (self.settings.not_ready == 0).then(|| pair.receives.pop_front()).flatten();
        let receive = receive.ok_or(Outcome::NotReady)?;
        if !pair.is_reliable {
            bytes.splice(..0, [JUNK; DATAGRAM_PREFIX]);
        }
        let fits = bytes.len() <= length_of(&receive.pieces);
        let outcome = if fits { Outcome::Done } else { Outcome::ReceiveTooShort };
        let ended = Ended::Receive { receive, source_queue: header.source_queue, address_number };
        self.schedule(Event::Complete(Entry { queue_pair: to, ended, outcome, bytes }));
        if fits { Ok(()) } else { Err(Outcome::TooLongForReceiver) }
    }
}
