//! The attributes of an endpoint and its domain, and whether they come up to those that a program asks for.

use super::capabilities::{self, REACH, RECEIVE, TRANSMIT};
use crate::errno;
use crate::settings::Settings;
use flitwire::{Builder, Endpoint, Remote};
use flitwire_fabric_sys::*;

/// The most parts of a vector.
pub const MOST_PARTS: usize = 64;
/// How many operations each side of an endpoint says that it can have pending, if the engine has room for them.
const DEPTH: usize = 64 << 10;
/// Only an address is ever put in `err_data`, but programs ask for room for more.
const MOST_ERROR_DATA: usize = 256;
pub const KEY_SIZE: usize = size_of::<u64>();
/// Stands for a count that only memory and descriptors limit.
const PLENTY: usize = 1 << 20;

const WRITE_AFTER_READ: u64 = FI_ORDER_WAR | FI_ORDER_RMA_WAR;
/// A longer read takes its bytes as they are sent back, so it may show a later write.
const MOST_ORDERED_READ: usize = 40;
const ORDER: u64 = FI_ORDER_SAS
    | (FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAW)
    | (FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAW)
    | (FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW);
const EVERY_LEVEL: u64 = FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;

/// The numbers in an `fi_info`. Its pointers mean nothing here.
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    pub caps: u64,
    pub address_format: u32,
    pub transmit: fi_tx_attr,
    pub receive: fi_rx_attr,
    pub endpoint: fi_ep_attr,
    pub domain: fi_domain_attr,
}

/// What was asked for and cannot be had.
pub type Lack = &'static str;

fn require(is_met: bool, lack: Lack) -> Result<(), Lack> {
    is_met.then_some(()).ok_or(lack)
}

fn at_least(asked: usize, most: usize, lack: Lack) -> Result<usize, Lack> {
    require(asked <= most, lack).map(|()| most)
}

/// As other providers do, it offers a few and grants more. Programs size their arrays and their tests by what it says.
fn parts(asked: usize) -> Result<usize, Lack> {
    require(asked <= MOST_PARTS, "vector length").map(|()| asked.max(4))
}

fn or<T: Default + PartialEq>(asked: T, default: T) -> T {
    if asked == T::default() { default } else { asked }
}

/// The longest datagram, with completion data, that fits a frame on any path: IPv6's least, or RoCE's usual.
fn longest_datagram(remote: Remote) -> usize {
    match remote {
        Remote::Off => Endpoint::INJECT_LIMIT - size_of::<u64>(),
        Remote::Verbs => 960,
        _ => 1152,
    }
}

/// A context has its endpoint's attributes but for its own flags, which this gives.
pub fn grant_transmit_context(asked: &mut fi_tx_attr, own: fi_tx_attr) -> errno::Result<u64> {
    let limits = |of: &fi_tx_attr| [of.size, of.iov_limit, of.inject_size, of.rma_iov_limit];
    check_context(limits(asked), limits(&own))?;
    *asked = fi_tx_attr { op_flags: asked.op_flags, ..own };
    Ok(asked.op_flags)
}

pub fn grant_receive_context(asked: &mut fi_rx_attr, own: fi_rx_attr) -> errno::Result<u64> {
    check_context([asked.size, asked.iov_limit], [own.size, own.iov_limit])?;
    *asked = fi_rx_attr { op_flags: asked.op_flags, ..own };
    Ok(asked.op_flags)
}

fn check_context<const N: usize>(asked: [usize; N], most: [usize; N]) -> errno::Result {
    let fits = asked.iter().zip(&most).all(|(asked, most)| asked <= most);
    require(fits, "a context's limits cannot be above its endpoint's").map_err(errno::invalid)
}

impl Attributes {
    /// What an endpoint of this `kind` has, taking these as hints. Granting the result gives it again.
    pub fn granted(&self, kind: fi_ep_type, settings: &Settings, version: u32) -> Result<Self, Lack> {
        require([FI_EP_UNSPEC, kind].contains(&self.endpoint.type_), "type")?;
        require(self.address_format == FI_FORMAT_UNSPEC, "address format")?;
        let asked = self.caps | self.transmit.caps | self.receive.caps | self.domain.caps;
        let caps = capabilities::granted(asked, capabilities::supported(kind, settings)).ok_or("capabilities")?;
        require(self.caps == 0 || (self.transmit.caps | self.receive.caps) & !caps == 0, "capabilities")?;
        let asked_order = self.transmit.msg_order | self.receive.msg_order;
        let order = if kind == FI_EP_RDM { ORDER | asked_order & WRITE_AFTER_READ } else { 0 };
        require(asked_order & !order == 0, "message order")?;
        require(self.transmit.comp_order | self.receive.comp_order == 0, "completion order")?;
        let longest = if kind == FI_EP_RDM { isize::MAX as usize } else { longest_datagram(settings.remote) };
        let operations = settings.builder.operation_limit();
        let depth = DEPTH.min(operations.div_ceil(2));
        Ok(Self {
            caps,
            address_format: FI_FORMAT_UNSPEC,
            transmit: fi_tx_attr {
                caps: caps & TRANSMIT,
                msg_order: order,
                ..self.granted_transmit(kind, longest, depth)?
            },
            receive: fi_rx_attr { caps: caps & RECEIVE, msg_order: order, ..self.granted_receive(depth)? },
            endpoint: self.granted_endpoint(kind, longest, order)?,
            domain: fi_domain_attr { caps: caps & REACH, ..self.granted_domain(version, operations)? },
        })
    }

