//! A queue pair with all that it needs.

use efa_double::*;
use flitwire_verbs_sys::*;
use std::ffi::CStr;
use std::mem::zeroed;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

pub const MEMORY: usize = 1 << 16;
pub const DEPTH: u32 = 32;
pub const QKEY: u32 = 7;

pub fn count(name: &CStr) -> u64 {
    unsafe { efa_double_count(name.as_ptr()) }
}

pub fn configure(changes: &CStr) {
    unsafe { efa_double_configure(changes.as_ptr()) }
}

pub fn map(at: *mut u8) -> *mut u8 {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | if at.is_null() { 0 } else { libc::MAP_FIXED };
    unsafe { libc::mmap(at.cast(), MEMORY, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0).cast() }
}

#[derive(Clone, Copy)]
pub struct Place {
    pub gid: [u8; 16],
    pub queue: u32,
}

#[derive(Clone, Copy)]
pub struct Peer {
    pub address: *mut ibv_ah,
    pub queue: u32,
    pub qkey: u32,
}

pub struct Station {
    pub context: *mut ibv_context,
    pub domain: *mut ibv_pd,
    pub channel: *mut ibv_comp_channel,
    pub queue: *mut ibv_cq,
    pub pair: *mut ibv_qp,
    pub memory: *mut u8,
    pub region: *mut ibv_mr,
    pub flags: ibv_send_flags,
}

impl Station {
    pub fn srd() -> Self {
        Self::new(IBV_QPT_DRIVER, IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_RDMA_WRITE, None)
    }

    pub fn new(qp_type: ibv_qp_type, operations: ibv_qp_create_send_ops_flags, rnr_retry: Option<u8>) -> Self {
        unsafe {
            let context = ibv_open_device(*ibv_get_device_list(null_mut()));
            let (domain, channel) = (ibv_alloc_pd(context), ibv_create_comp_channel(context));
            let queue = ibv_create_cq(context, DEPTH as i32, null_mut(), channel, 0);
            let cap = ibv_qp_cap {
                max_send_wr: DEPTH,
                max_recv_wr: DEPTH,
                max_send_sge: 2,
                max_recv_sge: 1,
                max_inline_data: 32,
            };
            let mut asked =
                ibv_qp_init_attr_ex { send_cq: queue, recv_cq: queue, pd: domain, cap, qp_type, ..zeroed() };
            asked.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
            asked.send_ops_flags = (IBV_QP_EX_WITH_SEND | operations).into();
            let pair = match qp_type {
                IBV_QPT_UD => ibv_create_qp(domain, (&raw mut asked).cast()),
                _ => efadv_create_qp_ex(context, &mut asked, &mut zeroed(), size_of::<efadv_qp_init_attr>() as u32),
            };
            for (qp_state, mask) in [
                (IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY),
                (IBV_QPS_RTR, 0),
                (IBV_QPS_RTS, IBV_QP_SQ_PSN | rnr_retry.map_or(0, |_| IBV_QP_RNR_RETRY)),
            ] {
                let mut state =
                    ibv_qp_attr { qp_state, qkey: QKEY, port_num: 1, rnr_retry: rnr_retry.unwrap_or(0), ..zeroed() };
                ibv_modify_qp(pair, &mut state, (IBV_QP_STATE | mask) as i32);
            }
            let memory = map(null_mut());
            let region = ibv_reg_mr(domain, memory.cast(), MEMORY, IBV_ACCESS_LOCAL_WRITE as i32);
            Self { context, domain, channel, queue, pair, memory, region, flags: IBV_SEND_SIGNALED }
        }
    }

    pub fn place(&self) -> Place {
        unsafe {
            let mut gid = zeroed();
            ibv_query_gid(self.context, 1, 0, &mut gid);
            Place { gid: gid.raw, queue: (*self.pair).qp_num }
        }
    }

    pub fn meet(&self, Place { gid, queue }: Place) -> Peer {
        let mut route = ibv_ah_attr { is_global: 1, port_num: 1, ..unsafe { zeroed() } };
        route.grh.dgid.raw = gid;
        Peer { address: unsafe { ibv_create_ah(self.domain, &mut route) }, queue, qkey: QKEY }
    }

    pub fn itself(&self) -> Peer {
        self.meet(self.place())
    }

    /// Registers the memory again, and gives the remote key.
    pub fn expose(&self, rights: ibv_access_flags) -> u32 {
        unsafe { (*ibv_reg_mr(self.domain, self.memory.cast(), MEMORY, (IBV_ACCESS_LOCAL_WRITE | rights) as i32)).rkey }
    }

    pub fn piece(&self, offset: usize, length: usize) -> ibv_sge {
        ibv_sge {
            addr: self.memory as u64 + offset as u64,
            length: length as u32,
            lkey: unsafe { (*self.region).lkey },
        }
    }

