//! The buffer of a seeded run, which can have each kind of layout, can be cut, and tells when an engine drops it.
#![allow(unsafe_code)]

use super::Bytes;
use super::plan::pick;
use fastrand::Rng;
use flitwire_core::layout::{Layout, Stride, Strided, Vector};
use flitwire_core::{Buffer, Service, Token};
use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

/// What lies between a stride's blocks.
const GAP: u8 = 0xcc;

/// The buffers that an engine has dropped, which is all that shows of a silent operation's success.
pub(super) type Dropped = Rc<RefCell<Vec<(Token, Contents)>>>;

#[derive(Default)]
pub(super) struct Parcel {
    flat: Vec<u8>,
    form: Option<Box<Form>>,
    cuts: u32,
    is_piece: bool,
    witness: Option<(Token, Dropped)>,
}

/// What a parcel held.
pub(super) struct Contents {
    pub bytes: Vec<u8>,
    /// How many pieces had been cut off ahead of it.
    pub cuts: u32,
    pub is_piece: bool,
}

enum Form {
    Vector(Vector<Vec<Parcel>>),
    Strided(Strided<Bytes>, Stride),
    Reluctant(Reluctant),
}

/// Packs a few bytes at a time, and now and then none.
struct Reluctant {
    bytes: Vec<u8>,
    service: Service,
    packed: usize,
    most: usize,
    stalls_left: u8,
    random: Rng,
}

impl Layout for Reluctant {
    fn size(&self) -> usize {
        self.bytes.len()
    }

    fn pack(&mut self, offset: usize, room: &mut [u8]) -> usize {
        assert!(!room.is_empty() && offset + room.len() <= self.bytes.len(), "the room is not within the message");
        let is_fresh_attempt = self.service == Service::Datagrams && offset == 0;
        assert!(offset == self.packed || is_fresh_attempt, "bytes were asked for twice, or skipped");
        if self.stalls_left > 0 && self.random.u8(..4) == 0 {
            self.stalls_left -= 1;
            return 0;
        }
        let count = self.random.usize(1..=self.most).min(room.len());
        room[..count].copy_from_slice(&self.bytes[offset..][..count]);
        self.packed = offset + count;
        count
    }
}

impl Parcel {
    pub fn flat(Bytes(flat): Bytes) -> Self {
        Self { flat, form: None, cuts: 0, is_piece: false, witness: None }
    }

    fn formed(form: Form) -> Self {
        Self { flat: Vec::new(), form: Some(Box::new(form)), cuts: 0, is_piece: false, witness: None }
    }

    /// These bytes in a layout that can also be unpacked into.
    pub fn scattered(bytes: Bytes, random: &mut Rng) -> Self {
        let block = pick(random, &[1, 4, 8, 16, 100, 5000]).max(bytes.len() / 500);
        if random.bool() && bytes.len() >= block {
            // A stride has only whole blocks.
            let (blocks, rest) = bytes.split_at(bytes.len() / block * block);
            let strided = Self::strided(blocks, block, random);
            return if rest.is_empty() { strided } else { Self::vector(vec![strided, Self::flat(Bytes(rest.into()))]) };
        }
        let mut ends: Vec<_> = (0..random.u8(..6)).map(|_| random.usize(..=bytes.len())).collect();
        ends.extend([0, bytes.len()]);
        ends.sort_unstable();
        Self::vector(ends.windows(2).map(|ends| Self::flat(Bytes(bytes[ends[0]..ends[1]].into()))).collect())
    }

    fn vector(parts: Vec<Self>) -> Self {
        Self::formed(Form::Vector(Vector::new(parts)))
    }

    fn strided(bytes: &[u8], block: usize, random: &mut Rng) -> Self {
        let (start, step, count) = (random.usize(..9), block + random.usize(..9), bytes.len() / block);
        let mut spread = vec![GAP; start + step * count];
        for (place, bytes) in spread[start..].chunks_mut(step).zip(bytes.chunks(block)) {
            place[..block].copy_from_slice(bytes);
        }
        let stride = Stride { start, block, step, count };
        Self::formed(Form::Strided(Strided::new(Bytes(spread), stride).expect("the stride fits"), stride))
    }

    /// These bytes behind a pack function that may yield few of them, or none.
    pub fn reluctant(Bytes(bytes): Bytes, service: Service, random: &mut Rng) -> Self {
        let most = pick(random, &[3, 50, 10_000]).max(bytes.len() / 200);
        Self::formed(Form::Reluctant(Reluctant {
            bytes,
            service,
            packed: 0,
            most,
            stalls_left: random.u8(..6),
            random: random.fork(),
        }))
    }

    /// Has its contents go to `dropped`, unless it is [opened](Self::open) first.
    pub fn witnessed(mut self, token: Token, dropped: &Dropped) -> Self {
        self.witness = Some((token, dropped.clone()));
        self
    }

    pub fn open(mut self) -> Contents {
        self.witness = None;
        self.take_contents()
    }

    fn take_contents(&mut self) -> Contents {
        let bytes = match self.form.take().map(|form| *form) {
            None => std::mem::take(&mut self.flat),
            Some(Form::Reluctant(layout)) => layout.bytes,
            Some(Form::Vector(parts)) => {
                parts.into_parts().into_iter().map(|part| part.open().bytes).collect::<Vec<_>>().concat()
            }
            Some(Form::Strided(layout, Stride { start, block, step, .. })) => {
                let spread = layout.into_buffer();
                let (blocks, gaps): (Vec<_>, Vec<_>) =
                    spread[start..].chunks(step).map(|step| step.split_at(block)).unzip();
                assert!(
                    gaps.into_iter().flatten().chain(&spread[..start]).all(|&byte| byte == GAP),
                    "a gap was written"
                );
                blocks.concat()
            }
        };
        Contents { bytes, cuts: self.cuts, is_piece: self.is_piece }
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        if let Some((token, dropped)) = self.witness.take() {
            dropped.borrow_mut().push((token, self.take_contents()));
        }
    }
}

// SAFETY: a vector's bytes stay put when it moves, and are never freed if it is forgotten.
unsafe impl Buffer for Parcel {
    fn layout(&mut self) -> Option<&mut dyn Layout> {
        Some(match self.form.as_deref_mut()? {
            Form::Vector(layout) => layout,
            Form::Strided(layout, _) => layout,
            Form::Reluctant(layout) => layout,
        })
    }

    fn size(&self) -> usize {
        match self.form.as_deref() {
            None => self.flat.len(),
            Some(Form::Vector(layout)) => layout.size(),
            Some(Form::Strided(layout, _)) => layout.size(),
            Some(Form::Reluctant(layout)) => layout.size(),
        }
    }

    fn split_front(&mut self, length: usize) -> Option<Self> {
        let (flat, cuts) = (self.flat.drain(..length).collect(), self.cuts);
        self.cuts += 1;
        Some(Self { flat, form: None, cuts, is_piece: true, witness: self.witness.clone() })
    }
}

impl Deref for Parcel {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.flat
    }
}

impl DerefMut for Parcel {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.flat
    }
}
