//! Past a limit comes a refusal at once, which says which limit it was and leaves the endpoint usable.

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use crate::steps::{drive, next_sent, pair_with};
use flitwire::{ATOMIC_LIMIT, Atomic, Buffer, Element, Endpoint, Error, Filter, InjectOptions, Limit, Rights, Route};
use flitwire::{Tag, Token, Update, Verb};

over_each_way!(a_removed_peers_slot_goes_to_another_and_its_id_to_none, full_tables_refuse_until_there_is_room);

fn a_removed_peers_slot_goes_to_another_and_its_id_to_none(way: Way) {
    if way.route == Route::Own {
        return;
    }
    let mut pair = pair_with(way.clone(), |builder| builder.max_peers(1));
    let mut stale = Vec::new();
    for _ in 0..2 {
        pair.let_arrive();
        // Endpoints on two hosts take turns, so this one is on the receiver's.
        let mut next = [way.open(), way.open()].into_iter().next_back().unwrap();
        let (address, old) = (next.address(), pair.to_receiver);
        assert!(matches!(pair.sender().insert(&address), Err(Error::LimitReached(Limit::Peers))));
        pair.sender().remove(old).unwrap();
        drive(&mut pair, |pair| pair.sender().insert(&address).map(|peer| pair.to_receiver = peer).is_ok());
        stale.push(old);
        let peer = pair.to_receiver;
        pass(pair.sender(), peer, &mut next, MIB);
        *pair.receiver() = next;
        for &id in &stale {
            assert!(matches!(pair.sender().inject(id, Tag(0), &[]), Err(Error::UnknownPeer)));
            let refused = pair.sender().receive(Filter::any_tag().from(id), [0], Token(0)).unwrap_err();
            assert!(matches!((refused.error, pair.sender().remove(id)), (Error::UnknownPeer, Err(Error::UnknownPeer))));
        }
    }
}

fn full_tables_refuse_until_there_is_room(way: Way) {
    const MOST: usize = 5;
    let mut pair = pair_with(way, |builder| builder.max_operations(MOST));
    let (peer, owner) = (pair.to_receiver, pair.receiver());
    let keys = [(); MOST].map(|()| owner.register([0; 8], Rights::ReadWrite).unwrap());
    let refused = owner.register("mine", Rights::Read).unwrap_err();
    assert!(matches!(refused.error, Error::LimitReached(Limit::Regions)) && *refused.buffer == *b"mine");
    assert!(matches!(owner.alloc_region(8, Rights::Read), Err(Error::LimitReached(Limit::Regions))));
    owner.deregister(keys[0]).unwrap();
    let place = owner.register([0; 8], Rights::ReadWrite).unwrap().at(0);

    let sender = pair.sender();
    (0..MOST).for_each(|_| sender.write(peer, place, [1], Token(0)).unwrap());
    let refusals = [
        sender.send(peer, Tag(0), "mine", Token(0)),
        sender.receive(Filter::any_tag(), "mine", Token(0)),
        sender.read(peer, place, "mine", Token(0)),
    ];
    for refused in refusals.map(Result::unwrap_err) {
        assert!(matches!(refused.error, Error::LimitReached(Limit::Operations)) && *refused.buffer == *b"mine");
    }
    next_sent(&mut pair).result.unwrap();
    pair.sender().read(peer, place, [0], Token(0)).unwrap();
    (0..MOST).for_each(|_| next_sent(&mut pair).result.unwrap());
}

#[test]
fn an_atomic_and_an_injected_write_stop_at_their_limits() {
    let mut pair = Pair::new(Way::own());
    let (peer, sum) = (pair.to_receiver, Atomic::new(Update::Sum, Element::U8));
    let place = pair.receiver().register(Buffer::zeroed(MIB), Rights::ReadWrite).unwrap().at(0);
    let refused = pair.sender().atomic(peer, place, sum, Buffer::zeroed(ATOMIC_LIMIT + 1), Token(0)).unwrap_err();
    assert!(matches!(refused.error, Error::Invalid(text) if text.contains("4096")));
    pair.sender().atomic(peer, place, sum, Buffer::zeroed(ATOMIC_LIMIT), Token(0)).unwrap();
    next_sent(&mut pair).result.unwrap();

    let mut inject =
        |length| pair.sender().inject_access(peer, Verb::Write, place, &vec![0; length], InjectOptions::default());
    assert!(matches!(inject(Endpoint::INJECT_LIMIT + 1), Err(Error::LimitReached(Limit::InjectSize))));
    inject(Endpoint::INJECT_LIMIT).unwrap();
}
