//! Where an endpoint is on a network device.

use core::net::{Ipv6Addr, SocketAddr, SocketAddrV6};

/// A kind of network. Two endpoints can exchange frames only if they are on the same one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Medium {
    /// UDP datagrams, through sockets or AF_XDP.
    #[default]
    Udp = 1,
    /// TCP streams.
    Tcp,
    /// Unreliable datagram queue pairs on InfiniBand or RoCE.
    Verbs,
    /// Scalable reliable datagram queue pairs on EFA.
    Efa,
    /// Unreliable datagram queue pairs on EFA.
    EfaDatagrams,
}

impl Medium {
    pub(crate) const ALL: [Self; 5] = [Self::Udp, Self::Tcp, Self::Verbs, Self::Efa, Self::EfaDatagrams];

    /// Whether its locators are IP addresses and ports.
    pub fn is_ip(self) -> bool {
        matches!(self, Self::Udp | Self::Tcp)
    }
}

/// A place on a network device. The last four bytes number a queue on it; only its driver knows the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Locator(pub [u8; 24]);

impl Locator {
    /// The place `steps` queues further on the same device: for UDP, that many ports.
    #[must_use]
    pub fn plus(mut self, steps: i32) -> Self {
        let queue = self.0.last_chunk_mut().expect("a locator is longer than its queue number");
        *queue = u32::from_le_bytes(*queue).wrapping_add_signed(steps).to_le_bytes();
        self
    }
}

impl From<SocketAddr> for Locator {
    #[inline]
    fn from(socket: SocketAddr) -> Self {
        let (ip, scope) = match socket {
            SocketAddr::V4(v4) => (v4.ip().to_ipv6_mapped(), 0),
            SocketAddr::V6(v6) => (*v6.ip(), v6.scope_id()),
        };
        let mut bytes = [0; 24];
        bytes[..16].copy_from_slice(&ip.octets());
        bytes[16..20].copy_from_slice(&scope.to_le_bytes());
        bytes[20..22].copy_from_slice(&socket.port().to_le_bytes());
        Self(bytes)
    }
}

impl From<Locator> for SocketAddr {
    #[inline]
    fn from(Locator(bytes): Locator) -> Self {
        let [ip @ .., s0, s1, s2, s3, p0, p1, _, _] = bytes;
        let (ip, port) = (Ipv6Addr::from(ip), u16::from_le_bytes([p0, p1]));
        match ip.to_ipv4_mapped() {
            Some(v4) => (v4, port).into(),
            None => SocketAddrV6::new(ip, port, 0, u32::from_le_bytes([s0, s1, s2, s3])).into(),
        }
    }
}
