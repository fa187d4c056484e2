//! The answer to `fi_getinfo`: each kind of endpoint that suits the hints, at each place that does.

mod attributes;
mod capabilities;
mod places;

pub use attributes::{Attributes, KEY_SIZE, MOST_PARTS, grant_receive_context, grant_transmit_context};
pub use places::Wanted;

use crate::abi::log;
use crate::domain::Domain;
use crate::errno::{Errno, Result};
use crate::meeting::address_of;
use crate::settings::Settings;
use flitwire::Address;
use flitwire_fabric_sys::{FI_EP_DGRAM, FI_EP_RDM};

/// An `fi_info`, with zeros for what it leaves open.
#[derive(Clone, Default)]
pub struct Info {
    pub attributes: Attributes,
    pub fabric: Option<String>,
    pub domain: Option<String>,
    pub source: Option<Address>,
    pub destination: Option<Address>,
}

/// `within` is the domain that the hints name, if they give an open one.
pub fn offers(version: u32, hints: &Info, wanted: Wanted, within: Option<&Domain>) -> Result<Vec<Info>> {
    let settings = Settings::read()?;
    let names = [hints.fabric.as_deref(), hints.domain.as_deref(), within.map(|domain| &*domain.name)];
    let mut places = places::find(&settings, hints, wanted)?;
    places.retain(|place| names.iter().flatten().all(|name| name.trim().eq_ignore_ascii_case(&place.name)));
    let kinds = [FI_EP_RDM, FI_EP_DGRAM].map(|kind| {
        let attributes = hints.attributes.granted(kind, &settings, version);
        let attributes =
            attributes.and_then(|attributes| within.map_or(Ok(attributes), |domain| domain.suit(attributes)));
        attributes
            .inspect_err(|lack| log::info(format_args!("no endpoint of type {kind} has the {lack} asked for")))
            .ok()
    });
    let offers: Vec<_> = (places.iter())
        .flat_map(|place| kinds.iter().flatten().map(move |&attributes| (place, attributes)))
        .map(|(place, attributes)| Info {
            attributes,
            // Open MPI spreads a host's ranks over the domains of one fabric, so each place is a fabric of its own.
            fabric: Some(place.name.clone()),
            domain: Some(place.name.clone()),
            source: hints.source.or(place.socket.map(address_of)),
            destination: hints.destination,
        })
        .collect();
    if offers.is_empty() { Err(Errno(libc::ENODATA)) } else { Ok(offers) }
}
