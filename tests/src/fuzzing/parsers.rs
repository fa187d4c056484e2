//! The formats that have no state: whatever is read is written back the same, and nothing damaged passes for genuine.

use super::Verdict;
use super::choices::Choices;
use flitwire_pkt::frame::{Header, Kind};
use flitwire_pkt::handshake::{Greeting, Introduction, Proposal, Terms};
use flitwire_pkt::record::Head;
use flitwire_pkt::{Address, HostId, Instance, Locator, Medium, Secret, stream};
use std::net::SocketAddr;
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

/// A packet of frames, and the records in each.
pub fn frames(packet: &[u8]) -> Verdict {
    let mut rest = packet;
    while let Some((header, body, after)) = Header::split(rest) {
        let mut written = [&[0; Header::SIZE], body].concat();
        header.write(&mut written);
        assert!(rest.strip_prefix(&written[..]) == Some(after) && Kind::of(rest) == Some(header.kind));
        check_records(body);
        rest = after;
    }
    Verdict::refused_if(rest.len() == packet.len())
}

fn check_records(mut rest: &[u8]) {
    while let Some((head, body, after)) = Head::split(rest) {
        let written = [head.to_words(body.len() as u16).map(u64::to_le_bytes).as_flattened(), body].concat();
        assert!(rest.strip_prefix(&written[..]) == Some(after) && stream::head_of(rest) == Some(head));
        rest = after;
    }
    assert!(stream::head_of(rest).is_none_or(|head| rest.len() < Head::SIZE + head.length()), "a record was missed");
}

fn address(choices: &mut Choices) -> Address {
    let medium = choices.pick(&[Medium::Udp, Medium::Tcp, Medium::Verbs, Medium::Efa, Medium::EfaDatagrams]);
    let locator = match Locator(choices.array()) {
        _ if medium == Medium::default() && choices.one_in(2) => None,
        _ if medium.is_ip() && choices.one_in(2) => Some(SocketAddr::from((choices.array::<4>(), 7000)).into()),
        any if medium.is_ip() => Some(SocketAddr::from(any).into()),
        any => Some(any),
    };
    let (host, secret) = (choices.number().try_into().ok().map(HostId), Secret(choices.array()));
    Address { instance: Instance(choices.word()), context: choices.number() as u16, secret, host, locator, medium }
}

/// A copy with some bits flipped, and whether it is still the same.
fn damaged<T: Copy + FromBytes + IntoBytes + Immutable>(genuine: T, choices: &mut Choices) -> (T, bool) {
    let mut copy = genuine;
    for _ in 0..choices.below(3) {
        copy.as_mut_bytes()[choices.below(size_of::<T>())] ^= choices.byte();
    }
    (copy, copy.as_bytes() == genuine.as_bytes())
}

/// An address as bytes and as text: the input itself, and a genuine one that the input makes and then damages.
pub fn addresses(input: &[u8]) -> Verdict {
    let as_bytes = input.first_chunk().and_then(|&bytes| Address::from_bytes(bytes).ok());
    for address in [as_bytes, String::from_utf8_lossy(input).parse().ok()].into_iter().flatten() {
        assert_eq!(Address::from_bytes(address.to_bytes()), Ok(address));
    }

    let mut choices = Choices(input);
    let genuine = address(&mut choices);
    let (bytes, is_intact) = damaged(genuine.to_bytes(), &mut choices);
    assert_eq!(Address::from_bytes(bytes).ok(), is_intact.then_some(genuine));

    let mut text = genuine.to_string().into_bytes();
    assert_eq!(String::from_utf8_lossy(&text).parse(), Ok(genuine));
    for _ in 0..choices.below(3) {
        let (start, added) = (choices.below(text.len() + 1), choices.below(4));
        let end = text.len().min(start + choices.below(4));
        text.splice(start..end, choices.bytes(added).iter().copied());
    }
    let parsed = String::from_utf8_lossy(&text).parse::<Address>();
    assert!(parsed.ok().is_none_or(|parsed| parsed == genuine), "damaged text passed for another address");
    Verdict::refused_if(parsed.is_err())
}

/// Terms, greetings and introductions.
pub fn handshakes(input: &[u8]) -> Verdict {
    let mut choices = Choices(input);
    let proposal: Proposal = transmute!(choices.array::<{ size_of::<Proposal>() }>());
    check_terms(proposal.terms, transmute!(choices.array::<{ size_of::<Terms>() }>()));

    let (sender, receiver, kind) = (address(&mut choices), address(&mut choices), Kind(choices.byte()));
    let introduction = Introduction::new(kind, choices.word(), &sender, &receiver.secret);
    let (introduction, is_intact) = damaged(introduction, &mut choices);
    assert_eq!(introduction.sender(kind, &receiver.secret), is_intact.then_some(sender));

    let (greeting, is_intact) = damaged(Greeting::new(proposal, &sender, &receiver), &mut choices);
    assert_eq!(greeting.sender(&receiver), is_intact.then_some(sender));
    assert!(Greeting::read_from_prefix(input).ok().is_none_or(|(forged, _)| forged.sender(&receiver).is_none()));
    Verdict::refused_if(!is_intact)
}

fn check_terms(one: Terms, other: Terms) {
    let speaks = |terms: Terms, version| (terms.oldest_version..=terms.newest_version).contains(&version);
    let newest_common =
        [one.newest_version, other.newest_version].into_iter().find(|&it| speaks(one, it) && speaks(other, it));
    let agreed = one.agree(&other);
    assert_eq!((agreed, agreed.map(|terms| terms.newest_version)), (other.agree(&one), newest_common));
    for (agreed, side) in agreed.into_iter().flat_map(|agreed| [(agreed, one), (agreed, other)]) {
        assert!(
            agreed.features & !side.features == 0
                && agreed.frame_size <= side.frame_size
                && agreed.window <= side.window
        );
    }
}
