//! Gives the library the name that libfabric looks for, which Cargo cannot: it has a hyphen.

use std::{env, io, os::unix::fs::symlink, path::PathBuf};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // libfabric unloads its providers at exit, when a progress thread may still be running this code.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");

    let output = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    let profile = output.ancestors().find(|folder| folder.ends_with("build")).and_then(|build| build.parent());
    match symlink("libflitwire_provider.so", profile.unwrap_or(&output).join("libflitwire-fi.so")) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome,
    }
}
