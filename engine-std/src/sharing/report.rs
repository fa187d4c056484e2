//! Takes the silence out of a request. An operation's route is freed by its completion, so each must have one.

use crate::{Error, Level, ReceiveOptions, Request, SendOptions, Verb};

impl Request {
    /// Whether it has no completion when it succeeds, on an endpoint with these `defaults`.
    #[inline(always)]
    pub(crate) fn is_silent(self, defaults: SendOptions) -> bool {
        let is_silent = |options: SendOptions| options == options.silent();
        match self {
            Self::Send { options, .. } => is_silent(options.unwrap_or(defaults)),
            Self::Receive { options, .. } => options == options.silent(),
            Self::ReceiveClaimed(_) => false,
            Self::Access { options: Some(options), .. } => is_silent(options),
            Self::Access { verb, options: None, .. } => is_silent(defaults) && !fetches(verb),
        }
    }

    /// The same request, with a completion in every case.
    pub(crate) fn reported(mut self, defaults: SendOptions) -> Result<Self, Error> {
        if !self.is_silent(defaults) {
            return Ok(self);
        }
        let aloud = |silent: SendOptions| {
            let levels = [Level::Reusable, Level::Received, Level::Matched, Level::Placed].into_iter();
            let found = levels.map(|level| SendOptions::default().level(level)).find(|aloud| aloud.silent() == silent);
            found.ok_or_else(|| cannot_be_silent("an operation with completion data"))
        };
        match &mut self {
            Self::Send { options, .. } => *options = Some(aloud(options.unwrap_or(defaults))?),
            Self::Access { options, .. } => *options = Some(options.map_or(Ok(SendOptions::default()), aloud)?),
            Self::Receive { options, .. } if *options == ReceiveOptions::default().silent() => {
                *options = ReceiveOptions::default();
            }
            Self::Receive { .. } => return Err(cannot_be_silent("a multi-receive")),
            Self::ReceiveClaimed(_) => {}
        }
        Ok(self)
    }
}

fn fetches(verb: Verb) -> bool {
    match verb {
        Verb::Read => true,
        Verb::Write => false,
        Verb::Atomic(atomic) => atomic == atomic.fetching(),
    }
}

fn cannot_be_silent(what: &str) -> Error {
    let cure = "leave `silent` out, and use `submit_quietly` or drop the future";
    Error::Invalid(format!("on a shared endpoint {what} cannot have the option `silent`; {cure}").into())
}
