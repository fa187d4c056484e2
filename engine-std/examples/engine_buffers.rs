//! Reuses a pair of engine buffers, which a local peer maps, so that each message is copied once and with no system call.
use flitwire::{Endpoint, Error, Filter, Tag, Token};
use std::thread;
use std::time::Duration;

const LENGTH: usize = 1 << 20;
const MESSAGES: u8 = 100;
const TIMEOUT: Duration = Duration::from_secs(5);

fn main() -> Result<(), Error> {
    let (mut sender, mut receiver) = (Endpoint::open()?, Endpoint::open()?);
    let peer = sender.insert(&receiver.address())?;

    let sending = thread::spawn(move || {
        let mut buffer = sender.alloc(LENGTH)?;
        for number in 0..MESSAGES {
            buffer.fill(number);
            sender.send(peer, Tag(0), buffer, Token(0))?;
            let completion = sender.wait(TIMEOUT)?;
            completion.result?;
            buffer = completion.buffer;
        }
        sender.close()
    });

    let mut buffer = receiver.alloc(LENGTH)?;
    for number in 0..MESSAGES {
        receiver.receive(Filter::tag(Tag(0)), buffer, Token(0))?;
        let completion = receiver.wait(TIMEOUT)?;
        assert!(completion.message()?.iter().all(|&byte| byte == number));
        buffer = completion.buffer;
    }
    println!("{} MiB went straight from buffer to buffer", receiver.statistics().direct_bytes >> 20);
    sending.join().expect("the sender does not panic")
}
