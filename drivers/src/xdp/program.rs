//! The redirect program, and the patterns by which it knows an endpoint's packets.
//!
//! It compares a packet with the pattern of the queue that it arrived on, and gives a match to that queue's socket.
//! Everything else goes on to the kernel, as does a match when the socket is gone. So one program serves all the
//! endpoints on an interface, and one that is killed leaves nothing to clear up.
//!
//! A match from a martian source, which no peer on the wire can have, is left to the kernel too. An answer to it would
//! go to this host's own services, or to a whole group.

use super::bpf::{Instruction, Name};
use super::framing::Layout;
use etherparse::{EtherType, IpNumber};
use std::mem::offset_of;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, BorrowedFd};
use zerocopy::{FromZeros, Immutable, IntoBytes};

/// Processes share a program that has this name, so the number changes with the program or its maps.
pub(super) const NAME: Name = *b"flitwire_2\0\0\0\0\0\0";

/// The compared bytes end with IPv6's destination port, which is also where the shortest frame ends over IPv4.
const END: usize = Layout::V6.udp + 4;
const WORDS: usize = 6;
const START: usize = END - WORDS * size_of::<u64>();
/// The four bytes from here hold IPv4's length and then IPv6's.
const LENGTHS: usize = Layout::V4.length;
/// The two words from here hold IPv6's source, and the first of them holds IPv4's.
const SOURCES: usize = Layout::V6.source;

const MARTIANS: usize = 4;
/// Unspecified, loopback, multicast and broadcast, with the lengths of their prefixes.
const MARTIANS_V4: [(Ipv4Addr, usize); MARTIANS] =
    [(Ipv4Addr::UNSPECIFIED, 8), (Ipv4Addr::LOCALHOST, 8), (Ipv4Addr::new(224, 0, 0, 0), 4), (Ipv4Addr::BROADCAST, 32)];
/// The first takes in loopback and mapped IPv4 too, and the second is multicast.
const MARTIANS_V6: [(Ipv6Addr, usize); 2] =
    [(Ipv6Addr::UNSPECIFIED, 64), (Ipv6Addr::new(0xff00, 0, 0, 0, 0, 0, 0, 0), 8)];

/// The sources that start with some bits, as the words at [`SOURCES`] show them.
#[derive(FromZeros, IntoBytes, Immutable)]
#[repr(C)]
struct Prefix {
    mask: [u64; 2],
    value: [u64; 2],
}

impl Prefix {
    fn new(layout: &Layout, address: &[u8], bits: usize) -> Self {
        let mut prefix = Self::new_zeroed();
        let mask = (u128::MAX << (128 - bits)).to_be_bytes();
        for (at, (byte, mask)) in (layout.source - SOURCES..).zip(address.iter().zip(mask)) {
            prefix.mask.as_mut_bytes()[at] = mask;
            prefix.value.as_mut_bytes()[at] = byte & mask;
        }
        prefix
    }
}

/// The packets that one endpoint takes.
#[derive(FromZeros, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Pattern {
    mask: [u64; WORDS],
    value: [u64; WORDS],
    length_mask: u32,
    length_limit: u32,
    /// Each lies within the first word.
    martians: [Prefix; MARTIANS],
    own: Prefix,
}

