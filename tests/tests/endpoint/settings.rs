//! The builder's settings, the variables that override them, and the limits that they set.

use crate::harness::pair::{Pair, Way};
use crate::harness::process::{Child, alone, in_child, own_sockets};
use crate::harness::traffic::*;
use flitwire::{Buffer, Cause, Endpoint, Error, Failure, Filter, Limit, Local, Pages, Tag, Token};
use std::net::UdpSocket;
use std::time::Duration;

/// Runs `check` in a child that has these variables.
fn with_variables(variables: &[(&str, &str)], check: impl FnOnce()) {
    in_child(|_, _| check());
    Child::with_variables("check", variables).finish();
}

#[test]
fn variables_choose_the_devices() {
    in_child(|_, line| {
        let endpoint = shm().local(Local::Shm).open().unwrap();
        let bound = endpoint.socket_address().map_or("nowhere".into(), |bound| bound.ip().to_string());
        line.say(format_args!("{} {bound}", if endpoint.ring_pages().is_some() { "shm" } else { "no shm" }));
    });
    for (name, value, expected) in [
        ("FLITWIRE_LOCAL", " OFF\n", "no shm 127.0.0.1"),
        ("FLITWIRE_LOCAL", "Shm", "shm 127.0.0.1"),
        ("FLITWIRE_LOCAL", "  ", "shm 127.0.0.1"),
        ("FLITWIRE_REMOTE", "off", "shm nowhere"),
        ("FLITWIRE_REMOTE", "UDP ", "shm 127.0.0.1"),
        ("FLITWIRE_BIND", "127.0.0.2", "shm 127.0.0.2"),
        ("FLITWIRE_BIND", " 127.0.0.2 : 0 ", "shm 127.0.0.2"),
        ("FLITWIRE_BIND", "::1", "shm ::1"),
        ("FLITWIRE_BIND", "[::1]", "shm ::1"),
        ("FLITWIRE_BIND", "[::1]:0", "shm ::1"),
        ("FLITWIRE_BIND", "LO", "shm 127.0.0.1"),
        ("FLITWIRE_BIND", "lo:0", "shm 127.0.0.1"),
        ("FLITWIRE_BIND", "localhost", "shm 127.0.0.1"),
    ] {
        assert_eq!(Child::with_variables("open", &[(name, value)]).line.hear(), expected, "{name}={value}");
    }
}

#[test]
fn a_bad_variable_is_named_with_its_value() {
    in_child(|_, line| line.say(Endpoint::open().unwrap_err()));
    for (name, value) in [
        ("FLITWIRE_LOCAL", "udp"),
        ("FLITWIRE_REMOTE", "shm"),
        ("FLITWIRE_BIND", "127.0.0.1:http"),
        ("FLITWIRE_HUGE_PAGES", "yes"),
        ("FLITWIRE_CROSS_MEMORY", "maybe"),
        ("FLITWIRE_OFFLOAD", "2"),
        ("FLITWIRE_MAX_PEERS", "0"),
        ("FLITWIRE_MAX_PEERS", "2M"),
        ("FLITWIRE_MAX_OPERATIONS", "-1"),
        ("FLITWIRE_UNEXPECTED_MESSAGES", "many"),
        ("FLITWIRE_UNEXPECTED_BYTES", "99999999999999999999999"),
        ("FLITWIRE_PEER_TIMEOUT", "0s"),
        ("FLITWIRE_CONNECT_TIMEOUT", "30"),
        ("FLITWIRE_LINGER", "-1s"),
    ] {
        let text = Child::with_variables("open", &[(name, value)]).line.hear();
        assert!(text.starts_with(&format!("{name} is {value:?}: ")), "{text}");
    }
}

#[test]
fn a_bad_setting_is_named() {
    for (builder, name) in [
        (shm().max_peers(0), "max_peers"),
        (shm().max_operations(usize::MAX), "max_operations"),
        (shm().unexpected_messages(usize::MAX), "unexpected_messages"),
        (shm().unexpected_bytes(usize::MAX), "unexpected_bytes"),
        (shm().peer_timeout(Duration::ZERO), "peer_timeout"),
        (shm().bind("lo:lo"), "bind"),
    ] {
        let error = builder.open().unwrap_err();
        assert!(matches!(error, Error::Invalid(_)) && error.to_string().starts_with(name), "{error}");
    }
}

#[test]
fn the_least_and_the_longest_settings_work() {
    for way in [Way::shm(), Way::udp()] {
        let builder = way.builder.max_peers(1).max_operations(1).unexpected_messages(0).unexpected_bytes(0);
        let builder = builder.peer_timeout(Duration::MAX).connect_timeout(Duration::MAX);
        let [mut sender, mut receiver] = [(); 2].map(|()| builder.clone().open().unwrap());
        let peer = sender.insert(&receiver.address()).unwrap();
        EACH_PROTOCOL.into_iter().for_each(|length| _ = pass(&mut sender, peer, &mut receiver, length));
    }
}

