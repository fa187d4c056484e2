//! Hundreds of endpoints, in far more processes than there are cores, that all talk with each other.
//!
//! `ENDPOINTS=500` sets how many each device gets.

use crate::harness::pair::Way;
use crate::harness::process::{Child, Line, in_child, limit};
use crate::harness::traffic::*;
use flitwire::{Address, Buffer, Direction, Endpoint, Error, Filter, Limit, Tag, Token};
use nix::sys::resource::Resource;
use std::time::Duration;
use std::{env, thread};

const EACH_PROCESS: usize = 5;

fn take_part(way: &Way, first: usize, count: usize, line: &mut Line) {
    limit(Resource::RLIMIT_NOFILE, u64::MAX);
    let mut endpoints = [(); EACH_PROCESS].map(|()| way.open_with(|builder| builder.max_peers(count)));
    endpoints.iter().for_each(|endpoint| line.say(endpoint.address()));
    let addresses: Vec<Address> = line.hear().split(' ').map(|address| address.parse().unwrap()).collect();
    let seed = |from: usize, to: usize| (from * count + to) as u64;
    for (own, endpoint) in (first..).zip(&mut endpoints) {
        for (other, address) in addresses.iter().enumerate() {
            let peer = endpoint.insert(address).unwrap();
            endpoint.receive(Filter::any_tag().from(peer), Buffer::zeroed(100), Token(seed(other, own))).unwrap();
            endpoint.send(peer, Tag(0), message(100, seed(own, other)), Token(seed(own, other))).unwrap();
        }
    }
    let mut left = EACH_PROCESS * count;
    let poll = |endpoints: &mut [Endpoint], left: &mut usize| {
        thread::sleep(Duration::from_millis(20));
        for endpoint in endpoints {
            while let Ok(completion) = endpoint.wait(Duration::ZERO) {
                assert_message(&completion, 100, completion.token.0);
                *left -= usize::from(completion.direction == Direction::Receive);
            }
        }
    };
    while left > 0 {
        poll(&mut endpoints, &mut left);
    }
    line.say("done");
    line.hear_while(|| poll(&mut endpoints, &mut left));

    let (endpoint, mut newcomer) = (&mut endpoints[0], way.open());
    assert!(matches!(endpoint.insert(&newcomer.address()), Err(Error::LimitReached(Limit::Peers))));
    let old = endpoint.insert(&addresses[first]).unwrap();
    endpoint.remove(old).unwrap();
    let new = endpoint.insert(&newcomer.address()).unwrap();
    assert!(matches!(endpoint.inject(old, Tag(0), &[]), Err(Error::UnknownPeer)));
    pass(endpoint, new, &mut newcomer, 100);
}

fn all_talk(way: Way, count: usize) {
    let count = env::var("ENDPOINTS").map_or(count, |count| count.parse().unwrap());
    in_child(|first, line| take_part(&way, first.parse().unwrap(), count, line));
    let mut children: Vec<_> = (0..count).step_by(EACH_PROCESS).map(|first| Child::start(&first.to_string())).collect();
    let addresses: Vec<_> =
        children.iter_mut().flat_map(|child| [(); EACH_PROCESS].map(|()| child.line.hear())).collect();
    children.iter_mut().for_each(|child| child.line.say(addresses.join(" ")));
    children.iter_mut().for_each(|child| assert_eq!(child.line.hear(), "done"));
    children.iter_mut().for_each(|child| child.line.say("stop"));
    children.into_iter().for_each(Child::finish);
}

#[test]
fn over_shm() {
    all_talk(Way::shm(), 100);
}

#[test]
fn over_udp() {
    all_talk(Way::udp(), 300);
}

#[test]
fn over_tcp() {
    all_talk(Way::tcp(), 60);
}
