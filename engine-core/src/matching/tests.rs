//! Both sides of matching against a plain search from the front, with more masks than can be hashed at once.

extern crate std;

use super::{Envelope, Pattern, Posted, Posting, Unexpected};
use crate::link::Slot;
use crate::memory::{Arena, Index, Slab};
use crate::{Label, Tag};
use fastrand::Rng;
use std::boxed::Box;
use std::vec::Vec;

const CAPACITY: usize = 200;
const TAG_BITS: u64 = 0xc000_0001_0000_0003;

type Message = (Slot, Label);

#[derive(Clone, Copy)]
struct Receive {
    label: Label,
    ignored: u64,
    source: Option<Slot>,
}

impl Receive {
    /// `ignorable` bounds how many different masks there are.
    fn random(random: &mut Rng, ignorable: u64) -> Self {
        let (peer, label) = random_message(random);
        Self { label, ignored: random.u64(..) & ignorable, source: random.bool().then_some(peer) }
    }

    fn accepts(&self, (peer, label): Message) -> bool {
        let fits = match (self.label, label) {
            (Label::Tagged(Tag(wanted)), Label::Tagged(Tag(tag))) => wanted | self.ignored == tag | self.ignored,
            (wanted, label) => wanted == label,
        };
        fits && self.source.is_none_or(|source| source == peer)
    }
}

impl Posting for Receive {
    fn pattern(&self) -> Pattern {
        Pattern::new(self.label, self.ignored, self.source)
    }
}

fn random_message(random: &mut Rng) -> Message {
    let label = if random.u8(..10) == 0 { Label::Untagged } else { Tag(random.u64(..) & TAG_BITS).into() };
    (Slot(random.u32(..3)), label)
}

#[test]
fn a_message_takes_the_earliest_receive_that_accepts_it() {
    for seed in 0..300 {
        let (mut random, mut block) = (Rng::with_seed(seed), Box::new_uninit_slice(1 << 20));
        let mut arena = Arena::new(&mut block);
        let (mut posted, mut receives) = (Posted::new(&mut arena, CAPACITY), Slab::new(&mut arena, CAPACITY));
        let (ignorable, mut model) = (random.u64(..) & TAG_BITS, Vec::<Index>::new());
        for step in 0..3000 {
            // The queue swells and drains by turns, so that classes empty and are used again.
            let is_adding = random.u8(..10) < if step / 500 % 2 == 0 { 7 } else { 2 };
            if is_adding && model.len() < CAPACITY {
                let index = receives.insert(Receive::random(&mut random, ignorable));
                posted.add(&mut receives, index);
                model.push(index);
            } else if random.u8(..4) == 0 && !model.is_empty() {
                let index = model.remove(random.usize(..model.len()));
                posted.remove(&mut receives, index);
                receives.remove(index);
            } else {
                let (peer, label) = random_message(&mut random);
                let earliest = model.iter().position(|&index| receives[index].accepts((peer, label)));
                let taken = posted.take(&mut receives, Envelope::new(peer, label), |_| false);
                assert_eq!(taken, earliest.map(|position| model.remove(position)), "seed {seed}");
                taken.map(|index| receives.remove(index));
            }
            if step % 100 == 0 {
                let most = random.usize(..20);
                assert!(
                    posted.earliest(&receives, most).take(most).eq(model.iter().copied().take(most)),
                    "seed {seed}"
                );
            }
        }
    }
}

#[test]
fn a_receive_finds_the_earliest_message_that_it_accepts() {
    for seed in 0..300 {
        let (mut random, mut block) = (Rng::with_seed(seed), Box::new_uninit_slice(1 << 20));
        let mut unexpected = Unexpected::new(&mut Arena::new(&mut block), CAPACITY);
        let (ignorable, mut model) = (random.u64(..) & TAG_BITS, Vec::<(Index, Message)>::new());
        for step in 0..3000 {
            let is_adding = random.u8(..10) < if step / 500 % 2 == 0 { 7 } else { 2 };
            let leaving = if is_adding && model.len() < CAPACITY {
                let message @ (peer, label) = random_message(&mut random);
                model.push((unexpected.add(Envelope::new(peer, label), message), message));
                None
            } else if random.u8(..4) == 0 {
                random.choice(0..model.len())
            } else {
                let receive = Receive::random(&mut random, ignorable);
                let earliest = model.iter().position(|&(_, message)| receive.accepts(message));
                assert_eq!(unexpected.find(&receive.pattern()), earliest.map(|at| model[at].0), "seed {seed}");
                earliest
            };
            if let Some((index, message)) = leaving.map(|position| model.remove(position)) {
                let (envelope, content) = unexpected.remove(index);
                assert_eq!(((envelope.peer(), envelope.label()), content), (message, message));
            }
            assert_eq!(unexpected.is_empty(), model.is_empty());
        }
    }
}
