//! Runs a test once for each way that a message can travel.

macro_rules! over_each_way {
    ($($case:ident),+ $(,)?) => {$(
        mod $case {
            use super::$case;
            use crate::harness::pair::{Memory, Way};
            over_each_way! { @tests $case:
                shm = Way::shm(),
                shm_without_cross_memory = Way::shm_without_cross_memory(),
                engine_to_heap = Way::shm().between(Memory::Engine, Memory::Heap),
                heap_to_engine = Way::shm().between(Memory::Heap, Memory::Engine),
                engine_to_engine = Way::shm().between(Memory::Engine, Memory::Engine),
                udp = Way::udp(),
                udp_v6 = Way::udp_v6(),
                udp_without_offload = Way::udp_without_offload(),
                tcp = Way::tcp(),
                simulated_lossy = Way::simulated_lossy(),
                simulated_unordered = Way::simulated_unordered(),
                own = Way::own(),
                #[ignore = "needs root: tests/run xdp"]
                xdp = crate::harness::xdp::between_two(),
                #[ignore = "needs root: tests/run xdp"]
                xdp_to_udp = crate::harness::xdp::to_udp(),
                #[ignore = "needs root: tests/run xdp"]
                xdp_from_udp = crate::harness::xdp::from_udp(),
                #[ignore = "needs an RDMA device: tests/run verbs"]
                verbs = crate::harness::rdma::verbs(),
                #[ignore = "needs EFA or its double: tests/run efa"]
                efa = crate::harness::rdma::efa()
            }
        }
    )+};
    (@tests $case:ident: $($(#[$attribute:meta])* $name:ident = $way:expr),+) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() {
            $case($way);
        }
    )+};
}
