//! Waits for a number of operations to end, with no completion for any that succeeds.

use flitwire::{Counter, Endpoint, Error, Filter, ReceiveOptions, SendOptions, Tag, Token};
use std::time::Duration;

const COUNT: u64 = 20;

fn main() -> Result<(), Error> {
    let mut sender = Endpoint::builder().defaults(SendOptions::default().silent()).open()?;
    let mut receiver = Endpoint::open()?;
    let peer = sender.insert(&receiver.address())?;
    for number in 0..COUNT {
        receiver.receive_with(Filter::any_tag(), [], Token(number), ReceiveOptions::default().silent())?;
        sender.send(peer, Tag(number), [], Token(number))?;
    }
    println!("sent: {:?}", sender.wait_count(Counter::Send, COUNT, Duration::from_secs(5))?);
    println!("received: {:?}", receiver.wait_count(Counter::Receive, COUNT, Duration::from_secs(5))?);
    Ok(())
}
