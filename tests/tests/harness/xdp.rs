//! Ways over AF_XDP.

use super::pair::Way;

pub fn between_two() -> Way {
    unimplemented!("there is no such device yet")
}

pub fn to_udp() -> Way {
    unimplemented!("there is no such device yet")
}
