//! Takes the silence out of a request. An operation's route is freed by its completion, so each must have one.

use crate::{Request, SendOptions};

impl Request {
    /// Whether it has no completion when it succeeds, on an endpoint with these `defaults`.
    #[inline(always)]
    pub(crate) fn is_silent(self, defaults: SendOptions) -> bool {
        match self {
            Self::Send { options, .. } => options.unwrap_or(defaults).is_silent(),
            Self::Receive { options, .. } => options.is_silent(),
            Self::ReceiveClaimed(_) => false,
            Self::Access { options: Some(options), .. } => options.is_silent(),
            Self::Access { verb, options: None, .. } => defaults.is_silent() && !verb.fetches(),
        }
    }

    /// The same request, with a completion in every case.
    pub(crate) fn reported(mut self, defaults: SendOptions) -> Self {
        if self.is_silent(defaults) {
            match &mut self {
                Self::Send { options, .. } => *options = Some(options.unwrap_or(defaults).aloud()),
                Self::Access { options, .. } => *options = Some(options.unwrap_or_default().aloud()),
                Self::Receive { options, .. } => *options = options.aloud(),
                Self::ReceiveClaimed(_) => {}
            }
        }
        self
    }
}
