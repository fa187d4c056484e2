//! `flitwire perf`: wires a run together. The leader (the parent, or the side that connects) gives the orders, keeps
//! the time and prints; the follower (the child, or the side that listens) does the other half of each round.

mod args;
mod child;
mod control;
mod cores;
mod cycles;
mod graph;
mod launch;
mod link;
mod measure;
mod one_sided;
mod paced;
mod plan;
mod progress;
mod report;
mod schedule;
mod slots;
mod stamp;
mod workload;

use std::io;

use anyhow::{Context, Result, bail};

pub use self::args::Args;
use self::args::Side;
use self::control::{Answer, Order};
use self::cores::Cores;
use self::link::Link;
use self::measure::{Measurement, Stopwatch};
use self::paced::Pacer;
use self::plan::{Device, Plan, Role};
use self::progress::Progress;
use self::report::{Report, Setting};
use self::workload::Workload;
use crate::{has_reader, note};

/// Runs whichever sides the arguments ask for.
pub fn run(args: &Args) -> Result<()> {
    args.check()?;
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
    let setting = Setting {
        test: plan.test,
        rate: plan.rate,
        device,
        buffers: plan.buffers,
        ring_pages,
        cores,
        cycles_kind: stopwatch.kind(),
    };
    let report = if args.json { Report::Json(setting) } else { Report::Table(setting) };
    let measured = sweep(&mut link, args, stopwatch, &report)?;
    control::stop(&mut link)?;
    let closed = link.close();
    args.plot.iter().try_for_each(|path| graph::draw(path, report.setting(), &measured)).and(closed)
}

/// Prints a row for each size, and gives what it measured. It ends early once nobody reads the rows, unless they are
/// wanted for a plot.
fn sweep(link: &mut Link, args: &Args, mut stopwatch: Stopwatch, report: &Report) -> Result<Vec<(usize, Measurement)>> {
    let (plan, mut measured) = (args.plan(), Vec::new());
    let mut is_read = has_reader(report.heading(&mut io::stdout()))?;
    let progress = Progress::new(plan.sizes.len(), report)?;
    for (done, &size) in plan.sizes.iter().enumerate() {
        if !is_read && args.plot.is_none() {
            break;
        }
        progress.begin(done, size);
        let measurement = measure(link, &plan, size, &mut stopwatch, report)?;
        is_read = progress.above(|| {
            let written = report.row(&mut io::stdout(), size, &measurement);
            if let Some(shortfall) = report.shortfall(size, &measurement) {
                note(shortfall);
            }
            has_reader(written)
        })?;
        measured.push((size, measurement));
    }
    Ok(measured)
}

fn measure(
    link: &mut Link,
    plan: &Plan,
    size: usize,
    stopwatch: &mut Stopwatch,
    report: &Report,
) -> Result<Measurement> {
    if let Some(rate) = plan.rate {
        let pacer = control::order(link, Order::Echo { size }, |link| Pacer::prepare(link, plan, size))?;
        return stopwatch.pace(link, pacer, rate).map(Measurement::Paced);
    }
    let mut workload =
        control::order(link, Order::Prepare { size }, |link| Workload::prepare(link, plan, size, Role::Leader))?;
    let batch = stopwatch.batch(link, &mut workload)?;
    let spread = match report {
        Report::Table(_) => Some(stopwatch.spread(link, &mut workload, &batch)?),
        Report::Json(_) => None,
    };
    Ok(Measurement::Flat(batch, spread))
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
            Order::Prepare { size } | Order::Echo { size } if !plan.sizes.contains(&size) => {
                bail!("the other side asked for {size} bytes, against its plan")
            }
            Order::Echo { size } => {
                let buffer = workload::allocate(&mut link, &plan, 1, size)?.remove(0);
                control::answer(&mut link, &Answer::Ready)?;
                paced::echo(&mut link, &plan, buffer)?;
            }
            Order::Prepare { size } => {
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
