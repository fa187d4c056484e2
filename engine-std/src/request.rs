//! Any operation as a value, so that it can be queued, posted in bulk or passed to another thread.

use crate::{Buffer, Claim, Endpoint, Filter, Label, PeerId, ReceiveOptions, Refused, Scope, SendOptions, Token, Verb};

/// An operation, but for its buffer and its token. With `None` for its options it follows the endpoint's defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are the arguments of the calls that are named")]
pub enum Request {
    /// As [`Endpoint::send_with`].
    Send { peer: PeerId, label: Label, options: Option<SendOptions> },
    /// As [`Endpoint::receive_with`].
    Receive { filter: Filter, options: ReceiveOptions },
    /// As [`Endpoint::receive_claimed`].
    ReceiveClaimed(Claim),
    /// As [`Endpoint::access_with`].
    Access { peer: PeerId, verb: Verb, scope: Scope, options: Option<SendOptions> },
}

impl Request {
    /// As [`Endpoint::send`].
    #[inline]
    pub fn send(peer: PeerId, label: impl Into<Label>) -> Self {
        Self::Send { peer, label: label.into(), options: None }
    }

    /// As [`Endpoint::receive`].
    #[inline]
    pub fn receive(filter: Filter) -> Self {
        Self::Receive { filter, options: ReceiveOptions::default() }
    }

    /// As [`Endpoint::read`], [`Endpoint::write`] or [`Endpoint::atomic`].
    #[inline]
    pub fn access(peer: PeerId, verb: Verb, scope: impl Into<Scope>) -> Self {
        Self::Access { peer, verb, scope: scope.into(), options: None }
    }
}

/// Operations as values.
impl Endpoint {
    /// Starts any operation.
    #[inline]
    pub fn submit(&mut self, request: Request, buffer: impl Into<Buffer>, token: Token) -> Result<(), Refused> {
        let buffer = buffer.into();
        match request {
            Request::Send { peer, label, options: None } => self.send(peer, label, buffer, token),
            Request::Send { peer, label, options: Some(options) } => {
                self.send_with(peer, label, buffer, token, options)
            }
            Request::Receive { filter, options } if options == ReceiveOptions::default() => {
                self.receive(filter, buffer, token)
            }
            Request::Receive { filter, options } => self.receive_with(filter, buffer, token, options),
            Request::ReceiveClaimed(claim) => self.receive_claimed(claim, buffer, token),
            Request::Access { peer, verb, scope, options: None } => self.access(peer, verb, scope, buffer, token),
            Request::Access { peer, verb, scope, options: Some(options) } => {
                self.access_with(peer, verb, scope, buffer, token, options)
            }
        }
    }

    /// Starts operations in order until one is refused, and gives that one's token with the refusal. Pass
    /// `iterator.by_ref()` to keep those after it.
    #[inline]
    pub fn submit_all(
        &mut self,
        operations: impl IntoIterator<Item = (Request, Buffer, Token)>,
    ) -> Result<(), (Token, Refused)> {
        operations.into_iter().try_for_each(|(request, buffer, token)| {
            self.submit(request, buffer, token).map_err(|refused| (token, refused))
        })
    }
}
