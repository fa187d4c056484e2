//! `flitwire perf`: wires a run together. The leader (the parent, or the side that connects) gives the orders, keeps
//! the time and prints; the follower (the child, or the side that listens) does the other half of each round.

mod args;
mod child;
mod control;
mod cores;
mod cycles;
mod launch;
mod link;
mod measure;
mod one_sided;
mod plan;
mod report;
mod slots;
mod stamp;
mod workload;

use std::io;

use anyhow::{Context, Result, ensure};

pub use self::args::Args;
use self::args::Side;
use self::control::{Answer, Order};
use self::cores::Cores;
use self::link::Link;
use self::measure::Stopwatch;
use self::plan::{Device, Plan, Role};
use self::report::{Report, Setting};
use self::workload::Workload;
use crate::{has_reader, note};

/// Runs whichever sides the arguments ask for.
pub fn run(args: &Args) -> Result<()> {
    let side = args.side();
    let cores = Cores::choose(args.cores, side)?;
    cores.pin(side.role())?;
    match side.role() {
        Role::Leader => lead(args, cores),
        Role::Follower => follow(args, cores),
    }
}

fn lead(args: &Args, cores: Cores) -> Result<()> {
    let plan = args.plan();
    let stopwatch = Stopwatch::new(args.duration);
    let mut link = if let Side::Connect(host_port) = args.side() {
        plan.check_sizes(1)?;
        launch::connect(args, host_port)?
    } else {
        plan.check_sizes(2)?;
        launch::start_child(args, cores)?
    };
    let cores = Cores { follower: control::propose(&mut link, &plan, cores.leader)?, ..cores };
    let device = link.device()?;
    if let Some(asked) = args.device.filter(|&asked| asked != device) {
        note(format_args!("{asked} was asked for, but the other side is reached over {device}"));
    }
    if shares_core(args.side(), device, cores) {
        note(format_args!("both sides share core {}, so the figures mostly time the scheduler", cores.leader));
        link.take_turns();
    }
    workload::post_unmatched(&mut link, plan.test)?;

    let ring_pages = link.endpoint.ring_pages().map(|pages| pages.to_string());
    let setting =
        Setting { test: plan.test, device, buffers: plan.buffers, ring_pages, cores, cycles_kind: stopwatch.kind() };
    let report = if args.json { Report::Json(setting) } else { Report::Table(setting) };
    sweep(&mut link, &plan, stopwatch, &report)?;
    control::stop(&mut link)?;
    link.close()
}

fn sweep(link: &mut Link, plan: &Plan, mut stopwatch: Stopwatch, report: &Report) -> Result<()> {
    if !has_reader(report.heading(&mut io::stdout()))? {
        return Ok(());
    }
    for &size in &plan.sizes {
        let mut workload =
            control::order(link, Order::Prepare { size }, |link| Workload::prepare(link, plan, size, Role::Leader))?;
        let batch = stopwatch.batch(link, &mut workload)?;
        let spread = match report {
            Report::Table(_) => Some(stopwatch.spread(link, &mut workload, &batch)?),
            Report::Json(_) => None,
        };
        if !has_reader(report.row(&mut io::stdout(), size, &batch, spread.as_ref()))? {
            break;
        }
    }
    Ok(())
}

fn follow(args: &Args, cores: Cores) -> Result<()> {
    let endpoint = match args.side() {
        Side::Listen(host_port) => launch::listen(args, host_port)?,
        _ => launch::join_parent(args)?,
    };
    let (mut link, plan, leader) = control::accept(endpoint, cores.follower, |plan| {
        args.check_agreement(plan)?;
        plan.check_sizes(1)
    })?;
    if shares_core(args.side(), link.device()?, Cores { leader, ..cores }) {
        link.take_turns();
    }
    workload::post_unmatched(&mut link, plan.test)?;

    let mut workload = None;
    loop {
        match control::next_order(&mut link)? {
            Order::Prepare { size } => {
                ensure!(plan.sizes.contains(&size), "the other side asked for {size} bytes, against its plan");
                drop(workload.take());
                workload = Some(Workload::prepare(&mut link, &plan, size, Role::Follower)?);
                control::answer(&mut link, &Answer::Ready)?;
            }
            Order::Run { rounds } => {
                let workload = workload.as_mut().context("the other side started a batch before giving a size")?;
                control::answer(&mut link, &Answer::Ready)?;
                workload.run(&mut link, rounds)?;
            }
            Order::Stop => return link.close(),
        }
    }
}

/// Equal core numbers mean one core only when both sides are known to be on one host.
fn shares_core(side: Side<'_>, device: Device, cores: Cores) -> bool {
    cores.leader == cores.follower && (device == Device::Shm || matches!(side, Side::Parent | Side::Child))
}
