//! The rare events that reach a `tracing` subscriber, each once.

use crate::harness::log::Log;
use crate::harness::pair::{Pair, Way};
use crate::harness::process::{Child, alone, in_child};
use crate::harness::seccomp::deny;
use crate::harness::traffic::*;
use crate::leaving::await_loss;
use flitwire::{Endpoint, Filter, HugePages, Pages, Tag, Token};

#[test]
fn peers_that_come_and_go_are_logged_and_messages_are_not() {
    alone(|| {
        let log = Log::start();
        for way in [Way::shm(), Way::udp(), Way::tcp()] {
            let (mut caller, mut listener) = (way.open(), way.open());
            let [from, to] = [&caller, &listener].map(|endpoint| endpoint.report(0).endpoint.name);
            let (of_caller, of_listener) = (format!("endpoint={from}"), format!("endpoint={to}"));
            let peer = caller.insert(&listener.address()).unwrap();
            let back = pass(&mut caller, peer, &mut listener, 8);
            (0..100).for_each(|_| _ = pass(&mut caller, peer, &mut listener, 100));
            assert_eq!(log.count(&["INFO", "calling a peer", &of_caller, &format!("name={to}")]), 1);
            assert_eq!(log.count(&["INFO", "a peer joined", &of_listener, &format!("name={from}")]), 1);
            drop(caller);
            await_loss(&mut listener, back);
            assert_eq!(log.count(&["INFO", "a peer left", &of_listener]), 1);
            assert_eq!(log.count(&[&of_listener]), 2, "{}", log.text());
            assert!(matches!(listener.next_event(), Some(flitwire::PeerEvent::Joined(_))), "the program still hears");
        }
    });
}

#[test]
fn a_failure_is_logged_with_its_cause() {
    in_child(|role, line| {
        if role == "victim" {
            line.say(shm().open().map(|endpoint| Box::leak(Box::new(endpoint)).address()).unwrap());
            return drop(line.hear());
        }
        let (log, mut endpoint, mut victim) = (Log::start(), shm().open().unwrap(), Child::start("victim"));
        let peer = endpoint.insert(&victim.line.hear().parse().unwrap()).unwrap();
        endpoint.receive(Filter::any_tag().from(peer), [], Token(0)).unwrap();
        victim.kill();
        await_loss(&mut endpoint, peer);
        assert_eq!(log.count(&["WARN", "a peer failed", "cause=Gone"]), 1, "{}", log.text());
    });
    Child::start("survivor").finish();
}

#[test]
fn a_refusal_of_cross_memory_attach_is_logged_and_reported() {
    alone(|| {
        let (log, mut pair) = (Log::start(), Pair::new(Way::shm()));
        let is_refused = |endpoint: &Endpoint| endpoint.report(0).peers[0].link.fallbacks.no_cross_memory;
        pair.let_arrive();
        assert!(!is_refused(pair.receiver()));
        deny(libc::SYS_process_vm_readv, libc::EPERM);
        for seed in 0..3 {
            pair.receive(Filter::any_tag(), MIB, seed);
            pair.send(Tag(0), MIB, seed);
            pair.received(seed);
        }
        assert!(is_refused(pair.receiver()));
        assert_eq!(log.count(&["WARN", "cross-memory attach was refused"]), 1);
    });
}

#[test]
fn a_want_of_huge_pages_is_logged_and_reported() {
    alone(|| {
        let log = Log::start();
        shm().huge_pages(HugePages::Off).open().unwrap();
        assert_eq!(log.text(), "");
        rustix::thread::disable_transparent_huge_pages(true).unwrap();
        let mut pair = Pair::new(Way::shm());
        pair.let_arrive();
        // A host with a pool of them still has some.
        let is_short = matches!(pair.sender().ring_pages(), Some(Pages::Base(_)));
        assert_eq!(pair.sender().report(0).peers[0].link.fallbacks.base_pages, is_short);
        assert_eq!(log.count(&["WARN", "base pages"]) > 0, is_short);
    });
}
