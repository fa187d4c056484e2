//! Our objects as libfabric's: each is a struct of its, which starts with an `fid`, and then ours.

use super::{memory, unsupported};
use crate::errno::{NOT_IMPLEMENTED, Result, invalid, refusal};
use crate::waiting::Watched;
use flitwire_fabric_sys::*;
use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::{process, ptr};

pub(super) trait Object: Sized {
    /// libfabric's struct for it.
    type Public;

    /// Its `fi_ops`, by which it is also known.
    fn operations() -> &'static fi_ops;

    /// Whether another object still needs it.
    fn is_in_use(&self) -> bool;
}

#[repr(C)]
struct Handle<T: Object> {
    public: T::Public,
    object: T,
    /// The process that opened it.
    process: u32,
}

/// Implements [`Object`] for one that others hold by an `Arc`, with these of its `fi_ops`.
macro_rules! shared_object {
    ($type:ty, $public:ty $(, $name:ident: $function:expr)*) => {
        impl crate::abi::object::Object for std::sync::Arc<$type> {
            type Public = $public;

            fn operations() -> &'static fi_ops {
                static OPERATIONS: fi_ops = fi_ops { $($name: Some($function),)* ..object::operations::<std::sync::Arc<$type>>() };
                &OPERATIONS
            }

            fn is_in_use(&self) -> bool {
                Self::strong_count(self) > 1
            }
        }
    };
}
pub(super) use shared_object;

/// Those of an object that can only be closed.
pub(super) const fn operations<T: Object>() -> fi_ops {
    fi_ops {
        size: size_of::<fi_ops>(),
        close: Some(close::<T>),
        bind: Some(unsupported::of3),
        control: Some(unsupported::of3),
        ops_open: Some(unsupported::of5),
        tostr: None,
        ops_set: None,
    }
}

/// libfabric's structs point to their tables as if to change them, and never do.
pub(super) fn table<T>(functions: &'static T) -> *mut T {
    ptr::from_ref(functions).cast_mut()
}

/// Hands `object` to the program, by `place`.
///
/// # Safety
/// This and all below: the pointers keep the [contract](super).
pub(super) unsafe fn publish<T: Object>(
    object: T,
    (class, context): (usize, *mut c_void),
    place: *mut *mut T::Public,
    public: impl FnOnce(fid) -> T::Public,
) -> Result {
    let public = public(fid { fclass: class, context, ops: table(T::operations()) });
    // SAFETY: the caller's promise. The first write shows that the second will work, so nothing leaks.
    unsafe {
        memory::put(place, ptr::null_mut())?;
        memory::put(place, Box::into_raw(Box::new(Handle { public, object, process: process::id() })).cast())
    }
}

/// The object that a function was called on, which is of the kind whose table has that function.
#[inline(always)]
pub(super) unsafe fn own<'a, T: Object>(public: *mut T::Public) -> &'a T {
    // SAFETY: `publish` made it.
    unsafe { &(*public.cast::<Handle<T>>()).object }
}

/// An object that was given as an argument, if it is ours and of this kind.
pub(super) unsafe fn other<'a, T: Object>(any: *mut fid) -> Option<&'a T> {
    // SAFETY: only `publish` gives an object that table.
    unsafe { any.as_ref().filter(|any| ptr::eq(any.ops, T::operations())).map(|_| own(any.cast())) }
}

pub(super) unsafe fn expect<'a, T>(any: *mut fid) -> Result<&'a Arc<T>>
where
    Arc<T>: Object,
{
    // SAFETY: the caller's promise.
    unsafe { other(any) }.ok_or_else(|| invalid("an object is of the wrong kind, or of another provider"))
}

/// The commands of `fi_control` for all that can be waited on.
pub(super) unsafe fn control_waiting(watched: &impl Watched, command: c_int, argument: *mut c_void) -> Result {
    // SAFETY: the caller's promise; the command says what the argument is.
    unsafe {
        match command {
            FI_GETWAIT => memory::put(argument.cast(), watched.wait_object().descriptor()?),
            FI_GETWAITOBJ => memory::put(argument.cast(), watched.wait_object().kind),
            _ => Err(NOT_IMPLEMENTED),
        }
    }
}

entries! {
    fn close<T: Object>(public: *mut fid) -> c_int {
        // In a forked child it is the parent's, and a thread that the child lacks may hold its lock.
        if (*public.cast::<Handle<T>>()).process != process::id() {
            return Ok(());
        }
        if own::<T>(public.cast()).is_in_use() {
            return Err(refusal(libc::EBUSY, "close the objects that use this one first"));
        }
        drop(Box::from_raw(public.cast::<Handle<T>>()));
        Ok(())
    }
}
