//! Sends a header, a column of a matrix and bytes that are made on the way as one message, with no copy of the whole.

use flitwire::{Buffer, Endpoint, Error, Filter, Stride, Tag, Token};
use std::time::Duration;

fn main() -> Result<(), Error> {
    let (mut sender, mut receiver) = (Endpoint::open()?, Endpoint::open()?);
    let peer = sender.insert(&receiver.address())?;

    let matrix: Vec<u8> = (0..16).collect();
    let column = Buffer::strided(matrix, Stride { start: 1, block: 1, step: 4, count: 4 })?;
    // It may give fewer bytes than there is room for, and is then asked for the rest.
    let squares = Buffer::packed(5, |offset, room| {
        room[0] = (offset * offset) as u8;
        1
    });
    sender.send(peer, Tag(0), Buffer::vector(["head".into(), column, squares]), Token(0))?;
    sender.wait(Duration::from_secs(5))?.result?;

    // The receiver's layout need not be the sender's.
    receiver.receive(Filter::any_tag(), Buffer::vector([4, 4, 5].map(Buffer::zeroed)), Token(0))?;
    let completion = receiver.wait(Duration::from_secs(5))?;
    completion.result?;
    for part in completion.buffer.into_parts() {
        println!("{:?}", &*part);
    }
    Ok(())
}
