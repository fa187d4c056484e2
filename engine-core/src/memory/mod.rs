//! Containers that live in a block which the caller provides. None touches memory before it needs it, so a large
//! block of untouched address space costs only what is really used.

mod arena;
mod blocks;
mod copy;
mod fifo;
pub(crate) mod lines;
mod list;
pub(crate) mod page_copy;
pub(crate) mod prefetch;
mod slab;
mod table;
#[cfg(test)]
mod tests;
mod work_list;

pub use arena::Arena;
pub(crate) use arena::FixedVec;
pub(crate) use blocks::Blocks;
pub use copy::copy;
pub(crate) use fifo::Fifo;
pub(crate) use list::{Index, Linked, Links, List, NONE};
pub(crate) use slab::Slab;
pub(crate) use table::{Key, Spot, Table};
pub(crate) use work_list::WorkList;
