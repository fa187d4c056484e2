//! Rates, from two reports of one endpoint and its own clock.

use flitwire::inspect::{EndpointFigures, Flow, PeerFigures, Report};
use serde::Serialize;

/// For each second.
#[derive(Clone, Copy, Serialize)]
pub struct FlowRates {
    pub messages: f64,
    pub accesses: f64,
    pub bytes: f64,
}

#[derive(Clone, Copy, Serialize)]
pub struct PeerRates {
    pub sent: FlowRates,
    pub received: FlowRates,
}

/// The time since an earlier report.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    before: &'a Report,
    seconds: f64,
}

impl<'a> Span<'a> {
    pub fn between(before: &'a Report, now: &Report) -> Option<Self> {
        let nanos = now.endpoint.taken_at_ns.checked_sub(before.endpoint.taken_at_ns).filter(|&nanos| nanos > 0)?;
        Some(Self { before, seconds: nanos as f64 / 1e9 })
    }

    /// `None` for a count that has started again.
    fn rate(self, before: u64, now: u64) -> Option<f64> {
        Some(now.checked_sub(before)? as f64 / self.seconds)
    }

    fn of_flow(self, before: Flow, now: Flow) -> Option<FlowRates> {
        Some(FlowRates {
            messages: self.rate(before.messages, now.messages)?,
            accesses: self.rate(before.accesses, now.accesses)?,
            bytes: self.rate(before.bytes, now.bytes)?,
        })
    }

    /// `None` for a peer that was not in the earlier report.
    pub fn of_peer(self, now: &PeerFigures) -> Option<PeerRates> {
        let place = self.before.peers.binary_search_by_key(&now.peer, |before| before.peer).ok()?;
        let before = Some(&self.before.peers[place]).filter(|before| before.name == now.name)?;
        let (sent, received) = (self.of_flow(before.sent, now.sent)?, self.of_flow(before.received, now.received)?);
        Some(PeerRates { sent, received })
    }

    pub fn of_accesses(self, now: &EndpointFigures) -> Option<f64> {
        self.rate(self.before.endpoint.accesses, now.accesses)
    }
}
