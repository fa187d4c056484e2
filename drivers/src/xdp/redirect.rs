//! Puts the redirect program on an interface, or shares the one that is there: an interface has room for only one.

use super::bpf::{Link, Map, MapType, Program};
use super::interface::{Attached, Hook, Interface, Support};
use super::program::{self, Pattern};
use super::{patience, requirements};
use rustix::io::Errno;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// The programs that this process holds. Finding one through the kernel would take a further privilege.
static HELD: Mutex<Vec<Weak<Redirect>>> = Mutex::new(Vec::new());

/// The program's tables, both by queue.
struct Maps {
    patterns: Map<Pattern>,
    sockets: Map<RawFd>,
}

/// A share in an attached program, which stays until no process has one.
pub(super) struct Redirect {
    pub hook: Hook,
    program: u32,
    maps: Maps,
    _link: Link,
}

impl Redirect {
    pub fn on(interface: &Interface) -> io::Result<Arc<Self>> {
        let attempt = || {
            let mut held = HELD.lock().unwrap_or_else(PoisonError::into_inner);
            let interface = interface.reread()?;
            if let Some(redirect) = interface.attached.and_then(|attached| find(&held, attached)) {
                return Ok(redirect);
            }
            let redirect = Arc::new(match interface.attached {
                Some(attached) => Self::join(&interface, attached)?,
                None => Self::attach(&interface)?,
            });
            held.retain(|redirect| redirect.strong_count() > 0);
            held.push(Arc::downgrade(&redirect));
            Ok(redirect)
        };
        // Another process may be attaching or leaving just now.
        patience::retry(attempt, |error: &io::Error| error.kind() == ErrorKind::ResourceBusy)
    }

    /// Fails as [`on`](Self::on) would, as far as that shows with nothing attached.
    pub fn check(interface: &Interface) -> io::Result<()> {
        let held = HELD.lock().unwrap_or_else(PoisonError::into_inner);
        match interface.attached {
            Some(attached) if find(&held, attached).is_some() => Ok(()),
            Some(attached) => Self::join(interface, attached).map(drop),
            None => load(interface).map(drop),
        }
    }

    fn attach(interface: &Interface) -> io::Result<Self> {
        let (program, maps) = load(interface)?;
        let attach = |hook| Link::new(&program, interface.index, hook).map(|link| (link, hook));
        let is_taken = |error| matches!(error, Errno::BUSY | Errno::EXIST);
        let attached = match interface.support() {
            // The driver might take the program, and then drop all that it redirects.
            Some(Support::Copy(Hook::Generic)) => attach(Hook::Generic),
            // A driver may have no XDP, or none with its present settings.
            _ => attach(Hook::Driver).or_else(|error| if is_taken(error) { Err(error) } else { attach(Hook::Generic) }),
        };
        let (link, hook) = attached.map_err(|error| match is_taken(error) {
            true => {
                let text = "or a device above or below it, has another XDP program; remove that, or use udp";
                io::Error::new(ErrorKind::ResourceBusy, format!("{}, {text}", interface.name))
            }
            false => requirements::refusal("to attach an XDP program")(error),
        })?;
        Ok(Self { hook, program: program.describe()?.id, maps, _link: link })
    }

    fn join(interface: &Interface, Attached { program, hook }: Attached) -> io::Result<Self> {
        let join = || {
            let description = Program::by_id(program)?.describe()?;
            let [patterns, sockets] =
                (description.name == program::NAME).then_some(description.maps).ok_or(Errno::INVAL)?;
            let (patterns, sockets) =
                (Map::by_id(patterns, MapType::Array)?, Map::by_id(sockets, MapType::XdpSockets)?);
            Ok(Self { hook, program, maps: Maps { patterns, sockets }, _link: Link::of_program(program)? })
        };
        join().map_err(|error| {
            let (kind, rest) = match error {
                Errno::INVAL => (ErrorKind::AlreadyExists, "which is not this version of Flitwire's".into()),
                Errno::PERM => (ErrorKind::ResourceBusy, "and sharing another process's takes CAP_SYS_ADMIN".into()),
                _ => (ErrorKind::ResourceBusy, format!("which cannot be shared: {error}")),
            };
            let cure = "end what attached it, or use another interface or udp";
            io::Error::new(kind, format!("{} already has XDP program {program}, {rest}; {cure}", interface.name))
        })
    }

    /// Sends what matches `pattern` on `queue` to `socket`, until that closes. Being bound to the queue is what gives
    /// it the right to these entries.
    pub fn claim(&self, queue: u32, pattern: &Pattern, socket: BorrowedFd) -> io::Result<()> {
        self.maps.patterns.set(queue, pattern)?;
        Ok(self.maps.sockets.set(queue, &socket.as_raw_fd())?)
    }
}

fn find(held: &[Weak<Redirect>], attached: Attached) -> Option<Arc<Redirect>> {
    held.iter().filter_map(Weak::upgrade).find(|redirect| redirect.program == attached.program)
}

fn load(interface: &Interface) -> io::Result<(Program, Maps)> {
    let load = || {
        let patterns = Map::new(MapType::Array, interface.most_queues)?;
        let sockets = Map::new(MapType::XdpSockets, interface.most_queues)?;
        let program = Program::load(program::NAME, &program::assemble(patterns.descriptor(), sockets.descriptor()))?;
        Ok((program, Maps { patterns, sockets }))
    };
    load().map_err(requirements::refusal("to load an XDP program"))
}
