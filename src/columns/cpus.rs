//! The columns of a CPU, and of a thread that ran on one.

use super::Output::{Dashboard, Text};
use super::frequencies::cluster_name;
use super::{Columns, Unit, Value, hardware};
use crate::model::{CpuRow, Hardware, Snapshot, per_second};

/// Each CPU is unknown until its first switch, so a little is always missing.
const LEAST_SHARE_SEEN: f64 = 0.95;

fn share_seen(row: &CpuRow, snapshot: &Snapshot) -> Option<f64> {
    let share = row.load.observed_ns as f64 / snapshot.window_ns as f64;
    (row.load.observed_ns > 0).then_some(share.min(1.0))
}

fn is_partly_seen(row: &CpuRow, snapshot: &Snapshot) -> bool {
    share_seen(row, snapshot).is_some_and(|share| share < LEAST_SHARE_SEEN)
}

/// The footnote that explains the mark on a busy share, if any CPU's share has the mark.
pub fn footnote(snapshot: &Snapshot) -> Option<&'static str> {
    let is_marked = snapshot.cpus.iter().any(|row| is_partly_seen(row, snapshot));
    is_marked.then_some("* of the time that was seen")
}

pub fn cpus(snapshot: &Snapshot) -> Columns<'_, &CpuRow> {
    let switches_ns = snapshot.traced_ns("/sched_switch");
    let wakeups_ns = snapshot.wakeups_traced_ns();
    let has_events = !snapshot.enabled.as_ref().is_some_and(Vec::is_empty);
    let switches = move |row: &&CpuRow| switches_ns.and(Some(row.load.switches));
    let wakeups = move |row: &&CpuRow| wakeups_ns.and(Some(row.load.wakeups));
    let event_rate = |row: &CpuRow, count, traced_ns: Option<u64>| {
        per_second(count, traced_ns?.min(row.recorded_ns))
    };
    let counted_ns = snapshot.watched.ns("/sched_switch_with_ctrs");
    let rate = move |count: Option<u64>| per_second(count?, counted_ns?);
    let busy = |row: &&CpuRow| match row.load.busy_share() {
        Some(share) if is_partly_seen(row, snapshot) => Value::PartlySeen(share),
        share => share.into(),
    };

    let mut columns = Columns::<&CpuRow>::default();
    columns.add("cpu", Unit::Id, |row| u64::from(row.cpu)).json("cpu");
    columns
        .add("", Unit::LoadSparkline, |row| Value::History(row.history[..].into()))
        .width(8)
        .rank(1);
    columns
        .add("busy", Unit::Load, busy)
        .help("Time not in the idle task. With a *, it is a share of less than 95% of the window.");
    if footnote(snapshot).is_some() {
        columns
            .add("seen", Unit::Share, |row| share_seen(row, snapshot))
            .rank(5)
            .help("The part of the window for which we know whether it was busy.");
    }
    columns.add_json("busy_ns", Unit::Time, |row| {
        (row.load.observed_ns > 0).then_some(row.load.busy_ns)
    });
    columns.add_json("observed_ns", Unit::Time, |row| row.load.observed_ns);

    columns.add("switches", Unit::Count, switches).only_in(Text).json("context_switches");
    columns
        .add("cs/s", Unit::Count, move |row| event_rate(row, row.load.switches, switches_ns))
        .only_in(Dashboard)
        .rank(2)
        .help("Context switches a second.");
    columns.add("wakeups", Unit::Count, wakeups).only_in(Text).json("wakeups");
    columns
        .add("wake/s", Unit::Count, move |row| event_rate(row, row.load.wakeups, wakeups_ns))
        .only_in(Dashboard)
        .rank(9)
        .help("Wake-ups issued on this CPU, a second.");

    columns
        .add("wait", Unit::Stall, |row| row.waits.percentile(50))
        .text_title("wait p50")
        .json("wait_p50_ns")
        .rank(6)
        .help("The median run-queue wait: from waking or preemption until running.");
    columns
        .add("p99", Unit::Stall, |row| row.waits.percentile(99))
        .json("wait_p99_ns")
        .rank(5)
        .help("99% of run-queue waits were no longer than this.");
    columns
        .add("max", Unit::Stall, |row| row.waits.percentile(100))
        .json("wait_max_ns")
        .rank(7)
        .help("The longest run-queue wait.");

    columns
        .add("GHz", Unit::Kilohertz, |row| row.khz.map(u64::from))
        .json("khz")
        .rank(4)
        .help("The mean frequency over the window.");
    columns.add_json("cluster", Unit::Text, |row| cluster_name(row));
    hardware::add_ipc(&mut columns, |row| row.hardware).rank(3);
    hardware::add_stall_share(&mut columns, |row| row.hardware).rank(10);
    hardware::add_counts(&mut columns, |row| Some(row.hardware));
    columns
        .add("cyc/s", Unit::Count, move |row| rate(row.hardware.cycles))
        .only_in(Dashboard)
        .rank(13)
        .help("Cycles a second.");
    columns
        .add("ins/s", Unit::Count, move |row| rate(row.hardware.instructions))
        .only_in(Dashboard)
        .rank(14)
        .help("Instructions a second.");
    columns.add("L3 miss", Unit::Count, |row| row.hardware.l3_misses).only_in(Text);
    columns
        .add("L3/s", Unit::Count, move |row| rate(row.hardware.l3_misses))
        .only_in(Dashboard)
        .rank(12)
        .help("Last-level cache misses a second.");

    columns.add("events", Unit::Count, |row| row.load.events).only_in(Text).json("events");
    columns
        .add("ev/s", Unit::Count, move |row| {
            event_rate(row, row.load.events, has_events.then_some(snapshot.window_ns))
        })
        .only_in(Dashboard)
        .rank(11)
        .help("Trace events a second.");
    columns
        .add("lost", Unit::Lost, move |row| match row.load.lost {
            0 if !has_events => Value::NoSamples,
            lost => lost.into(),
        })
        .json("lost")
        .rank(8)
        .help("Events that the kernel overwrote before we read them.");
    columns
}