impl Pattern {
    /// Whole UDP datagrams to `own` that fit a chunk. Fragments, options and longer trains need the kernel.
    pub fn new(own: SocketAddr, largest_frame: usize) -> Self {
        let mut pattern = Self::new_zeroed();
        let (layout, ether_type, protocol_at, address) = match own.ip() {
            IpAddr::V4(ip) => {
                // Version 4 with five words of header; and neither more fragments nor an offset.
                pattern.require(Layout::IP, &[0x45]);
                pattern.require_bits(Layout::IP + 6, &[0x3f, 0xff], &[0, 0]);
                pattern.martians = MARTIANS_V4.map(|(start, bits)| Prefix::new(&Layout::V4, &start.octets(), bits));
                (Layout::V4, EtherType::IPV4, Layout::IP + 9, ip.octets().to_vec())
            }
            IpAddr::V6(ip) => {
                pattern.require_bits(Layout::IP, &[0xf0], &[0x60]);
                // An empty prefix would match every source, so the spare places repeat the others.
                let martians = std::array::from_fn(|index| MARTIANS_V6[index % MARTIANS_V6.len()]);
                pattern.martians = martians.map(|(start, bits)| Prefix::new(&Layout::V6, &start.octets(), bits));
                (Layout::V6, EtherType::IPV6, Layout::IP + 6, ip.octets().to_vec())
            }
        };
        pattern.require(Layout::IP - 2, &ether_type.0.to_be_bytes());
        pattern.require(protocol_at, &[IpNumber::UDP.0]);
        pattern.require(layout.source + address.len(), &address);
        pattern.require(layout.udp + 2, &own.port().to_be_bytes());
        pattern.own = Prefix::new(&layout, &address, 8 * address.len());
        let shift = 8 * (LENGTHS + 2 - layout.length);
        pattern.length_mask = 0xffff << shift;
        pattern.length_limit = ((layout.counted_headers + largest_frame) as u32) << shift;
        pattern
    }

    fn require(&mut self, at: usize, value: &[u8]) {
        self.require_bits(at, &vec![0xff; value.len()], value);
    }

    fn require_bits(&mut self, at: usize, mask: &[u8], value: &[u8]) {
        self.mask.as_mut_bytes()[at - START..][..mask.len()].copy_from_slice(mask);
        self.value.as_mut_bytes()[at - START..][..value.len()].copy_from_slice(value);
    }
}

// Opcodes, from RFC 9669. Each takes a second register, unless its name ends in `CONSTANT`.
const LOAD_32: u8 = 0x61;
const LOAD_64: u8 = 0x79;
const STORE_32: u8 = 0x63;
const LOAD_WIDE_CONSTANT: u8 = 0x18;
const MOVE: u8 = 0xbf;
const MOVE_CONSTANT: u8 = 0xb7;
const ADD_CONSTANT: u8 = 0x07;
const AND: u8 = 0x5f;
const OR: u8 = 0x4f;
const XOR: u8 = 0xaf;
const FROM_BIG_ENDIAN: u8 = 0xdc;
const JUMP_IF_EQUAL_CONSTANT: u8 = 0x15;
const JUMP_IF_GREATER: u8 = 0x2d;
const JUMP_IF_UNEQUAL: u8 = 0x5d;
const CALL: u8 = 0x85;
const EXIT: u8 = 0x95;

// From `linux/bpf.h`: two helpers, the fields of `xdp_md`, a verdict, and the mark of a constant that names a map.
const MAP_LOOKUP_ELEM: i32 = 1;
const REDIRECT_MAP: i32 = 51;
const DATA: usize = 0;
const DATA_END: usize = 4;
const RX_QUEUE_INDEX: usize = 16;
const XDP_PASS: i32 = 2;
const PSEUDO_MAP_FD: u8 = 1;

// Registers. A call takes its arguments from 1 on, gives its result in 0, and keeps only those from 6 on.
const RESULT: u8 = 0;
const PATTERN: u8 = RESULT;
const ARGUMENTS: [u8; 3] = [1, 2, 3];
const FOUND: u8 = 4;
const WANTED: u8 = 5;
const CONTEXT: u8 = 6;
const QUEUE: u8 = 7;
const PACKET: u8 = 8;
const DIFFERENCE: u8 = 9;
const STACK: u8 = 10;

fn instruction(opcode: u8, target: u8, source: u8, offset: i16, immediate: i32) -> Instruction {
    let registers = if cfg!(target_endian = "little") { source << 4 | target } else { target << 4 | source };
    Instruction { opcode, registers, offset, immediate }
}

