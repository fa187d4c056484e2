//! Numbers for `prov_errno`, which `fi_cq_strerror` turns back into the engine's own words.

use crate::lock::lock;
use std::ffi::{CStr, CString, c_int};
use std::sync::Mutex;

/// Past libfabric's own numbers.
const FIRST: c_int = 1000;

static REASONS: Mutex<Vec<&CStr>> = Mutex::new(Vec::new());

pub fn number_for(reason: String) -> c_int {
    let mut reasons = lock(&REASONS);
    let index = reasons.iter().position(|known| known.to_bytes() == reason.as_bytes()).unwrap_or_else(|| {
        reasons.push(Box::leak(CString::new(reason).unwrap_or_default().into_boxed_c_str()));
        reasons.len() - 1
    });
    FIRST + index as c_int
}

pub fn text_of(number: c_int) -> Option<&'static CStr> {
    lock(&REASONS).get(usize::try_from(number.checked_sub(FIRST)?).ok()?).copied()
}