/// A thread that ran on a CPU.
pub struct Runner<'a> {
    pub tid: i32,
    pid: Option<i32>,
    name: &'a str,
    cpu_ns: u64,
    hardware: Hardware,
}

pub fn runners_of(cpu: &CpuRow) -> impl Iterator<Item = Runner<'_>> {
    cpu.top_threads.iter().map(|thread| Runner {
        tid: thread.tid,
        pid: thread.pid,
        name: &thread.name,
        cpu_ns: thread.cpu_ns,
        hardware: thread.hardware,
    })
}

/// Counters are shown only if some thread has them.
pub fn top_threads(cpu: &CpuRow) -> Columns<'_, Runner<'_>> {
    let observed_ns = cpu.load.observed_ns.max(1) as f64;
    let mut columns = Columns::<Runner>::default();
    columns.add("tid", Unit::Id, |row| Value::id(Some(row.tid))).rank(1);
    columns.add("pid", Unit::Id, |row| Value::id(row.pid)).rank(4);
    columns.add("name", Unit::Text, |row| row.name).width(15).stretch(1);
    columns
        .add("share", Unit::Load, move |row| row.cpu_ns as f64 / observed_ns)
        .help("The thread's share of this CPU's time.");
    columns.add("time", Unit::Time, |row| row.cpu_ns).rank(2);
    if has_thread_counters(cpu) {
        columns.add("cycles", Unit::Count, |row| row.hardware.cycles).rank(6);
        columns.add("instr", Unit::Count, |row| row.hardware.instructions).rank(7);
        hardware::add_ipc(&mut columns, |row| row.hardware).rank(3);
        hardware::add_stall_share(&mut columns, |row| row.hardware).rank(5);
        columns.add("L3 miss", Unit::Count, |row| row.hardware.l3_misses).rank(8);
    }
    columns
}

pub fn has_thread_counters(cpu: &CpuRow) -> bool {
    cpu.top_threads.iter().any(|thread| thread.hardware.cycles.is_some())
}
