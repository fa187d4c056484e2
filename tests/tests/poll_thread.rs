//! The poll thread and its clients, over each route.

mod harness;

use flitwire::poll_thread::{Client, Core, PollThread};
use flitwire::{Atomic, Buffer, Builder, Counter, Denial, Direction, Element, Endpoint, Error, Filter, Label, Level};
use flitwire::{Outcome, PeerEvent, PeerId, ReceiveOptions, Request, Rights, Route, SendOptions, Tag, Token};
use flitwire::{Update, Verb};
use harness::pair::Way;
use harness::process::{alone, in_fork};
use harness::traffic::{EACH_PROTOCOL, MIB, PATIENCE, assert_outcome, message, shm, until};
use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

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

fn on_threads(test: fn(&Threads), way: Way) {
    test(&Threads::new(&way));
}

over_each_route!(
    on_threads:
    every_length_arrives_in_the_buffer_that_was_given,
    each_client_gets_just_its_own_outcomes,
    a_short_receive_reports_truncation_and_data,
    injects_beyond_the_credit_arrive_in_order,
    accesses_and_their_notices,
    a_multi_receive_outruns_its_client_and_loses_nothing,
    a_cancel_that_races_a_message_loses_nothing,
    a_dropped_client_still_sends_and_no_longer_receives,
    a_closure_waits_for_a_counter_and_a_claim,
);

fn every_length_arrives_in_the_buffer_that_was_given(threads: &Threads) {
    let (mut sender, peer, mut receiver) = threads.clients();
    for (seed, length) in (0..).zip(EACH_PROTOCOL.into_iter().chain(1..=33)) {
        let (outgoing, incoming) = (message(length, seed), Buffer::zeroed(length + seed as usize % 2));
        let places = (outgoing.as_ptr(), incoming.as_ptr());
        let (label, filter) =
            if seed % 3 == 0 { (Label::Untagged, Filter::untagged()) } else { (Tag(seed).into(), Filter::any_tag()) };
        receiver.receive(filter, incoming, Token(!seed)).unwrap();
        sender.send(peer, label, outgoing, Token(seed)).unwrap();
        let (sent, received) = (next(&mut sender), next(&mut receiver));
        assert_eq!((sent.token, sent.direction, sent.peer), (Token(seed), Direction::Send, Some(peer)));
        assert_eq!((received.token, received.direction, received.label), (Token(!seed), Direction::Receive, label));
        assert_eq!((sent.buffer.as_ptr(), received.buffer.as_ptr()), places);
        assert_outcome(&sent, length, seed);
        assert_outcome(&received, length, seed);
    }
}

fn each_client_gets_just_its_own_outcomes(threads: &Threads) {
    const COUNT: u64 = 1000;
    let length = |number: u64| [8, 8, 24, 300][number as usize % 4];
    let work = |mut client: Client, lane: u64, request: Request, buffer: &dyn Fn(u64) -> Buffer| {
        let (mut started, mut has_ended) = (0, vec![false; COUNT as usize]);
        for _ in 0..COUNT {
            while started < COUNT && client.submit(request, buffer(started), Token(started)).is_ok() {
                started += 1;
            }
            let outcome = next(&mut client);
            assert_outcome(&outcome, length(outcome.token.0), lane * COUNT + outcome.token.0);
            assert!(!std::mem::replace(&mut has_ended[outcome.token.0 as usize], true));
        }
        assert_settled(&mut client);
    };
    thread::scope(|scope| {
        for lane in 0..3 {
            let [sender, receiver] =
                [threads.sender(), threads.receiver()].map(|thread| thread.client_with_capacity(50));
            let (send, receive) =
                (Request::send(threads.to_receiver, Tag(lane)), Request::receive(Filter::tag(Tag(lane))));
            scope.spawn(move || work(sender.unwrap(), lane, send, &|n| message(length(n), lane * COUNT + n)));
            scope.spawn(move || work(receiver.unwrap(), lane, receive, &|n| Buffer::zeroed(length(n))));
        }
    });
}

fn a_short_receive_reports_truncation_and_data(threads: &Threads) {
    let (mut sender, peer, mut receiver) = threads.clients();
    sender.inject(peer, Tag(1), b"abcdefgh").unwrap();
    let options = Some(SendOptions::default().data(99));
    sender.submit(Request::Send { peer, label: Tag(2).into(), options }, "xy", Token(0)).unwrap();
    receiver.receive(Filter::tag(Tag(1)), *b"....", Token(1)).unwrap();
    receiver.receive(Filter::tag(Tag(2)), *b"....", Token(2)).unwrap();
    let (cut, noted) = (next(&mut receiver), next(&mut receiver));
    assert!(matches!(cut.result, Err(Error::Truncated { sent: 8 })), "{cut:?}");
    assert_eq!((&cut.buffer[..], &noted.buffer[..], noted.data), (&b"abcd"[..], &b"xy.."[..], Some(99)));
}

