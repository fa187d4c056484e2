//! What only RDMA devices do, and what can go wrong only with them. The `endpoint` tests cover the rest.

/// Runs a test on verbs and on EFA.
macro_rules! on_each_device {
    ($($case:ident),+ $(,)?) => {$(
        mod $case {
            #[test]
            #[ignore = "needs an RDMA device: tests/run verbs"]
            fn verbs() {
                super::$case(crate::harness::rdma::verbs());
            }

            #[test]
            #[ignore = "needs EFA or its double: tests/run efa"]
            fn efa() {
                super::$case(crate::harness::rdma::efa());
            }
        }
    )+};
}

#[path = "../harness/mod.rs"]
mod harness;

mod bindings;
mod on_double;
mod opening;
mod peers;
mod soft_roce;
