//! An engine's regions, and its accesses to those of its peers.

use super::Engine;
use crate::link::Link;
use crate::{Buffer, Error, InjectOptions, PeerId, Place, Refused, RemoteKey, Rights, Route, Scope, SendOptions};
use crate::{Keying, RegionOptions, Sharing, Token, Verb};

impl<L: Link, R: Link, B: Buffer> Engine<'_, L, R, B> {
    /// Makes `buffer` a region for peers to use. Its key is made from `random`, which they must not be able to guess.
    pub fn register(&mut self, buffer: B, rights: Rights, random: u64) -> Result<RemoteKey, Refused<B>> {
        self.register_with(
            buffer,
            RegionOptions { rights, sharing: Sharing::Private, keying: Keying::Random(random), base: 0 },
        )
    }

    /// [`register`](Self::register), with options.
    pub fn register_with(&mut self, buffer: B, options: RegionOptions) -> Result<RemoteKey, Refused<B>> {
        self.transfers.regions.add(buffer, options)
    }

    /// Closes a region. No peer's request touches it after this.
    pub fn deregister(&mut self, key: RemoteKey) -> Result<B, Error> {
        self.transfers.regions.remove(key)
    }

    /// How many writes, and atomics other than reads, this engine has carried out on one of its regions.
    pub fn region_writes(&self, key: RemoteKey) -> Result<u64, Error> {
        self.transfers.regions.writes(key).map_err(Error::Denied)
    }

    /// `length` bytes of one of this engine's regions.
    pub fn region(&mut self, place: Place, length: usize) -> Result<&mut [u8], Error> {
        self.transfers.regions.bytes(place, length, None).map_err(Error::Denied)
    }

    /// Reads, writes or updates a peer's region, after all accesses that were asked of that peer before. Of the
    /// default options it follows only `silent`, and that only if it fetches nothing.
    #[inline(always)]
    pub fn access(
        &mut self,
        peer: PeerId,
        verb: Verb,
        scope: impl Into<Scope>,
        buffer: B,
        token: Token,
    ) -> Result<(), Refused<B>> {
        let scope = scope.into();
        let Err(buffer) = self.access_locally(peer, verb, scope, buffer, token) else { return Ok(()) };
        let is_silent = self.transfers.defaults.is_silent && !verb.fetches();
        self.access_generally(peer, verb, scope, buffer, token, SendOptions { is_silent, ..SendOptions::default() })
    }

    /// [`access`](Self::access), with options in place of the defaults.
    #[inline]
    pub fn access_with(
        &mut self,
        peer: PeerId,
        verb: Verb,
        scope: Scope,
        buffer: B,
        token: Token,
        options: SendOptions,
    ) -> Result<(), Refused<B>> {
        let is_plain = options == SendOptions::default();
        let outcome = if is_plain { self.access_locally(peer, verb, scope, buffer, token) } else { Err(buffer) };
        outcome.or_else(|buffer| self.access_generally(peer, verb, scope, buffer, token, options))
    }

    #[inline(always)]
    fn access_locally(&mut self, peer: PeerId, verb: Verb, scope: Scope, buffer: B, token: Token) -> Result<(), B> {
        match (scope, self.is_express(peer, Route::Local), &mut self.links.local) {
            (Scope::At(place), true, Some(local)) => {
                self.transfers.access_express(local, peer, (verb, place), buffer, token)
            }
            _ => Err(buffer),
        }
    }

    #[inline(never)]
    fn access_generally(
        &mut self,
        peer: PeerId,
        verb: Verb,
        scope: Scope,
        buffer: B,
        token: Token,
        options: SendOptions,
    ) -> Result<(), Refused<B>> {
        match self.route(peer) {
            Ok(route) => {
                on_link!(self, route, |link| self.transfers.access(link, peer, (verb, scope), buffer, token, options))
            }
            Err(error) => Err(Refused { error, buffer }),
        }
    }

    /// Starts a write of a few bytes, or an atomic that fetches nothing, now or not at all. It has a completion only
    /// if it fails, with token zero.
    pub fn inject_access(
        &mut self,
        peer: PeerId,
        verb: Verb,
        place: Place,
        bytes: &[u8],
        options: InjectOptions,
    ) -> Result<(), Error> {
        on_link!(self, self.route(peer)?, |link| self.transfers.inject_access(
            link,
            peer,
            (verb, place),
            bytes,
            options
        ))
    }
}
