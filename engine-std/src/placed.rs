//! An engine together with the address space that its tables live in.
#![allow(unsafe_code)]

use crate::clock::Monotonic;
use crate::devices::Device;
use crate::fork::Marked;
use crate::remote_link::{Carrier, FrameLink, RemoteLink};
use crate::{Buffer, Error, Refused};
use flitwire_core::network::{Network, Options};
use flitwire_core::{Arena, Limits};
use flitwire_drivers::Lease;
use flitwire_drivers::shm::Shm;
use flitwire_drivers::tcp::Tcp;
use flitwire_hugepages::Reservation;
use flitwire_pkt::{Address, Locator, Secret};
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;

type Engine = flitwire_core::Engine<'static, Shm, RemoteLink, Buffer>;

/// Derefs to the engine, and [lends](Self::own) it for a change. Nothing in this crate moves the engine out or exchanges
/// it for another.
pub(crate) struct Placed {
    /// Boxed because it is some 50 KiB, and each move of an endpoint would put a copy on the stack.
    engine: Marked<Engine>,
    _tables: Reservation,
}

impl Placed {
    /// Reserves address space for the limits. Memory is taken only as the tables fill.
    pub fn new(
        limits: &Limits,
        own: &Address,
        shm: Option<Shm>,
        device: Option<Device>,
        options: Options,
    ) -> Result<Self, Error> {
        let for_network = match &device {
            Some(Device::Frames(driver)) => FrameLink::memory_needed(limits, own, options, driver)?,
            Some(Device::Streams(_)) | None => 0,
        };
        let size = Engine::memory_needed(limits, own)? + for_network;
        let action = format!("reserve {} MiB of address space; lower limits need less", size >> 20);
        let tables = Reservation::new(size).map_err(Error::cannot(action))?;
        // SAFETY: only the engine uses the reservation, and it is dropped first: here, or as the earlier field.
        let arena = &mut Arena::new(unsafe { std::slice::from_raw_parts_mut(tables.as_ptr().as_ptr().cast(), size) });
        let remote = match device {
            Some(Device::Frames(driver)) => {
                Some(Carrier::Frames(Network::new(arena, limits, own, options, driver, Monotonic)?))
            }
            Some(Device::Streams(listener)) => {
                let tcp = Tcp::new(listener, own, options.entropy, options.peer_timeout);
                Some(Carrier::Streams(tcp.map_err(Error::cannot("set up TCP"))?))
            }
            None => None,
        };
        let engine = Marked::new(Engine::new(arena, limits, own, shm, remote.map(RemoteLink::new))?)?;
        Ok(Self { engine, _tables: tables })
    }

    /// The engine, except in a forked child, whose connections are really its parent's.
    #[inline(always)]
    pub fn own(&mut self) -> Result<&mut Engine, Error> {
        self.engine.own()
    }

    /// The same for an operation, whose buffer a refusal hands back.
    #[inline(always)]
    pub fn own_with(&mut self, buffer: impl Into<Buffer>) -> Result<(&mut Engine, Buffer), Refused> {
        let buffer = buffer.into();
        match self.own() {
            Ok(engine) => Ok((engine, buffer)),
            Err(error) => Err(Refused { error, buffer }),
        }
    }

    /// [`Error::Forked`] in a forked child.
    #[inline(always)]
    pub fn check(&self) -> Result<(), Error> {
        self.engine.check()
    }

    /// Runs `work` on the local link, if there is one. It is only for the calls that share memory with peers.
    pub fn with_shm<T>(&mut self, work: impl FnOnce(&mut Shm) -> T) -> Option<T> {
        // SAFETY: no caller in this crate replaces or disconnects the link.
        unsafe { self.own().ok()?.local_mut() }.map(work)
    }

    /// Lets the network device keep `bytes` registered for as long as `owner` lives.
    pub fn keep(&mut self, bytes: Range<usize>, owner: &Arc<impl Send + Sync + 'static>) {
        // SAFETY: this only adds to what the device knows.
        let link = self.own().ok().and_then(|engine| unsafe { engine.remote_mut() });
        if let Some(Carrier::Frames(network)) = link.map(|link| &mut link.carrier) {
            network.device_mut().keep(bytes, Arc::downgrade(owner) as Lease);
        }
    }

    /// The address of the listener at `locator`, once it has shown that it knows `secret`. Ask between polls.
    pub fn look_up(&mut self, locator: &Locator, secret: &Secret) -> Option<Address> {
        // SAFETY: a lookup touches no peer's connection.
        unsafe { self.own().ok()?.remote_mut() }?.look_up(locator, secret)
    }

    /// Where the network device is bound, if it has ports.
    pub fn socket_address(&self) -> Option<SocketAddr> {
        self.remote().filter(|_| self.address().medium.is_ip()).map(|link| link.locator().into())
    }

    /// As [`Marked::is_inherited`].
    pub fn is_inherited(&self) -> bool {
        self.engine.is_inherited()
    }
}

impl std::ops::Deref for Placed {
    type Target = Engine;

    #[inline(always)]
    fn deref(&self) -> &Engine {
        &self.engine
    }
}
