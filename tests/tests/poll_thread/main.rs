//! The poll thread and its clients.

#[path = "../harness/mod.rs"]
mod harness;

mod endings;
mod operations;
mod running;

use flitwire::poll_thread::{Client, Core, PollThread};
use flitwire::{Builder, Endpoint};
use flitwire::{Outcome, PeerId, Route};
use harness::pair::Way;
use harness::traffic::PATIENCE;

/// A sender's thread and a receiver's, which are one and the same over the endpoint's own route.
struct Threads {
    threads: Vec<PollThread>,
    to_receiver: PeerId,
}

impl Threads {
    fn new(way: &Way) -> Self {
        let threads: Vec<_> = (0..if way.route == Route::Own { 1 } else { 2 }).map(|_| start(&way.builder)).collect();
        let address = threads[threads.len() - 1].address();
        let insert = move |endpoint: &mut Endpoint| endpoint.insert(&address).map(|id| (id, endpoint.route(id)));
        let (to_receiver, route) = threads[0].client().run(insert).unwrap().unwrap();
        assert_eq!(route.unwrap(), way.route);
        Self { threads, to_receiver }
    }

    fn sender(&self) -> &PollThread {
        &self.threads[0]
    }

    fn receiver(&self) -> &PollThread {
        self.threads.last().unwrap()
    }

    fn clients(&self) -> (Client, PeerId, Client) {
        (self.sender().client(), self.to_receiver, self.receiver().client())
    }
}

fn start(builder: &Builder) -> PollThread {
    PollThread::start(builder.clone().open().unwrap(), Core::Any).unwrap()
}

fn own(builder: Builder) -> Threads {
    Threads::new(&Way { builder, ..Way::own() })
}

#[track_caller]
fn next(client: &mut Client) -> Outcome {
    client.wait(PATIENCE).unwrap()
}

/// Checks that the thread has nothing more for the client, having carried out all its commands.
#[track_caller]
fn assert_settled(client: &mut Client) {
    (0..2).for_each(|_| client.run(|_| ()).unwrap());
    assert!(client.next_outcome().is_none());
    assert_eq!(client.pending(), 0);
}
