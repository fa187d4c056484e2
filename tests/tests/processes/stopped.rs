//! A sender that stops in the middle of a direct copy, and goes on after its receiver has given up on it.

use crate::harness::process::{Child, in_child};
use crate::harness::seccomp::{Held, supervise};
use crate::harness::traffic::*;
use flitwire::{Buffer, Cause, Failure, Filter, Tag, Token};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;

/// Two pieces of a direct copy.
const LENGTH: usize = 2 * MIB;

/// Holds the receiver's first read until the sender has come to its first write, and gives that write.
fn hold_the_senders_write() -> mpsc::Receiver<Held> {
    let ((writes, held), mut read, mut has_write) = (mpsc::channel(), None, false);
    supervise(&[libc::SYS_process_vm_readv, libc::SYS_process_vm_writev], move |call| {
        if call.call == libc::SYS_process_vm_writev {
            has_write = true;
            drop(read.take());
            writes.send(call).unwrap();
        } else if !has_write {
            read = Some(call);
        }
    });
    held
}

/// `stop` is "before" or "during" the sender's part of the copy, and `end` is "remove" or "close".
fn give_up_on_a_stopped_sender(stop: &str, end: &str) {
    let held = (stop == "during").then(hold_the_senders_write);
    let (mut sender, mut receiver) = (shm().open().unwrap(), shm().open().unwrap());
    let to_receiver = sender.insert(&receiver.address()).unwrap();
    let to_sender = pass(&mut sender, to_receiver, &mut receiver, 8);
    pass(&mut receiver, to_sender, &mut sender, 8);
    sender.send(to_receiver, Tag(0), message(LENGTH, 1), Token(0)).unwrap();
    receiver.receive(Filter::any_tag(), Buffer::zeroed(LENGTH), Token(0)).unwrap();

    let may_run = AtomicBool::new(held.is_some());
    thread::scope(|scope| {
        let sending = scope.spawn(|| {
            until(|| may_run.load(SeqCst));
            sender.wait(PATIENCE).unwrap().result
        });
        until(|| {
            receiver.progress();
            held.is_some() || receiver.statistics().direct_bytes > 0
        });
        let write = held.as_ref().map(|held| held.recv_timeout(PATIENCE).unwrap());

        let mut owned = Vec::new();
        if end == "remove" {
            receiver.remove(to_sender).unwrap();
            let ended = receiver.wait(PATIENCE).unwrap();
            assert_eq!(ended.result, Err(Failure::PeerLost(Cause::Removed)));
            assert_eq!(ended.buffer.is_empty(), write.is_some(), "a buffer is leaked only while it may be written");
            owned.push(ended.buffer);
        }
        drop(receiver);
        owned.extend((0..8).map(|_| Buffer::zeroed(LENGTH)));
        owned.iter_mut().for_each(|buffer| buffer.fill(7));

        may_run.store(true, SeqCst);
        drop(write);
        // Closing polls a little, and so may finish a copy that nothing holds up.
        let sent = sending.join().unwrap();
        assert!(sent == Err(Failure::PeerLost(Cause::Left)) || sent.is_ok() && (stop, end) == ("before", "close"));
        assert!(owned.iter().all(|buffer| buffer.iter().all(|&byte| byte == 7)));
    });
}

#[test]
fn a_sender_that_goes_on_writes_nothing_that_the_receiver_now_owns() {
    in_child(|role, _| role.split_once(' ').map(|(stop, end)| give_up_on_a_stopped_sender(stop, end)).unwrap());
    ["before remove", "before close", "during remove", "during close"]
        .into_iter()
        .for_each(|role| Child::start(role).finish());
}
