//! `fid_ep`: opening, binding, options and names.

use super::object::{self, Object, table};
use super::{atomics, domain, info, memory, messages, remote_memory, unsupported};
use crate::context::Outgoing;
use crate::endpoint::{Port, Resource};
use crate::engines::Engines;
use crate::errno::{Errno, NOT_IMPLEMENTED, Result, invalid};
use crate::offer::{grant_receive_context, grant_transmit_context};
use flitwire::{ATOMIC_LIMIT, Queue, Token};
use flitwire_fabric_sys::later::*;
use flitwire_fabric_sys::*;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

// Short names for the arguments of the data calls. No buffer needs a descriptor, so those are never read.
pub(super) type Endpoint = *mut fid_ep;
pub(super) type Bytes = *const c_void;
pub(super) type Pointer = *mut c_void;
pub(super) type Descriptors = *mut *mut c_void;

impl Object for Port {
    type Public = fid_ep;

    fn operations() -> &'static fi_ops {
        static OPERATIONS: fi_ops = fi_ops { bind: Some(bind), control: Some(control), ..object::operations::<Port>() };
        &OPERATIONS
    }

    fn is_in_use(&self) -> bool {
        self.has_open_contexts()
    }
}

static FUNCTIONS: fi_ops_ep = fi_ops_ep {
    size: size_of::<fi_ops_ep>(),
    cancel: Some(cancel),
    getopt: Some(get_option),
    setopt: Some(set_option),
    tx_ctx: Some(open_transmit_context),
    rx_ctx: Some(open_receive_context),
    rx_size_left: Some(unsupported::of1),
    tx_size_left: Some(unsupported::of1),
};

static CONNECTIONS: fi_ops_cm = fi_ops_cm {
    size: size_of::<fi_ops_cm>(),
    setname: Some(unsupported::of3),
    getname: Some(name),
    getpeer: Some(unsupported::of3),
    connect: Some(unsupported::of4),
    listen: Some(unsupported::of1),
    accept: Some(unsupported::of3),
    reject: Some(unsupported::of4),
    shutdown: Some(unsupported::of2),
    join: Some(unsupported::of5),
};

#[inline(always)]
pub(super) fn token(context: *mut c_void) -> Token {
    Token(context.expose_provenance() as u64)
}

impl Port {
    /// A transmit operation of a call that takes no flags.
    #[inline(always)]
    pub(super) fn outgoing(&self, to: fi_addr_t, data: Option<u64>, context: *mut c_void) -> Outgoing {
        Outgoing { to, data, flags: self.flags(Queue::Send), token: token(context) }
    }
}

/// Likewise for an inject, which has no context and does not follow the endpoint's flags.
#[inline(always)]
pub(super) fn injected(to: fi_addr_t, data: Option<u64>) -> Outgoing {
    Outgoing { to, data, flags: 0, token: Token(0) }
}

/// # Safety
/// This and all below: the pointers keep the [contract](super).
#[inline(always)]
pub(super) unsafe fn port<'a>(endpoint: *mut fid_ep) -> &'a Port {
    // SAFETY: the caller's promise.
    unsafe { object::own(endpoint) }
}

unsafe fn publish(port: Port, class: usize, place: *mut *mut fid_ep, context: *mut c_void) -> Result {
    let public = |fid| fid_ep {
        fid,
        ops: table(&FUNCTIONS),
        cm: table(&CONNECTIONS),
        msg: table(&messages::UNTAGGED),
        rma: table(&remote_memory::FUNCTIONS),
        tagged: table(&messages::TAGGED),
        atomic: table(&atomics::FUNCTIONS),
        collective: table(&unsupported::COLLECTIVES).cast(),
    };
    // SAFETY: the caller's promise.
    unsafe { object::publish(port, (class, context), place, public) }
}

/// The limits that a program can ask for from release 1.21 on.
fn limit(port: &Port, level: c_int, option: c_int) -> Result<usize> {
    match (level, option) {
        (FI_OPT_ENDPOINT, FI_OPT_MAX_MSG_SIZE..=FI_OPT_MAX_RMA_SIZE) => Ok(port.bindings.engines.longest_message),
        (FI_OPT_ENDPOINT, FI_OPT_MAX_ATOMIC_SIZE) => Ok(ATOMIC_LIMIT),
        (FI_OPT_ENDPOINT, FI_OPT_INJECT_MSG_SIZE..=FI_OPT_INJECT_ATOMIC_SIZE) => {
            Ok(port.bindings.engines.transmit.inject_size)
        }
        _ => Err(Errno(libc::ENOPROTOOPT)),
    }
}

