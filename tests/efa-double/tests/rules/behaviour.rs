//! What a correct program has to put up with.

use crate::passes;
use crate::station::{DEPTH, MEMORY, Peer, Place, Station, configure, count};
use efa_double::*;
use flitwire_verbs_sys::*;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

fn two() -> (Station, Peer, Station) {
    let (sender, receiver) = (Station::srd(), Station::srd());
    let peer = sender.meet(receiver.place());
    (sender, peer, receiver)
}

#[test]
fn messages_and_completions_come_once_each_and_out_of_order() {
    passes("", || {
        let (sender, peer, receiver) = two();
        for index in 0..DEPTH as usize {
            sender.set(index, index as u8);
            receiver.receive(index, 1);
        }
        sender.send_bytes(peer, DEPTH);
        let sent: Vec<_> = (0..DEPTH).map(|_| sender.next().wr_id).collect();
        assert_eq!(receiver.get(0), 0xdb, "the bytes come with their completion");
        let received: Vec<_> = (0..DEPTH).map(|_| receiver.next().wr_id).collect();
        let placed = (0..DEPTH).map(|index| receiver.get(index as usize).into()).collect();
        for mut order in [sent, received, placed] {
            assert!(!order.is_sorted());
            order.sort();
            assert!(order.into_iter().eq(0..DEPTH.into()));
        }
        assert_eq!((count(c"doorbells"), count(c"sends")), (1, DEPTH.into()));
    });
}

#[test]
fn a_batch_that_does_not_fit_is_rolled_back_whole() {
    passes("", || {
        let (sender, peer, receiver) = two();
        receiver.receive(0, 1);
        assert_eq!(sender.send_bytes(peer, DEPTH + 1), libc::ENOMEM);
        assert!(receiver.is_quiet());
        assert_eq!(sender.send_bytes(peer, DEPTH), 0);
        receiver.next();
        assert_eq!(sender.send_bytes(peer, 1), libc::ENOMEM, "a place is free once its completion has been polled");
    });
}

#[test]
fn a_receiver_that_is_not_ready_fails_a_send_or_holds_it_up() {
    passes("", || {
        let (patient, peer, receiver) = two();
        let hasty = Station::new(IBV_QPT_DRIVER, 0, Some(3));
        hasty.send_bytes(hasty.meet(receiver.place()), 1);
        assert_eq!(hasty.next().status, IBV_WC_RNR_RETRY_EXC_ERR);
        patient.send_bytes(peer, 1);
        assert!(patient.is_quiet());
        receiver.receive(0, 1);
        assert_eq!(patient.next().status, IBV_WC_SUCCESS);
    });
}

#[test]
fn a_sender_is_unknown_until_the_receiver_has_its_address() {
    passes("", || {
        let (sender, peer, receiver) = two();
        let key = receiver.expose(IBV_ACCESS_REMOTE_READ);
        for (is_known, status) in [(false, IBV_WC_REM_OP_ERR), (true, IBV_WC_SUCCESS)] {
            receiver.receive(0, 1);
            sender.send_bytes(peer, 1);
            assert_eq!((sender.next().status, receiver.next().slid != 0xffff), (IBV_WC_SUCCESS, is_known));
            assert_eq!(sender.read(peer, key, receiver.memory), status);
            receiver.meet(sender.place());
        }
    });
}

#[test]
fn a_remote_access_needs_the_key_the_range_and_the_right() {
    passes("", || {
        let (sender, peer, target) = two();
        target.meet(sender.place());
        let (for_reads, for_writes) = (target.expose(IBV_ACCESS_REMOTE_READ), target.expose(IBV_ACCESS_REMOTE_WRITE));
        let last = target.memory.wrapping_add(MEMORY - 1);
        sender.set(0, 9);
        assert_eq!(sender.write(peer, for_reads, last), IBV_WC_REM_ACCESS_ERR);
        assert_eq!(sender.write(peer, for_writes, last.wrapping_add(1)), IBV_WC_REM_ACCESS_ERR);
        assert_eq!(sender.read(peer, for_writes, last), IBV_WC_REM_ACCESS_ERR);
        assert_eq!(sender.write(Peer { qkey: 8, ..peer }, for_writes, last), IBV_WC_REM_INV_RD_REQ_ERR);
        assert_eq!(target.get(MEMORY - 1), 0);
        assert_eq!((sender.write(peer, for_writes, last), target.get(MEMORY - 1)), (IBV_WC_SUCCESS, 9));
    });
}

