//! The `verbs` driver on the two Soft-RoCE devices of the guest: `rxe0` at 192.0.2.1, and `rxe1` at 192.0.2.5.

use crate::harness::pair::{Pair, Way};
use crate::harness::rdma::verbs;
use crate::harness::traffic::*;
use crate::opening::assert_refused;
use flitwire::{Builder, Error, Filter, Tag};
use flitwire_drivers::rdma::{survey_efa, survey_verbs};
use std::process::Command;

macro_rules! in_guest {
    ($($case:ident),+ $(,)?) => {$(
        mod $case {
            #[test]
            #[ignore = "needs the Soft-RoCE guest: tests/run verbs"]
            fn verbs() {
                // One of these takes a link down, so they must never run on a real machine.
                let link = std::fs::read_to_string("/sys/class/infiniband/rxe1/parent");
                assert_eq!(link.ok().as_deref(), Some("link1\n"), "this is not the guest");
                super::$case();
            }
        }
    )+};
}

in_guest!(the_survey_describes_each_port, a_port_is_chosen_by_name_or_address, a_small_mtu_and_a_link_that_goes_down);

fn builder() -> Builder {
    verbs().builder
}

fn the_survey_describes_each_port() {
    let ports = survey_verbs();
    let limits = ports.iter().find(|port| port.name == "rxe0:1").unwrap().outcome.clone().unwrap();
    for (name, value) in [("network", "RoCE v2 over IPv4"), ("frame", "4096 bytes")] {
        assert!(limits.contains(&(name, value.into())), "{limits:?}");
    }
    assert!(survey_efa().iter().all(|device| device.outcome.as_ref().is_err_and(|reason| reason.contains("`verbs`"))));
}

fn a_port_is_chosen_by_name_or_address() {
    let port = |builder: Builder| builder.open().unwrap().address().locator.unwrap().0[..20].to_vec();
    let named = port(builder().rdma_device("rxe0:1"));
    assert!(["192.0.2.1", "link0"].iter().all(|place| port(builder().bind(place)) == named));
    assert_refused(builder().rdma_device("rxe0:2"), &["rxe0:2", "1 to 1"]);
    assert_refused(builder().rdma_device("rxe0:x"), &["rxe0:x"]);
    assert_refused(builder().rdma_device("rxe0").bind("192.0.2.5"), &["rxe0:1", "192.0.2.5"]);
    assert_refused(builder().bind("192.0.2.1:7000"), &["bind", "port"]);

    let link_local = flitwire_drivers::interfaces::interfaces().into_iter();
    let (_, link_local) = link_local.filter(|(name, _)| name == "link0").find(|(_, at)| at.is_ipv6()).unwrap();
    let over_ipv6 = builder().bind(&link_local.ip().to_string()).open().unwrap();
    let refusal = builder().rdma_device("rxe0").open().unwrap().insert(&over_ipv6.address());
    assert!(matches!(&refusal, Err(Error::NoRoute(text)) if text.contains("IPv6")), "{refusal:?}");
}

/// No other test uses `rxe1`. A send that finds no route stops its queue pair.
fn a_small_mtu_and_a_link_that_goes_down() {
    let set_link =
        |state| assert!(Command::new("ip").args(["link", "set", "link1", state]).status().unwrap().success());
    let mut pair = Pair::new(Way { builder: builder().bind("192.0.2.5"), ..verbs() });
    for (seed, length) in (0..).zip(EACH_PROTOCOL) {
        pair.receive(Filter::any_tag(), length, seed);
        pair.send(Tag(0), length, seed);
        assert_message(&pair.received(seed), length, seed);
    }
    pair.finish(EACH_PROTOCOL.len());
    let peer = pair.to_receiver;
    assert!(pair.sender().datagram_limit(peer).unwrap() < 1024);

    set_link("down");
    assert_refused(builder().rdma_device("rxe1"), &["rxe1:1", "down"]);
    pair.receive(Filter::any_tag(), 20 * KIB, 0);
    pair.send(Tag(0), 20 * KIB, 0);
    for_ticks(10, || pair.poll());
    set_link("up");
    assert_message(&pair.received(0), 20 * KIB, 0);
    assert!(pair.sender().statistics().retransmitted > 0);
    pair.sender().device_status().unwrap();
}