fn injects_beyond_the_credit_arrive_in_order(threads: &Threads) {
    let (mut sender, peer, mut receiver) = threads.clients();
    let length = |number: u64| if number.is_multiple_of(5) { Endpoint::INJECT_LIMIT } else { 8 };
    for number in 0..600 {
        until(|| {
            assert!(sender.next_outcome().is_none());
            sender.inject(peer, Tag(number), &message(length(number), number)).is_ok()
        });
    }
    for number in 0..600 {
        receiver.receive(Filter::any_tag(), Buffer::zeroed(length(number)), Token(0)).unwrap();
        assert_outcome(&next(&mut receiver), length(number), number);
    }
    until(|| sender.next_outcome().is_none() && sender.pending() == 0);
    assert_eq!(sender.run(|endpoint| endpoint.count(Counter::Send).successes).unwrap(), 600);
    assert!(matches!(sender.inject(peer, Tag(0), &[0; Endpoint::INJECT_LIMIT + 1]), Err(Error::LimitReached(_))));
}

fn accesses_and_their_notices(threads: &Threads) {
    let (mut initiator, peer, mut target) = threads.clients();
    let key = target.run(|endpoint| endpoint.register([0; 16], Rights::ReadWrite)).unwrap().unwrap();
    let options = Some(SendOptions::default().data(5));
    let write = Request::Access { peer, verb: Verb::Write, scope: key.at(0).into(), options };
    initiator.submit_quietly(write, 40_u64.to_le_bytes(), Token(0)).unwrap();
    let add = Verb::Atomic(Atomic::new(Update::Sum, Element::U64).fetching());
    initiator.submit(Request::access(peer, add, key.at(0)), 2_u64.to_le_bytes(), Token(1)).unwrap();
    initiator.submit(Request::access(peer, Verb::Read, key.at(0)), [0; 8], Token(2)).unwrap();
    initiator.submit_quietly(Request::access(peer, Verb::Write, key.at(9)), [0; 8], Token(3)).unwrap();
    assert_eq!(next(&mut initiator).message().unwrap(), 40_u64.to_le_bytes());
    assert_eq!(next(&mut initiator).message().unwrap(), 42_u64.to_le_bytes());
    let denied = next(&mut initiator);
    assert!(matches!((denied.token, denied.result), (Token(3), Err(Error::Denied(Denial::Range)))));

    assert_settled(&mut target);
    target.take_notices().unwrap();
    let notice = next(&mut target);
    assert_eq!((notice.direction, notice.data, notice.length), (Direction::RemoteWrite, Some(5), 8));
    assert_settled(&mut initiator);
}

fn a_multi_receive_outruns_its_client_and_loses_nothing(threads: &Threads) {
    let (mut sender, mut receiver) = (threads.sender().client(), threads.receiver().client_with_capacity(1).unwrap());
    let request = Request::Receive { filter: Filter::any_tag(), options: ReceiveOptions::default().many(8) };
    receiver.submit(request, Buffer::zeroed(100 * 8), Token(7)).unwrap();
    (0..100).for_each(|number| sender.inject(threads.to_receiver, Tag(0), &message(8, number)).unwrap());
    receiver
        .wait_until(PATIENCE, |endpoint| (endpoint.count(Counter::Receive).successes == 100).then_some(()))
        .unwrap();
    // The thread goes to sleep on the replies that have no room.
    thread::sleep(Duration::from_millis(20));
    for number in 0..100 {
        let piece = next(&mut receiver);
        assert_outcome(&piece, 8, number);
        assert_eq!((piece.token, piece.has_more), (Token(7), number < 99));
    }
    assert_settled(&mut receiver);
}

fn a_cancel_that_races_a_message_loses_nothing(threads: &Threads) {
    let (mut sender, peer, mut receiver) = threads.clients();
    receiver.receive(Filter::any_tag(), "mine", Token(1)).unwrap();
    sender.cancel(Token(1));
    assert!(matches!(receiver.wait(Duration::from_millis(20)), Err(Error::TimedOut)));
    receiver.cancel(Token(1));
    let cancelled = next(&mut receiver);
    assert!(matches!(cancelled.result, Err(Error::Cancelled)) && &cancelled.buffer[..] == b"mine");
    for number in 0..100 {
        sender.inject(peer, Tag(0), &message(8, number)).unwrap();
        until(|| {
            receiver.receive(Filter::any_tag(), [0; 8], Token(1)).unwrap();
            receiver.cancel(Token(1));
            let outcome = next(&mut receiver);
            let has_come = !matches!(outcome.result, Err(Error::Cancelled));
            has_come.then(|| assert_outcome(&outcome, 8, number)).is_some()
        });
    }
    assert_settled(&mut receiver);
}

