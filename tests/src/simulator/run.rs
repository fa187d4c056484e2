//! One seeded run: rounds of traffic under faults, after each of which the network heals and everything must finish.

use super::ledger::Ledger;
use super::member::{Contact, Member};
use super::parcel::Parcel;
use super::plan::{self, Feature, Habits, Repertoire, pick_early};
use super::{Faults, MICROSECOND, SECOND, World, leaks, sleep};
use fastrand::Rng;
use flitwire_core::Level;
use flitwire_core::network::Delivery;

/// Runs the simulation that `seed` picks, and panics if the engines break a promise.
pub fn run(seed: u64) {
    let mut run = Run::new(seed);
    for _ in 0..run.random.u32(1..=3) {
        run.traffic();
        run.heal();
    }
    run.ledger.check();
    for (place, member) in run.members.iter_mut().enumerate() {
        member.finish(&mut run.world[place], &mut run.ledger);
        assert!(!run.world.has_lent(place), "all has ended, and the device at {place} is still using a buffer");
    }
    let place = run.place();
    leaks::check(&mut run.world, &run.members[place], place);
}

struct Run {
    random: Rng,
    world: World<Parcel>,
    members: Vec<Member>,
    ledger: Ledger,
    delivery: Delivery,
    repertoire: Repertoire,
    /// The place whose node is to be dropped as soon as it has settled.
    leaver: Option<usize>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let count = plan::node_count(&mut random);
        let repertoire = Repertoire::random(&mut random);
        let delivery = if random.u8(..5) == 0 { Delivery::Reliable } else { Delivery::Lossy };
        let setups: Vec<_> = (0..count).map(|_| plan::setup(&mut random, count, delivery, repertoire)).collect();
        let mut world = World::with_any_buffer(random.u64(..), &setups);
        let addresses: Vec<_> = (0..count).map(|place| *world[place].address()).collect();
        let longest = pick_early(&mut random, &[5000, 64, 70_000, 400_000]);
        let member = |place| {
            let habits = Habits::random(&mut random, repertoire, longest);
            Member::new(&mut world[place], setups[place], habits, &addresses, random.fork())
        };
        let members = (0..count).map(member).collect();
        Self { random, world, members, ledger: Ledger::default(), delivery, repertoire, leaver: None }
    }

    fn place(&mut self) -> usize {
        self.random.usize(..self.members.len())
    }

    fn traffic(&mut self) {
        let faults = Faults::random(&mut self.random);
        self.world.fabric().faults = if self.delivery == Delivery::Lossy { faults } else { faults.lossless() };
        self.world.pace = plan::pace(&mut self.random, faults.delay);
        self.ledger.round_trip = 2 * faults.delay;
        let (moves, receive_share) = (pick_early(&mut self.random, &[30, 5, 150, 60, 150, 600]), self.random.f64());
        let (upheaval_at, pace) = (self.random.u32(..2 * moves), self.random.f64());
        let access_share = if self.repertoire.has(Feature::Accesses) { self.random.f64() } else { 0.0 };
        for number in 0..moves {
            let place = self.place();
            if number == upheaval_at {
                self.upheaval(place);
            } else if self.random.u8(..40) == 0 {
                self.change_weather(place);
            } else if self.leaver != Some(place) && !self.world.paused.contains(&place) {
                self.world.wake(place);
                self.members[place].shift_attention();
                if self.random.f64() < access_share {
                    self.use_remote_memory(place);
                } else if self.random.f64() < receive_share {
                    self.receive(place);
                } else {
                    let to = self.place();
                    self.members[place].send_some(&mut self.world[place], &mut self.ledger, to);
                }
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
        for (place, member) in self.members.iter().enumerate() {
            let is_occupied = self.leaver == Some(place) || self.world.paused.contains(&place);
            if member.habits.sleeps
                && !(is_occupied || self.world.is_asleep(place) || self.world[place].has_completion())
            {
                sleep::try_to_sleep(&mut self.world, member, place);
            }
        }
        self.world.step();
        self.ledger.now = self.world.now();
        for (place, member) in self.members.iter_mut().enumerate() {
            if member.reap(&mut self.world[place], &mut self.ledger) {
                self.world.stir();
            }
        }
        if let Some(place) = self.leaver.take_if(|&mut place| self.world[place].settle()) {
            // Its messages to itself are dropped with it.
            (0..self.members.len()).filter(|&to| to != place).for_each(|to| self.owe(place, to));
            self.restart(place);
        }
    }

    fn receive(&mut self, place: usize) {
        let from = self.random.bool().then(|| self.place());
        let (member, node, ledger) = (&mut self.members[place], &mut self.world[place], &mut self.ledger);
        match self.random.u8(..12) {
            0 if self.repertoire.has(Feature::Cancels) => member.cancel_any(node),
            1..3 if self.repertoire.has(Feature::Claims) => member.claim(node, ledger, from),
            3..5 if self.repertoire.has(Feature::Consuming) => member.consume(node, ledger, from),
            5..7 if self.repertoire.has(Feature::Claims) => member.resolve_claim(node, ledger),
            _ => member.receive(node, ledger, from),
        }
    }

    fn use_remote_memory(&mut self, place: usize) {
        let (owner, ledger) = (self.place(), &mut self.ledger);
        if self.random.u8(..25) == 0 {
            self.members[place].close_region(&mut self.world[place], ledger);
            return;
        }
        let Some(peer) = self.members[place].id(&mut self.world[place], ledger, owner) else { return };
        let user = (self.members[place].own, peer);
        if self.random.u8(..20) == 0 || !ledger.regions.all.iter().any(|it| it.user == user && it.is_open) {
            self.members[owner].open_region(&mut self.world[owner], ledger, user);
        }
        let regions: Vec<_> = (0..ledger.regions.all.len()).filter(|&it| ledger.regions.all[it].user == user).collect();
        self.members[place].access_some(&mut self.world[place], ledger, peer, &regions);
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

    fn wake_all(&mut self) {
        (0..self.members.len()).for_each(|place| self.world.wake(place));
    }

    fn upheaval(&mut self, place: usize) {
        self.world.wake(place);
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
        for number in contact.handed_over.drain(..) {
            self.ledger.messages[number].is_owed = is_healthy;
        }
    }

    fn remove_a_peer(&mut self, place: usize) {
        let other = self.place();
        let (member, node) = (&mut self.members[place], &mut self.world[place]);
        let Some(id) = member.id(node, &self.ledger, other) else { return };
        member.reap_all(node, &mut self.ledger);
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
        self.wake_all();
        self.members[place].reap_all(&mut self.world[place], &mut self.ledger);
        // What was reported as received needs no more of its sender.
        let others = self.members[place].contacts.iter().filter(|contact| contact.address.instance != old);
        for &number in others.flat_map(|contact| &contact.handed_over) {
            let message = &mut self.ledger.messages[number];
            message.is_owed |= matches!(message.level, Level::Received | Level::Placed);
        }
        self.members.iter().for_each(|member| self.ledger.disturb(old, member.own));
        let setup = plan::setup(&mut self.random, self.members.len(), self.delivery, self.repertoire);
        self.world.start(place, &setup);
        let addresses: Vec<_> = (0..self.members.len()).map(|place| *self.world[place].address()).collect();
        let habits = Habits::random(&mut self.random, self.repertoire, self.members[place].habits.longest);
        self.members[place] = Member::new(&mut self.world[place], setup, habits, &addresses, self.random.fork());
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
        // A refusal is a loss too, for a frame that is sent only once.
        self.world.fabric().faults = Faults { straggling: 0.0, refusal: 0.0, ..faults.lossless() };
        self.members.iter_mut().flat_map(|member| &mut member.contacts).for_each(|contact| contact.is_probed = false);
        self.wake_all();
        let (deadline, mut calm_steps) = (self.world.now() + 600 * SECOND, 0);
        let mut is_done = vec![false; self.members.len()];
        while calm_steps < 3 {
            for (place, member) in self.members.iter_mut().enumerate() {
                if !self.world.is_asleep(place) {
                    is_done[place] = member.wind_down(&mut self.world[place], &mut self.ledger);
                }
            }
            let is_calm = !is_done.contains(&false) && self.world.is_quiet() && self.leaver.is_none();
            calm_steps = if is_calm { calm_steps + 1 } else { 0 };
            assert!(self.world.now() < deadline, "the network healed, but not every node finished: {is_done:?}");
            self.step();
        }
        self.wake_all();
        for (place, member) in self.members.iter_mut().enumerate() {
            let node = &mut self.world[place];
            member.lost.drain(..).for_each(|id| node.remove(id).expect("the id is valid"));
            member.reap_all(node, &mut self.ledger);
            member.end_all_injected(node, &mut self.ledger);
        }
    }
}
