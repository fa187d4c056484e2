//! The objects that a caller holds pointers to.

use crate::breach::breach;
use std::collections::BTreeMap;
use std::ffi::c_int;

/// The address of an object's C structure. Those are never freed, so that no address is ever used twice.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Handle(usize);

impl Handle {
    pub fn pointer<C>(self) -> *mut C {
        self.0 as *mut C
    }
}

impl<C> From<*mut C> for Handle {
    fn from(pointer: *mut C) -> Self {
        Self(pointer as usize)
    }
}

/// The living objects of one kind.
pub struct Objects<T> {
    kind: &'static str,
    pub living: BTreeMap<Handle, T>,
}

impl<T> Objects<T> {
    pub fn new(kind: &'static str) -> Self {
        Self { kind, living: BTreeMap::new() }
    }

    pub fn add<C>(&mut self, structure: C, object: T) -> *mut C {
        let pointer = Box::into_raw(Box::new(structure));
        self.living.insert(pointer.into(), object);
        pointer
    }

    pub fn get(&mut self, handle: impl Into<Handle>) -> &mut T {
        let kind = self.kind;
        self.living.get_mut(&handle.into()).unwrap_or_else(|| {
            breach(format_args!("each {kind} is used only while it exists, and only by the process that made it"))
        })
    }

    pub fn remove(&mut self, handle: impl Into<Handle> + Copy) -> T {
        self.get(handle);
        self.living.remove(&handle.into()).unwrap()
    }

    /// Requires that none of them still depends on the `other` that is being destroyed.
    pub fn require_gone(&self, other: &str, depends: impl Fn(&T) -> bool) {
        require!(!self.living.values().any(depends), "each {} is destroyed before its {other}", self.kind);
    }
}

/// A C structure with nothing set.
///
/// # Safety
/// It holds only numbers, raw pointers and optional functions, as all of the bindings' structures do.
pub unsafe fn blank<C>() -> C {
    // SAFETY: Zero is a value of each of those.
    unsafe { std::mem::zeroed() }
}

/// How a function that makes an object fails.
pub fn refuse<C>(error: c_int) -> *mut C {
    // SAFETY: It is this thread's own `errno`.
    unsafe { *libc::__errno_location() = error };
    std::ptr::null_mut()
}
