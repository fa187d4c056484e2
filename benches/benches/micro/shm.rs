//! An 8-byte message from one endpoint to another over shared memory, with a poll of each.

use crate::traffic::{Inbox, TAG};
use divan::Bencher;
use flitwire::{Buffer, Endpoint, PeerId, Route, Token};
use std::mem;

/// Times `transmit`, which sends the message of the given number, together with that message's receive.
fn time(bencher: Bencher, mut transmit: impl FnMut(&mut Endpoint, PeerId, u64)) {
    let [mut sender, mut receiver] = [(); 2].map(|()| Endpoint::open().expect("an endpoint opens"));
    let peer = sender.insert(&receiver.address()).expect("the receiver is on this host");
    assert_eq!(sender.route(peer).ok(), Some(Route::Local), "shared memory is switched off");
    let (mut inbox, mut number) = (Inbox::new(), 0);
    let mut exchange = || {
        number += 1;
        inbox.post(&mut receiver);
        transmit(&mut sender, peer, number);
        inbox.expect(&mut receiver, number);
    };

    // Each side hears the other's greeting only at a tick of the kernel's clock.
    for _ in 0..3 {
        exchange();
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    bencher.bench_local(exchange);
}

#[divan::bench]
fn inject_and_receive(bencher: Bencher) {
    time(bencher, |sender, peer, number| {
        sender.inject(peer, TAG, &number.to_le_bytes()).expect("there is credit and room");
        sender.progress();
    });
}

#[divan::bench]
fn send_and_receive(bencher: Bencher) {
    let mut buffer = Buffer::zeroed(size_of::<u64>());
    time(bencher, |sender, peer, number| {
        buffer.copy_from_slice(&number.to_le_bytes());
        sender.send(peer, TAG, mem::take(&mut buffer), Token(0)).expect("the send is accepted");
        sender.poll(|completion| {
            assert_eq!(completion.result, Ok(()));
            buffer = completion.buffer;
        });
        assert!(!buffer.is_empty(), "a short send completes at the next poll");
    });
}
