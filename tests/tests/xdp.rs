//! What is particular to the `xdp` device, between network namespaces that each test makes.
#![allow(unsafe_code)]

mod harness;

use flitwire::{Buffer, Builder, Cause, Endpoint, Error, Filter, HugePages, PeerId, Remote, Tag, Token};
use flitwire_core::network::Device;
use flitwire_drivers::udp::{Offload, Udp};
use flitwire_drivers::xdp::{Xdp, survey};
use harness::hosts::{Host, joined_by, joined_hosts};
use harness::process::{Child, alone, in_child};
use harness::traffic::*;
use harness::{deaths, paths};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

const V4: [&str; 2] = ["10.77.0.1:7000", "10.77.0.2:7000"];
const V6: [&str; 2] = ["[fd77::1]:7000", "[fd77::2]:7000"];
const LINK_LOCAL: [&str; 2] = ["[fe80::1%wire]:7000", "[fe80::2%wire]:7000"];

fn xdp(place: &str) -> Builder {
    udp().remote(Remote::Xdp).bind(place)
}

fn open(host: &Host, builder: Builder) -> Endpoint {
    host.inside(|| builder.open().unwrap())
}

/// Two endpoints that know each other. The thread moves to the second host, in case that one is `udp`.
struct Talk {
    endpoints: [Endpoint; 2],
    peers: [PeerId; 2],
}

impl Talk {
    fn new(hosts: [&Host; 2], [first, second]: [Builder; 2]) -> Self {
        hosts[1].enter();
        Self::between([open(hosts[0], first), open(hosts[1], second)])
    }

    fn between(mut endpoints: [Endpoint; 2]) -> Self {
        let peers = [0, 1].map(|side| {
            let address = endpoints[1 - side].address();
            endpoints[side].insert(&address).unwrap()
        });
        Self { endpoints, peers }
    }

    /// Passes checked messages both ways.
    #[track_caller]
    fn converse(&mut self) {
        let [first, second] = &mut self.endpoints;
        for length in (0..9).chain([100, 1400, 4 * KIB, 20 * KIB, 300 * KIB]) {
            pass(first, self.peers[0], second, length);
            pass(second, self.peers[1], first, length);
        }
        assert_eq!((first.statistics() + second.statistics()).malformed, 0);
    }

    /// Converses until one whole conversation has gone past the sockets of these hosts.
    #[track_caller]
    fn await_bypass(&mut self, hosts: &[&Host]) {
        let through_kernel = || hosts.iter().map(|host| received(host) + sent(host)).sum::<u64>();
        until(|| {
            let before = through_kernel();
            self.converse();
            through_kernel() == before
        });
    }

    fn idle(&mut self) {
        for_ticks(2, || self.endpoints.iter_mut().for_each(|endpoint| endpoint.progress()));
    }
}

fn received(host: &Host) -> u64 {
    host.count("Udp", "InDatagrams")
}

fn sent(host: &Host) -> u64 {
    host.count("Udp", "OutDatagrams")
}

fn has_program(host: &Host) -> bool {
    host.ip("link show wire").contains("prog/xdp")
}

/// Runs `body` in `host`, on a thread that has only these privileges.
fn with_only<T: Send>(host: &Host, kept: CapabilitySet, body: impl FnOnce() -> T + Send) -> T {
    host.inside(|| {
        let mut sets = capabilities(None).unwrap();
        sets.effective &= kept;
        set_capabilities(None, sets).unwrap();
        body()
    })
}

const LEAST_PRIVILEGES: CapabilitySet =
    CapabilitySet::NET_RAW.union(CapabilitySet::NET_ADMIN).union(CapabilitySet::BPF);

#[track_caller]
fn assert_refused(builder: Builder, words: &[&str]) {
    assert_mentions(&builder.open().unwrap_err().to_string(), words);
}

#[track_caller]
fn assert_mentions(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "{words:?} in {text:?}");
}

