//! Requests that make no sense are refused with their reason, keep their buffers, and start nothing.

use crate::harness::pair::{Pair, Way};
use crate::steps::*;
use flitwire::{Atomic, Buffer, Element, Error, Filter, InjectOptions, Level, Limit, Page, Paging, ReceiveOptions};
use flitwire::{Request, Rights, SendOptions, Service, Stride, Tag, Token, Update, Verb};
use flitwire_core::Mistake;

#[track_caller]
fn assert_is(error: impl Into<Error>, mistake: Mistake) {
    let error = error.into();
    assert!(matches!(&error, Error::Invalid(text) if **text == mistake.to_string()), "{error:?} for {mistake:?}");
}

fn packed() -> Buffer {
    Buffer::packed(16, |_, _| unreachable!("nothing is sent"))
}

#[test]
fn each_bad_request_is_handed_back() {
    let mut pair = pair_with(Way::own(), |builder| builder.service(Service::Datagrams).max_operations(1));
    let (peer, key) = (pair.to_receiver, Region::Registered.open(&mut pair, &[0; 16], Rights::ReadWrite));
    pair.inject(Tag(0), &[1]);
    progress(&mut pair);
    let claim = pair.receiver().claim(Filter::any_tag()).unwrap().unwrap();

    let (sum, place) = (Verb::Atomic(Atomic::new(Update::Sum, Element::U64)), key.at(0));
    let paging = Paging { local: key, remote: key, page_size: 8 };
    let many =
        |longest| Request::Receive { filter: Filter::any_tag(), options: ReceiveOptions::default().many(longest) };
    let with_data =
        |verb| Request::Access { peer, verb, scope: place.into(), options: Some(SendOptions::default().data(1)) };
    let at_level =
        |level| Request::Send { peer, label: Tag(0).into(), options: Some(SendOptions::default().level(level)) };
    let (plain, vector) = (|| Buffer::zeroed(16), || Buffer::vector([[0; 16]]));
    for (request, buffer, mistake) in [
        (Request::access(peer, sum, place), Buffer::zeroed(12), Mistake::Atomic),
        (with_data(Verb::Read), plain(), Mistake::Data),
        (with_data(sum), plain(), Mistake::Data),
        (many(8), vector(), Mistake::Scattered),
        (Request::receive(Filter::any_tag()), packed(), Mistake::SendOnly),
        (Request::receive(Filter::any_tag()), Buffer::vector([plain(), packed()]), Mistake::SendOnly),
        (Request::ReceiveClaimed(claim), packed(), Mistake::SendOnly),
        (Request::access(peer, Verb::Read, place), packed(), Mistake::SendOnly),
        (
            Request::access(peer, Verb::Atomic(Atomic::new(Update::Read, Element::U8)), place),
            packed(),
            Mistake::SendOnly,
        ),
        (Request::access(peer, sum, paging), Buffer::from_iter([Page::new(0, 0)]), Mistake::PageList),
        (Request::access(peer, Verb::Write, paging), Buffer::zeroed(17), Mistake::PageList),
        (Request::access(peer, Verb::Read, paging), vector(), Mistake::PageList),
        (many(0), plain(), Mistake::MultiReceive),
        (many(17), plain(), Mistake::MultiReceive),
        (at_level(Level::Received), plain(), Mistake::DatagramLevel),
        (at_level(Level::Matched), plain(), Mistake::DatagramLevel),
        (at_level(Level::Placed), plain(), Mistake::DatagramLevel),
    ] {
        let size = buffer.size();
        let refused = pair.sender().submit(request, buffer, Token(0)).unwrap_err();
        assert_eq!(refused.buffer.size(), size);
        assert_is(refused, mistake);
    }
    assert_no_completion(&mut pair);
    pair.receiver().receive_claimed(claim, [0], Token(0)).expect("the claim and the one operation are still there");
    pair.receiver().deregister(key).unwrap();
    assert_is(pair.receiver().register(vector(), Rights::Read).unwrap_err(), Mistake::Scattered);
}

#[test]
fn each_bad_inject_is_refused() {
    let mut pair = Pair::new(Way::own());
    let (peer, key) = (pair.to_receiver, Region::Registered.open(&mut pair, &[0; 8], Rights::ReadWrite));
    let (sum, plain) = (Atomic::new(Update::Sum, Element::U64), InjectOptions::default());
    let mut inject =
        |verb, bytes: &[u8], options| pair.sender().inject_access(peer, verb, key.at(0), bytes, options).unwrap_err();
    assert_is(inject(Verb::Read, &[1; 8], plain), Mistake::InjectedFetch);
    assert_is(inject(Verb::Atomic(sum.fetching()), &[1; 8], plain), Mistake::InjectedFetch);
    assert_is(inject(Verb::Atomic(sum), &[1; 7], plain), Mistake::Atomic);
    assert_is(inject(Verb::Atomic(sum), &[1; 8], plain.data(1)), Mistake::Data);
    assert!(matches!(inject(Verb::Write, &[1; 4097], plain), Error::LimitReached(Limit::InjectSize)));
    assert_no_completion(&mut pair);
    assert_eq!(contents(pair.receiver(), key.at(0), 8), [0; 8]);
}

#[test]
fn a_stride_has_to_fit() {
    let good = Stride { start: 1, block: 3, step: 4, count: 4 };
    assert_eq!(Buffer::strided([0; 16], good).unwrap().size(), 12);
    for bad in [
        Stride { start: 2, ..good },
        Stride { step: 2, ..good },
        Stride { count: usize::MAX, ..good },
        Stride { start: usize::MAX, ..good },
    ] {
        assert_is(Buffer::strided([0; 16], bad).unwrap_err(), Mistake::Stride);
    }
}
