//! Namespaces, small file systems and other users.

use crate::harness::hosts::Host;
use crate::harness::local::{answer, dial, greet, listen, listening_name};
use crate::harness::pair::{Memory, Pair, Way};
use crate::harness::process::{Child, in_child, in_fork, limit};
use crate::harness::traffic::*;
use flitwire::{Address, Buffer, Cause, Endpoint, Error, Failure, Filter, Remote, Route, Tag, Token};
use flitwire_hugepages::{Policy, SharedRegion};
use flitwire_pkt::handshake::Terms;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::resource::Resource;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::{env, fs, process, thread};

const SCRATCH: [&str; 4] = ["/dev/shm", "/tmp", "/var/tmp", "/run"];
const STRANGER: u32 = 54_321;

/// Gives this thread, and the processes that it starts, a network of their own and empty 4 MiB scratch folders.
pub fn enter_container() {
    let host = Host::new();
    host.ip("link set lo up");
    host.enter();
    unshare(CloneFlags::CLONE_NEWNS).unwrap();
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>).unwrap();
    for folder in SCRATCH {
        mount(Some("scratch"), folder, Some("tmpfs"), MsFlags::empty(), Some("size=4m")).unwrap();
    }
    env::set_current_dir("/tmp").unwrap();
}

/// The container has no file, and only so many Unix sockets that have a name and listen.
#[track_caller]
pub fn assert_nothing_is_left(listeners: usize) {
    let files: Vec<_> = SCRATCH.iter().flat_map(|folder| fs::read_dir(folder).unwrap()).collect();
    assert!(files.is_empty(), "{files:?}");
    let sockets = fs::read_to_string("/proc/thread-self/net/unix").unwrap();
    assert_eq!(sockets.lines().filter(|row| row.contains(" 00010000 ")).count(), listeners, "{sockets}");
}

fn pass_every_length(way: Way) {
    let mut pair = Pair::new(way);
    for (seed, length) in (0..).zip(EACH_PROTOCOL.into_iter().chain([16 * MIB])) {
        pair.receive(Filter::any_tag(), length, seed);
        pair.send(Tag(0), length, seed);
        assert_message(&pair.received(seed), length, seed);
        pair.finish(1);
    }
}

#[test]
#[ignore = "needs root: tests/run containers"]
fn a_tiny_dev_shm_is_no_limit() {
    enter_container();
    pass_every_length(Way::shm().between(Memory::Engine, Memory::Engine));
    assert_nothing_is_left(0);
}

fn as_stranger(role: &str) -> Child {
    Child::with(role, |command| command.uid(STRANGER).gid(STRANGER))
}

#[test]
#[ignore = "needs root: tests/run containers"]
fn no_privilege_locked_memory_or_huge_page_is_needed() {
    in_child(|_, _| {
        limit(Resource::RLIMIT_MEMLOCK, 0);
        rustix::thread::disable_transparent_huge_pages(true).unwrap();
        [Way::shm(), Way::shm().between(Memory::Engine, Memory::Engine), Way::udp(), Way::tcp()]
            .into_iter()
            .for_each(pass_every_length);
    });
    as_stranger("stranger").finish();
}

fn as_first_process(role: &str) -> Child {
    let start = || {
        unshare(CloneFlags::CLONE_NEWPID).unwrap();
        // With the same addresses in each, a copy from the wrong process would not simply fail.
        #[allow(unsafe_code)]
        // SAFETY: it takes no pointer, and changes only the programs that this thread starts.
        let previous = unsafe { libc::personality(libc::ADDR_NO_RANDOMIZE as _) };
        assert_ne!(previous, -1);
        Child::start(role)
    };
    let named = thread::Builder::new().name(thread::current().name().unwrap().into());
    thread::scope(|scope| named.spawn_scoped(scope, start).unwrap().join().unwrap())
}

