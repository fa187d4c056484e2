//! Registrations, and every access to the program's memory through them.

use crate::adapter::adapter;
use crate::objects::{Handle, Objects, refuse};
use crate::pinning;
use flitwire_verbs_sys::*;
use rustix::process::{Resource, getrlimit};
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::slice;

/// Reading local memory takes no right.
pub const LOCAL_READ: ibv_access_flags = 0;
/// A region's two keys differ, so that one cannot pass for the other.
const REMOTE_KEY_BIT: u32 = 1 << 23;
/// A device ignores those of these that it does not know.
const OPTIONAL_RIGHTS: ibv_access_flags = 0x3ff << 20;

pub struct Region {
    pub domain: Handle,
    bytes: Range<usize>,
    rights: ibv_access_flags,
    key: u32,
    is_marked: bool,
    /// Its address has been mapped anew and registered again, which has put the mark back.
    is_superseded: bool,
}

pub struct Regions {
    pub objects: Objects<Region>,
    by_key: BTreeMap<u32, Handle>,
}

/// A key that names no region, or one without those bytes or that right.
#[derive(Debug)]
pub struct Denied;

impl Regions {
    pub fn new() -> Self {
        Self { objects: Objects::new("memory region"), by_key: BTreeMap::new() }
    }

    pub fn check(&self, domain: Handle, piece: &ibv_sge, right: ibv_access_flags) -> Result<(), Denied> {
        let is_remote = right & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE) != 0;
        let key = if is_remote { piece.lkey ^ REMOTE_KEY_BIT } else { piece.lkey };
        let region = &self.objects.living[self.by_key.get(&key).ok_or(Denied)?];
        let start = piece.addr as usize;
        let is_within = region.bytes.start <= start && start.saturating_add(piece.length as usize) <= region.bytes.end;
        if region.domain != domain || !is_within || region.rights & right != right {
            return Err(Denied);
        }
        let is_stale = region.is_superseded || region.is_marked && piece.length > 0 && !pinning::has_mark(start);
        require!(!is_stale, "a registration is stale once its memory has been unmapped");
        Ok(())
    }

    pub fn read(&self, domain: Handle, pieces: &[ibv_sge], right: ibv_access_flags) -> Result<Vec<u8>, Denied> {
        let mut bytes = Vec::new();
        for piece in pieces {
            self.check(domain, piece, right)?;
            // SAFETY: The program has registered these bytes for the device to read.
            bytes.extend_from_slice(unsafe { slice::from_raw_parts(piece.addr as *const u8, piece.length as usize) });
        }
        Ok(bytes)
    }

    pub fn write(
        &self,
        domain: Handle,
        to: &[ibv_sge],
        right: ibv_access_flags,
        mut bytes: &[u8],
    ) -> Result<(), Denied> {
        for piece in to {
            self.check(domain, piece, right)?;
            let part = bytes.split_off(..bytes.len().min(piece.length as usize)).unwrap();
            // SAFETY: The program has registered these bytes for the device to write.
            unsafe { (piece.addr as *mut u8).copy_from(part.as_ptr(), part.len()) };
        }
        Ok(())
    }

    fn note_those_superseded(&mut self, pages: &Range<usize>) {
        for region in self.objects.living.values_mut().filter(|region| region.is_marked) {
            let shared = region.bytes.start.max(pages.start)..region.bytes.end.min(pages.end);
            region.is_superseded |= !shared.is_empty() && !pinning::has_mark(shared.start);
        }
    }
}

pub fn length_of(pieces: &[ibv_sge]) -> usize {
    pieces.iter().map(|piece| piece.length as usize).sum()
}

/// Registers memory.
#[unsafe(no_mangle)]
pub extern "C" fn ibv_reg_mr(domain: *mut ibv_pd, start: *mut c_void, length: usize, rights: c_int) -> *mut ibv_mr {
    let adapter = &mut *adapter();
    let context = adapter.domains.get(domain).context.pointer();
    let (settings, counts, regions) = (&adapter.settings, &mut adapter.counts, &mut adapter.regions);

    let rights = rights as ibv_access_flags & !OPTIONAL_RIGHTS;
    let read = if settings.read != 0 { IBV_ACCESS_REMOTE_READ } else { 0 };
    let write = if settings.write != 0 { IBV_ACCESS_REMOTE_WRITE } else { 0 };
    let beyond = rights & !(IBV_ACCESS_LOCAL_WRITE | read | write);
    require!(beyond == 0, "a region has only rights that the device has the capability for, not {beyond:#x}");
    let is_writable = rights & IBV_ACCESS_LOCAL_WRITE != 0;
    require!(
        is_writable || rights & IBV_ACCESS_REMOTE_WRITE == 0,
        "the right of remote write needs that of local write"
    );
    if length == 0 {
        return refuse(libc::EINVAL);
    }

    let bytes = start as usize..start as usize + length;
    let pages = pinning::pages_of(&bytes);
    let allowance = getrlimit(Resource::Memlock).current.filter(|_| settings.memlock != 0).unwrap_or(u64::MAX);
    if counts.pinned_bytes + pages.len() as u64 > allowance || regions.by_key.len() as u64 >= settings.regions {
        return refuse(libc::ENOMEM);
    }
    if !pinning::populate(&pages, is_writable) {
        return refuse(libc::EFAULT);
    }
    regions.note_those_superseded(&pages);
    counts.pinned_bytes += pages.len() as u64;
    counts.registrations += 1;
    let mut keys = (counts.registrations..).map(|number| number as u32 % REMOTE_KEY_BIT);
    let key = keys.find(|key| !regions.by_key.contains_key(key)).unwrap();
    let region = regions.objects.add(
        ibv_mr { context, pd: domain, addr: start, length, handle: 0, lkey: key, rkey: key | REMOTE_KEY_BIT },
        Region { domain: domain.into(), bytes, rights, key, is_marked: pinning::mark(&pages), is_superseded: false },
    );
    regions.by_key.insert(key, region.into());
    region
}

/// Ends a registration. Requests that still need it fail.
#[unsafe(no_mangle)]
pub extern "C" fn ibv_dereg_mr(region: *mut ibv_mr) -> c_int {
    let mut adapter = adapter();
    let region = adapter.regions.objects.remove(region);
    adapter.regions.by_key.remove(&region.key);
    adapter.counts.pinned_bytes -= pinning::pages_of(&region.bytes).len() as u64;
    0
}
