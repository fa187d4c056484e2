//! What every IP device has to make of a host that vanishes, and of a path that is narrower than it seems.

use super::deaths::{SHORT_TIMEOUT, assert_ends};
use super::hosts::{Host, joined_hosts};
use super::traffic::*;
use flitwire::{Buffer, Builder, Cause, Endpoint, Filter, PeerId, Tag, Token};

/// Two endpoints that have met, with all acknowledged. The thread moves to the first one's host.
pub fn meet(hosts: [&Host; 2], builder: Builder) -> (Endpoint, PeerId, Endpoint) {
    let [mut near, mut far] = hosts.map(|host| host.inside(|| builder.clone().bind("wire").open().unwrap()));
    hosts[0].enter();
    let peer = near.insert(&far.address()).unwrap();
    pass(&mut near, peer, &mut far, 8);
    for_ticks(5, || (near.progress(), far.progress()).0);
    (near, peer, far)
}

/// The far host stops answering for its address, or the near one loses its own link.
pub fn a_receive_ends_when_its_peer_is_cut_off(builder: Builder) {
    for (side, cut) in [(1, "address flush dev wire"), (0, "link set wire down")] {
        let hosts = joined_hosts([1500; 2]);
        // The kernel would take up to a minute to doubt a neighbour that it knows.
        for (name, value) in
            [("base_reachable_time_ms", "100"), ("delay_first_probe_time", "0"), ("retrans_time_ms", "100")]
        {
            hosts[0].inside(|| std::fs::write(format!("/proc/sys/net/ipv4/neigh/wire/{name}"), value).unwrap());
        }
        let (mut near, peer, _far) = meet(hosts.each_ref(), builder.clone().peer_timeout(4 * SHORT_TIMEOUT));
        near.receive(Filter::tag(Tag(0)).from(peer), Buffer::zeroed(8), Token(0)).unwrap();
        hosts[side].ip(cut);
        assert_ends(&mut near, peer, Cause::Silent);
    }
}

/// Two hosts with an MTU of 9,000, and last the bridge between them, whose MTU is 1,400. A bridge sends no ICMP.
pub fn bridged_hosts() -> [Host; 3] {
    let [first, second, bridge] = [(); 3].map(|()| Host::new());
    bridge.ip("link add bridge up type bridge");
    for (number, host) in [(1, &first), (2, &second)] {
        bridge.ip(&format!(
            "link add port{number} mtu 1400 up master bridge type veth peer name wire mtu 9000 netns {}",
            host.path()
        ));
        // A veth lets a whole train through, whatever the size of its packets.
        host.ip(&format!("link set lo up\nlink set wire up gso_max_segs 1\naddress add 10.77.0.{number}/24 dev wire"));
    }
    [first, second, bridge]
}

/// Passes every kind of message each way between two such hosts, with no timeout.
pub fn messages_pass_a_narrow_bridge([first, second, _]: &[Host; 3], builder: Builder) {
    let (mut near, peer, mut far) = meet([first, second], builder.peer_timeout(std::time::Duration::MAX));
    for length in EACH_PROTOCOL {
        let back = pass(&mut near, peer, &mut far, length);
        pass(&mut far, back, &mut near, length);
    }
    assert_eq!((near.statistics() + far.statistics()).malformed, 0);
}
