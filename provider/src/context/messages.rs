//! Sends, receives and probes, with libfabric's flags as the engine's options.

use super::{Mark, Report, State, Trouble};
use crate::errno::{Result, invalid, refusal};
use flitwire::{
    Arrival, Buffer, Endpoint, Filter, InjectOptions, Label, Level, Queue, ReceiveOptions, SendOptions, Token,
};
use flitwire_fabric_sys::*;

/// Flags for what the provider does not offer. To pass over one would give less than was asked.
const UNSUPPORTED: u64 = FI_FENCE | FI_TRIGGER | FI_COMMIT_COMPLETE | FI_MULTICAST;
const LEVELS: u64 = FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;

/// A transmit operation, but for its bytes.
#[derive(Clone, Copy)]
pub struct Outgoing {
    pub to: fi_addr_t,
    pub data: Option<u64>,
    pub flags: u64,
    pub token: Token,
}

/// Likewise for a receive.
#[derive(Clone, Copy)]
pub struct Incoming {
    pub from: fi_addr_t,
    pub label: Label,
    /// The bits of the tag that need not match.
    pub ignored: u64,
    pub flags: u64,
    pub token: Token,
}

/// A probe ends within its call, and this is for its queue.
pub type Probe = Option<std::result::Result<Report, Trouble>>;

impl Outgoing {
    /// That of a call which takes flags.
    #[inline(always)]
    pub fn described(to: fi_addr_t, data: u64, flags: u64, token: Token) -> Self {
        Self { to, data: (flags & FI_REMOTE_CQ_DATA != 0).then_some(data), flags, token }
    }

    #[inline(always)]
    fn has(self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    #[inline(always)]
    fn data_option(self) -> SendOptions {
        self.data.map_or(SendOptions::default(), |data| SendOptions::default().data(data))
    }

    /// Every option but the level, which only a send has.
    #[inline(always)]
    pub(super) fn options(self) -> Result<SendOptions> {
        check_flags(self.flags)?;
        Ok(if self.has(FI_COMPLETION) { self.data_option() } else { self.data_option().silent() })
    }

    #[inline(always)]
    pub(super) fn inject_options(self) -> InjectOptions {
        let options = if self.has(FI_MORE) { InjectOptions::default().more() } else { InjectOptions::default() };
        self.data.map_or(options, |data| options.data(data))
    }

    /// With `FI_INJECT` the program has its bytes back when the call returns.
    #[inline(always)]
    pub(super) fn keep(self, buffer: Buffer) -> Result<Buffer> {
        match self.has(FI_INJECT) {
            true if buffer.size() > Endpoint::INJECT_LIMIT => {
                Err(refusal(libc::EMSGSIZE, "FI_INJECT is past inject_size"))
            }
            true => Ok(Vec::from(buffer).into()),
            false => Ok(buffer),
        }
    }

    /// Delivery does not wait for a receive: a message that the peer has stored counts as delivered.
    fn level(self) -> Level {
        match self.flags & LEVELS {
            0 => Level::Reusable,
            _ if self.has(FI_MATCH_COMPLETE) => Level::Placed,
            _ => Level::Received,
        }
    }
}

#[inline(always)]
fn check_flags(flags: u64) -> Result {
    match flags & UNSUPPORTED {
        0 => Ok(()),
        _ => Err(refusal(FI_EBADFLAGS, "FI_FENCE, FI_TRIGGER, FI_COMMIT_COMPLETE and FI_MULTICAST are not supported")),
    }
}

impl State {
    #[inline(always)]
    pub fn inject(&mut self, outgoing: Outgoing, label: Label, message: &[u8]) -> Result {
        self.flags(Queue::Send, 0)?;
        let peer = self.peers.id(&mut self.endpoint, outgoing.to)?;
        Ok(self.endpoint.inject_with(peer, label, message, outgoing.inject_options())?)
    }

    #[inline(always)]
    pub fn send(&mut self, outgoing: Outgoing, label: Label, buffer: Buffer) -> Result {
        let flags = self.flags(Queue::Send, outgoing.flags)?;
        if flags & (FI_COMPLETION | FI_INJECT | LEVELS | UNSUPPORTED) != FI_COMPLETION {
            return self.send_unusually(Outgoing { flags, ..outgoing }, label, buffer);
        }
        let peer = self.peers.id(&mut self.endpoint, outgoing.to)?;
        Ok(self.endpoint.send_with(peer, label, buffer, outgoing.token, outgoing.data_option())?)
    }

