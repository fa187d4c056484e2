//! Checks that a node which has been through a run can still take exactly the load that its limits promise.

use super::member::Member;
use super::{Bytes, Faults, MILLISECOND, Setup, World};
use flitwire_core::{Error, Filter, Limit, Tag, Token};

const BASE_MESSAGES: usize = 64;
const BASE_BYTES: usize = 32 << 10;
const UNIT: usize = 256;

/// Every node has to have settled and received all that it was sent. The others are stopped.
pub(super) fn check(world: &mut World, member: &Member, place: usize) {
    let (limits, newcomer) = (member.setup.limits, member.contacts.len());
    world.fabric().faults = Faults::NONE;
    (0..newcomer).filter(|&other| other != place).for_each(|other| world.stop(other));
    // Idle peers keep the credit that they were promised until they leave.
    for id in member.contacts.iter().filter_map(|contact| contact.id) {
        world[place].remove(id).expect("the id is valid");
    }
    world.run_for(MILLISECOND);
    let mut pending = member.pending() - std::iter::from_fn(|| world[place].next_completion()).count();

    world.start(newcomer, &Setup { hardware: member.setup.hardware, ..Setup::default() });
    let peer = world.insert(newcomer, place);
    let mut unmatched = |world: &mut World, length| {
        let sent = world.flood(newcomer, peer, &vec![0; length]);
        let matched = std::iter::from_fn(|| world[place].next_completion()).count();
        pending -= matched;
        sent - matched
    };
    let (envelopes, units) =
        (BASE_MESSAGES + limits.unexpected_messages, (BASE_BYTES + limits.unexpected_bytes) / UNIT);
    let long = unmatched(world, 16 * UNIT);
    assert_eq!(long, envelopes.min(units / 16), "credit for bytes has leaked");
    assert_eq!(long + unmatched(world, 0), envelopes, "credit for messages has leaked");

    let mut post = || world[place].receive(Filter::tag(Tag(0)), Bytes::default(), Token(0)).map_err(|no| no.error);
    (pending..limits.operations).for_each(|_| post().expect("no operation has leaked"));
    assert_eq!(post(), Err(Error::LimitReached(Limit::Operations)));
}
