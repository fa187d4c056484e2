//! A task answers a request on one endpoint while another asks it. Needs the feature `tokio`.

use flitwire::tokio::AsyncEndpoint;
use flitwire::{Buffer, Endpoint, Error, Filter, Tag};

async fn answer(server: AsyncEndpoint) -> Result<(), Error> {
    let request = server.receive(Filter::any_tag(), Buffer::zeroed(64)).await;
    let reply = request.message()?.to_ascii_uppercase();
    server.send(request.peer.expect("a message has a sender"), request.label, reply).await.result?;
    server.close().await
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let (server, client) = (AsyncEndpoint::new(Endpoint::open()?)?, AsyncEndpoint::new(Endpoint::open()?)?);
    let peer = client.insert(&server.address())?;
    let serving = tokio::spawn(answer(server));

    client.send(peer, Tag(7), "hello").await.result?;
    let reply = client.receive(Filter::tag(Tag(7)), Buffer::zeroed(64)).await;
    println!("{}", String::from_utf8_lossy(reply.message()?));
    serving.await.expect("the task does not panic")
}