fn why_unusable(name: &str) -> String {
    survey().into_iter().find(|finding| finding.name == name).unwrap().outcome.unwrap_err()
}

#[test]
#[ignore = "needs root"]
fn traffic_bypasses_the_kernel_at_any_mtu_and_address() {
    for (mtus, places) in
        [([1500, 1500], V4), ([1280, 1500], V6), ([9000, 9000], V4), ([9000, 9000], V6), ([1500, 9000], LINK_LOCAL)]
    {
        let [first, second] = &joined_hosts(mtus);
        Talk::new([first, second], places.map(xdp)).await_bypass(&[first, second]);
        Talk::new([first, second], [xdp(places[0]), udp().bind(places[1])]).await_bypass(&[first]);
        assert_eq!(second.count("Udp", "InCsumErrors") + second.count("Ip", "InHdrErrors"), 0);
        assert_eq!(first.count("Ip", "FragCreates") + second.count("Ip", "FragCreates"), 0);
    }
}

#[test]
#[ignore = "needs root"]
fn a_driver_with_no_xdp_works_and_whole_trains_get_through() {
    let [first, second] = &joined_hosts([1500; 2]);
    first.ip("link add upper link wire type macvlan\naddress flush dev wire\nlink set upper up\naddress add 10.77.0.1/24 dev upper");
    Talk::new([first, second], V4.map(xdp)).await_bypass(&[first, second]);
    let mut talk = Talk::new([first, second], [xdp(V4[0]), udp().bind(V4[1])]);
    assert!(first.ip("link show upper").contains("xdpgeneric"));
    // Here nothing cuts up the peer's trains, and they are too long for a chunk.
    let before = received(first);
    talk.converse();
    assert!(received(first) > before + 3);
}