    #[inline(never)]
    fn send_unusually(&mut self, outgoing: Outgoing, label: Label, buffer: Buffer) -> Result {
        let (peer, options) = (self.peers.id(&mut self.endpoint, outgoing.to)?, outgoing.options()?);
        // A send may stay until the next poll, and with no completion to wait for there may be no poll.
        if !outgoing.has(FI_COMPLETION | LEVELS)
            && buffer.len() == buffer.size()
            && self.endpoint.inject_with(peer, label, &buffer, outgoing.inject_options()).is_ok()
        {
            return Ok(());
        }
        let (buffer, options) = (outgoing.keep(buffer)?, options.level(outgoing.level()));
        Ok(self.endpoint.send_with(peer, label, buffer, outgoing.token, options)?)
    }

    #[inline(always)]
    fn filter(&mut self, incoming: Incoming) -> Result<Filter> {
        let filter = match incoming.label {
            Label::Tagged(tag) => Filter::tag(tag).ignoring(incoming.ignored),
            Label::Untagged => Filter::untagged(),
        };
        if incoming.from == FI_ADDR_UNSPEC || self.caps & FI_DIRECTED_RECV == 0 {
            return Ok(filter);
        }
        Ok(filter.from(self.peers.id(&mut self.endpoint, incoming.from)?))
    }

    /// `buffer` makes the receive's, with the mark that its completions will need.
    #[inline(always)]
    pub fn receive(&mut self, incoming: Incoming, buffer: impl FnOnce(Mark) -> Result<Buffer>) -> Result {
        let Incoming { from, label, ignored, flags, token } = incoming;
        let flags = self.flags(Queue::Receive, flags)?;
        if flags & (FI_COMPLETION | FI_MULTI_RECV | UNSUPPORTED) != FI_COMPLETION {
            // Made afresh, or it would be on the stack for the usual case too.
            return self
                .receive_unusually(Incoming { from, label, ignored, flags, token }, buffer(Mark::of_receive(flags))?);
        }
        let filter = self.filter(incoming)?;
        Ok(self.endpoint.receive(filter, buffer(Mark::Plain)?, token)?)
    }

    #[inline(never)]
    fn receive_unusually(&mut self, incoming @ Incoming { flags, token, .. }: Incoming, buffer: Buffer) -> Result {
        check_flags(flags)?;
        let filter = self.filter(incoming)?;
        let options = match flags & FI_MULTI_RECV {
            0 => ReceiveOptions::default().silent(),
            // One that has no room takes one message, as any other does.
            _ if buffer.size() == 0 => ReceiveOptions::default(),
            // The last completion has to come even if the others are not wanted, so those are dropped by their mark.
            _ => ReceiveOptions::default().many(self.least_multi_receive_room.clamp(1, buffer.size())),
        };
        Ok(self.endpoint.receive_with(filter, buffer, token, options)?)
    }

    /// `FI_PEEK`, with or without `FI_CLAIM` or `FI_DISCARD`; or those two without it.
    pub fn probe(&mut self, incoming: Incoming) -> Result<Probe> {
        let (flags, token) = (self.flags(Queue::Receive, incoming.flags)?, incoming.token);
        let arrival = if flags & FI_PEEK == 0 {
            let claim = self.claim(token)?;
            self.endpoint.discard(claim)?;
            self.claims.remove(&token);
            Some(claim.arrival)
        } else {
            self.peek(incoming)?
        };
        let Some(arrival) = arrival else { return Ok(Some(Err(Trouble::no_message(token)))) };
        Ok((flags & FI_COMPLETION != 0).then(|| Ok(self.report_arrival(arrival, token))))
    }

    fn peek(&mut self, incoming: Incoming) -> Result<Option<Arrival>> {
        let (filter, token) = (self.filter(incoming)?, incoming.token);
        self.is_attended = true;
        let claim = match incoming.flags & (FI_CLAIM | FI_DISCARD) {
            0 => return Ok(self.endpoint.peek(filter)?),
            FI_CLAIM if self.claims.contains_key(&token) => return Err(invalid("that context holds a claim already")),
            _ => self.endpoint.claim(filter)?,
        };
        let Some(claim) = claim else { return Ok(None) };
        if incoming.flags & FI_DISCARD == 0 {
            self.claims.insert(token, claim);
        } else {
            self.endpoint.discard(claim)?;
        }
        Ok(Some(claim.arrival))
    }

    /// `FI_CLAIM` alone.
    pub fn receive_claimed(&mut self, incoming: Incoming, buffer: impl FnOnce(Mark) -> Result<Buffer>) -> Result {
        let (flags, claim) = (self.flags(Queue::Receive, incoming.flags)?, self.claim(incoming.token)?);
        self.endpoint.receive_claimed(claim, buffer(Mark::of_receive(flags & !FI_MULTI_RECV))?, incoming.token)?;
        self.claims.remove(&incoming.token);
        Ok(())
    }

    fn claim(&self, token: Token) -> Result<flitwire::Claim> {
        self.claims.get(&token).copied().ok_or_else(|| invalid("no message has been claimed with that context"))
    }
}
