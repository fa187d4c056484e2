//! Panics, stops and forks.

use crate::harness::pair::Way;
use crate::harness::process::{alone, in_fork};
use crate::harness::traffic::{MIB, PATIENCE, assert_outcome, message, shm, until};
use crate::operations::every_length_arrives_in_the_buffer_that_was_given;
use crate::{Threads, next, own};
use flitwire::poll_thread::{Core, PollThread};
use flitwire::{Buffer, Error, Filter, Level};
use flitwire::{Outcome, Request, SendOptions, Tag, Token};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

#[test]
fn a_panic_in_a_closure_goes_to_its_caller() {
    let threads = own(shm());
    let (mut client, peer, _) = threads.clients();
    let panic = panic::catch_unwind(AssertUnwindSafe(|| client.run(|_| -> () { panic!("mine") }))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"mine"));
    client.send(peer, Tag(0), "after", Token(0)).unwrap();
    next(&mut client).result.unwrap();
}

#[test]
fn a_panic_that_ends_the_thread_leaves_no_client_waiting() {
    let mut threads = own(shm());
    let (mut culprit, peer, mut bystander) = threads.clients();
    bystander.receive(Filter::untagged(), Buffer::zeroed(100), Token(0)).unwrap();
    culprit.send(peer, Tag(0), Buffer::packed(100, |_, _| panic!("in a layout")), Token(0)).unwrap();
    for client in [&mut culprit, &mut bystander] {
        assert!(matches!(next(client).result, Err(Error::Stopped)));
    }
    assert!(matches!(threads.sender().client().run(|_| ()), Err(Error::Stopped)));
    assert!(panic::catch_unwind(AssertUnwindSafe(|| threads.threads.remove(0).stop())).is_err());
}

#[test]
fn stopping_ends_each_operation_once_and_frees_nothing_in_use() {
    let mut threads = own(shm());
    let (mut client, peer, mut sleeper) = threads.clients();
    let matched = Some(SendOptions::default().level(Level::Matched));
    client.submit(Request::Send { peer, label: Tag(1).into(), options: matched }, message(MIB, 1), Token(0)).unwrap();
    client.receive(Filter::untagged(), message(100, 2), Token(1)).unwrap();
    client.send(peer, Tag(2), "short", Token(2)).unwrap();
    let sleeper = thread::spawn(move || sleeper.wait(Duration::MAX).map(drop));
    let mut endpoint = threads.threads.remove(0).stop();
    assert!(matches!(sleeper.join().unwrap(), Err(Error::Stopped)));

    let mut outcomes = Vec::new();
    assert!(matches!(client.wait_many(&mut outcomes, 4, PATIENCE), Err(Error::Stopped)));
    outcomes.sort_by_key(|outcome| outcome.token);
    let results: Vec<_> = outcomes.iter().map(|outcome| (&outcome.result, outcome.buffer.len())).collect();
    assert!(
        matches!(results[..], [(Err(Error::Stopped), 0), (Err(Error::Cancelled), 100), (Ok(()), 5)]),
        "{results:?}"
    );
    assert!(matches!(client.inject(peer, Tag(0), b""), Err(Error::Stopped)));
    assert!(matches!(endpoint.wait(Duration::ZERO), Err(Error::TimedOut)));

    // The send is still the endpoint's, and another thread does not take it for one of its own.
    let thread = PollThread::start(endpoint, Core::Any).unwrap();
    let (mut client, mut reader) = (thread.client(), thread.client());
    client.receive(Filter::tag(Tag(1)), Buffer::zeroed(MIB), Token(0)).unwrap();
    assert_outcome(&next(&mut client), MIB, 1);
    reader.take_notices().unwrap();
    assert_outcome(&next(&mut reader), MIB, 1);
}

#[test]
fn a_client_that_races_the_stop_has_each_operation_end_once() {
    for _ in 0..20 {
        let mut threads = own(shm());
        let ((mut client, peer, _), (started, has_started)) = (threads.clients(), mpsc::channel());
        let racer = thread::spawn(move || {
            let (mut accepted, mut outcomes) = (0, Vec::new());
            loop {
                match client.send(peer, Tag(0), Buffer::zeroed([8, 30][accepted % 2]), Token(accepted as u64)) {
                    Ok(()) => accepted += 1,
                    Err(refused) if matches!(refused.error, Error::Stopped) => break,
                    Err(_) => thread::yield_now(),
                }
                outcomes.extend(client.next_outcome());
                _ = started.send(());
            }
            client.poll(|outcome| outcomes.push(outcome));
            outcomes.sort_by_key(|outcome| outcome.token);
            assert!(outcomes.iter().map(|outcome| outcome.token.0 as usize).eq(0..accepted));
            // Only a send that was waiting for credit is left in the endpoint.
            let is_whole = |outcome: &Outcome| outcome.buffer.len() == [8, 30][outcome.token.0 as usize % 2];
            assert!(outcomes.iter().take(64).all(is_whole));
        });
        has_started.recv().unwrap();
        drop(threads.threads.remove(0));
        racer.join().unwrap();
    }
}

#[test]
fn a_closure_is_dropped_when_its_wait_ends() {
    let threads = own(shm());
    let (captured, mut client) = (Arc::new(()), threads.sender().client());
    let copy = Arc::clone(&captured);
    assert!(client.wait_until(Duration::ZERO, move |_| (Arc::strong_count(&copy) == 0).then_some(())).is_err());
    until(|| Arc::strong_count(&captured) == 1);
}

/// The thread would recover from a missed wake-up at its next timer, but the client would sleep for good.
#[test]
fn a_forked_child_is_refused_and_leaves_the_thread_alone() {
    alone(|| {
        for way in [Way::shm(), Way::udp(), Way::tcp()] {
            let threads = Threads::new(&way);
            let (sender, peer, mut receiver) = threads.clients();
            receiver.receive(Filter::any_tag(), Buffer::zeroed(MIB), Token(1)).unwrap();
            let mut inherited = Some((threads, sender, receiver));
            in_fork(|| {
                let (threads, mut sender, mut receiver) = inherited.take().unwrap();
                let outcomes = [
                    sender.send(peer, Tag(0), "mine", Token(0)).map_err(Error::from),
                    sender.inject(peer, Tag(0), &[]),
                    sender.run(|_| ()),
                    receiver.wait(PATIENCE).map(drop),
                    receiver.take_notices(),
                    threads.sender().client().inject(peer, Tag(0), &[]),
                ];
                assert!(outcomes.iter().all(|outcome| matches!(outcome, Err(Error::Forked))), "{outcomes:?}");
                receiver.cancel(Token(1));
                drop((threads, sender, receiver));
                every_length_arrives_in_the_buffer_that_was_given(&Threads::new(&way));
            });
            let (_threads, mut sender, mut receiver) = inherited.unwrap();
            sender.send(peer, Tag(0), message(MIB, 1), Token(0)).unwrap();
            assert_outcome(&next(&mut receiver), MIB, 1);
        }
    });
}
