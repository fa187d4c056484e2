//! A thread at work: its core, the limits on its clients, and its sleep.

use crate::harness::pair::Way;
use crate::harness::process::alone;
use crate::harness::traffic::{PATIENCE, assert_outcome, message, shm, until};
use crate::operations::a_closure_waits_for_a_counter_and_a_claim;
use crate::{Threads, next, own, start};
use flitwire::Verb;
use flitwire::poll_thread::{Core, PollThread};
use flitwire::{Counter, Endpoint, Error, Filter, Label, Level};
use flitwire::{PeerEvent, ReceiveOptions, Request, Rights, SendOptions, Tag, Token};
use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;
use std::thread;
use std::time::{Duration, Instant};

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
