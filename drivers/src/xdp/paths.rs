//! The header for each peer, kept in step with the kernel's routes and neighbours.
//!
//! A frame that its peer's header does not admit is sent through the kernel's socket. That is also what has
//! the kernel find a next hop.

use super::framing::Header;
use super::interface::{self, Wire};
use super::neighbours::{Neighbours, Resolution};
use super::netlink::{Message, Netlink};
use super::route::{self, Route};
use crate::udp::payload_within;
use flitwire_core::network::Nanos;
use flitwire_pkt::Locator;
use foldhash::HashMap;
use rustix::io::Errno;
use std::io;
use std::net::{IpAddr, SocketAddr};

const NEWS_INTERVAL: Nanos = 1_000_000;
/// The most news that one poll reads.
const NEWS_BURST: usize = 64;
/// No news tells of a path MTU that the kernel has learnt, a redirect or an IPv6 rule, so no path is kept for longer.
const LIFETIME: Nanos = 1_000_000_000;
/// Strangers get answers too, so the table has a bound of its own.
const MOST_PATHS: usize = 1 << 16;
/// No socket address makes this locator.
const NOBODY: Locator = Locator([0xff; 24]);

struct Path {
    next_hop: Option<IpAddr>,
    header: Header,
}

pub(super) struct Paths {
    /// A copy of the entry for the peer that was last sent to.
    latest: (Locator, Header),
    known: HashMap<Locator, Path>,
    neighbours: Neighbours,
    own: SocketAddr,
    interface: u32,
    wire: Option<Wire>,
    largest_frame: usize,
    questions: Netlink,
    news: Netlink,
    has_missed_news: bool,
    read_news_at: Nanos,
    expire_at: Nanos,
}

impl Paths {
    pub fn new(own: SocketAddr, interface: u32, largest_frame: usize) -> io::Result<Self> {
        let routes =
            if own.is_ipv4() { libc::RTMGRP_IPV4_ROUTE | libc::RTMGRP_IPV4_RULE } else { libc::RTMGRP_IPV6_ROUTE };
        let mut paths = Self {
            latest: (NOBODY, Header::NONE),
            known: HashMap::default(),
            neighbours: Neighbours::new(interface),
            own,
            interface,
            wire: None,
            largest_frame,
            questions: Netlink::routing(0)?,
            news: Netlink::routing(libc::RTMGRP_LINK | libc::RTMGRP_NEIGH | routes)?,
            has_missed_news: false,
            read_news_at: 0,
            expire_at: 0,
        };
        paths.reload()?;
        Ok(paths)
    }

    pub fn is_link_up(&self) -> bool {
        self.wire.is_some()
    }

    pub fn route(&self, to: &Locator) -> io::Result<Route> {
        Ok(route::look_up(&self.questions, self.own, (*to).into())?)
    }

    /// The longest frame that can go to `to`, if it goes by this interface.
    pub fn frame_limit(&self, to: &Locator) -> Option<usize> {
        self.way_out(to).map(|(.., frame_limit)| frame_limit)
    }

    fn way_out(&self, to: &Locator) -> Option<(Wire, IpAddr, usize)> {
        let (wire, route) = (self.wire?, self.route(to).ok().filter(|route| route.interface == Some(self.interface))?);
        let mtu = route.mtu.map_or(wire.mtu, |mtu| mtu.min(wire.mtu));
        Some((wire, route.next_hop, payload_within(mtu, self.own.ip()).min(self.largest_frame)))
    }

    /// The header for `to`, if that is at hand from the last frame.
    #[inline(always)]
    pub fn latest_header(&self, to: &Locator) -> Option<&Header> {
        (self.latest.0 == *to).then_some(&self.latest.1)
    }

    #[inline(always)]
    pub fn header_for(&mut self, to: &Locator) -> Option<&mut Header> {
        if self.latest.0 != *to {
            match self.known.get(to) {
                Some(path) => self.latest = (*to, path.header.clone()),
                None => self.learn(to)?,
            }
        }
        Some(&mut self.latest.1)
    }

    /// Makes the path to `to` the latest, unless the kernel is to send the next frame before that is settled.
    #[cold]
    fn learn(&mut self, to: &Locator) -> Option<()> {
        let mut path = Path { next_hop: None, header: Header::NONE };
        if let Some((wire, next_hop, frame_limit)) = self.way_out(to) {
            path.next_hop = Some(next_hop);
            path.header = match self.neighbours.resolve(next_hop) {
                Resolution::Known(mac) => Header::new((wire.mac, self.own), (mac, (*to).into()), frame_limit)?,
                Resolution::Stale => return None,
                Resolution::Unknown => Header::NONE,
            };
        }
        if self.known.len() == MOST_PATHS {
            self.forget_all();
        }
        self.latest = (*to, path.header.clone());
        self.known.insert(*to, path);
        Some(())
    }

    fn forget_all(&mut self) {
        self.known.clear();
        self.latest.0 = NOBODY;
    }

    #[inline]
    pub fn follow_changes(&mut self, now: Nanos) {
        if now >= self.read_news_at {
            self.read_news_at = now + NEWS_INTERVAL;
            self.read_news();
            if now >= self.expire_at {
                self.expire_at = now + LIFETIME;
                self.forget_all();
            }
        }
    }

    #[inline(never)]
    fn read_news(&mut self) {
        let Self { news, neighbours, known, latest, wire, interface, has_missed_news, .. } = self;
        let mut note = |message: Message| {
            match message.kind {
                libc::RTM_NEWNEIGH | libc::RTM_DELNEIGH => match neighbours.note(message) {
                    Some(address) => known.retain(|_, path| path.next_hop != Some(address)),
                    None => return,
                },
                // When any interface goes down, its IPv4 routes go with no news of their own.
                libc::RTM_NEWLINK | libc::RTM_DELLINK => {
                    *wire =
                        Wire::from_news(message).filter(|(index, _)| index == interface).map_or(*wire, |(_, new)| new);
                    known.clear();
                }
                _ => known.clear(),
            }
            latest.0 = NOBODY;
        };
        let is_all_read = (0..NEWS_BURST).any(|_| {
            let outcome = news.read(&mut note);
            *has_missed_news |= outcome == Err(Errno::NOBUFS);
            outcome == Err(Errno::AGAIN)
        });
        // Older news would undo a fresh copy, so that waits until there is none.
        if is_all_read && self.has_missed_news {
            self.has_missed_news = self.reload().is_err_and(|error| error != Errno::NODEV);
        }
    }

    #[cold]
    fn reload(&mut self) -> Result<(), Errno> {
        self.forget_all();
        self.wire = None;
        self.neighbours.reload(&self.questions)?;
        (_, self.wire) = self.questions.ask_one(&interface::request(self.interface), Wire::from_news)?;
        Ok(())
    }
}
