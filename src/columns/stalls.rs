//! The columns of a kind of stall, of the processes that suffered it, and of its worst cases.

use std::cmp::Reverse;

use super::Output::{Dashboard, Text};
use super::{Columns, Unit, Value, units};
use crate::event::text::lossy;
use crate::model::{Outlier, ProcessRow, Snapshot, StallRow, per_second};

/// A kind of stall, as one source measured it.
#[derive(Clone, Copy)]
pub struct Kind<'a> {
    pub name: &'a str,
    pub source: &'static str,
    pub count: u64,
    /// The time during which this kind of stall was counted. `None` if its events are off.
    pub watched_ns: Option<u64>,
    /// `None` for /proc, which only counts.
    pub row: Option<&'a StallRow>,
}

impl<'a> Kind<'a> {
    pub fn new(row: &'a StallRow) -> Self {
        Self {
            name: &row.kind,
            source: row.source.name(),
            count: row.figures.tally.count,
            watched_ns: row.watched_ns,
            row: Some(row),
        }
    }

    fn timed(&self) -> Option<&'a StallRow> {
        self.row.filter(|row| row.timed && row.watched_ns.is_some())
    }

    fn time(&self, read: fn(&StallRow) -> u64) -> Value<'a> {
        match self.timed() {
            None => Value::Unknown,
            Some(_) if self.count == 0 => Value::NoSamples,
            Some(row) => read(row).into(),
        }
    }

    fn percentile(&self, percent: u64) -> Option<u64> {
        self.timed()?.figures.histogram.percentile(percent)
    }
}

pub fn kinds(snapshot: &Snapshot) -> Columns<'_, Kind<'_>> {
    let history = |kind: &Kind| {
        let by_tick = kind.timed().map_or(&[][..], |row| &row.history);
        Value::history(by_tick.iter().map(|&ns| Some(ns)))
    };
    let suffered_most = |kind: &Kind| {
        let victim = *victims_of(snapshot, kind.row?).first()?;
        Some(format!("{}-{}", victim.process.name, victim.process.pid))
    };
    let worst = |kind: &Kind| {
        let worst = kind.row?.figures.worst.first()?;
        let at = units::clock(worst.ts.saturating_sub(snapshot.trace_start), 3);
        Some(format!("{}-{} at {at}", lossy(worst.comm.bytes()), worst.tid))
    };

    let mut columns = Columns::<Kind>::default();
    columns.add("kind", Unit::Text, |kind| kind.name).json("kind").width(8).help(
        "runqueue is waiting for a CPU, and blocked is uninterruptible sleep (state D). The other \
         kinds are memory stalls.",
    );
    columns.add("source", Unit::Text, |kind| kind.source).json("source").help(
        "What measured it: mm_event, tracepoints, kprobes or /proc. Faults \
         are timed only while the Stalls view is open, or with --faults.",
    );
    columns.add("", Unit::Sparkline, history).width(8).rank(7);
    columns.add("/s", Unit::Count, |kind| per_second(kind.count, kind.watched_ns?)).rank(1);
    columns
        .add("count", Unit::Count, |kind| kind.watched_ns.and(Some(kind.count)))
        .json("count")
        .rank(6);
    columns
        .add("total", Unit::Time, |kind| kind.time(|row| row.figures.tally.total_ns))
        .json("total_ns")
        .rank(5)
        .help("Summed over all threads, so it can be longer than the window.");
    columns.add("mean", Unit::Stall, |kind| kind.timed()?.figures.tally.mean_ns()).rank(2);
    columns
        .add("p50", Unit::Stall, |kind| kind.percentile(50))
        .json("p50_ns")
        .rank(8)
        .help("The median. mm_event has no percentiles.");
    columns
        .add("p99", Unit::Stall, |kind| kind.percentile(99))
        .json("p99_ns")
        .rank(4)
        .help("99% were no longer than this.");
    columns
        .add("max", Unit::Stall, |kind| kind.time(|row| row.figures.tally.max_ns))
        .json("max_ns");
    columns.add("suffered most", Unit::Text, suffered_most).only_in(Text);
    columns.add("worst", Unit::Text, worst).only_in(Text);
    columns
}

/// A process, and what it suffered of one kind of stall.
#[derive(Clone, Copy)]
pub struct Victim<'a> {
    pub process: &'a ProcessRow,
    count: u64,
    total_ns: Option<u64>,
    max_ns: Option<u64>,
}

/// The processes that had this kind of stall, with those that suffered most first.
pub fn victims_of<'a>(snapshot: &'a Snapshot, kind: &StallRow) -> Vec<Victim<'a>> {
    let as_victim = |process: &'a ProcessRow| {
        let tally = kind.watched_ns.and(process.activity.stalls_of(kind.id))?;
        Some(Victim {
            process,
            count: tally.count,
            total_ns: kind.timed.then_some(tally.total_ns),
            max_ns: kind.timed.then_some(tally.max_ns),
        })
    };
    let mut victims: Vec<_> = snapshot.processes.iter().filter_map(as_victim).collect();
    victims.sort_by_key(|victim| {
        (Reverse(victim.total_ns), Reverse(victim.count), victim.process.pid, victim.process.born)
    });
    victims
}

pub fn victims<'a>() -> Columns<'a, Victim<'a>> {
    let mut columns = Columns::<Victim>::default();
    columns.add("pid", Unit::Id, |victim| i64::from(victim.process.pid)).json("pid").rank(2);
    columns
        .add("process", Unit::Text, |victim| &*victim.process.name)
        .json("name")
        .width(12)
        .stretch(1);
    columns.add("count", Unit::Count, |victim| victim.count).json("count").rank(3);
    columns.add("total", Unit::Time, |victim| victim.total_ns).json("total_ns");
    columns.add("max", Unit::Stall, |victim| victim.max_ns).json("max_ns").rank(1);
    columns
}

/// The `at` column counts from `start`.
pub fn worst<'a>(start: u64) -> Columns<'a, &'a Outlier> {
    let mut columns = Columns::<&Outlier>::default();
    columns
        .add("at", Unit::Clock(3), move |worst| worst.ts.saturating_sub(start))
        .only_in(Dashboard)
        .rank(1)
        .help("When it ended. Enter jumps there.");
    columns.add_json("ts", Unit::Time, |worst| worst.ts);
    columns.add("tid", Unit::Id, |worst| i64::from(worst.tid)).json("tid").rank(2);
    columns
        .add("thread", Unit::Text, |worst| lossy(worst.comm.bytes()))
        .json("comm")
        .width(12)
        .stretch(1);
    columns.add("cpu", Unit::Id, |worst| u64::from(worst.cpu)).rank(3);
    columns.add("took", Unit::Stall, |worst| worst.ns).json("ns");
    columns
}
