//! Which threads are under a cgroup's limit, and when that limit was met.
//!
//! The kernel has no tracepoint for throttling, so this takes readings of the cgroups' counters.

use rustc_hash::{FxHashMap, FxHashSet};

use super::interval::{Interval, IntervalKind};
use super::labels::{CgroupLimit, Labels, LimitId};
use super::sink::Sink;
use super::tracker::{Context, Shared, Tracker};
use crate::event::{CgroupSample, Event, EventGroup, SideEvent};
use crate::ftrace::Schema;

/// How many limits are tracked, over all the cgroups that have not been forgotten. Further limits
/// are ignored.
const MAX_LIMITS: usize = 16_384;

#[derive(Clone, Default)]
pub struct CgroupLimits {
    ids: FxHashMap<CgroupLimit, LimitId>,
    /// The time of the last reading, and the limits that had been met then.
    read_at: u64,
    last_met: FxHashMap<LimitId, u32>,
}

impl Tracker for CgroupLimits {
    type Fields = ();

    const EVENTS: &'static [EventGroup] = &[];

    fn bind(_: &Schema, _: &mut Labels) -> Option<()> {
        None
    }

    fn event(&mut self, _: &(), _: Event, _: &mut Context) {}

    fn side_event(&mut self, event: &SideEvent, shared: &mut Shared, sink: &mut dyn Sink) {
        let SideEvent::Cgroups { last_read, samples } = event else { return };

        self.read_at = shared.now;
        self.last_met.clear();
        let mut listed = Vec::new();
        for sample in samples {
            let Some(cgroup) = self.id(sample, &mut shared.labels) else { continue };
            listed.push((cgroup, sample));
            let time = sample.last_read.unwrap_or(*last_read).min(shared.now)..shared.now;
            if sample.amount > 0 && !time.is_empty() {
                let share =
                    u128::from(sample.amount) * 1_000_000 / u128::from(time.end - time.start);
                let per_million = share.clamp(1, u32::MAX.into()) as u32;
                self.last_met.insert(cgroup, per_million);
                let met =
                    Interval::unfinished(IntervalKind::LimitMet { cgroup, per_million }, time);
                sink.interval(&Interval { is_whole: true, ..met }, None, &shared.labels);
            }
        }
        for (cgroup, sample) in listed {
            add_members(cgroup, sample, shared);
        }
    }

    fn preamble(&self, shared: &Shared) -> Option<SideEvent> {
        let sample = |CgroupLimit { limit, path }: &CgroupLimit| CgroupSample {
            limit: *limit,
            path: path.to_string(),
            amount: 0,
            last_read: None,
            tids: Vec::new(),
        };
        let mut samples = Vec::from_iter(shared.labels.limits.iter().map(sample));
        for thread in shared.tasks.threads().filter(|thread| thread.ended_at.is_none()) {
            for cgroup in thread.limits.into_iter().flatten() {
                samples[usize::from(cgroup.0)].tids.push(thread.id.tid);
            }
        }
        (!samples.is_empty()).then_some(SideEvent::Cgroups { last_read: shared.now, samples })
    }

    fn forget_cgroups(&mut self, paths: &FxHashSet<&str>, shared: &mut Shared) {
        let Shared { tasks, labels, .. } = shared;
        let earlier = std::mem::take(&mut labels.limits);
        labels.limits.extend(earlier.iter().filter(|it| !paths.contains(&*it.path)).cloned());
        self.ids = labels.limits.iter().cloned().zip((0..).map(LimitId)).collect();
        let renumbered = |id: LimitId| self.ids.get(&earlier[usize::from(id.0)]).copied();
        let last_met = self.last_met.iter().filter_map(|(&id, &met)| Some((renumbered(id)?, met)));
        self.last_met = last_met.collect();
        for slot in Vec::from_iter(tasks.threads().map(|thread| thread.slot)) {
            tasks[slot].limits = tasks[slot].limits.map(|id| id.and_then(renumbered));
        }
    }

    fn unfinished(&self, shared: &Shared, sink: &mut dyn Sink) {
        for cgroup in (0..self.ids.len() as u16).map(LimitId) {
            let per_million = self.last_met.get(&cgroup).copied().unwrap_or(0);
            let kind = IntervalKind::LimitMet { cgroup, per_million };
            sink.interval(
                &Interval::unfinished(kind, self.read_at..shared.now),
                None,
                &shared.labels,
            );
        }
    }
}

impl CgroupLimits {
    fn id(&mut self, sample: &CgroupSample, labels: &mut Labels) -> Option<LimitId> {
        let cgroup = CgroupLimit { limit: sample.limit, path: sample.path.as_str().into() };
        if !self.ids.contains_key(&cgroup) && self.ids.len() < MAX_LIMITS {
            self.ids.insert(cgroup.clone(), LimitId(labels.limits.len() as u16));
            labels.limits.push(cgroup.clone());
        }
        self.ids.get(&cgroup).copied()
    }
}

/// Puts the sample's threads under this limit. A thread that is already under the limit of a
/// descendant cgroup keeps that limit.
fn add_members(cgroup: LimitId, sample: &CgroupSample, shared: &mut Shared) {
    let Shared { tasks, labels, .. } = shared;
    for &tid in &sample.tids {
        let Some(slot) = tasks.find(tid).map(|thread| thread.slot) else { continue };
        let own = &mut tasks[slot].limits[sample.limit as usize];
        if !own.is_some_and(|own| labels.limit(cgroup).contains(labels.limit(own))) {
            *own = Some(cgroup);
        }
    }
}
