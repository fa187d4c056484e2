//! The commands of the `bpf` system call that a redirect program needs. Layouts and numbers are `linux/bpf.h`'s.
#![allow(unsafe_code)]

use super::interface::Hook;
use rustix::io::{Errno, Result};
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, ptr};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

#[derive(Clone, Copy)]
enum Command {
    CreateMap = 0,
    UpdateElement = 2,
    LoadProgram = 5,
    ProgramById = 13,
    MapById = 14,
    Describe = 15,
    CreateLink = 28,
    LinkById = 30,
    NextLinkId = 31,
}

#[derive(Clone, Copy)]
pub(super) enum MapType {
    Array = 2,
    XdpSockets = 17,
}

const PROGRAM_TYPE_XDP: u32 = 6;
const ATTACH_TYPE_XDP: u32 = 37;
/// The program can run on an interface whose packets may span pages. Linux knows it from 5.18 on.
const HAS_FRAGMENTS: u32 = 1 << 5;

/// An object's name, padded with zeros.
pub(super) type Name = [u8; 16];

#[derive(Clone, Copy, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Instruction {
    pub opcode: u8,
    pub registers: u8,
    pub offset: i16,
    pub immediate: i32,
}

/// # Safety
/// `arguments` starts like the command's member of `bpf_attr`, and its pointers are good for what the command does.
unsafe fn call<T>(command: Command, arguments: &mut T) -> Result<libc::c_long> {
    // SAFETY: the kernel touches only `arguments`, within the size given, and what that points to.
    match unsafe { libc::syscall(libc::SYS_bpf, command as libc::c_long, ptr::from_mut(arguments), size_of::<T>()) } {
        ..0 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        outcome => Ok(outcome),
    }
}

/// # Safety
/// As for [`call`], and the command is one that gives a descriptor.
unsafe fn open<T>(command: Command, mut arguments: T) -> Result<OwnedFd> {
    // SAFETY: the descriptor is new, so nothing else owns it. The kernel has it close on exec.
    unsafe { call(command, &mut arguments).map(|file| OwnedFd::from_raw_fd(file as _)) }
}

fn by_id(command: Command, id: u32) -> Result<OwnedFd> {
    // SAFETY: all three such commands take only an id, and give a descriptor.
    unsafe { open(command, id) }
}

/// Has the kernel fill in the start of what it knows of an object.
///
/// # Safety
/// `T` starts like the description of that kind of object, and its pointers have room for the counts beside them.
unsafe fn describe<T: FromBytes>(object: &OwnedFd, description: &mut T) -> Result<()> {
    #[repr(C)]
    struct Arguments(u32, u32, u64);
    let mut arguments = Arguments(number(object), size_of::<T>() as u32, address(ptr::from_mut(description)));
    // SAFETY: the kernel writes no more than the size given.
    unsafe { call(Command::Describe, &mut arguments) }.map(drop)
}

fn number(file: impl AsFd) -> u32 {
    file.as_fd().as_raw_fd() as u32
}

fn address<T: ?Sized>(value: *const T) -> u64 {
    value.expose_provenance() as u64
}

/// A table of values by 32-bit index.
pub(super) struct Map<V>(OwnedFd, PhantomData<V>);

impl<V: IntoBytes + Immutable> Map<V> {
    const VALUE_SIZE: u32 = size_of::<V>() as u32;

    pub fn new(kind: MapType, entries: u32) -> Result<Self> {
        // SAFETY: these are the type, the sizes of key and value, and the count.
        let file = unsafe { open(Command::CreateMap, [kind as u32, 4, Self::VALUE_SIZE, entries]) }?;
        Ok(Self(file, PhantomData))
    }

    /// Another process's map, if it is of this kind.
    pub fn by_id(id: u32, kind: MapType) -> Result<Self> {
        let (file, mut description) = (by_id(Command::MapById, id)?, [0; 4]);
        // SAFETY: a map's description starts with its type, its id, and the sizes of key and value.
        unsafe { describe(&file, &mut description) }?;
        (description == [kind as u32, id, 4, Self::VALUE_SIZE]).then_some(Self(file, PhantomData)).ok_or(Errno::INVAL)
    }

