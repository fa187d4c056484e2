//! Local processes of the same user that lack the secret, or speak another version.

use crate::harness::local::{answer, dial, greet, listen, listening_name, try_dial};
use crate::harness::process::{Child, alone, holdings, in_child, limit};
use crate::harness::seccomp::supervise;
use crate::harness::traffic::*;
use flitwire::{Address, Buffer, Cause, Endpoint, Failure, Filter, Tag, Token};
use flitwire_hugepages::{Policy, SharedRegion};
use flitwire_pkt::Secret;
use flitwire_pkt::handshake::{Greeting, Terms};
use nix::sys::resource::Resource;
use nix::sys::socket::{MsgFlags, send};
use std::os::fd::AsRawFd;
use std::sync::Mutex;
use zerocopy::FromBytes;

fn await_answer(endpoint: &mut Endpoint, socket: &impl AsRawFd) -> Vec<u8> {
    let mut found = None;
    until(|| {
        endpoint.poll(|completion| panic!("{completion:?}"));
        found = answer(socket);
        found.is_some()
    });
    found.unwrap()
}

#[test]
fn a_greeting_without_the_secret_takes_no_slot_resets_nobody_and_gets_nothing() {
    let (mut endpoint, mut known) = (shm().max_peers(2).open().unwrap(), shm().open().unwrap());
    let (address, region) = (endpoint.address(), SharedRegion::create(MIB, Policy::Off).unwrap());
    let to_endpoint = known.insert(&address).unwrap();
    let to_known = pass(&mut known, to_endpoint, &mut endpoint, 8);
    endpoint.next_event().unwrap();
    let guess = Address { secret: Secret([0; 16]), ..address };
    // A real greeting from a peer that is connected would end that connection.
    for claimed in [known.address(), shm().open().unwrap().address(), address] {
        let socket = dial(&listening_name(&address));
        greet(&socket, Terms::new(0, 0, 0), &claimed, &guess, &[region.fd().as_raw_fd(); 2]);
        assert_eq!(await_answer(&mut endpoint, &socket), []);
    }
    assert!(endpoint.statistics().foreign == 3 && endpoint.next_event().is_none());
    assert_eq!(pass(&mut known, to_endpoint, &mut endpoint, MIB), to_known);
    endpoint.insert(&shm().open().unwrap().address()).unwrap();
}

#[test]
fn callers_that_say_nothing_hold_few_descriptors_and_keep_nobody_out() {
    in_child(|role, line| {
        if let Ok(target) = role.parse::<Address>() {
            limit(Resource::RLIMIT_NOFILE, u64::MAX);
            let _mute: Vec<_> = (0..900).map_while(|_| try_dial(&listening_name(&target))).collect();
            line.say("called");
            return drop(line.hear());
        }
        limit(Resource::RLIMIT_NOFILE, 256);
        let (mut endpoint, mut caller) = (shm().open().unwrap(), shm().open().unwrap());
        let mut strangers = [(); 2].map(|()| Child::start(&endpoint.address().to_string()));
        let before = holdings().0;
        strangers.iter_mut().for_each(|stranger| drop(stranger.line.hear_while(|| endpoint.progress())));
        let peer = caller.insert(&endpoint.address()).unwrap();
        pass(&mut caller, peer, &mut endpoint, MIB);
        assert!(holdings().0 <= before + 32 + 4, "{} more descriptors", holdings().0 - before);
    });
    Child::start("endpoint").finish();
}

/// Its call is taken for a stranger's, and dropped, between its `connect` and its `sendmsg`.
#[test]
fn a_caller_that_is_slow_to_greet_among_strangers_calls_again() {
    static ENDPOINT: Mutex<Option<Endpoint>> = Mutex::new(None);
    alone(|| {
        let (endpoint, mut caller) = (shm().open().unwrap(), shm().open().unwrap());
        let (address, mut is_first) = (endpoint.address(), true);
        *ENDPOINT.lock().unwrap() = Some(endpoint);
        supervise(&[libc::SYS_sendmsg], move |_held| {
            if std::mem::take(&mut is_first) {
                let _mute: Vec<_> = (0..100).map(|_| dial(&listening_name(&address))).collect();
                for_ticks(3, || ENDPOINT.lock().unwrap().as_mut().unwrap().progress());
            }
        });
        let peer = caller.insert(&address).unwrap();
        caller.send(peer, Tag(0), message(8, 1), Token(0)).unwrap();
        let mut endpoint = ENDPOINT.lock().unwrap().take().unwrap();
        assert!(endpoint.statistics().foreign > 0);
        endpoint.receive(Filter::any_tag(), Buffer::zeroed(8), Token(0)).unwrap();
        assert_message(&next_receive(&mut endpoint, &mut [&mut caller]), 8, 1);
    });
}

/// The supervisor makes one more call, or sends one more notice, whenever the endpoint is about to take one.
#[test]
fn endless_calls_and_notices_do_not_hold_a_poll() {
    in_child(|flood, _| {
        let (mut endpoint, region) = (shm().open().unwrap(), SharedRegion::create(MIB, Policy::Off).unwrap());
        let (address, other) = (endpoint.address(), shm().open().unwrap().address());
        let socket = dial(&listening_name(&address));
        greet(&socket, Terms::new(0, 0, 0), &other, &address, &[region.fd().as_raw_fd(); 2]);
        await_answer(&mut endpoint, &socket);
        let is_calls = flood == "calls";
        let one_more = move || match is_calls {
            true => drop(try_dial(&listening_name(&address))),
            false => _ = send(socket.as_raw_fd(), &[0], MsgFlags::empty()),
        };
        one_more();
        supervise(&[if is_calls { libc::SYS_accept4 } else { libc::SYS_recvmsg }], move |_held| one_more());
        std::thread::sleep(std::time::Duration::from_millis(20));
        endpoint.progress();
        assert_eq!(endpoint.statistics().foreign > 0, is_calls);
        std::mem::forget(endpoint);
    });
    ["calls", "notices"].into_iter().for_each(|role| Child::start(role).finish());
}

fn later_version() -> Terms {
    let version = (Terms::VERSION + 1).into();
    Terms { oldest_version: version, newest_version: version, ..Terms::new(0, 0, 0) }
}

#[test]
fn a_caller_of_another_version_is_told_so_and_an_endpoint_that_is_told_so_says_version() {
    let (mut endpoint, other) = (shm().open().unwrap(), shm().open().unwrap().address());
    let (address, socket) = (endpoint.address(), dial(&listening_name(&endpoint.address())));
    greet(&socket, later_version(), &other, &address, &[]);
    let refusal = Greeting::read_from_bytes(&await_answer(&mut endpoint, &socket)).unwrap();
    assert_eq!((refusal.sender(&other), refusal.proposal.terms.agree(&later_version())), (Some(address), None));
    assert!(endpoint.next_event().is_none());

    let (listener, peer) = (listen(&listening_name(&other)), endpoint.insert(&other).unwrap());
    endpoint.send(peer, Tag(0), message(MIB, 0), Token(0)).unwrap();
    let (socket, _) = listener.accept().unwrap();
    greet(&socket, later_version(), &other, &address, &[]);
    drop(socket);
    assert_eq!(endpoint.wait(PATIENCE).unwrap().result, Err(Failure::PeerLost(Cause::Version)));
}
