//! Counts and denies an endpoint's system calls, with seccomp filters on the thread that drives it.

use crate::harness::pair::{Pair, Way};
use crate::harness::process::{Child, alone, in_child};
use crate::harness::seccomp::{deny, supervise};
use crate::harness::traffic::*;
use flitwire::{Buffer, Filter, Tag, Token};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Instant;

/// From now on, each of this thread's system calls is counted.
fn count_calls() -> &'static AtomicU64 {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    supervise(&[], |_| _ = CALLS.fetch_add(1, SeqCst));
    &CALLS
}

#[test]
fn a_small_local_message_takes_no_system_call() {
    const MESSAGES: u64 = 1_000_000;
    alone(|| {
        let (mut sender, mut receiver) = (shm().open().unwrap(), shm().open().unwrap());
        let peer = sender.insert(&receiver.address()).unwrap();
        let back = pass(&mut sender, peer, &mut receiver, 8);
        pass(&mut receiver, back, &mut sender, 8);
        let mut buffer = Some(Buffer::zeroed(8));

        let (calls, start) = (count_calls(), Instant::now());
        for number in 0..MESSAGES {
            receiver.receive(Filter::tag(Tag(number)), buffer.take().unwrap(), Token(0)).unwrap();
            sender.inject(peer, Tag(number), &number.to_le_bytes()).unwrap();
            receiver.poll(|completion| buffer = Some(completion.buffer));
            assert_eq!(buffer.as_deref(), Some(&number.to_le_bytes()[..]));
            sender.progress();
        }
        let (counted, most_ticks) = (calls.load(SeqCst), start.elapsed().as_millis() as u64 + 1);
        eprintln!("{counted} system calls for {MESSAGES} messages in {most_ticks} ms");
        assert!(calls.load(SeqCst) > counted, "printing is counted");
        // At each tick, each of the two endpoints looks at its epoll set and its UDP socket.
        assert!(counted <= 4 * most_ticks + 20);
    });
}

#[test]
fn long_messages_arrive_when_cross_memory_attach_is_denied_at_once_or_later() {
    in_child(|role, _| {
        let (error, allowed) = role.split_once(' ').unwrap();
        let (error, allowed) = (error.parse().unwrap(), allowed.parse().unwrap());
        let mut pair = Pair::new(Way::shm());
        for seed in 0..allowed + 2 {
            if seed == allowed {
                deny(libc::SYS_process_vm_readv, error);
                deny(libc::SYS_process_vm_writev, error);
            }
            pair.receive(Filter::any_tag(), 4 * MIB, seed);
            pair.send(Tag(0), 4 * MIB, seed);
            assert_message(&pair.received(seed), 4 * MIB, seed);
            pair.finish(1);
            assert_eq!(pair.receiver().statistics().direct_bytes, (seed + 1).min(allowed) * 4 * MIB as u64);
        }
    });
    for error in [libc::EPERM, libc::ENOSYS] {
        (0..2).for_each(|allowed| Child::start(&format!("{error} {allowed}")).finish());
    }
}

#[test]
fn long_messages_arrive_when_one_process_lacks_a_system_call() {
    const LENGTHS: [usize; 6] = [4 * MIB; 6];
    in_child(|call, line| {
        let call = call.parse().unwrap();
        deny(call, libc::ENOSYS);
        let mut endpoint = shm().linger(PATIENCE).open().unwrap();
        let peer = line.meet(&mut endpoint);
        exchange(&mut endpoint, peer, &LENGTHS);
        assert!(call != libc::SYS_process_vm_readv || endpoint.statistics().direct_bytes == 0);
    });
    for call in [libc::SYS_process_vm_readv, libc::SYS_process_vm_writev, libc::SYS_pidfd_open] {
        let (mut endpoint, mut child) = (shm().linger(PATIENCE).open().unwrap(), Child::start(&call.to_string()));
        let peer = child.line.meet(&mut endpoint);
        exchange(&mut endpoint, peer, &LENGTHS);
        drop(endpoint);
        child.finish();
    }
}
