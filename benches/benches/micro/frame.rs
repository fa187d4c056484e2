//! Reading a frame's header.

use divan::{Bencher, black_box};
use flitwire_pkt::frame::{ConnectionId, Header, Kind, Sequence};

#[divan::bench]
fn parse_header(bencher: Bencher) {
    let header = Header {
        kind: Kind::RECORDS,
        wants_ack: true,
        connection: ConnectionId::new(7, 0x00ab_cdef),
        sequence: Sequence(1000),
        acknowledged: Sequence(999),
    };
    let mut frame = [0; 1472];
    header.write(&mut frame);

    bencher.bench_local(|| {
        let (parsed, body, rest) = Header::split(black_box(&frame)).expect("the frame is whole");
        assert_eq!((parsed, body.len(), rest.len()), (header, frame.len() - Header::SIZE, 0));
    });
}
