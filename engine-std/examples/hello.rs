//! Sends one tagged message between two endpoints. They could as well be in two processes.
use flitwire::{Buffer, Endpoint, Error, Filter, Tag, Token};
use std::time::Duration;

fn main() -> Result<(), Error> {
    let mut sender = Endpoint::open()?;
    let mut receiver = Endpoint::open()?;

    let peer = sender.insert(&receiver.address())?;
    sender.inject(peer, Tag(7), b"hello")?;

    receiver.receive(Filter::tag(Tag(7)), Buffer::zeroed(64), Token(0))?;
    let completion = receiver.wait(Duration::from_secs(5))?;
    println!("{}", String::from_utf8_lossy(completion.message()?));
    Ok(())
}