    fn granted_transmit(&self, kind: fi_ep_type, longest: usize, depth: usize) -> Result<fi_tx_attr, Lack> {
        let asked = &self.transmit;
        let levels = if kind == FI_EP_RDM { EVERY_LEVEL } else { FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE };
        require(asked.op_flags & !(FI_COMPLETION | FI_INJECT | levels) == 0, "transmit flags")?;
        Ok(fi_tx_attr {
            op_flags: asked.op_flags,
            inject_size: at_least(asked.inject_size, Endpoint::INJECT_LIMIT.min(longest), "inject size")?,
            size: at_least(asked.size, depth, "transmit size")?,
            iov_limit: parts(asked.iov_limit)?,
            rma_iov_limit: at_least(asked.rma_iov_limit, usize::from(kind == FI_EP_RDM), "remote vector length")?,
            ..Default::default()
        })
    }

    fn granted_receive(&self, depth: usize) -> Result<fi_rx_attr, Lack> {
        let asked = &self.receive;
        require(asked.op_flags & !(FI_COMPLETION | FI_MULTI_RECV) == 0, "receive flags")?;
        Ok(fi_rx_attr {
            op_flags: asked.op_flags,
            size: at_least(asked.size, depth, "receive size")?,
            iov_limit: parts(asked.iov_limit)?,
            ..Default::default()
        })
    }

    fn granted_endpoint(&self, kind: fi_ep_type, longest: usize, order: u64) -> Result<fi_ep_attr, Lack> {
        let asked = &self.endpoint;
        require(asked.protocol == 0 && asked.protocol_version <= 1, "protocol")?;
        require(asked.auth_key_size == 0, "authorisation key")?;
        // A shared context is asked for by the greatest number.
        at_least(asked.tx_ctx_cnt.max(asked.rx_ctx_cnt), Builder::MOST_CONTEXTS, "contexts")?;
        let ordered = if kind == FI_EP_RDM { longest } else { 0 };
        let ordered_read = if order & WRITE_AFTER_READ == 0 { ordered } else { MOST_ORDERED_READ };
        Ok(fi_ep_attr {
            type_: kind,
            protocol_version: 1,
            max_msg_size: at_least(asked.max_msg_size, longest, "message size")?,
            max_order_raw_size: at_least(asked.max_order_raw_size, ordered, "ordered size")?,
            max_order_war_size: at_least(asked.max_order_war_size, ordered_read, "ordered size")?,
            max_order_waw_size: at_least(asked.max_order_waw_size, ordered, "ordered size")?,
            // Any bits can be ignored, so any split into fields will do. The default makes each bit a field.
            mem_tag_format: or(asked.mem_tag_format, 0xaaaa_aaaa_aaaa_aaaa),
            tx_ctx_cnt: or(asked.tx_ctx_cnt, 1),
            rx_ctx_cnt: or(asked.rx_ctx_cnt, 1),
            ..Default::default()
        })
    }

    fn granted_domain(&self, api: u32, regions: usize) -> Result<fi_domain_attr, Lack> {
        let asked = &self.domain;
        require(asked.threading <= FI_THREAD_ENDPOINT, "threading")?;
        require(asked.data_progress.max(asked.control_progress) <= later::FI_PROGRESS_CONTROL_UNIFIED, "progress")?;
        require(
            asked.resource_mgmt <= FI_RM_ENABLED && asked.av_type <= FI_AV_TABLE,
            "resource management or address vector",
        )?;
        require(asked.auth_key_size == 0, "authorisation key")?;
        require(asked.max_ep_stx_ctx == 0 && asked.max_ep_srx_ctx == 0, "shared contexts")?;
        let plenty = |asked, lack| at_least(asked, PLENTY, lack);
        Ok(fi_domain_attr {
            threading: or(asked.threading, FI_THREAD_DOMAIN),
            // No control call needs progress.
            control_progress: or(asked.control_progress, FI_PROGRESS_AUTO),
            data_progress: or(asked.data_progress, FI_PROGRESS_MANUAL),
            resource_mgmt: or(asked.resource_mgmt, FI_RM_ENABLED),
            av_type: or(asked.av_type, FI_AV_TABLE),
            mr_mode: match asked.mr_mode {
                FI_MR_BASIC | FI_MR_SCALABLE => asked.mr_mode,
                mode if mode & (FI_MR_BASIC | FI_MR_SCALABLE) != 0 => return Err("registration mode"),
                0 if api < version(1, 5) => FI_MR_SCALABLE,
                // No mode is needed, but a key that the provider makes cannot be guessed.
                mode => mode & FI_MR_PROV_KEY,
            },
            mr_key_size: at_least(asked.mr_key_size, KEY_SIZE, "key size")?,
            cq_data_size: at_least(asked.cq_data_size, size_of::<u64>(), "completion data")?,
            cq_cnt: plenty(asked.cq_cnt, "queues")?,
            ep_cnt: plenty(asked.ep_cnt, "endpoints")?,
            tx_ctx_cnt: at_least(asked.tx_ctx_cnt, Builder::MOST_CONTEXTS, "contexts")?,
            rx_ctx_cnt: at_least(asked.rx_ctx_cnt, Builder::MOST_CONTEXTS, "contexts")?,
            max_ep_tx_ctx: at_least(asked.max_ep_tx_ctx, Builder::MOST_CONTEXTS, "contexts")?,
            max_ep_rx_ctx: at_least(asked.max_ep_rx_ctx, Builder::MOST_CONTEXTS, "contexts")?,
            cntr_cnt: plenty(asked.cntr_cnt, "counters")?,
            mr_iov_limit: at_least(asked.mr_iov_limit, 1, "region vector length")?,
            max_err_data: at_least(asked.max_err_data, MOST_ERROR_DATA, "error data")?,
            mr_cnt: at_least(asked.mr_cnt, regions, "regions")?,
            ..Default::default()
        })
    }
}
