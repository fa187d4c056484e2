//! A service that sorts numbers, with a task for each request, and a caller that has many requests under way at once.
//! Needs the feature `tokio`.

use flitwire::tokio::AsyncEndpoint;
use flitwire::{Buffer, Endpoint, Filter, Outcome, PeerId, Tag};
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const LONGEST: usize = 1 << 20;
const MOST_AT_ONCE: usize = 8;

fn encode(numbers: &[u32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

fn decode(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

/// The reply has the request's tag, so replies may overtake each other.
async fn handle(endpoint: AsyncEndpoint, request: Outcome) -> Result<()> {
    let mut numbers = decode(request.message()?);
    // Long work would hold up the task that polls the endpoint.
    let sorted = spawn_blocking(move || {
        numbers.sort_unstable();
        encode(&numbers)
    });
    let caller = request.peer.ok_or("the request has no sender")?;
    Ok(endpoint.send(caller, request.label, sorted.await?).await.result?)
}

/// Serves until it is told to stop, and finishes the requests that it has begun.
async fn serve(endpoint: AsyncEndpoint, mut stop: oneshot::Receiver<()>) -> Result<()> {
    let mut handlers = JoinSet::new();
    let mut is_open = true;
    while is_open || !handlers.is_empty() {
        // While no receive is posted, requests wait in the endpoint and then at their senders.
        let has_room = is_open && handlers.len() < MOST_AT_ONCE;
        // A receive that loses the race is dropped, and that loses no message.
        let next_request = async { endpoint.receive(Filter::any_tag(), Buffer::zeroed(LONGEST)).await };
        tokio::select! {
            request = next_request, if has_room => {
                handlers.spawn(handle(endpoint.clone(), request));
            }
            Some(handled) = handlers.join_next() => {
                handled?.unwrap_or_else(|error| eprintln!("a request failed: {error}"));
            }
            _ = &mut stop, if is_open => is_open = false,
        }
    }
    Ok(endpoint.close().await?)
}

async fn sort_remotely(endpoint: &AsyncEndpoint, server: PeerId, tag: Tag, numbers: &[u32]) -> Result<Vec<u32>> {
    let request = encode(numbers);
    let reply = endpoint.receive(Filter::tag(tag).from(server), Buffer::zeroed(request.len()));
    let exchange = async {
        endpoint.send(server, tag, request).await.result?;
        Ok(decode(reply.await.message()?))
    };
    timeout(Duration::from_secs(30), exchange).await?
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (service, caller) = (AsyncEndpoint::new(Endpoint::open()?)?, AsyncEndpoint::new(Endpoint::open()?)?);
    let server = caller.insert(&service.address())?;
    let (stop, stopped) = oneshot::channel();
    let serving = tokio::spawn(serve(service, stopped));

    let mut calls = JoinSet::new();
    for call in 0..32_u32 {
        let caller = caller.clone();
        calls.spawn(async move {
            // From one number to 512 KiB of them.
            let mut numbers: Vec<_> = (0..1_u32 << (call % 18)).map(|n| (n + call).wrapping_mul(0x9e37_79b9)).collect();
            let sorted = sort_remotely(&caller, server, Tag(call.into()), &numbers).await?;
            numbers.sort_unstable();
            assert!(sorted == numbers, "call {call} got the wrong answer");
            Ok(numbers.len())
        });
    }
    let total = calls.join_all().await.into_iter().sum::<Result<usize>>()?;
    println!("32 calls had {total} numbers sorted");

    drop(stop);
    serving.await??;
    Ok(caller.close().await?)
}