    pub fn set(&self, index: u32, value: &V) -> Result<()> {
        #[repr(C)]
        struct Arguments([u32; 2], u64, u64);
        let mut arguments = Arguments([number(&self.0), 0], address(&raw const index), address(value));
        // SAFETY: the key and the value have the map's sizes, and are only read.
        unsafe { call(Command::UpdateElement, &mut arguments) }.map(drop)
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub(super) struct Program(OwnedFd);

pub(super) struct Description {
    pub id: u32,
    pub name: Name,
    /// The first two maps that its instructions name.
    pub maps: [u32; 2],
}

impl Program {
    pub fn load(name: Name, instructions: &[Instruction]) -> Result<Self> {
        #[derive(FromZeros)]
        #[repr(C)]
        struct Arguments {
            kind: u32,
            count: u32,
            instructions: u64,
            licence: u64,
            log_and_version: [u32; 5],
            flags: u32,
            name: Name,
            interface: u32,
            attach_type: u32,
        }
        let load = |flags| {
            let arguments = Arguments {
                kind: PROGRAM_TYPE_XDP,
                count: instructions.len() as u32,
                instructions: address(instructions),
                licence: address(c"MIT OR Apache-2.0"),
                flags,
                name,
                attach_type: ATTACH_TYPE_XDP,
                ..Arguments::new_zeroed()
            };
            // SAFETY: the instructions and the licence outlive the call, which only reads them.
            unsafe { open(Command::LoadProgram, arguments) }
        };
        load(HAS_FRAGMENTS).or_else(|error| if error == Errno::INVAL { load(0) } else { Err(error) }).map(Self)
    }

    pub fn by_id(id: u32) -> Result<Self> {
        by_id(Command::ProgramById, id).map(Self)
    }

    pub fn describe(&self) -> Result<Description> {
        #[derive(FromBytes)]
        #[repr(C)]
        struct Known {
            _kind: u32,
            id: u32,
            _code_and_origin: [u32; 11],
            map_count: u32,
            maps: u64,
            name: Name,
        }
        let mut maps = [0; 2];
        let mut known = Known { map_count: maps.len() as u32, maps: address(&raw mut maps), ..Known::new_zeroed() };
        // SAFETY: the one pointer that is set has room for its count.
        unsafe { describe(&self.0, &mut known) }?;
        Ok(Description { id: known.id, name: known.name, maps })
    }
}

/// What keeps a program on an interface: the kernel detaches it when the last descriptor for this closes.
pub(super) struct Link {
    _file: OwnedFd,
}

impl Link {
    pub fn new(program: &Program, interface: u32, hook: Hook) -> Result<Self> {
        let mode = match hook {
            Hook::Generic => 1 << 1,
            Hook::Driver => 1 << 2,
        };
        // SAFETY: these are the program, its target, the type of attachment and its flags.
        let file = unsafe { open(Command::CreateLink, [number(&program.0), interface, ATTACH_TYPE_XDP, mode]) }?;
        Ok(Self { _file: file })
    }

    /// Another process's link for the program with this id. There is no way to it but through all the links.
    pub fn of_program(program: u32) -> Result<Self> {
        let mut id = 0;
        loop {
            let mut ids = [id, 0];
            // SAFETY: it reads the first id, and writes the next one after it.
            unsafe { call(Command::NextLinkId, &mut ids) }?;
            id = ids[1];
            let (Ok(file), mut description) = (by_id(Command::LinkById, id), [0_u32; 3]) else { continue };
            // SAFETY: a link's description starts with its type, its id and its program's id.
            unsafe { describe(&file, &mut description) }?;
            if description[2] == program {
                return Ok(Self { _file: file });
            }
        }
    }
}
