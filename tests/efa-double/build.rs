//! Keeps the library loaded after `dlclose`, since its thread runs on.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
