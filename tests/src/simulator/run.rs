//! One seeded run: rounds of traffic under faults, after each of which the network heals and everything must finish.

use super::ledger::Ledger;
use super::member::{Contact, How, Member};
use super::plan::{self, pick};
use super::{Faults, MICROSECOND, SECOND, World, leaks};
use fastrand::Rng;
use flitwire_core::Label;
use flitwire_core::network::Delivery;

/// Runs the simulation that `seed` picks, and panics if the engines break a promise.
pub fn run(seed: u64) {
    let mut run = Run::new(seed);
    for _ in 0..run.random.u32(1..=3) {
        run.traffic();
        run.heal();
    }
    run.ledger.check();
    let place = run.place();
    leaks::check(&mut run.world, &run.members[place], place);
}

struct Run {
    random: Rng,
    world: World,
    members: Vec<Member>,
    ledger: Ledger,
    delivery: Delivery,
    longest: usize,
    /// The place whose node is to be dropped as soon as it has settled.
    leaver: Option<usize>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let count = pick(&mut random, &[2, 2, 2, 3, 3, 4, 5, 8]);
        let delivery = if random.u8(..5) == 0 { Delivery::Reliable } else { Delivery::Lossy };
        let setups: Vec<_> = (0..count).map(|_| plan::setup(&mut random, count, delivery)).collect();
        let world = World::new(random.u64(..), &setups);
        let addresses: Vec<_> = (0..count).map(|place| *world[place].address()).collect();
        let members = (0..count).map(|at| Member::new(setups[at], addresses[at].instance, &addresses)).collect();
        let longest = pick(&mut random, &[64, 5000, 5000, 70_000, 400_000]);
        Self { random, world, members, ledger: Ledger::default(), delivery, longest, leaver: None }
    }

    fn place(&mut self) -> usize {
        self.random.usize(..self.members.len())
    }

    fn traffic(&mut self) {
        let faults = Faults::random(&mut self.random);
        self.world.fabric().faults = if self.delivery == Delivery::Lossy { faults } else { faults.lossless() };
        let (moves, receive_share) = (pick(&mut self.random, &[5, 30, 150, 600]), self.random.f64());
        let (upheaval_at, pace) = (self.random.u32(..2 * moves), self.random.f64());
        for number in 0..moves {
            let place = self.place();
            if number == upheaval_at {
                self.upheaval(place);
            } else if self.random.u8(..40) == 0 {
                self.change_weather(place);
            } else if self.leaver != Some(place) && !self.world.paused.contains(&place) {
                if self.random.f64() < receive_share { self.receive(place) } else { self.send(place) }
            }
            if self.random.f64() < pace {
                let usual = 4 * faults.delay + 20 * MICROSECOND;
                let longest = if self.random.u8(..100) == 0 { SECOND } else { usual };
                let end = self.world.now() + self.random.u64(..longest);
                self.world.stir();
                while self.world.now() < end {
                    self.step();
                }
            }
        }
    }

    fn step(&mut self) {
        self.world.step();
        for (place, member) in self.members.iter_mut().enumerate() {
            let pending = member.pending();
            member.reap(&mut self.world[place], &mut self.ledger);
            if member.pending() < pending {
                self.world.stir();
            }
        }
        if let Some(place) = self.leaver.take_if(|&mut place| self.world[place].settle()) {
            // Its messages to itself are dropped with it.
            (0..self.members.len()).filter(|&to| to != place).for_each(|to| self.owe(place, to));
            self.restart(place);
        }
    }

    fn send(&mut self, place: usize) {
        let (to, how) = (self.place(), pick(&mut self.random, &[How::Inject, How::Send, How::Send]));
        // Now and then enough to use up a peer's credit.
        let (count, longest) = if self.random.u8(..30) == 0 { (100, self.longest.min(700)) } else { (1, self.longest) };
        for _ in 0..count {
            let sending = (plan::label(&mut self.random), plan::length(&mut self.random, longest), how);
            self.members[place].send(&mut self.world[place], &mut self.ledger, to, sending);
        }
    }

    fn receive(&mut self, place: usize) {
        let from = self.random.bool().then(|| self.place());
        let capacity =
            if self.random.u8(..4) == 0 { plan::length(&mut self.random, self.longest) } else { self.longest };
        let wanted = (plan::label(&mut self.random), plan::ignored_bits(&mut self.random), capacity);
        self.members[place].receive(&mut self.world[place], &mut self.ledger, from, wanted);
    }

    fn change_weather(&mut self, place: usize) {
        let other = self.place();
        match self.random.u8(..6) {
            0 => self.world.paused.push(place),
            1 if self.delivery == Delivery::Lossy => self.world.fabric().cuts.push((place, other)),
            2 if self.delivery == Delivery::Lossy => self.world.fabric().cuts.extend([(place, other), (other, place)]),
            _ => self.end_partitions(),
        }
    }

    fn end_partitions(&mut self) {
        self.world.paused.clear();
        self.world.fabric().cuts.clear();
    }

    fn upheaval(&mut self, place: usize) {
        match self.random.u8(..4) {
            0 => self.restart(place),
            1 => self.leaver = Some(place),
            _ => self.remove_a_peer(place),
        }
    }

    /// Notes that what `place` has handed over for `to` must arrive, unless the peer has been lost.
    fn owe(&mut self, place: usize, to: usize) {
        let contact = &mut self.members[place].contacts[to];
        let is_healthy = contact.id.is_some_and(|id| self.world[place].peer_status(id).is_ok());
        contact.handed_over.drain(..).for_each(|number| self.ledger.messages[number].is_owed = is_healthy);
    }

    fn remove_a_peer(&mut self, place: usize) {
        let other = self.place();
        let (member, node) = (&mut self.members[place], &mut self.world[place]);
        let Some(id) = member.id(node, &self.ledger, other) else { return };
        member.reap(node, &mut self.ledger);
        if other != place {
            self.owe(place, other);
        }
        self.ledger.disturb(self.members[place].own, self.members[other].own);
        self.world[place].remove(id).expect("the id is valid");
        self.members[place].contacts[other] = Contact::new(*self.world[other].address());
    }

    /// Drops a node, and starts its successor at the same place.
    fn restart(&mut self, place: usize) {
        let old = self.members[place].own;
        self.members[place].reap(&mut self.world[place], &mut self.ledger);
        self.members.iter().for_each(|member| self.ledger.disturb(old, member.own));
        let setup = plan::setup(&mut self.random, self.members.len(), self.delivery);
        self.world.start(place, &setup);
        let addresses: Vec<_> = (0..self.members.len()).map(|place| *self.world[place].address()).collect();
        self.members[place] = Member::new(setup, addresses[place].instance, &addresses);
        for (other, member) in self.members.iter_mut().enumerate().filter(|&(other, _)| other != place) {
            // The old node may have called this one without having been inserted.
            member.id(&mut self.world[other], &self.ledger, place);
            let contact = std::mem::replace(&mut member.contacts[place], Contact::new(addresses[place]));
            member.lost.extend(contact.id);
        }
    }

    fn heal(&mut self) {
        self.end_partitions();
        self.world.stir();
        let faults = self.world.fabric().faults;
        self.world.fabric().faults = Faults { straggling: 0.0, ..faults.lossless() };
        self.members.iter_mut().flat_map(|member| &mut member.contacts).for_each(|contact| contact.is_probed = false);
        let (deadline, mut calm_steps) = (self.world.now() + 600 * SECOND, 0);
        while calm_steps < 3 {
            self.step();
            let busy: Vec<_> = (0..self.members.len()).filter(|&place| !self.wind_down(place)).collect();
            let is_calm = busy.is_empty() && self.world.is_quiet() && self.leaver.is_none();
            calm_steps = if is_calm { calm_steps + 1 } else { 0 };
            assert!(self.world.now() < deadline, "the network healed, but the nodes at {busy:?} did not finish");
        }
        for (place, member) in self.members.iter_mut().enumerate() {
            member.lost.drain(..).for_each(|id| self.world[place].remove(id).expect("the id is valid"));
            member.reap(&mut self.world[place], &mut self.ledger);
        }
    }

    /// Moves a member towards having nothing in flight, and gives whether it is there.
    fn wind_down(&mut self, place: usize) -> bool {
        let (member, node) = (&mut self.members[place], &mut self.world[place]);
        let mut is_done = !member.sweep(node, &mut self.ledger, self.longest.min(8000));
        // A side with nothing pending does not notice that a peer has gone if the farewell was lost.
        for &id in &member.lost {
            is_done &= node.peer_status(id).is_err();
            _ = node.inject(id, Label::Untagged, &[]);
        }
        for to in 0..member.contacts.len() {
            member.id(node, &self.ledger, to);
            if !member.contacts[to].is_probed {
                member.contacts[to].is_probed =
                    member.send(node, &mut self.ledger, to, (Label::Untagged, 0, How::Send));
                is_done = false;
            }
        }
        is_done && !member.is_sending() && node.settle()
    }
}
