//! A peer whose every byte the test writes.

use crate::harness::traffic::*;
use flitwire::{Address, Endpoint, PeerEvent, PeerId};
use flitwire_pkt::handshake::{Greeting, Proposal, Terms};
use flitwire_pkt::record::{Head, Kind};
use flitwire_pkt::{Instance, stream};
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use zerocopy::IntoBytes;

pub fn record(head: Head, body: &[u8]) -> Vec<u8> {
    [head.to_words(body.len() as u16).map(u64::to_le_bytes).as_flattened(), body].concat()
}

pub fn message_head(length: usize) -> Head {
    Head::new(Kind::MESSAGE, length as u32, 0).tagged()
}

pub fn span(body: &[u8]) -> Vec<u8> {
    [&record(Head::new(stream::SPAN, body.len() as u32, 0), &[]), body].concat()
}

/// A connection to an endpoint on which the test writes the bytes itself.
pub struct Puppet(pub TcpStream);

impl Puppet {
    pub fn dial(endpoint: &Endpoint) -> Self {
        let socket = TcpStream::connect(endpoint.socket_address().unwrap()).unwrap();
        socket.set_nodelay(true).and_then(|()| socket.set_nonblocking(true)).unwrap();
        Self(socket)
    }

    /// Greets as the peer with this instance.
    pub fn greet(endpoint: &Endpoint, instance: u64, attempt: u64, terms: Terms) -> Self {
        Self::dial(endpoint).say_hello(endpoint, instance, attempt, terms)
    }

    pub fn say_hello(mut self, endpoint: &Endpoint, instance: u64, attempt: u64, terms: Terms) -> Self {
        let to = endpoint.address();
        let proposal = Proposal { terms, channel: 0.into(), attempt: attempt.into(), first_sequence: 0.into() };
        let greeting = Greeting::new(proposal, &Address { instance: Instance(instance), ..to }, &to);
        self.say(&record(Head::new(stream::HELLO, 0, 0), greeting.as_bytes()));
        self
    }

    pub fn join(endpoint: &mut Endpoint, instance: u64, attempt: u64) -> (Self, PeerId) {
        let mut puppet = Self::greet(endpoint, instance, attempt, Terms::new(0, 0, 0));
        assert_eq!(puppet.hear(endpoint).map(Head::kind), Some(stream::WELCOME));
        let joined = std::iter::from_fn(|| endpoint.next_event())
            .filter_map(|event| if let PeerEvent::Joined(peer) = event { Some(peer) } else { None });
        (puppet, joined.last().unwrap())
    }

    pub fn say(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    /// The head of what the endpoint says next, with the rest dropped; `None` once it has hung up.
    #[track_caller]
    pub fn hear(&mut self, endpoint: &mut Endpoint) -> Option<Head> {
        let (mut bytes, mut length) = ([0; 512], None);
        until(|| {
            endpoint.progress();
            length = self.try_read(&mut bytes);
            length.is_some()
        });
        stream::head_of(&bytes[..length?])
    }

    pub fn try_read(&mut self, bytes: &mut [u8]) -> Option<usize> {
        match self.0.read(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            outcome => Some(outcome.unwrap_or(0)),
        }
    }
}