fn a_dropped_client_still_sends_and_no_longer_receives(threads: &Threads) {
    let (mut sender, peer, mut receiver) = threads.clients();
    receiver.receive(Filter::any_tag(), Buffer::zeroed(MIB), Token(0)).unwrap();
    drop(receiver);
    // A cancelled receive counts as an error.
    let mut receiver = threads.receiver().client();
    receiver.wait_until(PATIENCE, |endpoint| (endpoint.count(Counter::Receive).errors == 1).then_some(())).unwrap();
    sender.send(peer, Tag(0), message(MIB, 1), Token(0)).unwrap();
    drop(sender);
    let mut successor = threads.sender().client();
    successor.take_notices().unwrap();
    receiver.receive(Filter::any_tag(), Buffer::zeroed(MIB), Token(0)).unwrap();
    assert_outcome(&next(&mut receiver), MIB, 1);
    successor.wait_until(PATIENCE, |endpoint| (endpoint.count(Counter::Send).successes == 1).then_some(())).unwrap();
    assert_settled(&mut successor);
}

fn a_closure_waits_for_a_counter_and_a_claim(threads: &Threads) {
    let (mut sender, peer, mut receiver) = threads.clients();
    let claim = |endpoint: &mut Endpoint| endpoint.claim(Filter::any_tag()).unwrap();
    assert!(matches!(receiver.wait_until(Duration::from_millis(5), claim), Err(Error::TimedOut)));
    sender.inject(peer, Tag(3), b"abc").unwrap();
    let claim = receiver.wait_until(PATIENCE, claim).unwrap();
    receiver.submit(Request::ReceiveClaimed(claim), [0; 3], Token(0)).unwrap();
    assert_eq!(next(&mut receiver).message().unwrap(), b"abc");
    assert_eq!(receiver.run(|endpoint| endpoint.count(Counter::Receive).successes).unwrap(), 1);
}

#[test]
fn it_runs_on_the_core_that_was_named() {
    let allowed = |core| sched_getaffinity(Pid::from_raw(0)).unwrap().is_set(core).unwrap();
    let cores = move || (0..CpuSet::count()).filter(|&core| allowed(core)).collect::<Vec<_>>();
    let last = *cores().last().unwrap();
    let thread = PollThread::start(shm().open().unwrap(), Core::Pinned(last)).unwrap();
    assert_eq!(thread.client().run(move |_| cores()).unwrap(), [last]);
}

#[test]
fn a_core_that_cannot_be_had_gives_the_endpoint_back() {
    let mut endpoint = shm().open().unwrap();
    let address = endpoint.address();
    for core in [CpuSet::count() - 1, usize::MAX] {
        let refusal = PollThread::start(endpoint, Core::Pinned(core)).unwrap_err();
        assert!(refusal.to_string().contains(&format!("core is \"{core}\"")), "{refusal}");
        endpoint = refusal.into_endpoint();
    }
    assert_eq!(PollThread::start(endpoint, Core::Any).unwrap().stop().address(), address);
}

#[test]
fn a_full_client_refuses_work_until_it_takes_an_outcome() {
    let threads = own(shm());
    assert!([0, 65_537].iter().all(|&capacity| threads.sender().client_with_capacity(capacity).is_err()));
    let (mut client, peer) = (threads.sender().client_with_capacity(3).unwrap(), threads.to_receiver);
    (0..3).for_each(|number| client.send(peer, Tag(0), "a", Token(number)).unwrap());
    client.run(|_| ()).unwrap();
    let refused = client.send(peer, Tag(0), "b", Token(3)).unwrap_err();
    assert!(matches!(refused.error, Error::WouldBlock) && &refused.buffer[..] == b"b");
    let mut outcomes = vec![next(&mut client)];
    client.send(peer, Tag(0), refused.buffer, Token(3)).unwrap();
    assert!(matches!(client.wait_many(&mut outcomes, 5, Duration::from_millis(5)), Err(Error::TimedOut)));
    client.wait_many(&mut outcomes, 4, PATIENCE).unwrap();
    assert!(outcomes.iter().map(|outcome| outcome.token.0).eq(0..4));
}

#[test]
fn what_the_endpoint_refuses_is_an_outcome() {
    let threads = own(shm());
    let (mut client, peer, _) = threads.clients();
    client.run(move |endpoint| endpoint.remove(peer)).unwrap().unwrap();
    client.send(peer, Tag(0), message(8, 1), Token(8)).unwrap();
    client.send(peer, Tag(0), message(800, 1), Token(800)).unwrap();
    client.inject(peer, Tag(0), b"lost").unwrap();
    for length in [8, 800, 0] {
        let outcome = next(&mut client);
        assert!(matches!(outcome.result, Err(Error::UnknownPeer)), "{outcome:?}");
        assert_eq!((outcome.token, outcome.buffer.len()), (Token(length), length as usize));
    }
}

