//! One message longer than 32 bits can count, over each way that it can travel.

mod harness;

use flitwire::{Buffer, Filter, Tag, Token};
use harness::pair::Way;
use harness::traffic::*;
use std::thread;
use std::time::Duration;

const LENGTH: usize = (4 << 30) + MIB + 3;
const TIMEOUT: Duration = Duration::from_secs(240);

fn arrives_whole(way: Way) {
    let (mut sender, mut receiver) = (way.builder.clone().linger(PATIENCE).open().unwrap(), way.open());
    let peer = sender.insert(&receiver.address()).unwrap();
    let sending = thread::spawn(move || {
        sender.send(peer, Tag(0), message(LENGTH, 1), Token(0)).unwrap();
        let sent = sender.wait(TIMEOUT).unwrap();
        assert_eq!((sent.result, sent.length), (Ok(()), LENGTH));
    });
    receiver.receive(Filter::tag(Tag(0)), Buffer::zeroed(LENGTH + 1), Token(0)).unwrap();
    let received = receiver.wait(TIMEOUT).unwrap();
    drop(receiver);
    assert_message(&received, LENGTH, 1);
    assert_eq!(received.buffer[LENGTH], 0);
    sending.join().unwrap();
}

#[test]
#[ignore = "needs 9 GiB of memory"]
fn over_shm() {
    arrives_whole(Way::shm());
}

#[test]
#[ignore = "needs 9 GiB of memory"]
fn over_shm_without_cross_memory() {
    arrives_whole(Way::shm_without_cross_memory());
}

#[test]
#[ignore = "needs 9 GiB of memory"]
fn over_udp() {
    arrives_whole(Way::udp());
}

#[test]
#[ignore = "needs 9 GiB of memory"]
fn over_tcp() {
    arrives_whole(Way::tcp());
}
