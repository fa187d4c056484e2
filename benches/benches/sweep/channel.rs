//! Values, one to a line of JSON, between the processes of the sweep.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;

pub struct Channel(BufReader<UnixStream>);

impl Channel {
    pub fn new(stream: UnixStream) -> Self {
        Self(BufReader::new(stream))
    }

    pub fn stream(&self) -> &UnixStream {
        self.0.get_ref()
    }

    /// If the other end has gone, the next `hear` says so.
    pub fn tell(&mut self, value: &impl Serialize) {
        _ = self.stream().write_all(format!("{}\n", serde_json::json!(value)).as_bytes());
    }

    /// Gives nothing if the other end has gone, or the stream's timeout has passed.
    pub fn hear<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok()?;
        serde_json::from_str(&line).ok()
    }

    pub fn swap<T: Serialize + DeserializeOwned>(&mut self, value: &T) -> T {
        self.tell(value);
        self.hear().expect("the other side has gone")
    }

    /// Whether `hear` would return at once.
    pub fn has_news(&mut self) -> bool {
        self.stream().set_nonblocking(true).unwrap();
        let is_quiet = self.0.fill_buf().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        self.stream().set_nonblocking(false).unwrap();
        !is_quiet
    }
}