pub(super) fn assemble(patterns: BorrowedFd, sockets: BorrowedFd) -> Vec<Instruction> {
    let apply = |opcode, target, source| instruction(opcode, target, source, 0, 0);
    let constant = |opcode, target, value| instruction(opcode, target, 0, 0, value);
    let load = |opcode, target, base, offset: usize| instruction(opcode, target, base, offset as i16, 0);
    let map = |file: BorrowedFd| {
        [instruction(LOAD_WIDE_CONSTANT, ARGUMENTS[0], PSEUDO_MAP_FD, 0, file.as_raw_fd()), apply(0, 0, 0)]
    };
    let mut code = vec![
        apply(MOVE, CONTEXT, ARGUMENTS[0]),
        load(LOAD_32, QUEUE, CONTEXT, RX_QUEUE_INDEX),
        instruction(STORE_32, STACK, QUEUE, -4, 0),
        apply(MOVE, ARGUMENTS[1], STACK),
        constant(ADD_CONSTANT, ARGUMENTS[1], -4),
    ];
    code.extend(map(patterns));
    code.extend([
        constant(CALL, 0, MAP_LOOKUP_ELEM),
        constant(JUMP_IF_EQUAL_CONSTANT, PATTERN, 0),
        load(LOAD_32, PACKET, CONTEXT, DATA),
        load(LOAD_32, FOUND, CONTEXT, DATA_END),
        apply(MOVE, WANTED, PACKET),
        constant(ADD_CONSTANT, WANTED, END as i32),
        apply(JUMP_IF_GREATER, WANTED, FOUND),
    ]);
    for at in (0..END - START).step_by(size_of::<u64>()) {
        code.extend([
            load(LOAD_64, FOUND, PACKET, START + at),
            load(LOAD_64, WANTED, PATTERN, offset_of!(Pattern, mask) + at),
            apply(AND, FOUND, WANTED),
            load(LOAD_64, WANTED, PATTERN, offset_of!(Pattern, value) + at),
            apply(JUMP_IF_UNEQUAL, FOUND, WANTED),
        ]);
    }
    code.extend([
        load(LOAD_32, FOUND, PACKET, LENGTHS),
        constant(FROM_BIG_ENDIAN, FOUND, 32),
        load(LOAD_32, WANTED, PATTERN, offset_of!(Pattern, length_mask)),
        apply(AND, FOUND, WANTED),
        load(LOAD_32, WANTED, PATTERN, offset_of!(Pattern, length_limit)),
        apply(JUMP_IF_GREATER, FOUND, WANTED),
    ]);
    // Leaves zero in `target` if this word of the source agrees with the prefix.
    let compare = |target, prefix: usize, word: usize| {
        let at = word * size_of::<u64>();
        [
            load(LOAD_64, target, PACKET, SOURCES + at),
            load(LOAD_64, WANTED, PATTERN, prefix + offset_of!(Prefix, mask) + at),
            apply(AND, target, WANTED),
            load(LOAD_64, WANTED, PATTERN, prefix + offset_of!(Prefix, value) + at),
            apply(XOR, target, WANTED),
        ]
    };
    for index in 0..MARTIANS {
        code.extend(compare(DIFFERENCE, offset_of!(Pattern, martians) + index * size_of::<Prefix>(), 0));
        code.push(constant(JUMP_IF_EQUAL_CONSTANT, DIFFERENCE, 0));
    }
    code.extend(compare(DIFFERENCE, offset_of!(Pattern, own), 0));
    code.extend(compare(FOUND, offset_of!(Pattern, own), 1));
    code.extend([apply(OR, DIFFERENCE, FOUND), constant(JUMP_IF_EQUAL_CONSTANT, DIFFERENCE, 0)]);
    code.extend(map(sockets));
    code.extend([
        apply(MOVE, ARGUMENTS[1], QUEUE),
        // The verdict if the queue has no socket.
        constant(MOVE_CONSTANT, ARGUMENTS[2], XDP_PASS),
        constant(CALL, 0, REDIRECT_MAP),
        apply(EXIT, 0, 0),
    ]);
    // Every jump is to what follows, which passes the packet.
    for (distance, instruction) in (0..).zip(code.iter_mut().rev()) {
        if matches!(instruction.opcode, JUMP_IF_EQUAL_CONSTANT | JUMP_IF_GREATER | JUMP_IF_UNEQUAL) {
            instruction.offset = distance;
        }
    }
    code.extend([constant(MOVE_CONSTANT, RESULT, XDP_PASS), apply(EXIT, 0, 0)]);
    code
}
