//! Frame headers and record heads, against golden bytes.

use flitwire_pkt::frame::{self, ConnectionId, Header, Sequence};
use flitwire_pkt::record::{self, Assist, Exposure, Head, Offer};
use zerocopy::IntoBytes;

const FRAME: [u8; 19] = [0x72, 0x02, 0x28, 0, 0, 0xe6, 0x55, 0xd0, 4, 3, 2, 1, 0xfe, 0xff, 0xff, 0xff, 7, 8, 9];
const RECORD: [u8; 18] = [1, 1, 2, 0, 4, 3, 2, 1, 0x18, 0x17, 0x16, 0x15, 0x14, 0x13, 0x12, 0x11, 7, 8];

#[test]
fn a_golden_frame() {
    let header = Header {
        kind: frame::Kind::MORE,
        wants_ack: true,
        connection: ConnectionId::new(5, 0x1a0_abcc),
        sequence: Sequence(0x0102_0304),
        acknowledged: Sequence(u32::MAX - 1),
    };
    let mut written = FRAME;
    written[..Header::SIZE].fill(0);
    header.write(&mut written);
    assert_eq!(written, FRAME);
    assert_eq!(Header::split(&[FRAME, FRAME].concat()), Some((header, &[7, 8, 9][..], &FRAME[..])));
}

#[test]
fn a_golden_record() {
    let plain = Head::new(record::Kind::MESSAGE, 0x0102_0304, 0x1112_1314_1516_1718);
    let head = Head::from_words(plain.tagged().to_words(2));
    assert_eq!(head.to_words(2).map(u64::to_le_bytes).as_flattened(), &RECORD[..Head::SIZE]);
    assert_eq!(Head::split(&[RECORD, RECORD].concat()), Some((head, &[7, 8][..], &RECORD[..])));
}

#[test]
fn golden_bodies() {
    let place = Exposure { address: 2.into(), key: 3.into() };
    let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    assert_eq!(Offer { length: 1.into(), source: place }.as_bytes(), words(&[1, 2, 3]));
    assert_eq!(Assist { target: place, length: 4.into(), turn: 5.into() }.as_bytes(), words(&[2, 3, 4, 5]));
}

#[test]
fn nothing_cut_short_is_read() {
    assert!((0..FRAME.len()).all(|length| Header::split(&FRAME[..length]).is_none()));
    assert!((0..RECORD.len()).all(|length| Head::split(&RECORD[..length]).is_none()));
    assert_eq!(Header::split(&[0; 64]), None, "a frame cannot be shorter than its header");
}

#[test]
fn an_id_keeps_its_slot_and_is_never_none() {
    for slot in [0, 1, ConnectionId::SLOTS - 1] {
        for id in [0, 1 << 25, u64::MAX].map(|random| ConnectionId::new(slot, random)) {
            assert!(id.slot() == slot && id != ConnectionId::NONE && ConnectionId::from_bits(id.bits()) == id);
        }
    }
}

#[test]
fn sequences_compare_across_the_wrap() {
    for earlier in [0, u32::MAX / 2, u32::MAX].map(Sequence) {
        let later = earlier.plus(3);
        assert!(earlier.is_before(later) && !later.is_before(earlier) && !later.is_before(later));
        assert_eq!(later.since(earlier), 3);
    }
}
