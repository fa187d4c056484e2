//! Terms, greetings and introductions.

use flitwire_pkt::frame::Kind;
use flitwire_pkt::handshake::{Greeting, Introduction, Proposal, Terms};
use flitwire_pkt::{Address, Instance, Medium, Secret};
use zerocopy::{FromBytes, IntoBytes};

const GREETING: &str = "01000100 01000000 c0050000 00001000 0700000000000000 0800000000000000 09000000
    0dd0df68cf11ccd626c3437cc561412b43e7d5b2425ff1665cda8a187544540f
    f4523641eefd030e6a9fbd139b7d1c48fc182ad0dd53ff62e877cc443ef351dc
    f5f2db3224c2ca56d2590357b0c0622e";

fn address(number: u8) -> Address {
    Address {
        instance: Instance(number.into()),
        context: 0,
        medium: Medium::Udp,
        secret: Secret([number; 16]),
        host: None,
        locator: None,
    }
}

fn greeting() -> Greeting {
    let terms = Terms::new(Terms::CROSS_MEMORY, 1472, 1 << 20);
    let proposal = Proposal { terms, channel: 7.into(), attempt: 8.into(), first_sequence: 9.into() };
    Greeting::new(proposal, &address(1), &address(2))
}

/// Pins the proof and the mask as well as the layout: a change to either would part this version from the last.
#[test]
fn a_golden_greeting() {
    let digits: String = GREETING.split_whitespace().collect();
    assert_eq!(greeting().as_bytes().iter().map(|byte| format!("{byte:02x}")).collect::<String>(), digits);
    let mut bytes = [0; size_of::<Greeting>()];
    hex::decode_to_slice(digits, &mut bytes).unwrap();
    assert_eq!(Greeting::read_from_bytes(&bytes).unwrap().sender(&address(2)), Some(address(1)));
}

#[test]
fn a_greeting_opens_only_whole_and_only_for_its_receiver() {
    let receiver = address(2);
    let others = [
        Address { secret: Secret([3; 16]), ..receiver },
        Address { instance: Instance(3), ..receiver },
        Address { context: 1, ..receiver },
    ];
    assert!(others.iter().all(|other| greeting().sender(other).is_none()));
    for bit in 0..size_of::<Greeting>() * 8 {
        let mut damaged = greeting();
        damaged.as_mut_bytes()[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(damaged.sender(&receiver), None, "bit {bit}");
    }
}

#[test]
fn a_greeting_does_not_show_its_senders_secret() {
    assert!(greeting().as_bytes().windows(16).all(|window| window != address(1).secret.0));
}

#[test]
fn an_introduction_is_bound_to_its_secret_kind_and_nonce() {
    let secret = Secret::from_phrase("shared");
    let mut question = Introduction::new(Kind::LOOKUP, 5, &address(1), &secret);
    assert_eq!(question.sender(Kind::LOOKUP, &secret), Some(address(1)));
    assert_eq!(question.sender(Kind::FOUND, &secret), None);
    assert_eq!(question.sender(Kind::LOOKUP, &Secret::from_phrase("Shared")), None);
    question.nonce += 1;
    assert_eq!(question.sender(Kind::LOOKUP, &secret), None);
}

#[test]
fn terms_agree_on_the_newest_common_version_and_the_lesser_of_the_rest() {
    let spanning = |oldest: u16, newest: u16, terms| Terms {
        oldest_version: oldest.into(),
        newest_version: newest.into(),
        ..terms
    };
    let (one, other) = (spanning(1, 3, Terms::new(0b011, 9000, 10)), spanning(2, 5, Terms::new(0b110, 1472, 20)));
    let agreed = Some(spanning(3, 3, Terms::new(0b010, 1472, 10)));
    assert_eq!((one.agree(&other), other.agree(&one)), (agreed, agreed));
    assert_eq!(one.agree(&spanning(4, 5, other)), None);
}