entries! {
    fn open(domain: *mut fid_domain, info: *mut fi_info, place: *mut *mut fid_ep, context: *mut c_void) -> c_int {
        let engines = Engines::open(domain::held(domain), &info::read(info)?, FI_CLASS_EP)?;
        publish(Port::open(engines, 0, &[Queue::Send, Queue::Receive], None)?, FI_CLASS_EP, place, context)
    }

    fn open_scalable(domain: *mut fid_domain, info: *mut fi_info, place: *mut *mut fid_ep, context: *mut c_void) -> c_int {
        let engines = Engines::open(domain::held(domain), &info::read(info)?, FI_CLASS_SEP)?;
        publish(Port::open(engines, 0, &[], None)?, FI_CLASS_SEP, place, context)
    }

    fn open_transmit_context(scalable: *mut fid_ep, index: c_int, attributes: *mut fi_tx_attr, place: *mut *mut fid_ep, context: *mut c_void) -> c_int {
        let engines = Arc::clone(&port(scalable).bindings.engines);
        let flags = attributes.as_mut().map(|asked| grant_transmit_context(asked, engines.transmit)).transpose()?;
        publish(Port::open(engines, index as usize, &[Queue::Send], flags)?, FI_CLASS_TX_CTX, place, context)
    }

    fn open_receive_context(scalable: *mut fid_ep, index: c_int, attributes: *mut fi_rx_attr, place: *mut *mut fid_ep, context: *mut c_void) -> c_int {
        let engines = Arc::clone(&port(scalable).bindings.engines);
        let flags = attributes.as_mut().map(|asked| grant_receive_context(asked, engines.receive)).transpose()?;
        publish(Port::open(engines, index as usize, &[Queue::Receive], flags)?, FI_CLASS_RX_CTX, place, context)
    }

    fn bind(endpoint: *mut fid, other: *mut fid, flags: u64) -> c_int {
        let resource = (object::other(other).cloned().map(Resource::Vector))
            .or_else(|| object::other(other).cloned().map(Resource::Queue))
            .or_else(|| object::other(other).cloned().map(Resource::Counter));
        let resource = resource.map_or_else(|| object::expect(other).cloned().map(Resource::Events), Ok)?;
        port(endpoint.cast()).bind(resource, flags)
    }

    fn control(endpoint: *mut fid, command: c_int, argument: *mut c_void) -> c_int {
        let (port, flags) = (port(endpoint.cast()), || memory::given(argument.cast::<u64>()).copied());
        match command {
            FI_ENABLE => port.enable(),
            FI_GETOPSFLAG => memory::put(argument.cast(), port.flags(Port::side_in(flags()?)?)),
            FI_SETOPSFLAG => port.set_flags(flags()?),
            FI_ALIAS => {
                let alias = memory::given(argument.cast::<fi_alias>())?;
                publish(port.alias(alias.flags)?, (*endpoint).fclass, alias.fid.cast(), (*endpoint).context)
            }
            _ => Err(NOT_IMPLEMENTED),
        }
    }

    fn cancel(endpoint: *mut fid, context: *mut c_void) -> isize {
        // It only asks. The operation's completion says whether it was in time. One with no context cannot be named.
        port(endpoint.cast()).context.enter(|state| Ok(!context.is_null() && state.endpoint.cancel(token(context)))).map(drop)
    }

    fn get_option(endpoint: *mut fid, level: c_int, option: c_int, place: *mut c_void, length: *mut usize) -> c_int {
        let value = match (level, option) {
            (FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV) => port(endpoint.cast()).context.enter(|state| Ok(state.least_multi_receive_room))?,
            _ => limit(port(endpoint.cast()), level, option)?,
        };
        memory::put_whole(place, length, &value.to_ne_bytes())
    }

    fn set_option(endpoint: *mut fid, level: c_int, option: c_int, value: *const c_void, length: usize) -> c_int {
        let value = || memory::slice(value.cast::<u8>(), length)?.try_into().map(usize::from_ne_bytes).map_err(|_| invalid("the option is a size_t"));
        match (level, option) {
            (FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV) => port(endpoint.cast()).set_least_multi_receive_room(value()?),
            // A program may promise to stay below a limit, and nothing is gained by holding it to that.
            _ if limit(port(endpoint.cast()), level, option)? >= value()? => Ok(()),
            _ => Err(invalid("a limit can only be lowered")),
        }
    }

    fn name(endpoint: *mut fid, place: *mut c_void, length: *mut usize) -> c_int {
        memory::put_whole(place, length, &port(endpoint.cast()).address().to_bytes())
    }
}
