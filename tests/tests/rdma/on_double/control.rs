//! Reaches the controls of the EFA double, in the library that the driver loads.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};

/// Calls one of the double's two functions, which take a C string and give a number or nothing.
fn call<R>(function: &CStr, text: &str) -> R {
    let text = CString::new(text).unwrap();
    // SAFETY: The names are C strings, and each caller names the type that its function gives.
    unsafe {
        let found = libc::dlsym(libc::dlopen(c"libibverbs.so.1".as_ptr(), libc::RTLD_NOW), function.as_ptr());
        assert!(!found.is_null(), "the libibverbs that was found is not the double");
        std::mem::transmute::<*mut libc::c_void, extern "C" fn(*const c_char) -> R>(found)(text.as_ptr())
    }
}

/// Changes its settings, as in `read=0,write=0`.
pub fn configure(changes: &str) {
    call(c"efa_double_configure", changes)
}

pub fn count(name: &str) -> u64 {
    call(c"efa_double_count", name)
}

/// How much each of these counts grows during `work`.
pub fn counted<const N: usize>(names: [&str; N], work: impl FnOnce()) -> [u64; N] {
    let mut before = names.map(count).into_iter();
    work();
    names.map(|name| count(name) - before.next().unwrap())
}
