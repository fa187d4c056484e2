//! Two hosts on a real link: network namespaces that the test makes and joins by veth. They end with the test.

mod harness;

use flitwire::{Buffer, Builder, Cause, Endpoint, Error, Failure, Offload, Remote, Route, Statistics, Tag, Token};
use harness::hosts::{Host, joined_hosts};
use harness::traffic::*;
use harness::{deaths, paths};
use std::thread;
use std::time::Duration;

/// Has the hosts meet and exchange checked messages, and gives the sum of their statistics.
fn converse(hosts: &[Host; 2], builder: Builder, listen_at: &str, call_to: &str) -> Statistics {
    let talk = |mut endpoint: Endpoint, peer| {
        assert_eq!(endpoint.route(peer).unwrap(), Route::Remote);
        (0..5).for_each(|_| exchange(&mut endpoint, peer, &[EACH_PROTOCOL.repeat(2), (1380..1480).collect()].concat()));
        assert_eq!(endpoint.statistics().malformed, 0);
        endpoint.statistics()
    };
    let listen = || {
        let mut listener = builder.clone().listen(listen_at, "secret").unwrap();
        let caller = await_caller(&mut listener);
        talk(listener, caller)
    };
    let connect = || {
        let (mut caller, listener) = builder.clone().connect(call_to, "secret").unwrap();
        call(&mut caller, listener);
        talk(caller, listener)
    };
    thread::scope(|scope| {
        let listening = scope.spawn(|| hosts[0].inside(listen));
        hosts[1].inside(connect) + listening.join().unwrap()
    })
}

fn patient() -> Builder {
    Endpoint::builder().linger(PATIENCE)
}

/// How many IP fragments the hosts have made.
fn fragments(hosts: &[Host; 2]) -> u64 {
    hosts.iter().map(|host| host.count("Ip", "FragCreates")).sum()
}

