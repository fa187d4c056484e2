//! Takes tickets from a counter in another endpoint's memory, and reads it back.

use flitwire::{Atomic, Element, Endpoint, Error, Rights, Token, Update};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

fn main() -> Result<(), Error> {
    let (mut owner, mut client) = (Endpoint::open()?, Endpoint::open()?);
    let counter = owner.register(100_u64.to_le_bytes(), Rights::ReadWrite)?.at(0);
    let peer = client.insert(&owner.address())?;

    let mut use_counter = || {
        let add = Atomic::new(Update::Sum, Element::U64).fetching();
        (0..3).try_for_each(|token| client.atomic(peer, counter, add, 1_u64.to_le_bytes(), Token(token)))?;
        client.read(peer, counter, [0; 8], Token(3))?;
        for _ in 0..4 {
            let completion = client.wait(Duration::from_secs(5))?;
            println!("{:?} gave {:?}", completion.direction, completion.message()?);
        }
        Ok(())
    };

    // The owner takes no part, but it has to poll.
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                owner.progress();
            }
        });
        let outcome = use_counter();
        is_done.store(true, Ordering::Relaxed);
        outcome
    })
}
