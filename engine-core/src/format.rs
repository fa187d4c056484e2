//! Shorter forms of a [`Completion`], for programs that keep many. Each has the fields of the one before it and a few
//! more; the tagged format, which has them all, is the completion itself. A failure keeps its place in every format.

use crate::{Completion, Direction, Failure, PeerId, Token};

macro_rules! entry {
    ($(#[$summary:meta])+ $name:ident { $($field:ident: $type:ty),+ }) => {
        $(#[$summary])+
        #[derive(Debug)]
        pub struct $name<B> {
            $(
                #[doc = concat!("As [`Completion::", stringify!($field), "`].")]
                pub $field: $type,
            )+
        }

        impl<B> From<Completion<B>> for $name<B> {
            #[inline(always)]
            fn from(Completion { $($field,)+ .. }: Completion<B>) -> Self {
                Self { $($field),+ }
            }
        }
    };
}

entry! {
    /// Which operation ended, and how.
    ContextEntry { token: Token, buffer: B, result: Result<(), Failure> }
}

entry! {
    /// The same, with its kind, its peer and its length.
    MessageEntry { token: Token, buffer: B, result: Result<(), Failure>, direction: Direction, peer: PeerId, length: usize }
}

entry! {
    /// The same, with its completion data and its place in a multi-receive.
    DataEntry {
        token: Token, buffer: B, result: Result<(), Failure>, direction: Direction, peer: PeerId, length: usize,
        data: Option<u64>, has_more: bool
    }
}
