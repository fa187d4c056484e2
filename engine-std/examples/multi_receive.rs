//! Receives many messages into one buffer, and posts it again each time that it is full.

use flitwire::{Buffer, Endpoint, Error, Filter, ReceiveOptions, Tag, Token};
use std::time::Duration;

const LONGEST: usize = 16;

fn main() -> Result<(), Error> {
    let (mut sender, mut receiver) = (Endpoint::open()?, Endpoint::open()?);
    let peer = sender.insert(&receiver.address())?;
    for number in 0..10 {
        sender.inject(peer, Tag(number), format!("message {number}").as_bytes())?;
    }

    let options = ReceiveOptions::default().many(LONGEST);
    receiver.receive_with(Filter::any_tag(), Buffer::zeroed(4 * LONGEST), Token(0), options)?;
    for _ in 0..10 {
        let piece = receiver.wait(Duration::from_secs(5))?;
        println!("{}", String::from_utf8_lossy(piece.message()?));
        if !piece.has_more {
            let whole = piece.buffer.rejoin().expect("the earlier pieces have been dropped");
            receiver.receive_with(Filter::any_tag(), whole, Token(0), options)?;
        }
    }
    Ok(())
}
