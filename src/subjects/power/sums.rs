//! The time in each idle state and in suspend, and each rail's energy.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::tracker::{MAX_RAILS, RAIL};
use crate::event::SideEvent;
use crate::model::{Merge, Recent, RowSource, SubjectSums, SumContext, Windowed};
use crate::track::{Interval, IntervalKind, Labels, NameId, PowerLevel, Sample};

const MAX_STATES: usize = 65_536;
const MAX_REASONS: usize = 4096;

/// A stay counts once, when it ends. Its time is shared among the windows that it lay in.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stays {
    pub count: u64,
    pub ns: u64,
}

impl Merge for Stays {
    fn merge(&mut self, later: &Self) {
        self.count.merge(&later.count);
        self.ns.merge(&later.ns);
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Energy {
    /// In picowatts times nanoseconds, so that a reading can be cut anywhere and still add up.
    amount: u128,
    /// The time that readings cover.
    pub ns: u64,
}

impl Energy {
    pub fn microjoules(self) -> u64 {
        (self.amount / 10_u128.pow(15)).try_into().unwrap_or(u64::MAX)
    }

    pub fn mean_milliwatts(self) -> f64 {
        self.microjoules() as f64 * 1e6 / self.ns as f64
    }
}

impl Merge for Energy {
    fn merge(&mut self, later: &Self) {
        self.amount = self.amount.saturating_add(later.amount);
        self.ns.merge(&later.ns);
    }
}

pub struct IdleRow {
    pub cpu: u16,
    pub state: u8,
    pub stays: Stays,
}

pub struct RailRow {
    pub name: String,
    pub subsystem: Option<Arc<str>>,
    pub energy: Energy,
}

pub struct ReasonRow {
    pub name: Arc<str>,
    pub count: u64,
}

#[derive(Default)]
pub struct PowerRows {
    /// By CPU, and then by state.
    pub idle: Vec<IdleRow>,
    /// The hungriest first.
    pub rails: Vec<RailRow>,
    /// `None` if suspends were not traced.
    pub suspends: Option<Stays>,
    /// The most frequent first.
    pub reasons: Vec<ReasonRow>,
}

impl PowerRows {
    pub fn idle_of(&self, cpu: u16) -> &[IdleRow] {
        let rest = &self.idle[self.idle.partition_point(|row| row.cpu < cpu)..];
        &rest[..rest.partition_point(|row| row.cpu == cpu)]
    }
}

#[derive(Clone, Default)]
pub struct Power {
    idle: Recent<(u16, u8), Stays, MAX_STATES>,
    rails: Recent<NameId, Energy, MAX_RAILS>,
    subsystems: BTreeMap<Arc<str>, Arc<str>>,
    suspends: Windowed<Stays>,
    reasons: Recent<NameId, u64, MAX_REASONS>,
}

impl SubjectSums for Power {
    type Rows = PowerRows;

    fn add_interval(&mut self, it: &Interval, context: &mut SumContext) {
        let (IntervalKind::Power { name, level }, clock) = (it.kind, context.clock) else { return };
        let stays = match level {
            PowerLevel::Rail { picowatts } => {
                let energy =
                    |ns: u64| Energy { amount: u128::from(picowatts) * u128::from(ns), ns };
                return self.rails.entry(name).spread(it.start..it.end, clock, energy);
            }
            PowerLevel::Idle(state) => self.idle.entry((it.cpu.unwrap_or(0), state)),
            PowerLevel::Suspended => &mut self.suspends,
        };
        stays.spread(it.start..it.end, clock, |ns| Stays { count: 0, ns });
        stays.at(clock).count += 1;
    }

    fn add_sample(&mut self, sample: Sample, _: u64, context: &mut SumContext) {
        if let Sample::WakeReason(name) = sample {
            *self.reasons.entry(name).at(context.clock) += 1;
        }
    }

    fn add_side_event(&mut self, event: &SideEvent, _: u64, _: &mut SumContext) {
        if let SideEvent::Rail(reading) = event
            && !reading.subsystem.is_empty()
            && self.subsystems.len() < MAX_RAILS
        {
            self.subsystems.insert(reading.name.clone(), reading.subsystem.clone());
        }
    }

    fn rows(
        &self,
        RowSource { trackers, span, unfinished, clock, traced_ns, .. }: &RowSource,
    ) -> PowerRows {
        let names = &trackers.labels().counters;
        let mut idle = BTreeMap::from_iter(self.idle.sums(span).map(|(key, stays)| (*key, stays)));
        for it in unfinished.iter() {
            if let (IntervalKind::Power { level: PowerLevel::Idle(state), .. }, Some(cpu)) =
                (it.kind, it.cpu)
            {
                let ns = span.overlap(&(it.start.max(clock.start)..it.end.min(clock.now)));
                idle.entry((cpu, state)).or_default().merge(&Stays { count: 1, ns });
            }
        }
        let idle = idle.into_iter().filter(|(_, stays)| stays.count > 0);
        let rail = |(id, energy): (&NameId, Energy)| {
            let name = names[*id].text.strip_prefix(RAIL).unwrap_or(&names[*id].text);
            RailRow { name: name.into(), subsystem: self.subsystems.get(name).cloned(), energy }
        };
        let mut rails =
            Vec::from_iter(self.rails.sums(span).filter(|(_, energy)| energy.ns > 0).map(rail));
        rails.sort_by_cached_key(|row| (Reverse(row.energy.amount), row.name.clone()));
        let reasons = self.reasons.sums(span).filter(|&(_, count)| count > 0);
        let mut reasons = Vec::from_iter(
            reasons.map(|(id, count)| ReasonRow { name: names[*id].text.clone(), count }),
        );
        reasons.sort_by_key(|row| (Reverse(row.count), row.name.clone()));
        let is_traced =
            traced_ns("/suspend_resume").or(traced_ns("/suspend_resume_minimal")).is_some();
        PowerRows {
            idle: idle.map(|((cpu, state), stays)| IdleRow { cpu, state, stays }).collect(),
            rails,
            suspends: is_traced.then(|| self.suspends.sum(span)),
            reasons,
        }
    }

    fn has_any(&self, _: &Labels) -> bool {
        self.idle.count() + self.rails.count() + self.reasons.count() > 0
            || self.suspends.all().count > 0
    }

    fn dropped(&self) -> Option<&'static str> {
        self.reasons.has_dropped.then_some("reasons for waking")
    }

    fn weight(&self) -> usize {
        (self.idle.count() + self.rails.count() + self.reasons.count()) * 1000
    }
}
