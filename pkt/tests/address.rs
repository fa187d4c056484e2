//! Addresses as bytes and as text.

use flitwire_pkt::{Address, AddressError, HostId, Instance, Medium, Secret};
use std::net::SocketAddr;

const TEXT: &str = "flitwire:01010201a45164f9\
                    1817161514131211\
                    2827262524232221\
                    abababababababababababababababab@192.0.2.1:7000";

fn address(socket: Option<&str>) -> Address {
    Address {
        instance: Instance(0x2122_2324_2526_2728),
        context: 0x0102,
        medium: Medium::Udp,
        secret: Secret([0xab; 16]),
        host: Some(HostId(0x1112_1314_1516_1718.try_into().unwrap())),
        locator: socket.map(|socket| socket.parse::<SocketAddr>().unwrap().into()),
    }
}

#[test]
fn golden_text_and_bytes() {
    let address = address(Some("192.0.2.1:7000"));
    assert_eq!((address.to_string().as_str(), TEXT.parse()), (TEXT, Ok(address)));
    let digits = [&TEXT[9..89], "00000000000000000000ffffc0000201", "00000000", "581b", "0000"].concat();
    let mut bytes = [0; 64];
    hex::decode_to_slice(digits, &mut bytes).unwrap();
    assert_eq!((address.to_bytes(), Address::from_bytes(bytes)), (bytes, Ok(address)));
}

#[test]
fn every_shape_of_address_comes_back() {
    for socket in [None, Some("0.0.0.0:0"), Some("[::]:0"), Some("[2001:db8::1]:65535"), Some("[fe80::1%3]:9")] {
        for address in [address(socket), Address { host: None, ..address(socket) }] {
            assert_eq!(address.to_string().parse(), Ok(address));
            assert_eq!(Address::from_bytes(address.to_bytes()), Ok(address));
        }
    }
}

#[test]
fn stray_spaces_and_another_case_are_forgiven() {
    let texts = [format!(" \t{TEXT}\r\n"), TEXT.to_uppercase(), TEXT.replace('@', " @ "), TEXT.replacen(':', ": ", 1)];
    for text in texts {
        assert_eq!(text.parse(), Ok(address(Some("192.0.2.1:7000"))), "{text}");
    }
}

#[test]
fn each_mistake_is_named() {
    let mistakes = [
        (String::new(), AddressError::Prefix),
        ("192.0.2.1:7000".into(), AddressError::Prefix),
        ("flitwireé".into(), AddressError::Prefix),
        (TEXT[..50].into(), AddressError::Digits),
        (TEXT.replace("ab@", "aé@"), AddressError::Digits),
        (TEXT.replace(":7000", ""), AddressError::Socket),
        (TEXT.replace("192.0.2.1", "example"), AddressError::Socket),
        (TEXT.replace("7000", "7001"), AddressError::Checksum),
        (TEXT[..89].into(), AddressError::Checksum),
        (TEXT.replace(":01", ":02"), AddressError::Unknown),
        (TEXT.replace(":0101", ":0109"), AddressError::Unknown),
    ];
    for (text, error) in mistakes {
        assert_eq!(text.parse::<Address>(), Err(error), "{text}");
    }
}

#[test]
fn no_damage_passes_for_an_address() {
    for bit in 0..Address::SIZE * 8 {
        let mut bytes = address(Some("192.0.2.1:7000")).to_bytes();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(Address::from_bytes(bytes).is_err(), "bit {bit}");
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let (mut text, at) = (String::from(TEXT), random.usize(..TEXT.len()));
        let replacement = random.choice(["", "0", "f", "@", ":", " ", "é", "00"]).unwrap();
        text.replace_range(at..=at, replacement);
        assert!(text.parse::<Address>().ok().is_none_or(|parsed| Ok(parsed) == TEXT.parse()), "{text}");
    }
}

#[test]
fn debug_output_hides_the_secret() {
    assert_eq!(format!("{:?}", address(None).secret), "Secret(..)");
}
