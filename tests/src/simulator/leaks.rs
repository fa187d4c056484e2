//! Checks that a node which has been through a run can still take exactly the load that its limits promise.

use super::member::Member;
use super::parcel::Parcel;
use super::plan::Feature;
use super::world::Pace;
use super::{Faults, MILLISECOND, Setup, World};
use flitwire_core::inspect::{Effort, Totals};
use flitwire_core::{Error, Filter, Label, Limit, Rights, SendOptions, Service, Tag, Token};

const BASE_MESSAGES: usize = 64;
const BASE_BYTES: usize = 32 << 10;
const UNIT: usize = 256;

/// Every node has to have settled and received all that it was sent, and this one has to have no operations or
/// regions left. The others are stopped.
pub(super) fn check(world: &mut World<Parcel>, member: &Member, place: usize) {
    let (limits, newcomer) = (member.setup.limits, member.contacts.len());
    world.fabric().faults = Faults::NONE;
    world.pace = Pace { precision: 1, ..Pace::KEEN };
    (0..newcomer).filter(|&other| other != place).for_each(|other| world.stop(other));
    assert_eq!(world[place].totals(), Totals::default(), "a report shows something that has ended");
    let mut stored =
        world[place].peer_figures(Effort::Full).map(|peer| (peer.unexpected_messages, peer.unexpected_bytes));
    assert!(stored.all(|stored| stored == (0, 0)), "a report shows a message that was received");
    drop(stored);
    // Idle peers keep the credit that they were promised until they leave.
    for id in member.contacts.iter().filter_map(|contact| contact.id) {
        world[place].remove(id).expect("the id is valid");
    }
    world.wake(place);
    world.run_for(MILLISECOND);

    world.start(newcomer, &Setup { hardware: member.setup.hardware, ..Setup::default() });
    let peer = world.insert(newcomer, place);
    let (envelopes, units) =
        (BASE_MESSAGES + limits.unexpected_messages, (BASE_BYTES + limits.unexpected_bytes) / UNIT);
    let long = world.flood(newcomer, peer, &[0; 16 * UNIT]);
    assert_eq!(long, envelopes.min(units / 16), "credit for bytes has leaked");
    assert_eq!(long + world.flood(newcomer, peer, &[]), envelopes, "credit for messages has leaked");

    if member.habits.repertoire.has(Feature::Datagrams) {
        world[newcomer].configure(Service::Datagrams, SendOptions::default());
        let (room, before) =
            (limits.unexpected_messages.min(limits.unexpected_bytes / UNIT), world[place].statistics());
        (0..=room).for_each(|_| world[newcomer].inject(peer, Label::Untagged, &[0; UNIT]).expect("it takes no credit"));
        world.run_for(MILLISECOND);
        assert_eq!(world[place].statistics().dropped - before.dropped, 1, "room for datagrams has leaked");
    }

    let node = &mut world[place];
    let mut post = || node.receive(Filter::tag(Tag(0)), Parcel::default(), Token(0)).map_err(|no| no.error);
    (0..limits.operations).for_each(|_| post().expect("no operation has leaked"));
    assert_eq!(post(), Err(Error::LimitReached(Limit::Operations)));
    for _ in 0..limits.operations {
        node.register(Parcel::default(), Rights::Read, 0).expect("no region has leaked");
    }
}
