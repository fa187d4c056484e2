//! The packet memory of an AF_XDP socket: equal chunks, first those to receive into and then those to send from.
#![allow(unsafe_code)]

use super::framing::LONGEST_HEADER;
use super::{patience, requirements};
use flitwire_hugepages::{Pages, Policy, PrivateRegion};
use rustix::io::Errno;
use rustix::mm::{self, Advice};
use rustix::net::sockopt;
use rustix::net::xdp::{XdpUmemReg, XdpUmemRegFlags};
use std::os::fd::BorrowedFd;
use std::{io, slice};

pub(super) const RECEIVE_CHUNKS: u32 = 2048;
pub(super) const TRANSMIT_CHUNKS: u32 = 1024;
/// What the kernel leaves free before a packet that it receives: `XDP_PACKET_HEADROOM`.
const HEADROOM: usize = 256;

/// One of the two sizes that the kernel allows on every architecture.
#[derive(Clone, Copy)]
pub(super) struct ChunkSize(usize);

impl ChunkSize {
    const SMALL: Self = Self(2048);
    const LARGE: Self = Self(4096);

    pub fn for_mtu(mtu: usize) -> Self {
        if mtu <= libc::ETH_DATA_LEN as usize { Self::SMALL } else { Self::LARGE }
    }

    pub fn largest_frame(self) -> usize {
        self.0 - HEADROOM - LONGEST_HEADER
    }

    /// The bytes that a socket with such chunks locks in memory.
    pub fn in_all(self) -> usize {
        (RECEIVE_CHUNKS + TRANSMIT_CHUNKS) as usize * self.0
    }
}

/// Chunks are named by their offsets. Each is the kernel's from when it is put on a ring until it comes back on one.
pub(super) struct Umem {
    start: *mut u8,
    chunk_size: usize,
    region: PrivateRegion,
}

// SAFETY: `start` points into the region, which any thread may use.
unsafe impl Send for Umem {}

impl Umem {
    pub fn register(socket: BorrowedFd, chunk_size: ChunkSize, pages: Policy) -> io::Result<Self> {
        let length = chunk_size.in_all();
        let mut region = PrivateRegion::new(length, pages)?;
        let start = region.as_mut_ptr();
        // SAFETY: it is the whole of a mapping of our own. A fork would otherwise have to copy all the pinned pages.
        unsafe { mm::madvise(start.cast(), region.len(), Advice::LinuxDontFork) }?;
        let memory = XdpUmemReg {
            addr: start.expose_provenance() as u64,
            len: length as u64,
            chunk_size: chunk_size.0 as u32,
            headroom: 0,
            flags: XdpUmemRegFlags::empty(),
            tx_metadata_len: 0,
        };
        requirements::check_locked_memory(length)?;
        match patience::retry(|| sockopt::set_xdp_umem_reg(socket, memory), |&error| error == Errno::NOBUFS) {
            Ok(()) => Ok(Self { start, chunk_size: chunk_size.0, region }),
            Err(Errno::NOBUFS) => Err(requirements::too_little_locked_memory(length)),
            Err(error) => Err(error.into()),
        }
    }

    /// The offset of the chunk with this number.
    pub fn chunk(&self, number: u32) -> u64 {
        u64::from(number) * self.chunk_size as u64
    }

    /// The offset of the chunk in which a packet starts at `offset`.
    #[inline(always)]
    pub fn chunk_around(offset: u64) -> u64 {
        offset & !(ChunkSize::SMALL.0 as u64 - 1)
    }

    /// # Safety
    /// The bytes are within a chunk that the kernel does not have.
    #[inline(always)]
    pub unsafe fn bytes(&self, offset: u64, length: usize) -> &[u8] {
        // SAFETY: they are in the region, and nothing else writes them.
        unsafe { slice::from_raw_parts(self.start.add(offset as usize), length) }
    }

    /// # Safety
    /// It is the offset of a chunk that the kernel does not have.
    #[inline(always)]
    pub unsafe fn words(&mut self, chunk: u64) -> &mut [u64] {
        // SAFETY: a chunk is aligned and in the region, and nothing else reads or writes this one.
        unsafe {
            std::hint::assert_unchecked(self.chunk_size >= ChunkSize::SMALL.0);
            slice::from_raw_parts_mut(self.start.add(chunk as usize).cast(), self.chunk_size / size_of::<u64>())
        }
    }

    pub fn pages(&self) -> Pages {
        self.region.pages()
    }
}
