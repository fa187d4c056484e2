//! Open MPI, loaded at run time. Its handles are the addresses of symbols, and it aborts on any error.
#![allow(unsafe_code)]

use super::{Message, Setting, Via};
use crate::cell::Operation;
use crate::slots::Slots;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

type Handle = *mut c_void;
type Blocking = unsafe extern "C" fn(*const u8, c_int, Handle, c_int, c_int, Handle) -> c_int;
type Start = unsafe extern "C" fn(*mut u8, c_int, Handle, c_int, c_int, Handle, *mut Handle) -> c_int;

const ANY: c_int = -1;

pub struct Mpi {
    blocking_send: Blocking,
    send: Start,
    synchronous_send: Start,
    receive: Start,
    wait_all: unsafe extern "C" fn(c_int, *mut Handle, Handle) -> c_int,
    probe: unsafe extern "C" fn(c_int, c_int, Handle, *mut c_int, Handle) -> c_int,
    world: Handle,
    byte: Handle,
    strided: Handle,
    other: c_int,
    requests: Vec<Handle>,
}

impl Mpi {
    #[inline(always)]
    fn start(&mut self, call: Start, slots: &mut Slots, message: Message, (rank, tag): (c_int, c_int)) {
        let body = &mut slots.bodies[message.slot];
        let is_strided = message.operation == Operation::Strided;
        let (count, kind) = if is_strided { (1, self.strided) } else { (body.len() as c_int, self.byte) };
        let mut request = null_mut();
        // SAFETY: the slot holds that much, and is left alone until `finish` has waited for the request.
        unsafe { call(body.as_mut_ptr(), count, kind, rank, tag, self.world, &mut request) };
        self.requests.push(request);
    }
}

impl Via for Mpi {
    fn open(Setting { cell, side, peers }: Setting) -> Self {
        // SAFETY: each type is from the MPI standard, and the library is never unloaded.
        unsafe {
            let library = Library::open(Some(peers.join("lib/libmpi.so")), RTLD_NOW | RTLD_GLOBAL).unwrap();
            let library = ManuallyDrop::new(library);
            macro_rules! find {
                ($name:literal $(as $($argument:ty),*)?) => {
                    *library.get$(::<unsafe extern "C" fn($($argument),*) -> c_int>)?($name.as_bytes()).unwrap()
                };
            }
            let mut has_started = 0;
            find!("MPI_Initialized" as *mut c_int)(&mut has_started);
            if has_started == 0 {
                find!("MPI_Init" as Handle, Handle)(null_mut(), null_mut());
            }
            let (byte, mut strided): (Handle, Handle) = (find!("ompi_mpi_byte"), null_mut());
            let (blocks, block) = ((cell.size / cell.block()) as c_int, cell.block() as c_int);
            let make_vector = find!("MPI_Type_vector" as c_int, c_int, c_int, Handle, *mut Handle);
            make_vector(blocks, block, 2 * block, byte, &mut strided);
            find!("MPI_Type_commit" as *mut Handle)(&mut strided);
            Self {
                blocking_send: find!("MPI_Send"),
                send: find!("MPI_Isend"),
                synchronous_send: find!("MPI_Issend"),
                receive: find!("MPI_Irecv"),
                wait_all: find!("MPI_Waitall"),
                probe: find!("MPI_Iprobe"),
                world: find!("ompi_mpi_comm_world"),
                byte,
                strided,
                other: 1 - side as c_int,
                requests: Vec::new(),
            }
        }
    }

    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn insert(&mut self, _: &[u8]) {}

    #[inline(always)]
    fn inject(&mut self, slots: &mut Slots, message: Message) {
        if matches!(message.operation, Operation::Strided | Operation::Synchronous) {
            return self.send(slots, message);
        }
        let (body, tag) = (&slots.bodies[message.slot], message.tag as c_int);
        // SAFETY: it reads the slot, and has done so when it returns.
        unsafe { (self.blocking_send)(body.as_ptr(), body.len() as c_int, self.byte, self.other, tag, self.world) };
    }

    #[inline(always)]
    fn send(&mut self, slots: &mut Slots, message: Message) {
        let call = if message.operation == Operation::Synchronous { self.synchronous_send } else { self.send };
        self.start(call, slots, message, (self.other, message.tag as c_int));
    }

    #[inline(always)]
    fn receive(&mut self, slots: &mut Slots, message: Message) {
        let is_wild = message.operation == Operation::Wildcard;
        self.start(self.receive, slots, message, if is_wild { (ANY, ANY) } else { (self.other, message.tag as c_int) });
    }

    #[inline(always)]
    async fn finish(&mut self, _: &mut Slots) {
        if !self.requests.is_empty() {
            // SAFETY: they are all live requests, and null asks for no statuses.
            unsafe { (self.wait_all)(self.requests.len() as c_int, self.requests.as_mut_ptr(), null_mut()) };
            self.requests.clear();
        }
    }

    async fn progress(&mut self) {
        // SAFETY: it writes only the flag, as null asks for no status.
        unsafe { (self.probe)(ANY, ANY, self.world, &mut 0, null_mut()) };
    }
}
