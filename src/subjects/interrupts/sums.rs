//! The figures of each interrupt: timed by the trace, and counted by /proc.

use std::collections::BTreeMap;

use crate::event::InterruptCount;
use crate::event::SideEvent;
use crate::model::{Figures, Merge, Outlier, RowSource, SubjectSums, SumContext, Tally, Windowed};
use crate::track::{Interval, IntervalKind, Labels, NameId};

/// Interrupts beyond this many get no row.
const MAX_INTERRUPTS: usize = 4096;
/// The most pairs of an interrupt and a CPU. Further pairs count only toward their interrupt's
/// total.
const MAX_PLACES: usize = 32_768;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handled {
    pub timed: Tally,
    /// The count according to /proc.
    pub counted: u64,
}

impl Merge for Handled {
    fn merge(&mut self, later: &Self) {
        self.timed.merge(&later.timed);
        self.counted.merge(&later.counted);
    }
}

#[derive(Clone, Default)]
struct Interrupt {
    timed: Windowed<Figures>,
    counted: Windowed<u64>,
    by_cpu: BTreeMap<u16, Windowed<Handled>>,
}

#[derive(Clone, Debug)]
pub struct InterruptRow {
    pub name: String,
    pub is_soft: bool,
    pub handled: Handled,
    /// The longest first.
    pub longest: Vec<Outlier>,
    pub by_cpu: Vec<(u16, Handled)>,
}

#[derive(Default)]
pub struct InterruptRows {
    /// The interrupts that occurred in the window.
    pub list: Vec<InterruptRow>,
    /// The part of the window in which they were timed, if they were.
    pub traced_ns: Option<u64>,
    /// The part of the window in which /proc counted them.
    pub counted_ns: u64,
}

#[derive(Clone, Default)]
pub struct Interrupts {
    /// The key is the interrupt's name, and whether it is a softirq.
    all: BTreeMap<(NameId, bool), Interrupt>,
    place_count: usize,
    /// The time between readings of /proc.
    counted_ns: Windowed<u64>,
}

impl Interrupts {
    fn interrupt(&mut self, key: (NameId, bool)) -> Option<&mut Interrupt> {
        let has_row = self.all.len() < MAX_INTERRUPTS || self.all.contains_key(&key);
        has_row.then(|| self.all.entry(key).or_default())
    }

    fn on_cpu(&mut self, key: (NameId, bool), cpu: u16) -> Option<&mut Windowed<Handled>> {
        let by_cpu = &mut self.all.get_mut(&key)?.by_cpu;
        if self.place_count == MAX_PLACES {
            return by_cpu.get_mut(&cpu);
        }
        Some(by_cpu.entry(cpu).or_insert_with(|| {
            self.place_count += 1;
            Windowed::default()
        }))
    }
}

impl SubjectSums for Interrupts {
    type Rows = InterruptRows;

    fn add_interval(&mut self, it: &Interval, context: &mut SumContext) {
        let IntervalKind::Interrupt { name, is_soft, nested_ns } = it.kind else { return };
        let (ns, clock) = (it.ns().saturating_sub(nested_ns.into()), context.clock);
        let outlier = Outlier { ns, ..Outlier::of(it, context.thread) };
        if let Some(interrupt) = self.interrupt((name, is_soft)) {
            interrupt.timed.at(clock).add(outlier);
        }
        if let Some(handled) = self.on_cpu((name, is_soft), outlier.cpu) {
            handled.at(clock).timed.merge(&Tally::one(outlier.ns));
        }
    }

    fn add_side_event(&mut self, event: &SideEvent, ts: u64, context: &mut SumContext) {
        let SumContext { labels, clock, .. } = *context;
        let SideEvent::Interrupts { since, counts } = event else { return };
        if ts > clock.now && *since >= clock.now {
            return;
        }
        let time = || *since..ts;
        self.counted_ns.share_out(time(), clock, |part| part.ns);
        for InterruptCount { name, is_soft, by_cpu } in counts {
            let Some(name) = labels.interrupts.find_plain(name) else { continue };
            let total = by_cpu.iter().map(|it| it.1).fold(0, u64::saturating_add);
            if let Some(interrupt) = self.interrupt((name, *is_soft)) {
                interrupt.counted.share_out(time(), clock, |part| part.of(total));
            }
            for &(cpu, count) in by_cpu {
                let Some(handled) = self.on_cpu((name, *is_soft), cpu) else { continue };
                handled.share_out(time(), clock, |part| Handled {
                    counted: part.of(count),
                    ..Handled::default()
                });
            }
        }
    }

    fn has_any(&self, labels: &Labels) -> bool {
        labels.interrupts.count() > 0
    }

    fn rows(&self, &RowSource { trackers, span, traced_ns, .. }: &RowSource) -> InterruptRows {
        let traced_ns = traced_ns("/irq_handler_exit").max(traced_ns("/softirq_exit"));
        let (labels, is_timed) = (trackers.labels(), traced_ns.is_some());
        let mut rows = Vec::new();
        for (&(name, is_soft), interrupt) in &self.all {
            let timed = if is_timed { interrupt.timed.sum(span) } else { Figures::default() };
            let on_cpu = |(&cpu, handled): (&u16, &Windowed<Handled>)| {
                let sum = handled.sum(span);
                (cpu, if is_timed { sum } else { Handled { timed: Tally::default(), ..sum } })
            };
            let by_cpu = interrupt.by_cpu.iter().map(on_cpu);
            rows.push(InterruptRow {
                name: labels.interrupts[name].text.to_string(),
                is_soft,
                handled: Handled { timed: timed.tally, counted: interrupt.counted.sum(span) },
                longest: timed.worst,
                by_cpu: by_cpu.filter(|it| it.1 != Handled::default()).collect(),
            });
        }
        rows.retain(|row| row.handled != Handled::default());
        rows.sort_by(|one, other| (&one.name, one.is_soft).cmp(&(&other.name, other.is_soft)));
        InterruptRows { list: rows, traced_ns, counted_ns: self.counted_ns.sum(span) }
    }
}
