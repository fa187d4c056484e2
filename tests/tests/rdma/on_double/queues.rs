//! How the driver uses its queues, and what it does when they push back.

use super::control::{configure, count, counted};
use super::{collect, connected, post, settle, stream};
use crate::harness::pair::{Pair, Way};
use crate::harness::rdma::efa;
use crate::harness::traffic::*;
use flitwire::{Failure, Filter, InjectOptions, Service, Tag, Token};
use std::time::{Duration, Instant};

on_double!(
    a_batch_rings_one_doorbell,
    a_frame_that_is_short_enough_travels_inline,
    only_a_datagram_endpoint_uses_ud,
    receives_are_posted_again_in_bulk,
    frames_out_of_order_are_not_sent_again,
    nor_are_those_to_a_receiver_that_is_slow_to_poll,
    a_batch_that_is_refused_is_posted_again,
    a_receiver_that_is_not_ready_is_given_time,
    the_same_on_a_device_that_never_retries,
    a_stall_is_reported_and_its_frames_are_left_alone,
    an_endpoint_closes_in_spite_of_a_stall,
    a_send_that_waits_only_for_credit_times_out_in_a_stall,
    send_queues_that_the_device_stops_are_resumed,
    a_queue_pair_that_the_device_stops_is_retired,
);

fn a_batch_rings_one_doorbell() {
    let mut pair = connected(efa());
    let peer = pair.to_receiver;
    let [doorbells, sends] = counted(["doorbells", "sends"], || {
        for seed in 0..8 {
            pair.sender().send(peer, Tag(0), message(4 * KIB, seed), Token(seed)).unwrap();
        }
        pair.sender().progress();
    });
    assert!(doorbells <= 2 && sends >= 4, "{doorbells} doorbells for {sends} sends, of which the first may go alone");

    let mut pair = connected(efa());
    let peer = pair.to_receiver;
    let [doorbells, sends] = counted(["doorbells", "sends"], || {
        for options in [InjectOptions::default().more(); 7].into_iter().chain([InjectOptions::default()]) {
            pair.sender().inject_with(peer, Tag(0), &[0; 4 * KIB], options).unwrap();
        }
    });
    assert!(doorbells == 1 && sends >= 4, "{doorbells} doorbells for {sends} sends");
}

fn a_frame_that_is_short_enough_travels_inline() {
    let mut pair = connected(efa());
    let counts = counted(["sends", "inline_sends"], || assert!(pair.try_inject(Tag(1), &[])));
    assert_eq!(counts, [1, 1]);
}

fn only_a_datagram_endpoint_uses_ud() {
    for (service, is_unreliable) in [(Service::default(), 0), (Service::Datagrams, 1)] {
        let [all, unreliable] = counted(["sends", "unreliable_sends"], || {
            let mut pair = Pair::new(Way { builder: efa().builder.service(service), ..efa() });
            until(|| {
                pair.try_inject(Tag(0), &[]);
                pair.poll();
                pair.receiver().peek(Filter::any_tag()).unwrap().is_some()
            });
        });
        assert!(all > 0 && unreliable == is_unreliable * all, "{unreliable} of {all} sends");
    }
}

fn receives_are_posted_again_in_bulk() {
    let mut pair = connected(efa());
    let [doorbells, sends] = counted(["receive_doorbells", "sends"], || stream(&mut pair, 1000, 8 * KIB));
    assert!(doorbells > 0 && doorbells < sends / 4, "{doorbells} doorbells for {sends} receives");
}

/// After a silence the core pings, and repeats one frame if the answer overtakes the acknowledgement. A busy machine
/// causes a few such silences.
#[track_caller]
fn assert_only_probes_were_repeated(pair: &mut Pair) {
    let repeated = pair.sender().statistics().retransmitted;
    assert!(repeated <= 2 + count("sends") / 500, "{repeated} of {} frames", count("sends"));
}

fn frames_out_of_order_are_not_sent_again() {
    let mut pair = connected(efa());
    [100, 4 * KIB, 20 * KIB].into_iter().for_each(|length| stream(&mut pair, 1000, length));
    assert!(pair.receiver().statistics().reordered > 100);
    assert_only_probes_were_repeated(&mut pair);
}