#[test]
#[ignore = "needs root: tests/run containers"]
fn peers_in_separate_pid_namespaces_talk_and_see_each_other_die() {
    in_child(|role, line| {
        let mut endpoint = shm().open().unwrap();
        let peer = line.meet(&mut endpoint);
        exchange(&mut endpoint, peer, &[4 * MIB; 8]);
        line.say(format_args!("{} {}", process::id() == 1, endpoint.statistics().direct_bytes > 0));
        if role == "victim" {
            line.hear_while(|| endpoint.progress());
        }
        endpoint.receive(Filter::any_tag().from(peer), Buffer::default(), Token(0)).unwrap();
        line.say("waiting");
        assert_eq!(endpoint.wait(PATIENCE).unwrap().result, Err(Failure::PeerLost(Cause::Gone)));
    });
    // A process can name, and so copy from, only those in its own namespace or below.
    for (role, is_first, expected) in
        [("victim", true, "true false"), ("victim", false, "false true"), ("survivor", false, "false true")]
    {
        let (is_victim, mut one) =
            (role == "victim", if is_first { as_first_process(role) } else { Child::start(role) });
        let mut other = as_first_process(if is_victim { "survivor" } else { "victim" });
        other.line.say(one.line.hear());
        one.line.say(other.line.hear());
        assert_eq!([one.line.hear(), other.line.hear()], [expected, "true false"]);
        let (mut victim, mut survivor) = if is_victim { (one, other) } else { (other, one) };
        survivor.line.hear();
        victim.kill();
        survivor.finish();
    }
}

/// Its process id cannot tell this child from its parent.
#[test]
#[ignore = "needs root: tests/run containers"]
fn a_fork_from_pid_1_to_pid_1_is_still_a_fork() {
    in_child(|_, _| {
        let mut pair = Pair::new(Way::shm());
        pair.let_arrive();
        unshare(CloneFlags::CLONE_NEWPID).unwrap();
        in_fork(|| {
            assert!(process::id() == 1 && matches!(pair.sender().wait(PATIENCE), Err(Error::Forked)));
            pair.endpoints.clear();
        });
        for_ticks(3, || pair.poll());
        pair.let_arrive();
    });
    as_first_process("parent").finish();
}

#[test]
#[ignore = "needs root: tests/run containers"]
fn another_user_cannot_attach_even_with_the_address() {
    in_child(|target, line| {
        let (target, mut own): (Address, _) = (target.parse().unwrap(), shm().remote(Remote::Off).open().unwrap());
        assert!(matches!(own.insert(&target), Err(Error::NoRoute(_))));
        // It passes for the target's user, and brings all that a real caller does.
        let (claimed, socket) = (Address { host: target.host, ..own.address() }, dial(&listening_name(&target)));
        let region = SharedRegion::create(MIB, Policy::Off).unwrap();
        greet(&socket, Terms::new(0, 0, 0), &claimed, &target, &[region.fd().as_raw_fd(); 2]);
        line.say("called");
        until(|| answer(&socket).inspect(|answer| assert_eq!(answer, &[])).is_some());
    });
    let mut endpoint = shm().remote(Remote::Off).open().unwrap();
    let mut child = as_stranger(&endpoint.address().to_string());
    child.line.hear();
    until(|| {
        endpoint.progress();
        assert!(endpoint.next_event().is_none());
        endpoint.statistics().foreign == 1
    });
    child.finish();
}

#[test]
#[ignore = "needs root: tests/run containers"]
fn another_user_that_takes_a_closed_endpoints_name_is_given_nothing() {
    in_child(|closed, line| {
        let listener = listen(&listening_name(&closed.parse().unwrap()));
        line.say("listening");
        line.hear();
        let (socket, _) = listener.accept().unwrap();
        assert_eq!(answer(&socket), Some(Vec::new()));
    });
    let (mut endpoint, closed) = (Endpoint::open().unwrap(), Endpoint::open().unwrap().address());
    let mut child = as_stranger(&closed.to_string());
    child.line.hear();
    let peer = endpoint.insert(&closed).unwrap();
    assert_eq!(endpoint.route(peer).unwrap(), Route::Local);
    endpoint.send(peer, Tag(0), message(MIB, 0), Token(0)).unwrap();
    assert_eq!(endpoint.wait(PATIENCE).unwrap().result, Err(Failure::PeerLost(Cause::Gone)));
    child.line.say("dialled");
    child.finish();
}
