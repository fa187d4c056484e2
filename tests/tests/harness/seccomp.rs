//! Denies system calls, or holds them for a supervisor. A filter covers its thread and those that it starts later.
#![allow(unsafe_code)]

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_long, c_ulong, sock_filter};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::{io, mem, thread};

/// Gives `calls` the verdict, or every call if there are none.
fn install(calls: &[c_long], verdict: u32, flags: c_ulong) -> i32 {
    let instruction = |code: u32, k: u32, skip: usize| sock_filter { code: code as u16, jt: skip as u8, jf: 0, k };
    let mut program = vec![instruction(BPF_LD | BPF_W | BPF_ABS, mem::offset_of!(libc::seccomp_data, nr) as u32, 0)];
    for (index, &call) in calls.iter().enumerate() {
        program.push(instruction(BPF_JMP | BPF_JEQ, call as u32, calls.len() - index));
    }
    program.extend((!calls.is_empty()).then(|| instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0)));
    program.push(instruction(BPF_RET, verdict, 0));

    nix::sys::prctl::set_no_new_privs().unwrap();
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    // SAFETY: the program outlives the call, which copies it.
    let outcome = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) };
    assert!(outcome >= 0, "{}", io::Error::last_os_error());
    outcome as i32
}

pub fn deny(call: c_long, error: i32) {
    install(&[call], libc::SECCOMP_RET_ERRNO | error as u32, 0);
}

/// A system call that has not begun. It goes ahead when this is dropped.
pub struct Held {
    pub call: c_long,
    pub arguments: [u64; 6],
    listener: i32,
    answer: libc::seccomp_notif_resp,
}

impl Held {
    /// Has the call fail instead.
    pub fn fail(mut self, error: i32) {
        (self.answer.error, self.answer.flags) = (-error, 0);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: the request is given the structure that it names.
        unsafe { libc::ioctl(self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut self.answer) };
    }
}

/// From now on, another thread hands `supervisor` each of `calls`, or every call if there are none.
pub fn supervise(calls: &[c_long], mut supervisor: impl FnMut(Held) + Send + 'static) {
    let slot = Arc::new(AtomicI32::new(-1));
    let shared = Arc::clone(&slot);
    thread::spawn(move || {
        // Waking this thread would take a call that only it can let through.
        super::traffic::until(|| shared.load(SeqCst) >= 0);
        let listener = shared.load(SeqCst);
        loop {
            // SAFETY: all zeros is a valid notice.
            let mut notice: libc::seccomp_notif = unsafe { mem::zeroed() };
            // SAFETY: the request is given the structure that it names.
            if unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notice) } == 0 {
                let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
                let answer = libc::seccomp_notif_resp { id: notice.id, val: 0, error: 0, flags };
                supervisor(Held { call: notice.data.nr.into(), arguments: notice.data.args, listener, answer });
            }
        }
    });
    slot.store(install(calls, libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER), SeqCst);
}
