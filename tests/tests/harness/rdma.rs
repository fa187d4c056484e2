//! Ways over RDMA devices.

use super::pair::Way;

pub fn verbs() -> Way {
    unimplemented!("there is no such device yet")
}

pub fn efa() -> Way {
    unimplemented!("there is no such device yet")
}
