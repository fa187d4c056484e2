//! libfabric's log, which `FI_LOG_LEVEL` turns on.

use super::host::{function, host};
use flitwire_fabric_sys::*;
use std::ffi::CString;
use std::fmt::Display;

/// Why a call failed.
pub fn warn(message: impl Display) {
    write(FI_LOG_WARN, &message);
}

/// What is no fault.
pub fn info(message: impl Display) {
    write(FI_LOG_INFO, &message);
}

fn write(level: fi_log_level, message: &dyn Display) {
    let (host, provider) = (host(), host().provider.get());
    // SAFETY: the format takes one string, so nothing in the message is read as a format.
    unsafe {
        if function(host.is_logging)(provider, level, FI_LOG_CORE) != 0 {
            let message = CString::new(message.to_string().replace('\0', " ")).unwrap_or_default();
            function(host.log)(
                provider,
                level,
                FI_LOG_CORE,
                c"flitwire".as_ptr(),
                0,
                c"%s\n".as_ptr(),
                message.as_ptr(),
            );
        }
    }
}
