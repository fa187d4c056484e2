//! A process and its endpoints, as both commands show them.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use flitwire::inspect::{self, EndpointFigures, PeerFigures, Report, Sighting};
use serde::Serialize;

use super::rates::{self, PeerRates};

pub struct Process {
    pub pid: u32,
    /// Not its arguments, which may hold a secret.
    pub command: String,
    pub is_stopped: bool,
    pub sightings: Vec<Sighting>,
}

impl Process {
    pub fn new(pid: u32, sightings: Vec<Sighting>) -> Self {
        let read = |file| String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into();
        let (command, status): (String, String) = (read("comm"), read("status"));
        let is_stopped = status.lines().any(|line| line.starts_with("State:") && line.contains("stop"));
        Self { pid, command: command.strip_suffix('\n').unwrap_or(&command).into(), is_stopped, sightings }
    }

    pub fn look(pid: u32, depth: usize, wait: Duration) -> Result<Self> {
        let sightings = inspect::look(pid, depth, wait)?;
        ensure!(!sightings.is_empty(), "process {pid} has no Flitwire endpoint; `flitwire stat` lists those that do");
        Ok(Self::new(pid, sightings))
    }

    /// With rates since `earlier`, for each endpoint that was there then and has answered now.
    pub fn view(&self, earlier: Option<&Self>) -> ProcessView<'_> {
        let endpoints = self.sightings.iter().map(|sighting| {
            let mut before = earlier.iter().flat_map(|earlier| &earlier.sightings).map(|before| &before.report);
            let before = before.find(|before| before.endpoint.name == sighting.report.endpoint.name);
            EndpointView::new(sighting, before.filter(|_| sighting.has_answered))
        });
        ProcessView { pid: self.pid, command: &self.command, stopped: self.is_stopped, endpoints: endpoints.collect() }
    }
}

#[derive(Serialize)]
pub struct ProcessView<'a> {
    pub pid: u32,
    pub command: &'a str,
    pub stopped: bool,
    pub endpoints: Vec<EndpointView<'a>>,
}

#[derive(Serialize)]
pub struct EndpointView<'a> {
    #[serde(flatten)]
    pub figures: &'a EndpointFigures,
    pub polling: bool,
    pub age_seconds: f64,
    pub accesses_per_second: Option<f64>,
    pub peers: Vec<PeerView<'a>>,
    #[serde(flatten)]
    pub lists: Option<super::dump::Lists<'a>>,
}

#[derive(Serialize)]
pub struct PeerView<'a> {
    #[serde(flatten)]
    pub figures: &'a PeerFigures,
    pub device: &'a str,
    pub rates: Option<PeerRates>,
}

impl<'a> EndpointView<'a> {
    fn new(sighting: &'a Sighting, before: Option<&Report>) -> Self {
        let report = &sighting.report;
        let span = before.and_then(|before| rates::Span::between(before, report));
        let view = |figures| PeerView {
            figures,
            device: report.device_of(figures),
            rates: span.and_then(|span| span.of_peer(figures)),
        };
        Self {
            figures: &report.endpoint,
            polling: sighting.has_answered,
            age_seconds: sighting.age.as_secs_f64(),
            accesses_per_second: span.and_then(|span| span.of_accesses(&report.endpoint)),
            peers: report.peers.iter().map(view).collect(),
            lists: None,
        }
    }
}
