//! The work of `--rate`: the leader sends by a schedule, without waiting for answers, and the follower sends each
//! message back.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flitwire::{Buffer, Completion, Direction, Error, Filter, SendOptions, Tag, Token};
use quanta::Clock;

use super::link::{Link, Wait};
use super::plan::{self, Plan};
use super::schedule::{Punctuality, Schedule};
use super::stamp::{is_stamped, stamp};
use super::workload::{DATA, IGNORED, allocate};

/// The follower's receive accepts this too.
const END: Tag = Tag(DATA.0 | IGNORED);
/// A burst of this many windows comes first, and touches every buffer and lets the credit grow.
const WARM_UP_WINDOWS: u64 = 8;

/// The leader's side. A message is in flight until its answer has come, and at most a window of them are.
pub struct Pacer {
    injects: bool,
    window: usize,
    // Stacks, so that a low rate keeps to the buffers that are in the cache.
    outgoing: Vec<Buffer>,
    incoming: Vec<Buffer>,
    /// How many messages the earlier schedules had. A message's stamp is its number in the whole run.
    earlier: u64,
}

impl Pacer {
    pub fn prepare(link: &mut Link, plan: &Plan, size: usize) -> Result<Self> {
        let window = plan::window(size);
        let mut outgoing = allocate(link, plan, 2 * window, size)?;
        Ok(Self { injects: plan.injects(size), window, incoming: outgoing.split_off(window), outgoing, earlier: 0 })
    }

    /// Pairs with [`echo`].
    pub fn run(mut self, link: &mut Link, clock: &Clock, rate: u64, duration: Duration) -> Result<Punctuality> {
        let burst = Duration::from_nanos(WARM_UP_WINDOWS * self.window as u64);
        let (mut warm_up, mut timed) = (Schedule::new(1_000_000_000, burst)?, Schedule::new(rate, duration)?);
        self.keep_to(link, clock, &mut warm_up)?;
        self.keep_to(link, clock, &mut timed)?;
        let end = link.endpoint.send_with(link.peer, END, Buffer::default(), Token(0), SendOptions::default().silent());
        end.map_err(Error::from).context("cannot send to the other side")?;
        timed.finish()
    }

    fn keep_to(&mut self, link: &mut Link, clock: &Clock, schedule: &mut Schedule) -> Result<()> {
        let (cutoff, start) = (schedule.cutoff(), clock.raw());
        let now = || clock.delta_as_nanos(start, clock.raw());
        let (mut sent, mut due, mut wait) = (0, 0, Wait::default());
        loop {
            let time = now();
            // The first is always tried, so that there is an answer to report.
            let has_more = sent < schedule.messages && (time < cutoff || sent == 0);
            let is_due = has_more && time >= due;
            if is_due && self.try_send(link, sent)? {
                sent += 1;
                (due, wait) = (schedule.due(sent), Wait::default());
            }
            link.endpoint.progress();
            while let Some(completion) = link.endpoint.next_completion(None) {
                if let Some(message) = self.take(completion)? {
                    schedule.answered(message, now());
                    wait = Wait::default();
                }
            }
            if is_due || self.incoming.len() + self.outgoing.len() < 2 * self.window {
                link.keep_waiting(&mut wait)?;
            } else if !has_more {
                self.earlier += sent;
                return Ok(());
            }
        }
    }

    /// Gives false if the window or the link is full.
    #[inline]
    fn try_send(&mut self, link: &mut Link, message: u64) -> Result<bool> {
        if self.incoming.is_empty() {
            return Ok(false);
        }
        let Some(mut bytes) = self.outgoing.pop() else { return Ok(false) };
        stamp::<false>(&mut bytes, self.earlier + message);
        let sent = if self.injects {
            let injected = link.endpoint.inject(link.peer, DATA, &bytes);
            self.outgoing.push(bytes);
            injected
        } else {
            link.endpoint.send(link.peer, DATA, bytes, Token(message)).map_err(Error::from)
        };
        if self.injects && matches!(sent, Err(Error::WouldBlock)) {
            return Ok(false);
        }
        sent.context("cannot send to the other side")?;
        post(link, self.incoming.pop().unwrap_or_default(), Token(message)).map(|()| true)
    }

    /// Puts the buffer back, and gives the number of the message if this is its answer.
    #[inline]
    fn take(&mut self, completion: Completion) -> Result<Option<u64>> {
        let Token(message) = completion.token;
        let bytes = transferred(&completion)?;
        if completion.direction == Direction::Send {
            self.outgoing.push(completion.buffer);
            return Ok(None);
        }
        let is_right = bytes.len() == completion.buffer.len() && is_stamped::<false>(bytes, self.earlier + message);
        ensure!(is_right, "message {message} came back with the wrong contents");
        self.incoming.push(completion.buffer);
        Ok(Some(message))
    }
}

/// Sends each message back as it came, so that the leader's check covers both ways, until the leader says to stop.
pub fn echo(link: &mut Link, plan: &Plan, mut buffer: Buffer) -> Result<()> {
    let injects = plan.injects(buffer.len());
    loop {
        post(link, buffer, Token(0))?;
        let mut completion = link.next_completion()?;
        let message = transferred(&completion)?;
        if completion.label == END.into() {
            return Ok(());
        }
        ensure!(message.len() == completion.buffer.len(), "a message arrived with only {} bytes", message.len());
        if injects {
            link.inject(DATA, message)?;
        } else {
            let sent = link.endpoint.send(link.peer, DATA, completion.buffer, Token(0));
            sent.map_err(Error::from).context("cannot send to the other side")?;
            completion = link.next_completion()?;
            transferred(&completion)?;
        }
        buffer = completion.buffer;
    }
}

#[inline]
fn post(link: &mut Link, buffer: Buffer, token: Token) -> Result<()> {
    let posted = link.endpoint.receive(Filter::tag(DATA).ignoring(IGNORED), buffer, token);
    posted.map_err(Error::from).context("cannot post a receive")
}

#[inline]
fn transferred(completion: &Completion) -> Result<&[u8]> {
    completion.message().map_err(Error::from).context("a transfer with the other side failed")
}
