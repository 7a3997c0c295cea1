//! The figures of each disk.

use std::collections::BTreeMap;

use crate::model::{
    Figures, Merge, Outlier, Peak, Requests, RowSource, SubjectSums, SumContext, Windowed,
};
use crate::track::{Interval, IntervalKind, Labels};

/// Disks beyond this many get no row.
const MAX_DISKS: usize = 1024;

#[derive(Clone, Default)]
struct Disk {
    requests: Windowed<Requests>,
    latency: Windowed<Figures>,
    /// The time that requests were in flight, in the ticks in which they were.
    in_flight_ns: Windowed<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct DiskRow {
    pub device: u32,
    pub name: String,
    pub requests: Requests,
    pub latency: Figures,
    /// Summed over requests, with those that have yet to complete.
    pub in_flight_ns: u64,
    /// How many have yet to complete, and the age of the oldest.
    pub pending: u64,
    pub oldest_pending_ns: Option<u64>,
    /// The time in the requests that completed in a tick, through the window.
    pub history: Vec<Option<Peak>>,
}

#[derive(Clone, Default)]
pub struct Disks(BTreeMap<u32, Disk>);

/// Returns the part of the window in which requests were traced, given that for an event.
pub fn traced_ns(of_event: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    of_event("/block_rq_issue").min(of_event("/block_rq_complete"))
}

impl SubjectSums for Disks {
    type Rows = Vec<DiskRow>;

    fn add_interval(&mut self, it: &Interval, context: &mut SumContext) {
        let IntervalKind::DiskRequest { device, transfer } = it.kind else { return };
        if self.0.len() == MAX_DISKS && !self.0.contains_key(&device) {
            return;
        }
        let SumContext { thread: issuer, clock, .. } = *context;
        let (disk, request) = (self.0.entry(device).or_default(), Requests::one(transfer, it.ns()));
        disk.requests.at(clock).merge(&request);
        disk.latency.at(clock).add(Outlier::of(it, issuer));
        disk.in_flight_ns.spread(it.start..it.end, clock, |ns| ns);
        if let Some(issuer) = issuer {
            context.accounts.thread(issuer).add_requests(device, &request, clock);
        }
    }

    fn has_any(&self, _: &Labels) -> bool {
        !self.0.is_empty()
    }

    fn rows(&self, source: &RowSource) -> Vec<DiskRow> {
        if traced_ns(source.traced_ns).is_none() {
            return Vec::new();
        }
        let (labels, clock, span) = (source.trackers.labels(), source.clock, source.span);
        let named =
            |device| DiskRow { device, name: labels.disk_name(device), ..DiskRow::default() };
        let mut rows = BTreeMap::new();
        for (&device, disk) in &self.0 {
            let row = DiskRow {
                requests: disk.requests.sum(span),
                latency: disk.latency.sum(span),
                in_flight_ns: disk.in_flight_ns.sum(span),
                history: disk.latency.history(clock, span, |_, figures| figures.peak()).points,
                ..named(device)
            };
            rows.insert(device, row);
        }
        for pending in source.unfinished {
            let IntervalKind::DiskRequest { device, .. } = pending.kind else { continue };
            let time = &(pending.start..pending.end.min(clock.now));
            let row = rows.entry(device).or_insert_with(|| named(device));
            row.in_flight_ns.merge(&span.overlap(time));
            row.pending += 1;
            row.oldest_pending_ns =
                row.oldest_pending_ns.max(Some(time.end.saturating_sub(time.start)));
        }
        rows.into_values().collect()
    }
}
