//! Sends every message back to whoever sent it: `echo_server HOST:PORT SECRET`. Try it with `echo_client`.
use flitwire::{Buffer, Direction, Endpoint, Filter, Token};
use std::time::Duration;

const LONGEST: usize = 64 << 10;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, place, secret] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: echo_server HOST:PORT SECRET".into());
    };
    let mut server = Endpoint::builder().listen(place, secret)?;
    println!("listening at {}", server.socket_address().ok_or("no network device")?);

    server.receive(Filter::any_tag(), Buffer::zeroed(LONGEST), Token(0))?;
    loop {
        let completion = server.wait(Duration::MAX)?;
        if completion.direction == Direction::Send {
            continue;
        }
        // One caller's failure is no reason to stop serving the others.
        match completion.message() {
            Ok(message) => _ = server.send(completion.peer, completion.label, message, Token(0)),
            Err(failure) => eprintln!("{failure}"),
        }
        server.receive(Filter::any_tag(), completion.buffer, Token(0))?;
    }
}
