//! A key-value server. A pinned thread polls its endpoint, and worker threads answer the requests.
//!
//! With no arguments it serves four callers of its own, and checks their answers. Between processes:
//! `poll_thread serve HOST:PORT SECRET`, and `poll_thread ask HOST:PORT SECRET "set colour red" "get colour"`.

use flitwire::poll_thread::{Client, Core, PollThread};
use flitwire::{Buffer, Endpoint, Error, Filter, PeerId, Request, SendOptions, Tag, Token};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const WORKERS: usize = 2;
const LONGEST: usize = 64 << 10;

type Store = Mutex<HashMap<String, String>>;

fn answer(store: &Store, request: &str) -> String {
    let mut store = store.lock().expect("no worker panics");
    match request.splitn(3, ' ').collect::<Vec<_>>()[..] {
        ["get", key] => store.get(key).cloned().unwrap_or_else(|| "missing".into()),
        ["set", key, value] => {
            store.insert(key.into(), value.into());
            "stored".into()
        }
        _ => "expected `get KEY` or `set KEY VALUE`".into(),
    }
}

/// Each worker has one receive posted, so a request goes to the one that has been free longest.
fn work(mut client: Client, store: &Store) -> Result<(), Error> {
    const REQUEST: Token = Token(0);
    const REPLY: Token = Token(1);
    client.receive(Filter::any_tag(), Buffer::zeroed(LONGEST), REQUEST)?;
    loop {
        let outcome = client.wait(Duration::MAX)?;
        // One caller's failure is no reason to stop serving the others.
        if outcome.token == REPLY {
            eprintln!("a reply was not delivered: {:?}", outcome.result);
            continue;
        }
        let reply = match outcome.message() {
            Ok(request) => answer(store, &String::from_utf8_lossy(request)),
            Err(error) => format!("refused: {error}"),
        };
        if let Some(caller) = outcome.peer
            && let Err(refused) = client.submit_quietly(Request::send(caller, outcome.label), reply, REPLY)
        {
            eprintln!("a reply was dropped: {}", refused.error);
        }
        client.receive(Filter::any_tag(), outcome.buffer, REQUEST)?;
    }
}

/// Serves until the poll thread is stopped or dropped.
fn serve(endpoint: Endpoint) -> Result<(PollThread, [JoinHandle<()>; WORKERS]), Error> {
    let last_core = core_affinity::get_core_ids().and_then(|mut cores| cores.pop());
    let poller = PollThread::start(endpoint, last_core.map_or(Core::Any, |core| Core::Pinned(core.id)))?;
    let store = Arc::new(Store::default());
    let workers = [(); WORKERS].map(|()| {
        let (client, store) = (poller.client(), store.clone());
        thread::spawn(move || assert!(matches!(work(client, &store), Err(Error::Stopped))))
    });
    Ok((poller, workers))
}

/// The reply comes under the request's tag, so a caller could have many under way.
fn ask((endpoint, server): &mut (Endpoint, PeerId), tag: Tag, request: &str) -> Result<String, Error> {
    endpoint.receive(Filter::tag(tag).from(*server), Buffer::zeroed(LONGEST), Token(0))?;
    endpoint.send_with(*server, tag, request, Token(0), SendOptions::default().silent())?;
    Ok(String::from_utf8_lossy(endpoint.wait(Duration::from_secs(30))?.message()?).into())
}

fn call_and_check(place: &str, secret: &str, caller: usize) -> Result<(), Error> {
    let mut connection = Endpoint::builder().connect(place, secret)?;
    for number in 0..50 {
        let (key, value) = (format!("{caller}/{number}"), format!("{caller} and {number} ").repeat(number * 100));
        assert_eq!(ask(&mut connection, Tag(1), &format!("get {key}"))?, "missing");
        assert_eq!(ask(&mut connection, Tag(2), &format!("set {key} {value}"))?, "stored");
        assert_eq!(ask(&mut connection, Tag(3), &format!("get {key}"))?, value);
    }
    assert!(ask(&mut connection, Tag(4), &"x".repeat(LONGEST + 1))?.starts_with("refused"));
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve", place, secret] => {
            let (_poller, workers) = serve(Endpoint::builder().listen(place, secret)?)?;
            workers.into_iter().try_for_each(JoinHandle::join).map_err(|_| "a worker failed")?;
        }
        ["ask", place, secret, requests @ ..] => {
            let mut connection = Endpoint::builder().connect(place, secret)?;
            for (number, request) in (0..).zip(requests) {
                println!("{}", ask(&mut connection, Tag(number), request)?);
            }
        }
        [] => {
            let endpoint = Endpoint::builder().listen("127.0.0.1:0", "a secret")?;
            let place = &endpoint.socket_address().ok_or("the device has no ports")?.to_string();
            let (poller, workers) = serve(endpoint)?;
            thread::scope(|scope| {
                let callers = [0, 1, 2, 3].map(|caller| scope.spawn(move || call_and_check(place, "a secret", caller)));
                callers.into_iter().try_for_each(|caller| caller.join().expect("each answer is right"))
            })?;
            poller.stop().close()?;
            workers.into_iter().try_for_each(JoinHandle::join).map_err(|_| "a worker failed")?;
            println!("four callers stored 200 values, and read them back");
        }
        _ => return Err("usage: poll_thread [serve HOST:PORT SECRET | ask HOST:PORT SECRET REQUEST...]".into()),
    }
    Ok(())
}