#[test]
fn variables_switch_off_huge_pages_and_cross_memory() {
    with_variables(&[("FLITWIRE_HUGE_PAGES", " Off"), ("FLITWIRE_CROSS_MEMORY", "OFF ")], || {
        let (mut sender, mut receiver) = (shm().open().unwrap(), shm().open().unwrap());
        assert!(matches!(sender.ring_pages(), Some(Pages::Base(_))));
        let peer = sender.insert(&receiver.address()).unwrap();
        pass(&mut sender, peer, &mut receiver, MIB);
        assert_eq!(receiver.statistics().direct_bytes, 0);
    });
}

#[test]
fn a_variable_switches_off_offload() {
    use nix::sys::socket::{getsockopt, sockopt::UdpGroSegment};
    with_variables(&[("FLITWIRE_OFFLOAD", "off")], || {
        let _endpoint = udp().open().unwrap();
        let socket = format!("socket:[{}]", own_sockets("udp", 9)[0][9]);
        let (path, _) = crate::harness::process::descriptors().into_iter().find(|(_, file)| *file == socket).unwrap();
        let number = path.file_name().unwrap().to_str().unwrap().parse().unwrap();
        #[allow(unsafe_code)]
        // SAFETY: the endpoint keeps the socket open.
        let socket = unsafe { std::os::fd::BorrowedFd::borrow_raw(number) };
        assert_eq!(getsockopt(&socket, UdpGroSegment), Ok(false));
    });
}

#[test]
fn full_tables_are_typed_errors_that_hand_the_buffer_back() {
    with_variables(&[("FLITWIRE_MAX_PEERS", " 1 "), ("FLITWIRE_MAX_OPERATIONS", "1K")], || {
        let mut endpoint = shm().open().unwrap();
        let (own, other) = (endpoint.insert(&endpoint.address()).unwrap(), shm().open().unwrap());
        assert!(matches!(endpoint.insert(&other.address()), Err(Error::LimitReached(Limit::Peers))));
        (0..1024).for_each(|_| endpoint.receive(Filter::untagged(), Buffer::default(), Token(0)).unwrap());
        let send = endpoint.send(own, Tag(0), "mine", Token(0));
        for refused in [send, endpoint.receive(Filter::any_tag(), "mine", Token(0))].map(Result::unwrap_err) {
            assert!(matches!(refused.error, Error::LimitReached(Limit::Operations)));
            assert_eq!(*refused.buffer, *b"mine");
        }

        call(&mut endpoint, own);
        endpoint.wait(PATIENCE).unwrap();
        endpoint.receive(Filter::untagged(), Buffer::default(), Token(0)).unwrap();
        endpoint.remove(own).unwrap();
        endpoint.insert(&other.address()).unwrap();
    });
}

#[test]
fn variables_limit_unexpected_messages() {
    with_variables(&[("FLITWIRE_UNEXPECTED_MESSAGES", "1_000"), ("FLITWIRE_UNEXPECTED_BYTES", "64 kib")], || {
        for (length, room) in [(8, 1000 + 64), (KIB, 64 + 32)] {
            let mut pair = Pair::new(Way::own());
            let mut accepted = 0;
            for _ in 0..5000 {
                accepted += usize::from(pair.try_inject(Tag(0), &message(length, 0)));
                pair.poll();
            }
            assert!((room * 3 / 4..=room).contains(&accepted), "{accepted} of {length} bytes");
        }
    });
}

#[test]
fn variables_set_the_timeouts() {
    let variables =
        [("FLITWIRE_PEER_TIMEOUT", "50 MS"), ("FLITWIRE_CONNECT_TIMEOUT", "0.05s"), ("FLITWIRE_LINGER", "0")];
    with_variables(&variables, || {
        let forever = Duration::MAX;
        let builder = udp().peer_timeout(forever).connect_timeout(forever).linger(forever);
        let mute = UdpSocket::bind("127.0.0.1:0").unwrap();
        let error = builder.clone().connect(&mute.local_addr().unwrap().to_string(), "secret").unwrap_err();
        assert!(error.to_string().contains("within 50ms"), "{error}");

        let (mut sender, unpolled) = (builder.open().unwrap(), udp().open().unwrap());
        let peer = sender.insert(&unpolled.address()).unwrap();
        sender.send(peer, Tag(0), "unheard", Token(0)).unwrap();
        assert_eq!(sender.wait(PATIENCE).unwrap().result, Err(Failure::PeerLost(Cause::Silent)));

        let own = sender.insert(&sender.address()).unwrap();
        sender.send(own, Tag(0), message(MIB, 0), Token(0)).unwrap();
        assert!(matches!(sender.close(), Err(Error::TimedOut)));
    });
}

#[test]
fn only_loopback_is_bound_by_default() {
    alone(|| {
        let endpoint = Endpoint::open().unwrap();
        let port = endpoint.socket_address().unwrap().port();
        let sockets = ["udp", "udp6", "tcp", "tcp6"].into_iter().flat_map(|table| own_sockets(table, 9));
        assert_eq!(sockets.map(|row| row[1].clone()).collect::<Vec<_>>(), [format!("0100007F:{port:04X}")]);
    });
}
