//! Sleeps in an `epoll` set of the program's own until a message comes, over shared memory or the network.

use flitwire::{Buffer, Endpoint, Filter, Tag, Token};
use rustix::event::epoll;
use std::error::Error;
use std::mem::MaybeUninit;
use std::thread;
use std::time::Duration;

fn main() -> Result<(), Box<dyn Error>> {
    let (mut endpoint, mut sender) = (Endpoint::open()?, Endpoint::open()?);
    let peer = sender.insert(&endpoint.address())?;
    let sending = thread::spawn(move || {
        thread::sleep(Duration::from_millis(100));
        sender.send(peer, Tag(0), "wake up", Token(0))?;
        sender.close()
    });

    let set = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    epoll::add(&set, endpoint.descriptor()?, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
    endpoint.receive(Filter::any_tag(), Buffer::zeroed(64), Token(0))?;
    let completion = loop {
        endpoint.progress();
        if let Some(completion) = endpoint.next_completion(None) {
            break completion;
        }
        // Arming comes last, and only after true is it safe to block.
        if endpoint.arm()? {
            rustix::io::retry_on_intr(|| epoll::wait(&set, &mut [MaybeUninit::uninit(); 8], None).map(drop))?;
        }
    };
    println!("{}", String::from_utf8_lossy(completion.message()?));
    Ok(sending.join().expect("sending does not panic")?)
}
