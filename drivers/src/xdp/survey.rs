//! Which interfaces an endpoint could run on.

use super::interface::{Hook, Interface, Support};
use super::redirect::Redirect;
use super::umem::ChunkSize;
use super::{requirements, socket};
use crate::Finding;
use crate::interfaces::interfaces;
use crate::udp::payload_within;
use std::io;

/// One finding for each Ethernet interface. It attaches nothing and sends nothing.
pub fn survey() -> Vec<Finding> {
    let none = |reason| vec![Finding { name: String::new(), outcome: Err(reason) }];
    let examine = |interface: Interface| Finding {
        outcome: limits(&interface).map_err(|error| error.to_string()),
        name: interface.name,
    };
    match Interface::all() {
        Ok(all) if all.iter().any(|interface| interface.is_ethernet) => {
            all.into_iter().filter(|interface| interface.is_ethernet).map(examine).collect()
        }
        Ok(_) => none("this network namespace has no Ethernet interface; add one, or use udp".into()),
        Err(error) => none(format!("cannot list the interfaces: {error}")),
    }
}

fn limits(interface: &Interface) -> io::Result<Vec<(&'static str, String)>> {
    let (name, chunk_size) = (&interface.name, ChunkSize::for_mtu(interface.mtu));
    interface.check_usable()?;
    let (_, address) = interfaces().into_iter().find(|(known, _)| known == name).ok_or_else(|| {
        io::Error::other(format!("{name} has no IP address; run `ip address add ADDRESS/PREFIX dev {name}`"))
    })?;
    requirements::check_privileges()?;
    socket::create()?;
    requirements::check_locked_memory(chunk_size.in_all())?;
    Redirect::check(interface)?;
    let mode = match interface.support() {
        Some(Support::ZeroCopy) => "zero-copy",
        Some(Support::Copy(Hook::Driver)) => "copy, in the driver",
        Some(Support::Copy(Hook::Generic)) => "copy, generic",
        None => "not told by this kernel",
    };
    let largest_frame = payload_within(interface.mtu, address.ip()).min(chunk_size.largest_frame());
    Ok(vec![
        ("address", address.ip().to_string()),
        ("mode", mode.into()),
        ("queues", interface.queues().to_string()),
        ("largest frame", format!("{largest_frame} bytes")),
        ("locked memory", format!("{} KiB a queue", chunk_size.in_all() >> 10)),
    ])
}
