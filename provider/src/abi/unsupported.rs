//! What fills the places in a table that the provider does not offer. libfabric calls most without looking.

use libc::ENOSYS;

macro_rules! unsupported {
    ($($name:ident($($argument:ident),+);)+) => {$(
        pub(super) extern "C" fn $name<$($argument,)+ R: From<i16>>($(_: $argument),+) -> R {
            (-ENOSYS as i16).into()
        }
    )+};
}

unsupported! {
    of1(A);
    of2(A, B);
    of3(A, B, C);
    of4(A, B, C, D);
    of5(A, B, C, D, E);
    of8(A, B, C, D, E, F, G, H);
}

/// A size, and a function for each place that `fi_ops_collective` has or may come to have. None reads an argument.
#[repr(C)]
pub(super) struct Collectives(usize, [extern "C" fn(usize) -> isize; 16]);

pub(super) static COLLECTIVES: Collectives = Collectives(size_of::<Collectives>(), [of1; 16]);
