//! On which cluster of CPUs a thread ran, and at what frequency.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::evidence::{Evidence, ThreadIndex};
use super::times::{Time, common, length};
use crate::event::ThreadState;
use crate::event::rounding::fixed;
use crate::track::clusters::{Changes, Cluster, cluster_name, clusters};

/// A level that holds from a time on. It is 0 while it is unknown.
type Steps = Vec<(u64, u32)>;

#[derive(Default)]
pub struct Clocks {
    /// This field and the next two are indexed by CPU.
    frequencies: Vec<Steps>,
    limits: BTreeMap<u16, Steps>,
    clusters: Vec<Option<Cluster>>,
    little: Option<Cluster>,
}

/// Some of a thread's running time, on one cluster and at one frequency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuShare {
    pub cluster: Option<Cluster>,
    pub khz: Option<u32>,
    pub ns: u64,
    /// `None` if the time was spent on several CPUs.
    cpu: Option<u16>,
    is_little: bool,
}

/// Where most of some running time went.
#[derive(Clone, Copy)]
pub struct Placement {
    pub cluster: Cluster,
    cpu: Option<u16>,
    pub is_little: bool,
    /// The mean.
    pub khz: u32,
}

impl Clocks {
    /// `known` is what the trackers have seen so far.
    pub fn starting_with(known: &[Changes]) -> Self {
        Self {
            frequencies: known.iter().map(|cpu| vec![(0, cpu.last_khz)]).collect(),
            ..Self::default()
        }
    }

    pub fn has_any(&self) -> bool {
        !self.frequencies.is_empty()
    }

    pub fn set(&mut self, cpu: u16, ts: u64, khz: u32) {
        self.frequencies.resize(self.frequencies.len().max(usize::from(cpu) + 1), Vec::new());
        self.frequencies[usize::from(cpu)].push((ts, khz));
    }

    pub fn set_limit(&mut self, cpu: u16, ts: u64, khz: u32) {
        self.limits.entry(cpu).or_default().push((ts, khz));
    }

    /// Any CPU may write another's change of frequency, so after a loss each is unknown until its next.
    pub fn settle(&mut self, known: &[Changes], losses: impl Iterator<Item = u64> + Clone) {
        for steps in &mut self.frequencies {
            steps.extend(losses.clone().map(|ts| (ts, 0)));
            steps.sort_by_key(|&(ts, _)| ts);
        }
        self.clusters = clusters(known);
        // Phones number their little cores first.
        let is_slowest = known
            .first()
            .is_some_and(|first| known.iter().any(|it| it.highest_khz > first.highest_khz));
        self.little = self.clusters.first().copied().flatten().filter(|_| is_slowest);
    }

    /// Returns the limit on a cluster's frequency at this time.
    pub fn limit_at(&self, (first, last): Cluster, ts: u64) -> Option<u32> {
        let steps = self.limits.range(first..=last).next()?.1;
        Some(steps[..steps.partition_point(|it| it.0 <= ts)].last()?.1)
    }
}

/// Returns the largest share first. There are none if the trace has no frequencies.
pub fn cpu_shares(
    evidence: &Evidence,
    stretches: impl Iterator<Item = (ThreadIndex, Time)>,
) -> Vec<CpuShare> {
    let clocks = &evidence.clocks;
    let mut shares = BTreeMap::<_, CpuShare>::new();
    for (thread, time) in stretches.filter(|_| clocks.has_any()) {
        for span in evidence.thread(thread).spans_during(&time) {
            let (ThreadState::Running, Some(cpu)) = (span.state, span.cpu) else { continue };
            let steps = clocks.frequencies.get(usize::from(cpu)).map_or(&[][..], Vec::as_slice);
            let cluster = clocks.clusters.get(usize::from(cpu)).copied().flatten();
            let is_little = (evidence.is_of_phone || !evidence.frames.is_empty())
                && cluster.is_some()
                && cluster == clocks.little;
            let mut rest = common(&span.time, &time);
            while !rest.is_empty() {
                let (before, after) =
                    steps.split_at(steps.partition_point(|it| it.0 <= rest.start));
                let khz = before.last().map(|it| it.1).filter(|&khz| khz > 0);
                let end = after.first().map_or(rest.end, |next| next.0.min(rest.end));
                let new = CpuShare { cluster, khz, ns: 0, cpu: Some(cpu), is_little };
                let share = shares.entry((cluster, khz)).or_insert(new);
                share.ns += length(&(rest.start..end));
                share.cpu.take_if(|only| *only != cpu);
                rest.start = end;
            }
        }
    }
    let mut shares = Vec::from_iter(shares.into_values());
    shares.sort_by_key(|share| Reverse(share.ns));
    shares
}

impl Placement {
    /// Returns `None` unless one cluster had most of the time, at known frequencies.
    pub fn of(shares: &[CpuShare]) -> Option<Self> {
        let known_on = |cluster| {
            shares.iter().filter(move |it| it.cluster == Some(cluster) && it.khz.is_some())
        };
        let ns_on = |cluster| known_on(cluster).map(|it| it.ns).sum::<u64>();
        let cluster = shares.iter().filter_map(|it| it.cluster).max_by_key(|&it| ns_on(it))?;
        let (first, ns) = (known_on(cluster).next()?, ns_on(cluster));
        let khz_ns: u128 =
            known_on(cluster).map(|it| u128::from(it.ns) * u128::from(it.khz.unwrap_or(0))).sum();
        let cpu = first.cpu.filter(|_| known_on(cluster).all(|it| it.cpu == first.cpu));
        (ns > shares.iter().map(|it| it.ns).sum::<u64>() / 2).then(|| Self {
            cluster,
            cpu,
            is_little: first.is_little,
            khz: (khz_ns / u128::from(ns)) as u32,
        })
    }

    /// Returns words such as `on CPU 0, a little core, at 300 MHz`.
    pub fn words(self) -> String {
        let place = match (self.cpu, self.is_little) {
            (Some(cpu), true) => format!("CPU {cpu}, a little core,"),
            (Some(cpu), false) => format!("CPU {cpu}"),
            (None, true) => "little cores".into(),
            (None, false) => format!("CPUs {}", cluster_name(self.cluster)),
        };
        format!("on {place} at {}", frequency_words(self.khz))
    }
}

pub fn frequency_words(khz: u32) -> String {
    if khz < 1_000_000 {
        format!("{} MHz", khz / 1000)
    } else {
        fixed(f64::from(khz) / 1e6, 1, " GHz")
    }
}
