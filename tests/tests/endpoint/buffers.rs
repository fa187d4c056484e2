//! Buffers on the heap and from the engine.

use crate::harness::traffic::*;
use flitwire::{Buffer, Error, Filter, Tag, Token};

#[test]
fn a_vector_goes_in_and_out_without_a_copy() {
    let mut bytes = Vec::with_capacity(100);
    bytes.extend(b"abc");
    let start = bytes.as_ptr();
    let bytes = Vec::from(Buffer::from(bytes));
    assert_eq!((bytes.as_ptr(), bytes.capacity(), &*bytes), (start, 100, &b"abc"[..]));
}

#[test]
fn text_and_bytes_convert() {
    let all: [Buffer; 6] = [
        "abc".into(),
        String::from("abc").into(),
        b"abc".into(),
        (*b"abc").into(),
        b"abc"[..].into(),
        Box::<[u8]>::from(*b"abc").into(),
    ];
    all.iter().for_each(|buffer| assert_eq!(buffer.as_ref(), b"abc"));
    assert_eq!(Vec::from(Buffer::default()), []);
}

#[test]
fn resizing_keeps_the_start_and_adds_zeros() {
    for mut buffer in [Buffer::zeroed(4), shm().open().unwrap().alloc(4).unwrap()] {
        buffer.copy_from_slice(b"abcd");
        let start = buffer.as_ptr();
        buffer.resize(2);
        assert_eq!(*buffer, *b"ab");
        buffer.resize(4);
        assert_eq!((buffer.as_ptr(), &*buffer), (start, &b"ab\0\0"[..]));
        buffer.resize(6);
        assert_eq!(Vec::from(buffer), b"ab\0\0\0\0");
    }
}

#[test]
fn engine_buffers_are_zeroed_and_apart_and_outlive_their_endpoint() {
    let mut buffers = shm().open().unwrap().alloc_many(50, 1000).unwrap();
    assert!(buffers.len() == 50 && buffers.iter().all(|buffer| **buffer == [0; 1000]));
    (0..).zip(&mut buffers).for_each(|(seed, buffer)| fill(buffer, seed));
    (0..).zip(buffers).for_each(|(seed, buffer)| assert_filled(&Vec::from(buffer), seed));
}

#[test]
fn an_allocation_may_be_empty_but_not_impossible() {
    let mut endpoint = shm().open().unwrap();
    assert_eq!((endpoint.alloc(0).unwrap().len(), endpoint.alloc_many(0, 8).unwrap().len()), (0, 0));
    for (count, length) in [(1, usize::MAX), (usize::MAX, 1), (1 << 20, 1 << 30)] {
        assert!(matches!(endpoint.alloc_many(count, length), Err(Error::System(_))));
    }
}

#[test]
fn a_truncated_message_leaves_the_next_engine_buffer_alone() {
    let (mut sender, mut receiver) = (shm().open().unwrap(), shm().open().unwrap());
    let peer = sender.insert(&receiver.address()).unwrap();
    for room in [128, 16 * KIB, MIB] {
        let [target, neighbour] = receiver.alloc_many(2, room).unwrap().try_into().unwrap();
        sender.send(peer, Tag(0), message(2 * room, 1), Token(0)).unwrap();
        receiver.receive(Filter::any_tag(), target, Token(0)).unwrap();
        assert_filled(&next_receive(&mut receiver, &mut [&mut sender]).buffer, 1);
        assert!(neighbour.iter().all(|&byte| byte == 0));
    }
}

#[test]
fn an_engine_buffer_travels_by_any_endpoint_and_route() {
    for builder in [shm(), udp(), tcp()] {
        let [mut owner, mut sender, mut receiver] = [(); 3].map(|()| builder.clone().open().unwrap());
        let (mut source, target) = (owner.alloc(MIB).unwrap(), owner.alloc(MIB).unwrap());
        fill(&mut source, 1);
        let peer = sender.insert(&receiver.address()).unwrap();
        sender.send(peer, Tag(0), source, Token(0)).unwrap();
        receiver.receive(Filter::any_tag(), target, Token(0)).unwrap();
        assert_message(&next_receive(&mut receiver, &mut [&mut sender]), MIB, 1);
    }
}
