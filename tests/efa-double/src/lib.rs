//! A strict stand-in for libibverbs and libefa, with an EFA device behind them.
//!
//! One shared library serves under both names, so a driver that finds it through `LD_LIBRARY_PATH` runs unchanged. It
//! follows rdma-core's `providers/efa` and manuals, the kernel driver's checks, and `SRD.txt` of amzn-drivers. Where
//! those leave a choice, it takes the one that is hardest on the caller.
//!
//! - A call that can only be a mistake is a *breach*: the rule is printed, and the process aborts. If
//!   `EFA_DOUBLE_BREACHES` names a file, the rule is appended to it too. What a correct program can meet, such as a full
//!   queue or a peer that has gone, gives the error or completion that the device would.
//! - Requests are carried out and completed in a seeded random order. Memory is read and written as late as it can be.
//! - Each process is a host with GIDs of its own. Unix sockets join them, and a thread works when nobody polls.
//! - `EFA_DOUBLE` holds the [`Settings`], as in `EFA_DOUBLE=read=0,seed=7`. A test changes them with
//!   [`efa_double_configure`], and reads the [`Counts`] with [`efa_double_count`].
//!
//! It does not model immediate data, extended completion queues, asynchronous events, the drained states of a queue pair,
//! or time. Unlike a real device, it does not answer for a process that is stopped.
#![allow(unsafe_code)]
#![allow(clippy::missing_safety_doc, reason = "each function has the contract of the C function of its name")]

/// Ends the process unless the condition holds. The rest is the rule, as for `format!`.
macro_rules! require {
    ($condition:expr, $($rule:tt)+) => {
        match $condition {
            true => {}
            false => $crate::breach::breach(format_args!($($rule)+)),
        }
    };
}

mod adapter;
mod address;
mod background;
mod breach;
mod channel;
mod completion;
mod control;
mod device;
mod memory;
mod objects;
mod pinning;
mod posting;
mod queue_pair;
mod requester;
mod responder;
mod stopping;
mod wire;

pub use address::{ibv_create_ah, ibv_destroy_ah};
pub use channel::{ibv_ack_cq_events, ibv_create_comp_channel, ibv_destroy_comp_channel, ibv_get_cq_event};
pub use completion::{ibv_create_cq, ibv_destroy_cq};
pub use control::{Counts, Settings, efa_double_configure, efa_double_count};
pub use device::*;
pub use memory::{ibv_dereg_mr, ibv_reg_mr};
pub use queue_pair::{efadv_create_qp_ex, ibv_create_qp, ibv_destroy_qp, ibv_modify_qp, ibv_qp_to_qp_ex, ibv_query_qp};
