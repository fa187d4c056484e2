//! An open RDMA device, and what it says about itself.

use super::library::{Efa, Verbs};
use super::owned::{Owned, Plain, check};
use flitwire_verbs_sys::*;
use std::ffi::CStr;
use std::io;

/// An entry of a port's address table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gid {
    pub bytes: [u8; 16],
    pub index: u8,
    pub kind: ibv_gid_type,
}

pub struct Adapter {
    pub(super) context: Owned<ibv_context>,
    pub(super) verbs: &'static Verbs,
    pub is_iwarp: bool,
}

impl Adapter {
    /// The name of every device, and for those that are wanted the outcome of opening it.
    pub fn open_all(is_wanted: impl Fn(&str) -> bool) -> io::Result<Vec<(String, Option<io::Result<Self>>)>> {
        let (verbs, mut count) = (Verbs::get()?, 0);
        // SAFETY: the list holds `count` devices until it is freed, and one that has been opened outlives it.
        unsafe {
            let list = (verbs.ibv_get_device_list)(&mut count);
            if list.is_null() {
                return Err(io::Error::last_os_error());
            }
            let open = |device: *mut ibv_device| {
                let context = Owned::new((verbs.ibv_open_device)(device), verbs.ibv_close_device)?;
                Ok(Self { context, verbs, is_iwarp: (*device).transport_type == IBV_TRANSPORT_IWARP })
            };
            let devices = (0..count as usize).map(|index| *list.add(index)).map(|device| {
                let name = CStr::from_ptr((verbs.ibv_get_device_name)(device)).to_string_lossy().into_owned();
                let adapter = is_wanted(&name).then(|| open(device));
                (name, adapter)
            });
            let devices = devices.collect();
            (verbs.ibv_free_device_list)(list);
            Ok(devices)
        }
    }

    pub fn is_fork_safe(&self) -> bool {
        self.verbs.is_fork_safe()
    }

    pub fn attributes(&self) -> io::Result<ibv_device_attr> {
        let mut attributes = ibv_device_attr::zeroed();
        // SAFETY: the context is open.
        check(unsafe { (self.verbs.ibv_query_device)(self.context.as_ptr(), &mut attributes) }).map(|()| attributes)
    }

    /// What an older libefa does not know stays zero.
    pub fn efa_attributes(&self) -> io::Result<efadv_device_attr> {
        let (query, mut attributes) = (Efa::get()?.efadv_query_device, efadv_device_attr::zeroed());
        // SAFETY: the context is open, and the length is the structure's.
        check(unsafe { query(self.context.as_ptr(), &mut attributes, size_of::<efadv_device_attr>() as u32) })?;
        Ok(attributes)
    }

    /// The fields after `flags` stay zero.
    pub fn port(&self, port: u8) -> io::Result<ibv_port_attr> {
        let mut attributes = ibv_port_attr::zeroed();
        // SAFETY: the context is open, and the exported function fills an early form of this structure.
        check(unsafe { (self.verbs.ibv_query_port)(self.context.as_ptr(), port, (&raw mut attributes).cast()) })?;
        Ok(attributes)
    }

    /// The port's own address, on a fabric that does not take its addresses from IP.
    pub fn first_gid(&self, port: u8) -> io::Result<Gid> {
        let mut gid = ibv_gid { raw: [0; 16] };
        // SAFETY: the context is open, and any bytes are a GID.
        unsafe {
            check((self.verbs.ibv_query_gid)(self.context.as_ptr(), port, 0, &mut gid))?;
            Ok(Gid { bytes: gid.raw, index: 0, kind: IBV_GID_TYPE_IB })
        }
    }

    /// The entries of one port that an address handle can name.
    pub fn gids(&self, port: u8) -> io::Result<Vec<Gid>> {
        // The call fails unless there is room for the entries of all ports.
        let lengths = (1..=self.attributes()?.phys_port_cnt).map(|port| Ok(self.port(port)?.gid_tbl_len as usize));
        let mut table = vec![ibv_gid_entry::zeroed(); lengths.sum::<io::Result<usize>>()?];
        let (query, entry_size) = (self.verbs._ibv_query_gid_table, size_of::<ibv_gid_entry>());
        // SAFETY: the context is open, and the table has that many entries of that size.
        let count = unsafe { query(self.context.as_ptr(), table.as_mut_ptr(), table.len() as _, 0, entry_size as _) };
        table.truncate(count.try_into().map_err(|_| io::Error::from_raw_os_error(-count as i32))?);
        let entries = table.iter().filter(|entry| entry.port_num == port.into()).filter_map(|entry| {
            // SAFETY: any bytes are a GID.
            Some(Gid { bytes: unsafe { entry.gid.raw }, index: entry.gid_index.try_into().ok()?, kind: entry.gid_type })
        });
        Ok(entries.collect())
    }
}
