//! Sends one tagged message between two endpoints. They could as well be in two processes.
use flitwire::{Buffer, Endpoint, Error, Filter, Tag, Token};
use std::time::Duration;

fn main() -> Result<(), Error> {
    let (mut sender, mut receiver) = (Endpoint::open()?, Endpoint::open()?);
    let peer = sender.insert(&receiver.address())?;
    let sending = std::thread::spawn(move || sender.send(peer, Tag(7), "hello", Token(0)));

    receiver.receive(Filter::tag(Tag(7)), Buffer::zeroed(64), Token(1))?;
    let completion = receiver.wait(Duration::from_secs(5))?;
    println!("{}", String::from_utf8_lossy(completion.message()?));
    Ok(sending.join().expect("the sender does not panic")?)
}
