//! Moves scattered pages of a cache to a peer as one operation, which tells the peer once they have all landed.

use flitwire::{Buffer, Endpoint, Error, Page, Paging, Rights, SendOptions, Token, Verb};
use std::thread;
use std::time::Duration;

const PAGE_SIZE: usize = 16 << 10;
const PAGES: usize = 64;

fn main() -> Result<(), Error> {
    let (mut source, mut target) = (Endpoint::open()?, Endpoint::open()?);
    let peer = source.insert(&target.address())?;
    let paging = Paging {
        local: source.register(vec![7; PAGES * PAGE_SIZE], Rights::Read)?,
        remote: target.alloc_region(PAGES * PAGE_SIZE, Rights::Write)?,
        page_size: PAGE_SIZE,
    };

    let offset = |page: usize| (page * PAGE_SIZE) as u64;
    let list: Buffer =
        [(3, 0), (40, 1), (17, 2)].into_iter().map(|(from, to)| Page::new(offset(from), offset(to))).collect();
    source.access_with(peer, Verb::Write, paging, list, Token(0), SendOptions::default().data(42))?;

    thread::scope(|scope| {
        let writing = scope.spawn(|| source.wait(Duration::from_secs(5)));
        let notice = target.wait(Duration::from_secs(5))?;
        println!("{} bytes have landed for request {:?}", notice.length, notice.data);
        Ok(writing.join().expect("a wait does not panic")?.result?)
    })
}
