//! Three threads share one endpoint, which a fourth polls. Each sends a message to that endpoint and receives it.

use flitwire::poll_thread::{Client, Core, PollThread};
use flitwire::{Buffer, Endpoint, Error, Filter, PeerId, Tag, Token};
use std::thread;
use std::time::Duration;

fn greet(mut client: Client, peer: PeerId, number: u64) -> Result<(), Error> {
    client.receive(Filter::tag(Tag(number)), Buffer::zeroed(64), Token(0))?;
    client.inject(peer, Tag(number), format!("hello from thread {number}").as_bytes())?;
    println!("{}", String::from_utf8_lossy(client.wait(Duration::from_secs(5))?.message()?));
    Ok(())
}

fn main() -> Result<(), Error> {
    // `Core::Pinned(1)` would keep it on that core.
    let poller = PollThread::start(Endpoint::open()?, Core::Any)?;
    let address = poller.address();
    let peer = poller.client().run(move |endpoint| endpoint.insert(&address))??;

    let threads = [0, 1, 2].map(|number| {
        let client = poller.client();
        thread::spawn(move || greet(client, peer, number))
    });
    threads.into_iter().try_for_each(|thread| thread.join().expect("no thread panics"))?;
    poller.stop().close()
}