#[test]
fn silent_operations_free_their_room() {
    let threads = own(shm().defaults(SendOptions::default().level(Level::Matched).silent()));
    let (mut client, peer, _) = threads.clients();
    client.send(peer, Tag(0), "quiet", Token(1)).unwrap();
    assert!(matches!(client.wait(Duration::from_millis(20)), Err(Error::TimedOut)));
    assert_eq!(client.pending(), 1, "the level was dropped with the silence");
    let receive = Request::Receive { filter: Filter::any_tag(), options: ReceiveOptions::default().silent() };
    client.submit(receive, [0; 8], Token(2)).unwrap();
    until(|| client.next_outcome().inspect(|outcome| panic!("{outcome:?}")).is_none() && client.pending() == 0);

    let options = Some(SendOptions::default().data(1).silent());
    client.submit(Request::Send { peer, label: Label::Untagged, options }, "", Token(3)).unwrap();
    client.receive(Filter::untagged(), [0; 8], Token(4)).unwrap();
    let received = next(&mut client);
    assert_eq!((received.token, received.data, client.pending()), (Token(4), Some(1), 0));
}

#[test]
fn unread_notices_hold_the_writer_back_and_none_is_lost() {
    let owner = start(&shm().max_operations(4));
    let (mut client, mut writer) = (owner.client(), shm().open().unwrap());
    let key = client.run(|endpoint| endpoint.register([0; 8], Rights::Write).unwrap()).unwrap();
    let peer = writer.insert(&owner.address()).unwrap();
    for number in 0..40 {
        let options = SendOptions::default().data(number);
        writer.access_with(peer, Verb::Write, key.at(0), [0; 8], Token(number), options).unwrap();
    }
    writer.wait_count(Counter::Write, 4, PATIENCE).unwrap();
    assert!(matches!(writer.wait_count(Counter::Write, 20, Duration::from_millis(100)), Err(Error::TimedOut)));
    client.take_notices().unwrap();
    assert!((0..40).all(|number| next(&mut client).data == Some(number)));
    writer.wait_count(Counter::Write, 40, PATIENCE).unwrap();
}

#[test]
fn a_sleeping_thread_tells_of_a_peer_that_leaves() {
    for way in [Way::shm(), Way::udp(), Way::tcp()] {
        let mut threads = Threads::new(&way);
        let (mut sender, peer, mut receiver) = threads.clients();
        sender.inject(peer, Tag(0), b"").unwrap();
        let PeerEvent::Joined(caller) = receiver.wait_until(PATIENCE, Endpoint::next_event).unwrap() else { panic!() };
        thread::sleep(Duration::from_millis(20));
        drop(threads.threads.remove(0));
        assert_eq!(receiver.wait_until(PATIENCE, Endpoint::next_event).unwrap(), PeerEvent::Left(caller));
    }
}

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
fn no_wake_up_is_missed_when_both_sides_sleep_at_once() {
    let threads = own(shm().yield_after(Duration::ZERO).sleep_after(Duration::ZERO));
    let (mut client, peer, _) = threads.clients();
    let (mut random, start) = (fastrand::Rng::with_seed(1), Instant::now());
    for number in 0..1000 {
        thread::sleep(Duration::from_micros(random.u64(0..200).saturating_sub(100)));
        client.receive(Filter::any_tag(), [0; 8], Token(0)).unwrap();
        client.inject(peer, Tag(0), &message(8, number)).unwrap();
        assert_outcome(&next(&mut client), 8, number);
        assert!(start.elapsed() < 2 * PATIENCE, "only timers are waking the thread");
    }
}

#[test]
fn idle_threads_and_a_waiting_client_use_almost_no_time() {
    let used = || getrusage(UsageWho::RUSAGE_SELF).map(|usage| usage.user_time() + usage.system_time()).unwrap();
    alone(|| {
        let all = [Way::shm(), Way::udp(), Way::own()].map(|way| Threads::new(&way));
        all.iter().for_each(a_closure_waits_for_a_counter_and_a_claim);
        let mut client = all[0].receiver().client();
        thread::sleep(Duration::from_millis(200));
        let before = used();
        assert!(matches!(client.wait(Duration::from_secs(2)), Err(Error::TimedOut)));
        let micros = (used() - before).num_microseconds();
        eprintln!("five idle poll threads and a client used {micros} µs in 2 s");
        assert!(micros < 100_000);
    });
}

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
