//! Mistakes, each of which has to end the process with its own rule.

use crate::breaks;
use crate::station::{DEPTH, MEMORY, Station, map};
use efa_double::*;
use flitwire_verbs_sys::*;

macro_rules! breaches {
    ($($name:ident, $rule:literal, |$station:ident| $mistake:expr;)+) => {$(
        #[test]
        fn $name() {
            breaks("", $rule, || {
                let $station = Station::srd();
                $mistake;
            });
        }
    )+};
}

breaches! {
    an_unsignalled_send, "every send is signalled", |it| Station { flags: 0, ..it }.send_bytes(it.itself(), 1);
    a_fence, "the only flags", |it| Station { flags: it.flags | IBV_SEND_FENCE, ..it }.send_bytes(it.itself(), 1);
    too_much_inline, "at most 32 bytes are inline", |it| {
        Station { flags: it.flags | IBV_SEND_INLINE, ..it }.send_chain(it.itself(), it.piece(0, 33))
    };
    too_many_pieces, "at most 2 pieces", |it| it.send(it.itself(), &[it.piece(0, 1); 3]);
    too_long_a_message, "at most 8928 bytes", |it| it.send(it.itself(), &[it.piece(0, MESSAGE_SIZE + 1)]);
    too_many_receives, "at most 32 receives", |it| (0..=DEPTH).for_each(|_| it.receive(0, 1));
    a_send_past_its_region, "lie in a region", |it| it.send(it.itself(), &[it.piece(MEMORY - 1, 2)]);
    a_remote_key_for_a_local_one, "lie in a region", |it| {
        it.send(it.itself(), &[ibv_sge { lkey: it.expose(0), ..it.piece(0, 1) }])
    };
    a_region_of_another_domain, "lie in a region", |it| it.send(it.itself(), &[Station::srd().piece(0, 1)]);
    a_receive_without_the_right, "a receive's bytes", |it| {
        Station { region: ibv_reg_mr(it.domain, it.memory.cast(), MEMORY, 0), ..it }.receive(0, 1)
    };
    an_address_of_another_domain, "share a domain", |it| it.send_bytes(Station::srd().itself(), 1);
    a_buffer_reused_before_its_completion, "stay as they are", |it| {
        let other = Station::srd();
        other.receive(0, 1);
        it.send_bytes(it.meet(other.place()), 1);
        other.next();
        it.set(0, 1);
        it.next()
    };
    a_queue_that_overflows, "room for every completion", |it| {
        (0..DEPTH).for_each(|_| it.receive(100, 1));
        it.send_bytes(it.itself(), DEPTH);
        std::thread::sleep(std::time::Duration::from_secs(30))
    };
    a_reset_after_use, "never reset", |it| {
        it.receive(0, 1);
        for qp_state in [IBV_QPS_ERR, IBV_QPS_RESET] {
            unsafe { ibv_modify_qp(it.pair, &mut ibv_qp_attr { qp_state, ..std::mem::zeroed() }, IBV_QP_STATE as i32) };
        }
    };
    a_use_after_destruction, "only while it exists", |it| {
        ibv_destroy_qp(it.pair);
        it.receive(0, 1)
    };
    a_queue_destroyed_first, "queue pair is destroyed before its completion queue", |it| ibv_destroy_cq(it.queue);
    a_region_left_behind, "memory region is destroyed before", |it| (ibv_destroy_qp(it.pair), ibv_dealloc_pd(it.domain));
    a_device_closed_first, "before its device context", |it| ibv_close_device(it.context);
    an_event_never_acknowledged, "every event was acknowledged", |it| {
        it.arm();
        it.receive(100, 1);
        it.send_bytes(it.itself(), 1);
        it.take_event();
        (ibv_destroy_qp(it.pair), ibv_destroy_cq(it.queue))
    };
}

#[test]
fn reads_without_the_capability() {
    breaks("read=0", "only operations that the device has", || _ = Station::srd());
}

#[test]
fn remote_rights_without_the_capability() {
    breaks("write=0", "only rights", || _ = Station::new(IBV_QPT_DRIVER, 0, None).expose(IBV_ACCESS_REMOTE_WRITE));
}

#[test]
fn a_retry_count_without_the_capability() {
    breaks("rnr_retry=0", "RNR retry count is set only", || _ = Station::new(IBV_QPT_DRIVER, 0, Some(3)));
}

#[test]
fn a_registration_of_memory_that_was_mapped_anew_and_registered_again() {
    let policy = unsafe { libc::syscall(libc::SYS_get_mempolicy, 0usize, 0usize, 0usize, 0usize, 0usize) };
    if policy != 0 {
        return eprintln!("skipped: the double cannot tell without NUMA policies, which this system denies");
    }
    breaks("", "stale", || {
        let it = Station::srd();
        map(it.memory);
        it.expose(0);
        it.send_bytes(it.itself(), 1);
    });
}
