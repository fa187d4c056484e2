//! Counts and denies an endpoint's system calls, with seccomp filters on the thread that drives it.
#![allow(unsafe_code)]

use crate::harness::pair::{Pair, Way};
use crate::harness::process::{Child, alone, in_child};
use crate::harness::traffic::*;
use flitwire::{Buffer, Filter, Tag, Token};
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_long, c_ulong, sock_filter};
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::SeqCst};
use std::time::Instant;
use std::{io, mem, thread};

fn instruction(code: u32, k: u32, skip_if_true: u8) -> sock_filter {
    sock_filter { code: code as u16, jt: skip_if_true, jf: 0, k }
}

fn install(program: &mut [sock_filter], flags: c_ulong) -> i32 {
    nix::sys::prctl::set_no_new_privs().unwrap();
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    // SAFETY: the program outlives the call, which copies it.
    let outcome = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) };
    assert!(outcome >= 0, "{}", io::Error::last_os_error());
    outcome as i32
}

fn deny(call: c_long, error: i32) {
    let mut program = [
        instruction(BPF_LD | BPF_W | BPF_ABS, mem::offset_of!(libc::seccomp_data, nr) as u32, 0),
        instruction(BPF_JMP | BPF_JEQ, call as u32, 1),
        instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        instruction(BPF_RET, libc::SECCOMP_RET_ERRNO | error as u32, 0),
    ];
    install(&mut program, 0);
}

/// From now on, another thread counts each of this thread's system calls and then lets it through.
fn count_calls() -> &'static AtomicU64 {
    static LISTENER: AtomicI32 = AtomicI32::new(-1);
    static CALLS: AtomicU64 = AtomicU64::new(0);
    thread::spawn(|| {
        until(|| LISTENER.load(SeqCst) >= 0);
        loop {
            // SAFETY: all zeros is a valid notice, and each request is given the structure that it names.
            unsafe {
                let mut notice: libc::seccomp_notif = mem::zeroed();
                if libc::ioctl(LISTENER.load(SeqCst), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notice) == 0 {
                    CALLS.fetch_add(1, SeqCst);
                    let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
                    let mut answer = libc::seccomp_notif_resp { id: notice.id, val: 0, error: 0, flags };
                    libc::ioctl(LISTENER.load(SeqCst), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut answer);
                }
            }
        }
    });
    let mut program = [instruction(BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0)];
    LISTENER.store(install(&mut program, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER), SeqCst);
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
fn long_messages_arrive_when_cross_memory_attach_comes_to_be_denied() {
    alone(|| {
        let mut pair = Pair::new(Way::shm());
        let mut direct_bytes_after = |seed| {
            pair.receive(Filter::any_tag(), 4 * MIB, seed);
            pair.send(Tag(0), 4 * MIB, seed);
            assert_message(&pair.received(seed), 4 * MIB, seed);
            pair.finish(1);
            pair.receiver().statistics().direct_bytes
        };
        assert_eq!(direct_bytes_after(1), 4 * MIB as u64);
        deny(libc::SYS_process_vm_readv, libc::EPERM);
        deny(libc::SYS_process_vm_writev, libc::EPERM);
        assert_eq!([2, 3].map(direct_bytes_after), [4 * MIB as u64; 2]);
    });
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