    pub fn set(&self, offset: usize, byte: u8) {
        unsafe { self.memory.add(offset).write_volatile(byte) }
    }

    pub fn get(&self, offset: usize) -> u8 {
        unsafe { self.memory.add(offset).read_volatile() }
    }

    pub fn receive(&self, offset: usize, length: usize) {
        let piece = &mut self.piece(offset, length);
        let mut request = ibv_recv_wr { wr_id: offset as u64, next: null_mut(), sg_list: piece, num_sge: 1 };
        assert_eq!(unsafe { (*self.context).ops.post_recv.unwrap()(self.pair, &mut request, &mut null_mut()) }, 0);
    }

    /// Posts one batch, in which `build` makes each request and gives it its data.
    pub fn batch(&self, to: Peer, length: u32, build: impl Fn(*mut ibv_qp_ex, usize)) -> i32 {
        let pair = ibv_qp_to_qp_ex(self.pair);
        unsafe {
            (*pair).wr_start.unwrap()(pair);
            for id in 0..length {
                ((*pair).wr_id, (*pair).wr_flags) = (id.into(), self.flags);
                build(pair, id as usize);
                (*pair).wr_set_ud_addr.unwrap()(pair, to.address, to.queue, to.qkey);
            }
            (*pair).wr_complete.unwrap()(pair)
        }
    }

    pub fn send(&self, to: Peer, pieces: &[ibv_sge]) {
        assert_eq!(self.batch(to, 1, |pair, _| build_send(pair, pieces)), 0);
    }

    /// Sends each of the first bytes of the memory by itself.
    pub fn send_bytes(&self, to: Peer, count: u32) -> i32 {
        self.batch(to, count, |pair, index| build_send(pair, &[self.piece(index, 1)]))
    }

    pub fn send_chain(&self, to: Peer, mut piece: ibv_sge) {
        unsafe {
            let mut request = ibv_send_wr { sg_list: &mut piece, num_sge: 1, opcode: IBV_WR_SEND, ..zeroed() };
            request.send_flags = self.flags;
            (request.wr.ud.ah, request.wr.ud.remote_qpn, request.wr.ud.remote_qkey) = (to.address, to.queue, to.qkey);
            assert_eq!((*self.context).ops.post_send.unwrap()(self.pair, &mut request, &mut null_mut()), 0);
        }
    }

    /// Reads a byte of the peer's, at `address`, into the start of the memory.
    pub fn read(&self, from: Peer, key: u32, address: *mut u8) -> ibv_wc_status {
        self.batch(from, 1, |pair, _| unsafe {
            (*pair).wr_rdma_read.unwrap()(pair, key, address as u64);
            (*pair).wr_set_sge_list.unwrap()(pair, 1, &self.piece(0, 1));
        });
        self.next().status
    }

    pub fn write(&self, to: Peer, key: u32, address: *mut u8) -> ibv_wc_status {
        self.batch(to, 1, |pair, _| unsafe {
            (*pair).wr_rdma_write.unwrap()(pair, key, address as u64);
            (*pair).wr_set_sge_list.unwrap()(pair, 1, &self.piece(0, 1));
        });
        self.next().status
    }

    pub fn poll_for(&self, time: Duration) -> Option<ibv_wc> {
        let (start, mut completion) = (Instant::now(), unsafe { zeroed() });
        while unsafe { (*self.context).ops.poll_cq.unwrap()(self.queue, 1, &mut completion) } == 0 {
            if start.elapsed() > time {
                return None;
            }
            std::thread::yield_now();
        }
        Some(completion)
    }

    pub fn next(&self) -> ibv_wc {
        self.poll_for(Duration::from_secs(30)).expect("no completion came")
    }

    pub fn is_quiet(&self) -> bool {
        self.poll_for(Duration::from_millis(30)).is_none()
    }

    pub fn arm(&self) {
        unsafe { (*self.context).ops.req_notify_cq.unwrap()(self.queue, 0) };
    }

    pub fn is_signalled_within(&self, milliseconds: i32) -> bool {
        unsafe {
            libc::poll(&mut libc::pollfd { fd: (*self.channel).fd, events: libc::POLLIN, revents: 0 }, 1, milliseconds)
                == 1
        }
    }

    pub fn take_event(&self) {
        assert_eq!(unsafe { ibv_get_cq_event(self.channel, &mut null_mut(), &mut null_mut()) }, 0);
    }
}

fn build_send(pair: *mut ibv_qp_ex, pieces: &[ibv_sge]) {
    unsafe {
        (*pair).wr_send.unwrap()(pair);
        (*pair).wr_set_sge_list.unwrap()(pair, pieces.len(), pieces.as_ptr());
    }
}
