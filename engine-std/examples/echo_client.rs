//! Prints what an `echo_server` sends back: `echo_client HOST:PORT SECRET TEXT`. Either may start first.
use flitwire::{Buffer, Direction, Endpoint, Filter, Tag, Token};
use std::time::Duration;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, place, secret, text] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: echo_client HOST:PORT SECRET TEXT".into());
    };
    let (mut client, server) = Endpoint::builder().connect(place, secret)?;

    client.receive(Filter::tag(Tag(1)).from(server), Buffer::zeroed(text.len()), Token(0))?;
    client.send(server, Tag(1), text.as_str(), Token(0))?;
    loop {
        let completion = client.wait(Duration::from_secs(5))?;
        let message = completion.message()?;
        if completion.direction == Direction::Receive {
            println!("{} ({:?})", String::from_utf8_lossy(message), client.route(server)?);
            return Ok(());
        }
    }
}