#[test]
#[ignore = "needs root"]
fn an_interface_with_members_takes_the_generic_hook_as_the_survey_says() {
    for kind in ["bridge", "bond"] {
        let [first, second] = &joined_hosts([1500; 2]);
        let add = || Command::new("ip").args(["link", "add", "upper", "type", kind]).output().unwrap();
        if !first.inside(add).status.success() {
            eprintln!("skipped: this kernel has no {kind}");
            continue;
        }
        first.ip("address flush dev wire
            link set wire down
            link set wire master upper
            link set wire up
            link set upper up
            address add 10.77.0.1/24 dev upper");
        let is_generic = |limits: Vec<_>| limits.contains(&("mode", "copy, generic".to_owned()));
        until(|| first.inside(survey).into_iter().any(|it| it.name == "upper" && it.outcome.is_ok_and(is_generic)));
        let mut talk = Talk::new([first, second], V4.map(xdp));
        assert!(first.ip("link show upper").contains("xdpgeneric") && !has_program(first));
        talk.await_bypass(&[first, second]);
    }
}

#[test]
#[ignore = "needs root"]
fn all_other_traffic_is_passed_and_the_port_is_reserved() {
    let [first, second] = &joined_hosts([1500; 2]);
    first.ip("address add 10.77.0.11/24 dev wire\naddress add fd77::11/64 dev wire nodad\naddress add fd77:1::1/16 dev wire nodad");
    second.ip("route add fd77::/16 dev wire");
    for (places, others) in [
        (V4, &["10.77.0.1:7001", "10.77.0.1:7256", "10.77.0.11:7000", V6[0]][..]),
        (V6, &["[fd77::1]:7001", "[fd77::11]:7000", "[fd77:1::1]:7000", V4[0]]),
    ] {
        let mut talk = Talk::new([first, second], [xdp(places[0]), udp().bind(places[1])]);
        talk.await_bypass(&[first]);
        assert_eq!(first.inside(|| UdpSocket::bind(places[0])).unwrap_err().kind(), ErrorKind::AddrInUse);
        let _listener = first.inside(|| TcpListener::bind(places[0])).unwrap();
        TcpStream::connect_timeout(&places[0].parse().unwrap(), PATIENCE).unwrap();
        let stranger = UdpSocket::bind("[::]:0").unwrap();
        for other in others {
            let socket = first.inside(|| UdpSocket::bind(other)).unwrap();
            socket.set_read_timeout(Some(PATIENCE)).unwrap();
            stranger.send_to(&[1; 100], other).unwrap();
            assert_eq!(socket.recv(&mut [0; 200]).unwrap(), 100, "at {other}");
        }
        // The shortest and the fragmented ones come by the kernel, and the others do not.
        for (count, length) in (1..).zip([1, 16, 1400, 3000]) {
            stranger.send_to(&vec![0; length], places[0]).unwrap();
            until(|| {
                talk.endpoints[0].progress();
                talk.endpoints[0].statistics().malformed == count
            });
        }
    }
}

fn checksum(bytes: &[u8]) -> [u8; 2] {
    let sum: u32 = bytes.as_chunks().0.iter().map(|&pair| u32::from(u16::from_be_bytes(pair))).sum();
    (0xffff - (sum % 0xffff) as u16).to_be_bytes()
}

/// Puts a datagram of zeros on this host's `wire`, from a source that a socket could not be bound to.
fn send_from(source: IpAddr, to: SocketAddr) {
    const LENGTH: u8 = 108;
    let octets = |ip| match ip {
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    let (addresses, port) = ([source, to.ip()].map(octets).concat(), to.port().to_be_bytes());
    let mut udp = [&port[..], &port, &[0, LENGTH], &[0; LENGTH as usize - 6]].concat();
    let sum = checksum(&[&addresses[..], &[0, 17, 0, LENGTH], &udp].concat());
    udp[6..8].copy_from_slice(&sum);
    let (protocol, mut packet) = if to.is_ipv4() {
        let start = [0x45, 0, 0, 20 + LENGTH, 0, 0, 0, 0, 64, 17];
        (libc::ETH_P_IP, [&start[..], &checksum(&[&start[..], &addresses].concat()), &addresses].concat())
    } else {
        (libc::ETH_P_IPV6, [&[0x60, 0, 0, 0, 0, LENGTH, 17, 64][..], &addresses].concat())
    };
    packet.extend(udp);
    let link = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: (protocol as u16).to_be(),
        sll_ifindex: nix::net::if_::if_nametoindex("wire").unwrap() as i32,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 6,
        sll_addr: [0xff; 8],
    };
    let file = socket(AddressFamily::Packet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None).unwrap();
    let (place, size) = ((&raw const link).cast(), size_of_val(&link) as libc::socklen_t);
    // SAFETY: it only reads the packet and the address, whose lengths it is given.
    let sent = unsafe { libc::sendto(file.as_raw_fd(), packet.as_ptr().cast(), packet.len(), 0, place, size) };
    assert_eq!(sent, packet.len() as isize);
}

#[test]
#[ignore = "needs root"]
fn martian_sources_are_left_to_the_kernel() {
    for (place, martians, others) in [
        (
            V4[0],
            "0.0.0.0 127.0.0.1 127.9.8.7 224.0.0.1 239.1.2.3 255.255.255.255 10.77.0.1",
            "10.77.0.2 11.77.0.1 1.0.0.1 126.0.0.1 128.0.0.1 223.0.0.1 240.0.0.1",
        ),
        (V6[0], ":: ::1 ::ffff:127.0.0.1 ff02::1 fd77::1", "fd77::2 fd78::1 fe80::1 64:ff9b::1"),
    ] {
        let [first, second] = &joined_hosts([1500; 2]);
        let (mut endpoint, mut expected) = (open(first, xdp(place)), 0);
        second.enter();
        for (sources, bypasses) in [(others, true), (martians, false)] {
            for source in sources.split(' ') {
                send_from(source.parse().unwrap(), place.parse().unwrap());
                expected += u64::from(bypasses);
                for_ticks(2, || endpoint.progress());
                // The kernel delivers some of IPv6's, as it would to `udp`.
                let mut bypassed = 0;
                until(|| {
                    endpoint.progress();
                    bypassed = endpoint.statistics().malformed - received(first);
                    bypassed >= expected
                });
                assert_eq!(bypassed, expected, "from {source}");
            }
        }
    }
}

#[test]
#[ignore = "needs root"]
fn the_program_goes_with_the_endpoint_and_the_queue_can_be_had_again_at_once() {
    let [first, second] = &joined_hosts([1500; 2]);
    first.inside(|| (0..10).for_each(|_| drop(xdp(V4[0]).open().unwrap())));
    let mut talk = Talk::new([first, second], V4.map(xdp));
    talk.await_bypass(&[first, second]);
    assert!(has_program(first));
    drop(talk);
    assert!(!has_program(first));
}

fn hold_queue_zero() {
    in_child(|_, line| {
        let mut endpoint = xdp(V4[0]).open().unwrap();
        line.say(endpoint.address());
        _ = endpoint.wait(PATIENCE);
    });
}

#[test]
#[ignore = "needs root"]
fn a_killed_process_leaves_no_program_and_its_peer_learns_of_the_death() {
    hold_queue_zero();
    let [first, second] = &joined_hosts([1500; 2]);
    first.enter();
    let (mut child, mut survivor) = (Child::start("holder"), open(second, xdp(V4[1]).peer_timeout(4 * PATIENCE)));
    let peer = survivor.insert(&child.line.hear().parse().unwrap()).unwrap();
    until(|| {
        let before = sent(second);
        survivor.send(peer, Tag(0), message(8, 0), Token(0)).unwrap();
        survivor.wait(PATIENCE).unwrap().result.unwrap();
        sent(second) == before
    });
    assert!(has_program(first));
    child.kill();
    assert!(!has_program(first));
    survivor.send(peer, Tag(0), message(MIB, 0), Token(0)).unwrap();
    assert!(survivor.wait(PATIENCE).unwrap().result.is_err());
    assert!(matches!(survivor.peer_status(peer), Err(Error::PeerLost(Cause::Gone))));
}

#[test]
#[ignore = "needs root"]
fn each_wait_ends_with_a_kill() {
    deaths::be_the_victim(xdp(V4[0]));
    let [first, second] = &joined_hosts([1500; 2]);
    // A host otherwise reports a closed port to the same asker only once a second.
    first.inside(|| std::fs::write("/proc/sys/net/ipv4/icmp_ratelimit", "0").unwrap());
    first.enter();
    let survivor = open(second, xdp(V4[1]).peer_timeout(Duration::MAX));
    deaths::each_wait_ends_with_a_kill(survivor, &[&deaths::WAITS[..], &deaths::FORKED].concat());
}

#[test]
#[ignore = "needs root"]
fn a_receive_outwaits_a_busy_peer() {
    let hosts = joined_hosts([1500; 2]);
    let [waiter, busy] = [0, 1].map(|side| open(&hosts[side], xdp(V4[side]).peer_timeout(deaths::SHORT_TIMEOUT)));
    deaths::a_receive_outwaits_a_busy_peer(waiter, busy);
}

#[test]
#[ignore = "needs root"]
fn a_receive_ends_when_its_peer_is_cut_off() {
    paths::a_receive_ends_when_its_peer_is_cut_off(xdp("wire"));
}

#[test]
#[ignore = "needs root"]
fn a_path_that_silently_drops_long_packets_is_adapted_to() {
    paths::messages_pass_a_narrow_bridge(&paths::bridged_hosts(), xdp("wire"));
}

#[test]
#[ignore = "needs root"]
fn processes_share_an_interface_and_outlive_each_other() {
    hold_queue_zero();
    let [first, second] = &joined_by([1500; 2], [2, 2]);
    first.enter();
    let mut child = Child::start("holder");
    child.line.hear();
    let on_queue_one = ["10.77.0.1:7001", "10.77.0.2:7001"].map(|place| xdp(place).xdp_queue(1));
    let refuse = || assert_refused(on_queue_one[0].clone(), &["wire", "CAP_SYS_ADMIN"]);
    with_only(first, LEAST_PRIVILEGES | CapabilitySet::IPC_LOCK, refuse);
    let mut talk = Talk::new([first, second], on_queue_one);
    talk.await_bypass(&[first, second]);
    child.kill();
    talk.await_bypass(&[first, second]);

    // The dead process's pattern is still in the program, and takes nothing.
    let mut sockets = Talk::new([second, first], [xdp(V4[1]), udp().bind(V4[0])]);
    sockets.converse();
    drop(sockets);
    Talk::new([first, second], V6.map(xdp)).await_bypass(&[first, second]);
    drop(talk);
    assert!(!has_program(first));
}

#[test]
#[ignore = "needs root"]
fn contexts_take_a_queue_each_and_packets_on_other_queues_still_arrive() {
    let [first, second] = &joined_by([1500; 2], [4, 4]);
    let privileges = LEAST_PRIVILEGES | CapabilitySet::IPC_LOCK;
    let [near, far] =
        [first, second].map(|host| with_only(host, privileges, || xdp("wire").xdp_queue(1).open_contexts(3).unwrap()));
    assert_eq!(near[0].address().of_context(2), near[2].address());
    let mut talks: Vec<_> = near.into_iter().zip(far).map(|pair| Talk::between(pair.into())).collect();
    talks.iter_mut().for_each(|talk| talk.await_bypass(&[first, second]));

    let ([one, _], [_, other]) = (talks.remove(0).endpoints, talks.remove(0).endpoints);
    let (before, mut crossed) = ([first, second].map(|host| (received(host), sent(host))), Talk::between([one, other]));
    crossed.converse();
    for (host, (received_before, sent_before)) in [first, second].into_iter().zip(before) {
        assert!(received(host) > received_before + 20 && sent(host) < sent_before + 5);
    }
}

/// The two differ only where `net.core.rmem_max` is below the ring's window, as it is by default on most kernels.
#[test]
#[ignore = "needs root"]
fn with_several_queues_the_window_fits_the_kernels_socket_too() {
    let [(_, ring), (kernel, several)] = [1, 2].map(|queues| {
        let [first, _second] = &joined_by([9000; 2], [queues; 2]);
        first.inside(|| {
            let port = Udp::bind(V4[0].parse().unwrap(), Offload::Off, HugePages::Off).unwrap();
            let kernel = port.capabilities().receive_window;
            (kernel, Xdp::open(port, 0, HugePages::Off).unwrap().capabilities().receive_window)
        })
    });
    assert_eq!((ring, several), (1024 * 3778, ring.min(kernel)));
}

#[test]
#[ignore = "needs root"]
fn peers_on_the_same_host_are_reached() {
    let [first, _second] = &joined_by([1500; 2], [2, 2]);
    Talk::new([first, first], [xdp("wire"), xdp("wire").xdp_queue(1)]).converse();
    Talk::new([first, first], [xdp(V6[0]), udp().bind("fd77::1")]).converse();
}

#[test]
#[ignore = "needs root"]
fn a_sleeper_is_woken_by_either_socket() {
    let [first, second] = &joined_by([1500; 2], [2, 2]);
    for queue in [0, 1] {
        let mut talk =
            Talk::new([first, second], [xdp(V4[0]).sleep_after(Duration::ZERO), xdp(V4[1]).xdp_queue(queue)]);
        talk.converse();
        talk.idle();
        let [sleeper, sender] = &mut talk.endpoints;
        let mut waits: Vec<_> = (0..9)
            .map(|_| {
                sleeper.receive(Filter::any_tag(), Buffer::default(), Token(0)).unwrap();
                thread::scope(|scope| {
                    let woken = scope.spawn(|| sleeper.wait(PATIENCE).map(|_| Instant::now()).unwrap());
                    thread::sleep(Duration::from_millis(30));
                    let start = Instant::now();
                    sender.inject(talk.peers[1], Tag(0), &[]).unwrap();
                    woken.join().unwrap() - start
                })
            })
            .collect();
        waits.sort();
        assert!(waits[4] < Duration::from_millis(100), "{waits:?}");
    }
}

/// Two hosts on one wire, and a third behind the second, at 10.78.0.3 and fd78::3.
fn routed_hosts(far_mtu: usize) -> [Host; 3] {
    let ([near, router], far) = (joined_hosts([1500; 2]), Host::new());
    router.ip(&format!(
        "link add back type veth peer name wire netns {}
        link set back up
        address add 10.78.0.2/24 dev back
        address add fd78::2/64 dev back nodad
        route replace 10.78.0.0/24 dev back mtu {far_mtu}
        route add fd78::/64 dev back metric 1 mtu lock {far_mtu}",
        far.path()
    ));
    for setting in ["ipv4/ip_forward", "ipv6/conf/all/forwarding"] {
        router.inside(|| std::fs::write(format!("/proc/sys/net/{setting}"), "1")).unwrap();
    }
    far.ip("link set wire up
        address add 10.78.0.3/24 dev wire
        address add fd78::3/64 dev wire nodad
        route add 10.77.0.0/24 via 10.78.0.2
        route add fd77::/64 via fd78::2");
    near.ip("route add 10.78.0.0/24 via 10.77.0.2\nroute add fd78::/64 via fd77::2");
    [near, router, far]
}

#[test]
#[ignore = "needs root"]
fn routes_are_followed_as_they_change() {
    let [near, router, far] = &routed_hosts(1500);
    Talk::new([near, far], [xdp(V6[0]), xdp("fd78::3")]).await_bypass(&[near, far]);
    let mut talk = Talk::new([near, far], [xdp(V4[0]), xdp("10.78.0.3")]);
    talk.await_bypass(&[near, far]);
    near.ip("route replace 10.78.0.0/24 via inet6 fe80::2 dev wire");
    talk.idle();
    talk.await_bypass(&[near, far]);

    // A way round by another interface is the kernel's to take.
    near.ip(&format!(
        "link add spare type veth peer name spare netns {}
        link set spare up
        address add 10.79.0.1/24 dev spare",
        router.path()
    ));
    router.ip("link set spare up\naddress add 10.79.0.2/24 dev spare");
    talk.converse();
    near.ip("route replace 10.78.0.0/24 via 10.79.0.2");
    talk.idle();
    let before = sent(near);
    talk.converse();
    assert!(sent(near) > before + 20);

    near.ip("route delete 10.78.0.0/24");
    let error = talk.endpoints[0].insert(&open(far, udp().bind("10.78.0.3")).address()).unwrap_err();
    assert!(matches!(error, Error::NoRoute(_)), "{error}");
}

#[test]
#[ignore = "needs root"]
fn a_narrow_path_is_learnt_from_the_router() {
    let [near, _router, far] = &routed_hosts(1300);
    for places in [[V4[0], "10.78.0.3"], [V6[0], "fd78::3"]] {
        Talk::new([near, far], places.map(xdp)).converse();
        assert_mentions(&near.ip(&format!("route get {}", places[1])), &["mtu 1300"]);
        Talk::new([near, far], places.map(xdp)).await_bypass(&[near, far]);
    }
}

#[test]
#[ignore = "needs root"]
fn neighbours_and_the_link_are_followed_as_they_change() {
    let [first, second] = &joined_hosts([1500; 2]);
    let mut talk = Talk::new([first, second], [xdp(V4[0]), udp().bind(V4[1])]);
    talk.await_bypass(&[first]);
    // The peer's kernel drops what is sent to its old address.
    let mut move_peer = |number: u8, news: &str| {
        second.ip(&format!("link set wire address 02:00:00:00:00:0{number}"));
        first.ip(news);
        talk.await_bypass(&[first]);
    };
    move_peer(1, "neighbour replace 10.77.0.2 dev wire lladdr 02:00:00:00:00:01 nud permanent");
    move_peer(2, "neighbour delete 10.77.0.2 dev wire");
    // There is more news than the socket holds, and the piece that matters is lost.
    let flood: String =
        (0..4000).map(|index| format!("route add 10.80.{}.{}/32 dev wire\n", index / 250, index % 250)).collect();
    move_peer(3, &(flood + "neighbour replace 10.77.0.2 dev wire lladdr 02:00:00:00:00:03 nud permanent"));

    first.ip("link set wire down");
    talk.endpoints[0].inject(talk.peers[0], Tag(0), &[]).unwrap();
    talk.idle();
    assert_mentions(&talk.endpoints[0].device_status().unwrap_err().to_string(), &["interface is down"]);
    first.ip("link set wire up");
    talk.await_bypass(&[first]);
    talk.endpoints[0].device_status().unwrap();
    [first, second].iter().for_each(|host| _ = host.ip("link set wire mtu 1400"));
    talk.idle();
    talk.converse();
    assert!(first.count("Ip", "FragCreates") > 0);
}

#[test]
#[ignore = "needs root"]
fn the_kernel_is_made_to_check_a_stale_neighbour() {
    let [first, second] = &joined_hosts([1500; 2]);
    let mut talk = Talk::new([first, second], V4.map(xdp));
    talk.await_bypass(&[first, second]);
    first.ip("neighbour change 10.77.0.2 dev wire nud stale");
    talk.idle();
    talk.await_bypass(&[first, second]);
    let entry = first.ip("neighbour show 10.77.0.2");
    assert!(["DELAY", "PROBE", "REACHABLE"].iter().any(|state| entry.contains(state)), "{entry}");
}

#[test]
#[ignore = "needs root"]
fn a_wrong_interface_or_queue_is_named_with_the_cure() {
    let [first, _second] = &joined_by([1500; 2], [2, 2]);
    first.ip("tuntap add tunnel mode tun\nlink set tunnel up\naddress add 10.79.0.1/24 dev tunnel");
    first.ip("link add idle type veth peer name bare\naddress add 10.80.0.1/24 dev idle\nlink set bare up");
    first.enter();
    for builder in [udp().remote(Remote::Xdp), xdp("0.0.0.0"), xdp("lo")] {
        assert_refused(builder, &["Ethernet interface", "FLITWIRE_BIND"]);
    }
    assert_refused(xdp("tunnel"), &["tunnel is not Ethernet"]);
    assert_refused(xdp("10.80.0.1"), &["no interface that is up", "10.80.0.1"]);
    assert_refused(xdp("wire").xdp_queue(2), &["wire has no queue 2", "ethtool -L wire"]);
    assert_mentions(&xdp("wire").open_contexts(3).unwrap_err().to_string(), &["no queue 2"]);
    assert_mentions(&why_unusable("idle"), &["ip link set idle up"]);
    assert_mentions(&why_unusable("bare"), &["ip address add"]);
    assert!(!has_program(first));
    let _holder = xdp("wire").open().unwrap();
    assert_refused(xdp("wire"), &["queue 0 of wire", "FLITWIRE_XDP_QUEUE"]);
}

#[test]
#[ignore = "needs root"]
fn a_missing_privilege_is_named_with_the_cure() {
    let [first, _second] = &joined_hosts([1500; 2]);
    for (name, privilege) in LEAST_PRIVILEGES.iter_names() {
        with_only(first, LEAST_PRIVILEGES - privilege, || {
            let words = [&*format!("lacks CAP_{name};"), "setcap"];
            assert_refused(xdp("wire"), &words);
            assert_mentions(&why_unusable("wire"), &words);
        });
    }
}

#[test]
#[ignore = "needs root"]
fn too_little_locked_memory_is_named_with_the_limit_and_the_amount() {
    alone(|| {
        let [first, _second] = &joined_by([1500; 2], [2, 2]);
        with_only(first, LEAST_PRIVILEGES, || {
            setrlimit(Resource::RLIMIT_MEMLOCK, 64 << 10, 8 << 20).unwrap();
            let words = ["locks 6144 KiB", "RLIMIT_MEMLOCK allows 64 KiB", "ulimit -l"];
            assert_refused(xdp("wire"), &words);
            assert_mentions(&why_unusable("wire"), &words);

            // The usual limit has room for one socket, however soon after the last.
            setrlimit(Resource::RLIMIT_MEMLOCK, 8 << 20, 8 << 20).unwrap();
            drop(xdp("wire").open().unwrap());
            let _holder = xdp("wire").open().unwrap();
            assert_refused(xdp("wire").xdp_queue(1), &["locks 6144 KiB", "allows 8192 KiB"]);
        });
    });
}

/// Attaches a program that passes everything to `wire`, until the result is dropped.
fn attach_another_program() -> OwnedFd {
    let bpf = |command: libc::c_long, arguments: &[u64]| {
        // SAFETY: both commands only read their arguments and what those point to.
        let file = unsafe { libc::syscall(libc::SYS_bpf, command, arguments.as_ptr(), size_of_val(arguments)) };
        assert!(file >= 0, "{}", std::io::Error::last_os_error());
        // SAFETY: the descriptor is new.
        unsafe { OwnedFd::from_raw_fd(file as _) }
    };
    let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
    let (code, interface) = ([pair(0xb7, 2), pair(0x95, 0)], nix::net::if_::if_nametoindex("wire").unwrap());
    let (load_program, create_link, xdp_program, xdp_attachment) = (5, 28, 6, 37);
    let program = bpf(load_program, &[pair(xdp_program, 2), code.as_ptr() as u64, c"".as_ptr() as u64]);
    bpf(create_link, &[pair(program.as_raw_fd() as u32, interface), pair(xdp_attachment, 0)])
}

#[test]
#[ignore = "needs root"]
fn another_program_on_the_interface_is_named_and_left_alone() {
    let [first, _second] = &joined_hosts([1500; 2]);
    first.enter();
    let _link = attach_another_program();
    let before = first.ip("link show wire");
    let words = ["wire already has XDP program", "not this version of Flitwire's"];
    assert_refused(xdp("wire"), &words);
    assert_mentions(&why_unusable("wire"), &words);
    assert_eq!(first.ip("link show wire").lines().last(), before.lines().last());
}

#[test]
#[ignore = "needs root"]
fn a_survey_gives_the_limits_and_attaches_nothing() {
    let findings = Host::new().inside(survey);
    assert!(matches!(&findings[..], [only] if only.name.is_empty() && only.outcome.is_err()), "{findings:?}");
    let [first, _second] = &joined_by([9000; 2], [3, 3]);
    let [finding] = &first.inside(survey)[..] else { panic!("there is one Ethernet interface") };
    let limits = finding.outcome.as_ref().unwrap();
    let limit = |wanted| &*limits.iter().find(|(name, _)| *name == wanted).unwrap().1;
    assert_eq!([&*finding.name, limit("address"), limit("queues")], ["wire", "10.77.0.1", "3"]);
    assert_eq!([limit("largest frame"), limit("locked memory")], ["3778 bytes", "12288 KiB a queue"]);
    assert!(["copy, in the driver", "not told by this kernel"].contains(&limit("mode")), "{limits:?}");
    assert!(!has_program(first));
}
