//! Tagged messages between processes, over shared memory and the network.
