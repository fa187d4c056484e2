//! Moves the KV cache of a language model from a prefill worker to a decode worker.
//!
//! Both keep their cache in pages, scattered wherever there was room. The decoder asks for a prompt, and names the blocks
//! that it has set aside. As soon as the prefiller has computed a layer it writes it there, as one page list, and the
//! decoder is told once that has landed. The two are threads here, and could as well be on two hosts.

use flitwire::{Buffer, Endpoint, Error, Filter, Page, Paging, PeerId, RemoteKey, Rights};
use flitwire::{SendOptions, Tag, Token, Verb};
use std::thread;
use std::time::Duration;

const LAYERS: u64 = 8;
/// A block holds a few tokens of a prompt, and has a page in each layer.
const BLOCKS: u64 = 64;
const PAGE_SIZE: usize = 16 << 10;
const CACHE_SIZE: usize = (LAYERS * BLOCKS) as usize * PAGE_SIZE;
/// How many blocks each prompt takes.
const PROMPTS: [usize; 4] = [5, 23, 1, 17];
/// Its words are the prompt's number, the key of the decoder's cache, and the blocks.
const REQUEST: Tag = Tag(1);
const PATIENCE: Duration = Duration::from_secs(30);

fn offset(layer: u64, block: u64) -> u64 {
    (layer * BLOCKS + block) * PAGE_SIZE as u64
}

/// Stands in for the model: the keys and values of one layer, for the block at this position in a prompt.
fn compute(prompt: u64, layer: u64, position: u64) -> Vec<u8> {
    (1 << 48 | prompt << 32 | layer << 16 | position).to_le_bytes().repeat(PAGE_SIZE / 8)
}

/// Every block, in the disorder of an allocator that has been running for a while. `step` is odd.
fn free_blocks(step: u64) -> impl Iterator<Item = u64> {
    (0..BLOCKS).map(move |index| index * step % BLOCKS)
}

fn prefill(mut endpoint: Endpoint) -> Result<(), Error> {
    let local = endpoint.register(Buffer::zeroed(CACHE_SIZE), Rights::Read)?;
    for _ in PROMPTS {
        endpoint.receive(Filter::tag(REQUEST), Buffer::zeroed(8 * (2 + BLOCKS as usize)), Token(0))?;
        let request = endpoint.wait(PATIENCE)?;
        let words: Vec<_> = request.message()?.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let [prompt, key, ref theirs @ ..] = words[..] else { panic!("a request is too short") };
        let paging = Paging { local, remote: RemoteKey(key), page_size: PAGE_SIZE };
        let blocks: Vec<_> = free_blocks(11).zip(theirs).collect();

        for layer in 0..LAYERS {
            for (position, &(own, _)) in (0..).zip(&blocks) {
                endpoint.copy_to_region(local.at(offset(layer, own)), &compute(prompt, layer, position))?;
            }
            let pages = blocks.iter().map(|&(own, &theirs)| Page::new(offset(layer, own), offset(layer, theirs)));
            let notice = SendOptions::default().data(prompt * LAYERS + layer);
            endpoint.access_with(request.peer, Verb::Write, paging, pages.collect::<Buffer>(), Token(layer), notice)?;
            // Gets this layer moving before the next is computed.
            endpoint.progress();
        }
        // Only then may the blocks be used for another prompt.
        for _ in 0..LAYERS {
            endpoint.wait(PATIENCE)?.result?;
        }
    }
    endpoint.close()
}

fn decode(mut endpoint: Endpoint, prefiller: PeerId) -> Result<(), Error> {
    // A prefiller on this host maps such a region, and copies straight into it.
    let cache = endpoint.alloc_region(CACHE_SIZE, Rights::Write)?;
    let mut free = free_blocks(27);
    let tables = PROMPTS.map(|length| free.by_ref().take(length).collect::<Vec<_>>());
    for (prompt, blocks) in (0_u64..).zip(&tables) {
        let request: Vec<_> = [prompt, cache.0].iter().chain(blocks).flat_map(|word| word.to_le_bytes()).collect();
        endpoint.send_with(prefiller, REQUEST, request, Token(prompt), SendOptions::default().silent())?;
    }

    let mut page = vec![0; PAGE_SIZE];
    for _ in 0..PROMPTS.len() as u64 * LAYERS {
        let notice = endpoint.wait(PATIENCE)?;
        notice.result?;
        let number = notice.data.expect("only writes with data complete here");
        let (prompt, layer) = (number / LAYERS, number % LAYERS);
        for (position, &block) in (0..).zip(&tables[prompt as usize]) {
            endpoint.copy_from_region(cache.at(offset(layer, block)), &mut page)?;
            assert!(page == compute(prompt, layer, position), "prompt {prompt} has a wrong page in layer {layer}");
        }
        if layer == LAYERS - 1 {
            println!("prompt {prompt} can be decoded: {LAYERS} layers of {} KiB have landed", notice.length >> 10);
        }
    }
    for (block, layer) in free.flat_map(|block| (0..LAYERS).map(move |layer| (block, layer))) {
        endpoint.copy_from_region(cache.at(offset(layer, block)), &mut page)?;
        assert!(page == [0; PAGE_SIZE], "the free block {block} was written");
    }
    endpoint.close()
}

fn main() -> Result<(), Error> {
    let (prefiller, mut decoder) = (Endpoint::open()?, Endpoint::open()?);
    let peer = decoder.insert(&prefiller.address())?;
    let prefilling = thread::spawn(|| prefill(prefiller));
    decode(decoder, peer)?;
    prefilling.join().expect("the prefiller does not panic")
}
