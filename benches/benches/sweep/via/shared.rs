//! Plain messages through the two ways of sharing an endpoint: a poll thread, and Tokio.

use super::api::{address_from, filter, label, open_endpoint};
use super::{Message, Setting, Via};
use crate::slots::Slots;
use flitwire::poll_thread::{Client, Core, PollThread};
use flitwire::tokio::{AsyncEndpoint, Operation};
use flitwire::{PeerId, Token};
use std::mem::take;
use std::time::Duration;

/// Its poll thread has the other side's core, so that side must be idle.
pub struct Thread {
    client: Client,
    poller: PollThread,
    peers: Vec<PeerId>,
}

impl Via for Thread {
    fn open(setting: Setting) -> Self {
        let core = crate::side::cores()[1 - setting.side].id;
        let poller = PollThread::start(open_endpoint(setting), Core::Pinned(core)).unwrap();
        Self { client: poller.client(), poller, peers: Vec::new() }
    }

    fn address(&self) -> Vec<u8> {
        self.poller.address().to_bytes().into()
    }

    fn insert(&mut self, address: &[u8]) {
        let address = address_from(address);
        self.peers.push(self.client.run(move |endpoint| endpoint.insert(&address)).unwrap().unwrap());
    }

    fn send(&mut self, slots: &mut Slots, message: Message) {
        let (buffer, token) = (take(&mut slots.bodies[message.slot]), Token(message.slot as u64));
        self.client.send(self.peers[message.peer], label(message), buffer, token).unwrap();
    }

    fn receive(&mut self, slots: &mut Slots, message: Message) {
        let (buffer, token) = (take(&mut slots.bodies[message.slot]), Token(message.slot as u64));
        self.client.receive(filter(message), buffer, token).unwrap();
    }

    async fn finish(&mut self, slots: &mut Slots) {
        while self.client.pending() > 0 {
            let outcome = self.client.wait(Duration::MAX).unwrap();
            outcome.result.unwrap();
            slots.bodies[outcome.token.0 as usize] = outcome.buffer;
        }
    }

    async fn progress(&mut self) {}
}

pub struct Tokio {
    endpoint: AsyncEndpoint,
    peers: Vec<PeerId>,
    started: Vec<(usize, Operation)>,
}

impl Via for Tokio {
    fn open(setting: Setting) -> Self {
        Self { endpoint: AsyncEndpoint::new(open_endpoint(setting)).unwrap(), peers: Vec::new(), started: Vec::new() }
    }

    fn address(&self) -> Vec<u8> {
        self.endpoint.address().to_bytes().into()
    }

    fn insert(&mut self, address: &[u8]) {
        self.peers.push(self.endpoint.insert(&address_from(address)).unwrap());
    }

    fn send(&mut self, slots: &mut Slots, message: Message) {
        let buffer = take(&mut slots.bodies[message.slot]);
        self.started.push((message.slot, self.endpoint.send(self.peers[message.peer], label(message), buffer)));
    }

    fn receive(&mut self, slots: &mut Slots, message: Message) {
        let buffer = take(&mut slots.bodies[message.slot]);
        self.started.push((message.slot, self.endpoint.receive(filter(message), buffer)));
    }

    async fn finish(&mut self, slots: &mut Slots) {
        for (slot, operation) in self.started.drain(..) {
            let outcome = operation.await;
            outcome.result.unwrap();
            slots.bodies[slot] = outcome.buffer;
        }
    }

    async fn progress(&mut self) {
        tokio::task::yield_now().await;
    }
}
