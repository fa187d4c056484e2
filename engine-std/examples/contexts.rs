//! A server with a context for each of its threads, and a client that reaches them all from one address.

use flitwire::{Buffer, Endpoint, Error, Filter, Tag, Token};
use std::thread;
use std::time::Duration;

const THREADS: u16 = 3;

fn main() -> Result<(), Error> {
    let contexts = Endpoint::builder().open_contexts(THREADS.into())?;
    let (server, mut client) = (contexts[0].address(), Endpoint::open()?);
    for number in 0..THREADS {
        let peer = client.insert(&server.of_context(number))?;
        client.inject(peer, Tag(0), format!("work for thread {number}").as_bytes())?;
    }

    let serve = |mut context: Endpoint| {
        context.receive(Filter::any_tag(), Buffer::zeroed(64), Token(0))?;
        println!("{}", String::from_utf8_lossy(context.wait(Duration::from_secs(5))?.message()?));
        Ok(())
    };
    let threads: Vec<_> = contexts.into_iter().map(|context| thread::spawn(move || serve(context))).collect();
    threads.into_iter().try_for_each(|thread| thread.join().expect("serving does not panic"))
}
