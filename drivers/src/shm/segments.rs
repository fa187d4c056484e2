//! The shared memory that this endpoint writes to: one huge page holds the rings for many peers, and a few large
//! bulk areas that go to whichever of them are sending long messages.
#![allow(unsafe_code)]

use flitwire_core::link::Slot;
use flitwire_core::ring::{Consumer, Producer, RING_SIZE, Span};
use flitwire_hugepages::{MappedRegion, Pages, Policy, SharedRegion};
use std::io;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

const SEGMENT: usize = 2 << 20;
const AREA: usize = 256 << 10;
const AREAS: usize = 3;

struct Segment {
    region: Arc<SharedRegion>,
    /// Offsets of what is not in use.
    rings: Vec<usize>,
    areas: Vec<usize>,
    /// Who was last lent each area.
    borrowers: [Slot; AREAS],
}

/// A ring to one peer.
pub(super) struct Lane {
    pub producer: Producer,
    pub offset: usize,
    segment: usize,
    area: Option<usize>,
    region: Arc<SharedRegion>,
}

impl Lane {
    pub fn segment_fd(&self) -> BorrowedFd<'_> {
        self.region.fd()
    }

    pub fn pages(&self) -> Pages {
        self.region.pages()
    }

    #[inline]
    pub fn has_area(&self) -> bool {
        self.area.is_some()
    }
}

pub(super) struct Segments {
    segments: Vec<Segment>,
    policy: Policy,
    /// A lane has gone without an area, so the idle ones should be given back.
    pub is_short_of_areas: bool,
}

impl Segments {
    /// Makes the first segment at once, so that a policy which cannot be met fails here.
    pub fn new(policy: Policy) -> io::Result<Self> {
        let mut segments = Self { segments: Vec::new(), policy, is_short_of_areas: false };
        segments.grow()?;
        Ok(segments)
    }

    /// The smallest pages that any segment got.
    pub fn pages(&self) -> Option<Pages> {
        self.segments.iter().map(|segment| segment.region.pages()).min_by_key(|pages| pages.size())
    }

    pub fn wants_huge_pages(&self) -> bool {
        self.policy != Policy::Off
    }

    fn grow(&mut self) -> io::Result<usize> {
        let region = Arc::new(SharedRegion::create(SEGMENT, self.policy)?);
        let mut rings: Vec<_> = (AREAS * AREA..=SEGMENT - RING_SIZE).step_by(RING_SIZE).collect();
        // A peer polls one ring from each of many segments. At the same offset, they would compete for one set of its caches.
        let turn = region.as_ptr().addr().get() / SEGMENT % rings.len();
        rings.rotate_left(turn);
        self.segments.push(Segment {
            region,
            rings,
            areas: (0..AREAS).map(|area| area * AREA).collect(),
            borrowers: [Slot(0); AREAS],
        });
        Ok(self.segments.len() - 1)
    }

    pub fn open_lane(&mut self) -> io::Result<Lane> {
        let segment =
            self.segments.iter().position(|segment| !segment.rings.is_empty()).map_or_else(|| self.grow(), Ok)?;
        let Segment { region, rings, .. } = &mut self.segments[segment];
        let offset = rings.pop().expect("the segment has a free ring");
        // SAFETY: the lane keeps the page-aligned region mapped, and the free lists give each part to one lane only.
        let span = unsafe { Span::new(region.as_ptr(), SEGMENT) };
        let producer = Producer::new(span.ring(offset).expect("the ring is inside the segment"));
        Ok(Lane { producer, offset, segment, area: None, region: Arc::clone(region) })
    }

    /// Takes back a lane that its peer will never touch again.
    pub fn close_lane(&mut self, lane: Lane) {
        let segment = &mut self.segments[lane.segment];
        segment.rings.push(lane.offset);
        segment.areas.extend(lane.area);
    }

    /// Who has the areas that this lane could use, if none is free.
    pub fn borrowers_ahead_of(&self, lane: &Lane) -> Option<[Slot; AREAS]> {
        let segment = &self.segments[lane.segment];
        segment.areas.is_empty().then_some(segment.borrowers)
    }

    /// Moves the lane to `peer`, which has no area, to one, if one is free.
    pub fn lend_area(&mut self, peer: Slot, lane: &mut Lane) {
        let Segment { areas, borrowers, .. } = &mut self.segments[lane.segment];
        match areas.last() {
            Some(&area) if lane.producer.move_bulk(Some(Range { start: area, end: area + AREA })) => {
                (lane.area, borrowers[area / AREA]) = (areas.pop(), peer);
            }
            Some(_) => {}
            None => self.is_short_of_areas = true,
        }
    }

    /// Takes back a lane's area, unless something in it is still unread, and gives whether it has.
    pub fn reclaim_area(&mut self, lane: &mut Lane) -> bool {
        let is_freed = lane.has_area() && lane.producer.move_bulk(None);
        self.segments[lane.segment].areas.extend(lane.area.take_if(|_| is_freed));
        is_freed
    }
}

/// A peer's ring to this endpoint.
pub(super) struct PeerLane {
    pub consumer: Consumer,
    _segment: MappedRegion,
}

impl PeerLane {
    pub fn open(segment: OwnedFd, offset: u64) -> io::Result<Self> {
        let segment = MappedRegion::open(segment)?;
        // SAFETY: the lane keeps the page-aligned region mapped, and nothing else here uses this mapping.
        let span = unsafe { Span::new(segment.as_ptr(), segment.len()) };
        let ring = offset.try_into().ok().and_then(|offset| span.ring(offset)).ok_or(io::ErrorKind::InvalidInput)?;
        Ok(Self { consumer: Consumer::new(ring), _segment: segment })
    }
}
