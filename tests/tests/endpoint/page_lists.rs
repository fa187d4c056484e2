//! Many pages between two regions, as one operation.

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use crate::steps::*;
use flitwire::{Buffer, Cause, Count, Counter, Denial, Error, Failure, Page, Paging, RemoteKey, Rights, SendOptions};
use flitwire::{Token, Verb};

over_each_way!(pages_go_there_and_back, a_bad_page_leaves_all_untouched, a_list_keeps_its_local_region_open);

fn list(pages: impl IntoIterator<Item = (usize, usize)>) -> Buffer {
    pages.into_iter().map(|(local, remote)| Page::new(local as u64, remote as u64)).collect()
}

fn pages_go_there_and_back(way: Way) {
    let mut pair = Pair::new(way);
    let peer = pair.to_receiver;
    let sizes = [(20_000, 64), (100, 16 * KIB), (3, 300 * KIB + 1), (200, 24), (200, 41), (0, 8), (2, 0)];
    for (region, (count, page_size)) in Region::BOTH.into_iter().flat_map(|region| sizes.map(|size| (region, size))) {
        let length = count * page_size;
        let mut places: Vec<_> = (0..count).map(|page| page * page_size).collect();
        fastrand::Rng::with_seed(3).shuffle(&mut places);
        let pages = || list((0..count).map(|page| (page * page_size, places[page])));
        let (bytes, remote) = (message(length, 1), region.open(&mut pair, &vec![0; length], Rights::ReadWrite));
        let local = pair.sender().register(&*bytes, Rights::Read).unwrap();
        let paging = Paging { local, remote, page_size };
        pair.sender().set_count(Counter::Write, Count::default());
        pair.receiver().set_count(Counter::RemoteWrite, Count::default());

        pair.sender()
            .access_with(peer, Verb::Write, paging, pages(), Token(1), SendOptions::default().data(8))
            .unwrap();
        let notice = next_received(&mut pair);
        let landed = contents(pair.receiver(), remote.at(0), length);
        assert!(places.iter().flat_map(|&place| &landed[place..][..page_size]).eq(&*bytes), "{count} pages");
        let write = next_sent(&mut pair);
        assert_eq!((notice.data, notice.length, write.result, write.length), (Some(8), length, Ok(()), length));
        let counts = [pair.sender().count(Counter::Write), pair.receiver().count(Counter::RemoteWrite)];
        assert_eq!(counts, [Count::successes(1); 2]);

        pair.sender().copy_to_region(local.at(0), &vec![0; length]).unwrap();
        pair.sender().read(peer, paging, write.buffer, Token(2)).unwrap();
        assert_eq!(next_sent(&mut pair).result, Ok(()));
        assert_filled(&pair.sender().deregister(local).unwrap(), 1);
    }
    assert_no_completion(&mut pair);
}

fn a_bad_page_leaves_all_untouched(way: Way) {
    let mut pair = Pair::new(way);
    let (peer, local) = (pair.to_receiver, pair.sender().register([1; 1000], Rights::Read).unwrap());
    for region in Region::BOTH {
        let keys =
            [Rights::ReadWrite, Rights::Read, Rights::Write].map(|rights| region.open(&mut pair, &[2; 1000], rights));
        let [open, readable, writable] = keys;
        let mut cases = vec![(Verb::Write, readable, 0, Denial::Rights), (Verb::Read, writable, 0, Denial::Rights)];
        for verb in [Verb::Read, Verb::Write] {
            cases.extend([901, usize::MAX].map(|place| (verb, open, place, Denial::Range)));
            cases.push((verb, RemoteKey(open.0 ^ 1 << 40), 0, Denial::Key));
        }
        for (verb, remote, place, denial) in cases {
            let options = if verb == Verb::Write { SendOptions::default().data(1) } else { SendOptions::default() };
            let (paging, pages) = (Paging { local, remote, page_size: 100 }, list([(0, 0), (100, place), (200, 200)]));
            pair.sender().access_with(peer, verb, paging, pages, Token(0), options).unwrap();
            assert_eq!(next_sent(&mut pair).result, Err(Failure::Denied(denial)));
        }
        let paging = Paging { local, remote: open, page_size: 100 };
        let refused = pair.sender().write(peer, paging, list([(0, 0), (901, 100)]), Token(0)).unwrap_err();
        assert!(matches!(refused.error, Error::Denied(Denial::Range)));
        keys.into_iter().for_each(|key| assert_eq!(contents(pair.receiver(), key.at(0), 1000), [2; 1000]));
        assert_eq!(contents(pair.sender(), local.at(0), 1000), [1; 1000]);

        pair.sender().write(peer, paging, list([(0, 900)]), Token(0)).unwrap();
        assert_eq!(next_sent(&mut pair).result, Ok(()), "a refusal ends with its list");
        assert_no_completion(&mut pair);
    }
}

/// Starts a list that is too long to be done at once.
fn start_long_list(pair: &mut Pair, verb: Verb) -> Paging {
    let (peer, local) = (pair.to_receiver, pair.sender().register([1; KIB], Rights::Read).unwrap());
    let remote = Region::Registered.open(pair, &[2; KIB], Rights::ReadWrite);
    let paging = Paging { local, remote, page_size: KIB };
    pair.sender().access_with(peer, verb, paging, list([(0, 0); 1000]), Token(0), SendOptions::default()).unwrap();
    (0..3).for_each(|_| progress(pair));
    assert!(matches!(pair.sender().deregister(local), Err(Error::RegionInUse)));
    paging
}

fn a_list_keeps_its_local_region_open(way: Way) {
    let mut pair = Pair::new(way);
    for verb in [Verb::Read, Verb::Write] {
        let paging = start_long_list(&mut pair, verb);
        pair.receiver().deregister(paging.remote).unwrap();
        assert_eq!(next_sent(&mut pair).result, Err(Failure::Denied(Denial::Key)));
        pair.sender().deregister(paging.local).unwrap();
    }
}

#[test]
fn a_list_ends_with_its_peer() {
    for (way, verb) in
        [Way::shm(), Way::udp(), Way::tcp()].into_iter().flat_map(|way| [(way.clone(), Verb::Read), (way, Verb::Write)])
    {
        let mut pair = Pair::new(way);
        pair.let_arrive();
        let paging = start_long_list(&mut pair, verb);
        pair.endpoints.pop();
        assert_eq!(next_sent(&mut pair).result, Err(Failure::PeerLost(Cause::Left)));
        pair.sender().deregister(paging.local).unwrap();
    }
}
