//! The conventions that all verbs share: how an object is destroyed, how a call fails, and that zero means unset.

use flitwire_verbs_sys::*;
use std::ffi::c_int;
use std::io;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

type Destroy<T> = unsafe extern "C" fn(*mut T) -> c_int;

/// An object of the library's. An older library's may be shorter than `T`, so no reference to it is ever made.
pub struct Owned<T> {
    object: NonNull<T>,
    destroy: Destroy<T>,
}

// SAFETY: libibverbs lets any thread use its objects, and locks them itself.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    /// `object` is null, with `errno` set; or it has just been made, `destroy` is its destructor, and what it was made
    /// from outlives the result.
    pub unsafe fn new(object: *mut T, destroy: Destroy<T>) -> io::Result<Self> {
        NonNull::new(object).map(|object| Self { object, destroy }).ok_or_else(io::Error::last_os_error)
    }

    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        self.object.as_ptr()
    }

    /// Drops it, and tells if the device refused.
    pub fn destroy(self) -> io::Result<()> {
        let this = ManuallyDrop::new(self);
        // SAFETY: it is not used or dropped again.
        check(unsafe { (this.destroy)(this.as_ptr()) })
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        unsafe { (self.destroy)(self.as_ptr()) };
    }
}

/// Most calls give an error's number, and a few give -1 and set `errno`.
pub fn check(status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        -1 => Err(io::Error::last_os_error()),
        _ => Err(io::Error::from_raw_os_error(status.saturating_abs())),
    }
}

/// A C structure of numbers and pointers.
pub trait Plain {
    fn zeroed() -> Self;
}

macro_rules! plain {
    ($($structure:ty)+) => {$(
        impl Plain for $structure {
            fn zeroed() -> Self {
                // SAFETY: zero is a valid number and a valid raw pointer.
                unsafe { std::mem::zeroed() }
            }
        }
    )+};
}

plain!(ibv_device_attr ibv_port_attr ibv_gid_entry ibv_ah_attr ibv_wc ibv_send_wr);
plain!(ibv_qp_init_attr ibv_qp_init_attr_ex ibv_qp_attr efadv_device_attr efadv_qp_init_attr);
