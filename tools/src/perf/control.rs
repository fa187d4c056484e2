//! What the sides tell each other outside the timed part, as JSON in Flitwire messages with tags of their own.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use flitwire::{Buffer, Completion, Endpoint, Error, Filter, Tag, Token};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::link::Link;
use super::plan::Plan;
use super::workload::IGNORED;

/// Apart from the rest, so that a second connector cannot disturb a run.
const PROPOSAL: Tag = Tag(3);
const CONTROL: Tag = Tag(4);

#[derive(Serialize, Deserialize)]
struct Proposal {
    plan: Plan,
    core: usize,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    Prepare { size: usize },
    Run { rounds: u64 },
    Echo { size: usize },
    Stop,
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Accepted { core: usize },
    Refused { reason: String },
    Ready,
}

/// Sends the plan and the leader's core, and returns the follower's core.
pub fn propose(link: &mut Link, plan: &Plan, core: usize) -> Result<usize> {
    say(link, PROPOSAL, &Proposal { plan: plan.clone(), core })?;
    match hear(link)? {
        Answer::Accepted { core } => Ok(core),
        Answer::Refused { reason } => bail!("the other side refused: {reason}"),
        Answer::Ready => bail!("the other side answered out of turn"),
    }
}

/// Waits for a leader for as long as it takes, and returns its plan and its core if `check` passes the plan.
pub fn accept(
    mut endpoint: Endpoint,
    core: usize,
    check: impl FnOnce(&Plan) -> Result<()>,
) -> Result<(Link, Plan, usize)> {
    post(&mut endpoint, PROPOSAL)?;
    let completion = endpoint.wait(Duration::MAX)?;
    let mut link = Link::new(endpoint, completion.peer, None);
    match decode(completion).and_then(|proposal: Proposal| check(&proposal.plan).map(|()| proposal)) {
        Ok(proposal) => {
            answer(&mut link, &Answer::Accepted { core })?;
            Ok((link, proposal.plan, proposal.core))
        }
        Err(error) => {
            answer(&mut link, &Answer::Refused { reason: format!("{error:#}") })?;
            Err(error)
        }
    }
}

/// Gives an order, does the leader's own part of it `meanwhile`, and returns once the follower is ready.
pub fn order<T>(link: &mut Link, order: Order, meanwhile: impl FnOnce(&mut Link) -> Result<T>) -> Result<T> {
    say(link, CONTROL, &order)?;
    let done = meanwhile(link)?;
    match hear(link)? {
        Answer::Ready => Ok(done),
        _ => bail!("the other side answered out of turn"),
    }
}

/// Returns once the follower is about to run as many rounds.
pub fn start_batch(link: &mut Link, rounds: u64) -> Result<()> {
    order(link, Order::Run { rounds }, |_| Ok(()))
}

pub fn stop(link: &mut Link) -> Result<()> {
    say(link, CONTROL, &Order::Stop)
}

pub fn next_order(link: &mut Link) -> Result<Order> {
    hear(link)
}

pub fn answer(link: &mut Link, answer: &Answer) -> Result<()> {
    say(link, CONTROL, answer)
}

// No operation that can complete is in flight between batches, so these two lose no completion.

fn say(link: &mut Link, tag: Tag, message: &impl Serialize) -> Result<()> {
    link.inject(tag, &serde_json::to_vec(message)?)
}

fn hear<T: DeserializeOwned>(link: &mut Link) -> Result<T> {
    post(&mut link.endpoint, CONTROL)?;
    decode(link.next_completion()?)
}

fn post(endpoint: &mut Endpoint, tag: Tag) -> Result<()> {
    // The timed receives' own mask, so that coordination adds no kind of filter for the engine to search.
    let filter = Filter::tag(tag).ignoring(IGNORED);
    let buffer = Buffer::from(vec![0; Endpoint::INJECT_LIMIT]);
    endpoint.receive(filter, buffer, Token(0)).map_err(Error::from).context("cannot post a receive")
}

fn decode<T: DeserializeOwned>(completion: Completion) -> Result<T> {
    completion.result.context("cannot receive from the other side")?;
    serde_json::from_slice(&completion.buffer[..completion.length])
        .context("cannot understand the other side; run the same version of flitwire on both")
}
