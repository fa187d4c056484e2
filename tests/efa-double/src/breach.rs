//! Reports a broken rule, in a way that the caller cannot swallow.

use std::fmt::Arguments;
use std::io::Write;
use std::{env, fs, process};

#[cold]
pub fn breach(rule: Arguments) -> ! {
    let line = format!("EFA double: broken rule: {rule}\n");
    eprint!("{line}");
    // A test may take the death of one of its children for granted.
    if let Some(path) = env::var_os("EFA_DOUBLE_BREACHES") {
        _ = fs::File::options().create(true).append(true).open(path).map(|mut file| file.write_all(line.as_bytes()));
    }
    process::abort()
}
