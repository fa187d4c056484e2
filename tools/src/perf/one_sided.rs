//! The timed work of `read`, `write` and `fetch-add`: one operation at a time on a region of the follower's, which
//! only polls.

use anyhow::{Context, Result, ensure};
use flitwire::{Atomic, Buffer, Element, Endpoint, Error, Filter, Place, RemoteKey, Rights, Tag, Token, Update};

use super::link::Link;
use super::plan::{Buffers, Role, Test};
use super::slots::{INCOMING, OUTGOING, Slots};
use super::stamp::{is_stamped, stamp};

const NOTICE: Tag = Tag(5);
/// What the region holds for `read`.
const CONTENT: u64 = u64::MAX;
/// The leader shows that it is alive after this many operations or bytes, whichever comes first.
const OPERATIONS_PER_NOTICE: usize = 4096;
const BYTES_PER_NOTICE: usize = 64 << 20;
/// Slots: a notice comes in the first, and goes out of the second.
const NOTICE_IN: usize = INCOMING;
const NOTICE_OUT: usize = OUTGOING;
const WORK: usize = OUTGOING + 1;

pub struct OneSided {
    test: Test,
    role: Role,
    slots: Slots,
    place: Place,
    done: u64,
    per_notice: u64,
}

fn open_region(endpoint: &mut Endpoint, buffers: Buffers, content: Buffer) -> Result<RemoteKey, Error> {
    if buffers == Buffers::Heap {
        return Ok(endpoint.register(content, Rights::ReadWrite)?);
    }
    let key = endpoint.alloc_region(content.len(), Rights::ReadWrite)?;
    endpoint.copy_to_region(key.at(0), &content).map(|()| key)
}

impl OneSided {
    /// The follower's `buffer` becomes the region, and its first notice is the key.
    pub fn prepare(link: &mut Link, test: Test, role: Role, buffers: Buffers, mut buffer: Buffer) -> Result<Self> {
        let per_notice = (BYTES_PER_NOTICE / buffer.len().max(1)).clamp(1, OPERATIONS_PER_NOTICE) as u64;
        let (slots, key) = if role == Role::Leader {
            let mut slots = Slots::new(vec![Buffer::zeroed(8)], vec![Buffer::zeroed(8), buffer]);
            slots.receive(link, Filter::tag(NOTICE), NOTICE_IN)?;
            slots.collect(link)?;
            let key = RemoteKey(u64::from_le_bytes(slots.bytes(NOTICE_IN).try_into()?));
            (slots, key)
        } else {
            stamp::<false>(&mut buffer, if test == Test::Read { CONTENT } else { 0 });
            let key = open_region(&mut link.endpoint, buffers, buffer).context("cannot make the region")?;
            let mut slots = Slots::new(vec![Buffer::zeroed(8)], vec![key.0.to_le_bytes().into()]);
            slots.inject(link, NOTICE, NOTICE_OUT)?;
            (slots, key)
        };
        Ok(Self { test, role, slots, place: key.at(0), done: 0, per_notice })
    }

    pub fn run(&mut self, link: &mut Link, operations: u64) -> Result<()> {
        let end = self.done + operations;
        while self.done < end {
            let stop = end.min((self.done + 1).next_multiple_of(self.per_notice));
            if self.role == Role::Leader {
                (self.done..stop).try_for_each(|number| self.operate(link, number))?;
            }
            self.done = stop;
            if stop.is_multiple_of(self.per_notice) {
                self.pass_notice(link)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn operate(&mut self, link: &mut Link, number: u64) -> Result<()> {
        let (peer, place) = (link.peer, self.place);
        match self.test {
            Test::Write => {
                stamp::<false>(self.slots.bytes(WORK), number);
                self.slots.access(WORK, |buffer, token| link.endpoint.write(peer, place, buffer, token))?;
                self.slots.collect(link)
            }
            Test::FetchAdd => {
                let add = Atomic::new(Update::Sum, Element::U64).fetching();
                self.slots.bytes(WORK).copy_from_slice(&1_u64.to_le_bytes());
                self.slots.access(WORK, |buffer, token| link.endpoint.atomic(peer, place, add, buffer, token))?;
                self.slots.collect(link)?;
                ensure!(*self.slots.bytes(WORK) == number.to_le_bytes(), "fetch-add {number} fetched another number");
                Ok(())
            }
            _ => self.read(link, CONTENT),
        }
    }

    #[inline]
    fn read(&mut self, link: &mut Link, expected: u64) -> Result<()> {
        stamp::<false>(self.slots.bytes(WORK), !expected);
        let read = |buffer: Buffer, token: Token| link.endpoint.read(link.peer, self.place, buffer, token);
        self.slots.access(WORK, read)?;
        self.slots.collect(link)?;
        ensure!(is_stamped::<false>(self.slots.bytes(WORK), expected), "the region has the wrong contents");
        Ok(())
    }

    /// This is also when a write is checked, by reading it back.
    fn pass_notice(&mut self, link: &mut Link) -> Result<()> {
        if self.role == Role::Follower {
            self.slots.receive(link, Filter::tag(NOTICE), NOTICE_IN)?;
            return self.slots.collect(link);
        }
        if self.test == Test::Write {
            self.read(link, self.done - 1)?;
        }
        self.slots.inject(link, NOTICE, NOTICE_OUT)
    }
}
