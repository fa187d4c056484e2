//! Builds only while the core and everything under it need neither `std` nor `alloc`.
//!
//! With `std` there would be a second panic handler; with `alloc`, the compiler would ask for a global allocator.

#![no_std]

extern crate flitwire_core;
extern crate flitwire_pkt;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