fn nor_are_those_to_a_receiver_that_is_slow_to_poll() {
    let mut pair = connected(efa());
    post(&mut pair, 100, 4 * KIB);
    for_ticks(20, || pair.sender().progress());
    collect(&mut pair, 100, 4 * KIB);
    assert_only_probes_were_repeated(&mut pair);
}

fn a_batch_that_is_refused_is_posted_again() {
    let mut pair = connected(efa());
    for length in EACH_PROTOCOL {
        configure("refuse_batches=3");
        stream(&mut pair, 20, length);
    }
    assert!(count("refusals") >= 3);
}

fn assert_backs_off(settings: &str) {
    configure(settings);
    let mut pair = connected(efa());
    configure("not_ready=1");
    post(&mut pair, 4, 4 * KIB);
    let start = Instant::now();
    until(|| (pair.poll(), start.elapsed() > Duration::from_millis(500) && count("not_ready_failures") > 0).1);
    let (failures, time) = (count("not_ready_failures"), start.elapsed());
    assert!(u128::from(failures) < time.as_millis(), "{failures} sends failed in {time:?}");
    configure("not_ready=0");
    collect(&mut pair, 4, 4 * KIB);
}

fn a_receiver_that_is_not_ready_is_given_time() {
    assert_backs_off("");
}

fn the_same_on_a_device_that_never_retries() {
    assert_backs_off("rnr_retry=0,default_rnr_retry=0");
}

/// A pair whose sender has far more to send than its stalled queue holds.
fn stalled(timeout: Duration) -> Pair {
    // So short that it fills before the first credit runs out.
    configure("send_depth=16");
    let builder = efa().builder.peer_timeout(timeout).linger(Duration::from_millis(200));
    let mut pair = connected(Way { builder, ..efa() });
    configure("stall=1");
    post(&mut pair, 200, 8 * KIB);
    pair
}

fn a_stall_is_reported_and_its_frames_are_left_alone() {
    let mut pair = stalled(Duration::from_secs(2));
    until(|| (pair.poll(), pair.sender().device_status().is_err()).1);
    assert!(pair.sender().device_status().unwrap_err().to_string().contains("stalled"));
    let peer = pair.to_receiver;
    until(|| (pair.poll(), pair.sender().peer_status(peer).is_err() && pair.sent.len() == 200).1);

    // The double compares each frame with what was posted, as it hands over its completion.
    configure("stall=0");
    settle(&mut pair);
    let mut other = efa().open();
    let peer = pair.sender().insert(&other.address()).unwrap();
    pass(pair.sender(), peer, &mut other, 20 * KIB);
}

fn an_endpoint_closes_in_spite_of_a_stall() {
    let mut pair = stalled(PATIENCE);
    settle(&mut pair);
    let start = Instant::now();
    assert!(pair.endpoints.remove(0).close().is_err(), "it has not sent everything");
    assert!(start.elapsed() < PATIENCE / 2);
}

fn a_send_that_waits_only_for_credit_times_out_in_a_stall() {
    let builder = efa().builder.peer_timeout(Duration::from_secs(1));
    let mut pair = connected(Way { builder, ..efa() }.limited());
    for_ticks(10, || while (pair.poll(), pair.try_inject(Tag(0), &[])).1 {});
    pair.send(Tag(0), 8, 0);
    configure("stall=1");
    let peer = pair.to_receiver;
    crate::harness::deaths::assert_ends(pair.sender(), peer, flitwire::Cause::Silent);
}

fn send_queues_that_the_device_stops_are_resumed() {
    let mut pair = connected(efa());
    for length in [4 * KIB, MIB] {
        post(&mut pair, 20, length);
        (0..10).for_each(|_| pair.poll());
        configure("stop_sends=1");
        collect(&mut pair, 20, length);
    }
    assert!(count("other_failures") > 0);
    pair.sender().device_status().unwrap();
}

fn a_queue_pair_that_the_device_stops_is_retired() {
    let builder = efa().builder.peer_timeout(Duration::from_secs(1)).linger(Duration::ZERO);
    let mut pair = connected(Way { builder, ..efa() });
    configure("stop=1");
    pair.send(Tag(0), MIB, 0);
    until(|| (pair.poll(), !pair.sent.is_empty()).1);
    assert!(matches!(pair.sent[0].result, Err(Failure::PeerLost(_))), "{:?}", pair.sent[0].result);
    assert!(pair.sender().device_status().unwrap_err().to_string().contains("open a new endpoint"));
}
