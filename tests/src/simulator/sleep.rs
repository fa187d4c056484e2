//! Nodes that sleep as an endpoint does, and the check that none sleeps on work that it could do.

use super::World;
use super::member::Member;
use super::parcel::Parcel;
use flitwire_core::link::NAP;

/// Arms a node that is awake and has no completion, and leaves it alone for as long as it allows.
pub(super) fn try_to_sleep(world: &mut World<Parcel>, member: &Member, place: usize) {
    let rest = world[place].arm();
    if rest.is_zero() {
        return;
    }
    // A retry has no signal, so a nap is the best that it can have.
    if rest > NAP || !member.may_have_to_retry() {
        let work = |world: &World<Parcel>| (world[place].pulse(), world.fabric().transmits);
        let before = work(world);
        world[place].poll();
        let is_idle = !world[place].has_completion() && !world[place].arm().is_zero() && work(world) == before;
        assert!(is_idle, "the node at {place} had work, and would have slept for {rest:?}");
    }
    world.put_to_sleep(place, rest);
}