#[test]
#[ignore = "needs root"]
fn frames_fit_the_smaller_mtu_over_ipv4_and_ipv6() {
    for mtus in [[1500, 1500], [9000, 1500], [1280, 9000]] {
        let hosts = joined_hosts(mtus);
        for place in ["10.77.0.1:7000", "[fd77::1]:7000"] {
            converse(&hosts, patient(), place, place);
            converse(&hosts, patient().offload(Offload::Off), place, place);
        }
        assert_eq!(fragments(&hosts), 0, "at MTUs {mtus:?}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_listener_is_reached_however_its_place_is_given() {
    let hosts = joined_hosts([1500; 2]);
    hosts[0].run("ip address add 10.77.0.11/24 dev wire");
    for (listen_at, call_to) in [
        ("0.0.0.0:7000", "10.77.0.1:7000"),
        ("0.0.0.0:7001", "10.77.0.11:7001"),
        ("[::]:7002", "[fd77::1]:7002"),
        ("[::]:7003", "10.77.0.1:7003"),
        ("wire:7004", "10.77.0.1:7004"),
        ("[fe80::1%wire]:7005", "[fe80::1%wire]:7005"),
    ] {
        converse(&hosts, patient(), listen_at, call_to);
        converse(&hosts, patient().remote(Remote::Tcp), listen_at, call_to);
    }
    assert_eq!(fragments(&hosts), 0);
}

#[test]
#[ignore = "needs root"]
fn an_address_leads_to_another_host_unless_only_loopback_is_bound() {
    let hosts = joined_hosts([1500; 2]);
    let far = hosts[0].inside(|| shm().bind("0.0.0.0").open().unwrap());
    assert!(far.address().to_string().contains("@10.77.0.1:"));
    hosts[1].inside(|| {
        let error = Endpoint::open().unwrap().insert(&far.address()).unwrap_err();
        assert!(matches!(error, Error::NoRoute(_)) && error.to_string().contains("FLITWIRE_BIND"), "{error}");
        assert!(shm().bind("fe80::2%wire").open().unwrap().socket_address().unwrap().is_ipv6());
        let mut near = shm().bind("wire").open().unwrap();
        let peer = near.insert(&far.address()).unwrap();
        pass(&mut near, peer, &mut { far }, MIB);
    });
}

#[test]
#[ignore = "needs root"]
fn every_message_arrives_when_one_packet_in_twenty_is_lost() {
    let hosts = joined_hosts([1500; 2]);
    for host in &hosts {
        host.run("nft add table inet loss");
        host.run("nft add chain inet loss input { type filter hook input priority 0 ; }");
        host.run("nft add rule inet loss input meta l4proto udp numgen random mod 100 < 5 drop");
    }
    for (offload, place) in [(Offload::On, "10.77.0.1:7000"), (Offload::Off, "[fd77::1]:7000")] {
        // A side whose last acknowledgement and farewells are all lost lingers in vain, so the wait is kept short.
        let builder = patient().offload(offload).linger(PATIENCE / 3);
        assert!(converse(&hosts, builder, place, place).retransmitted > 0);
    }
}

#[test]
#[ignore = "needs root"]
fn a_tcp_peer_whose_host_falls_silent_is_lost_with_or_without_bytes_in_flight() {
    for is_acknowledged in [true, false] {
        let hosts = joined_hosts([1500; 2]);
        let open = || tcp().bind("wire").peer_timeout(Duration::from_millis(500)).open().unwrap();
        let [mut near, mut far] = hosts.each_ref().map(|host| host.inside(open));
        // A socket belongs to the namespace of the thread that makes it.
        hosts[0].inside(|| {
            let peer = near.insert(&far.address()).unwrap();
            pass(&mut near, peer, &mut far, 8);
            near.send(peer, Tag(0), Buffer::zeroed(MIB), Token(0)).unwrap();
            for_ticks(if is_acknowledged { 10 } else { 0 }, || near.progress());
        });
        hosts[1].run("ip address flush dev wire");
        assert_eq!(near.wait(PATIENCE).unwrap().result, Err(Failure::PeerLost(Cause::Silent)));
    }
}

#[test]
#[ignore = "needs root"]
fn a_receive_ends_when_its_udp_peer_is_cut_off() {
    paths::a_receive_ends_when_its_peer_is_cut_off(udp());
}

#[test]
#[ignore = "needs root"]
fn a_receive_ends_when_its_tcp_peer_is_cut_off() {
    paths::a_receive_ends_when_its_peer_is_cut_off(tcp());
}

#[test]
#[ignore = "needs root"]
fn a_receive_ends_when_a_tcp_peer_that_it_never_met_is_unreachable() {
    let hosts = joined_hosts([1500; 2]);
    let open = || tcp().bind("wire").peer_timeout(deaths::SHORT_TIMEOUT).open().unwrap();
    let [mut near, far] = hosts.each_ref().map(|host| host.inside(open));
    hosts[1].ip("address flush dev wire");
    hosts[0].enter();
    let peer = near.insert(&far.address()).unwrap();
    near.receive(flitwire::Filter::any_tag().from(peer), Buffer::zeroed(8), Token(0)).unwrap();
    deaths::assert_ends(&mut near, peer, Cause::Silent);
}

#[test]
#[ignore = "needs root"]
fn udp_adapts_to_a_path_that_silently_drops_long_packets() {
    paths::messages_pass_a_narrow_bridge(&paths::bridged_hosts(), udp());
}

fn set_for_tcp(hosts: &[Host], name: &str, value: &str) {
    hosts.iter().for_each(|host| host.inside(|| std::fs::write(format!("/proc/sys/net/ipv4/{name}"), value).unwrap()));
}

#[test]
#[ignore = "needs root"]
fn tcp_fails_on_such_a_path_with_a_hint_even_with_no_timeout() {
    for timeout in [deaths::SHORT_TIMEOUT, Duration::MAX] {
        let hosts = paths::bridged_hosts();
        set_for_tcp(&hosts, "tcp_mtu_probing", "0");
        // The usual 15 take a quarter of an hour.
        set_for_tcp(&hosts, "tcp_retries2", "2");
        let (mut near, peer, mut far) = paths::meet([&hosts[0], &hosts[1]], tcp().peer_timeout(timeout));
        near.send(peer, Tag(0), Buffer::zeroed(20 * KIB), Token(0)).unwrap();
        until(|| (near.progress(), far.progress(), near.peer_status(peer).is_err()).2);
        assert!(near.peer_status(peer).unwrap_err().to_string().contains("MTU"));
    }
}

#[test]
#[ignore = "needs root"]
fn with_no_timeout_the_kernel_keeps_a_tcp_peer_that_has_no_room() {
    let hosts = joined_hosts([1500; 2]);
    set_for_tcp(&hosts, "tcp_retries2", "2");
    let (mut near, peer, mut far) = paths::meet(hosts.each_ref(), tcp().peer_timeout(Duration::MAX));
    let key = far.register(Buffer::zeroed(24 * MIB), flitwire::Rights::Write).unwrap();
    near.write(peer, key.at(0), Buffer::zeroed(24 * MIB), Token(0)).unwrap();
    assert!(matches!(near.wait(Duration::from_secs(4)), Err(Error::TimedOut)));
    pass(&mut near, peer, &mut far, 8);
}