#[test]
fn a_datagram_has_a_prefix_and_is_dropped_in_silence() {
    passes("", || {
        let [sender, receiver] = [(); 2].map(|()| Station::new(IBV_QPT_UD, 0, None));
        let peer = sender.meet(receiver.place());
        for byte in [1, 2] {
            sender.set(0, byte);
            sender.send_chain(peer, sender.piece(0, 1));
            assert_eq!(sender.next().status, IBV_WC_SUCCESS);
            receiver.receive(usize::from(byte) * 100, 41);
        }
        assert_eq!((receiver.next().byte_len, receiver.get(140), receiver.is_quiet()), (41, 2, true));
    });
}

#[test]
fn only_a_completion_after_arming_wakes_a_sleeper() {
    passes("stall=1", || {
        let (sender, peer, receiver) = two();
        receiver.receive(0, 1);
        sender.send_bytes(peer, 1);
        receiver.next();
        sender.arm();
        assert!(!sender.is_signalled_within(30));
        configure(c"stall=0");
        assert!(sender.is_signalled_within(30_000));
        sender.take_event();
        sender.arm();
        assert!(!sender.is_signalled_within(30) && !sender.is_quiet());
    });
}

#[test]
fn address_handles_run_out_and_nothing_is_left_after_a_clean_close() {
    passes("address_handles=1", || {
        let it = Station::srd();
        let peer = it.itself();
        assert!(it.itself().address.is_null());
        assert_eq!(count(c"objects"), 7);
        _ = [ibv_destroy_qp(it.pair), ibv_destroy_cq(it.queue), ibv_destroy_comp_channel(it.channel)];
        _ = [ibv_destroy_ah(peer.address), ibv_dereg_mr(it.region), ibv_dealloc_pd(it.domain)];
        ibv_close_device(it.context);
        assert_eq!((count(c"objects"), count(c"pinned_bytes")), (0, 0));
    });
}

#[test]
fn another_process_is_served_without_polling_and_fails_once_it_has_ended() {
    passes("", || {
        let (near, (mut line, mut far_line)) = (Station::srd(), UnixStream::pair().unwrap());
        let near_place = near.place();
        let child = unsafe { libc::fork() };
        if child == 0 {
            drop(line);
            let far = Station::srd();
            far.meet(near_place);
            far.set(0, 5);
            let Place { gid, queue } = far.place();
            let numbers = [queue.into(), far.expose(IBV_ACCESS_REMOTE_READ).into(), far.memory as u64];
            far_line.write_all(&[&gid, numbers.map(u64::to_ne_bytes).as_flattened()].concat()).unwrap();
            _ = far_line.read(&mut [0]);
            unsafe { libc::_exit(0) };
        }
        let (mut gid, mut numbers) = ([0; 16], [[0; 8]; 3]);
        line.read_exact(&mut gid).and_then(|()| line.read_exact(numbers.as_flattened_mut())).unwrap();
        let [queue, key, address] = numbers.map(u64::from_ne_bytes);
        let peer = near.meet(Place { gid, queue: queue as u32 });
        assert_eq!((near.read(peer, key as u32, address as *mut u8), near.get(0)), (IBV_WC_SUCCESS, 5));
        drop(line);
        unsafe { libc::waitpid(child, &mut 0, 0) };
        assert_eq!(near.read(peer, key as u32, address as *mut u8), IBV_WC_RESP_TIMEOUT_ERR);
    });
}
