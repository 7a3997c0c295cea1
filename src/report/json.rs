//! `report --json`. Scripts depend on these keys: they are only ever added to.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use super::units::known_pid;
use super::{Report, write_pretty};
use crate::event::text::lossy;
use crate::heap::Analysis;
use crate::model::{Activity, CpuRow, Hardware, ProcessRow, Snapshot, StallRow};
use crate::smaps::{self, Group, Usage};

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    start_ns: u64,
    duration_ns: u64,
    events: Events<'a>,
    cpus: Vec<Cpu>,
    latency: Vec<Latency<'a>>,
    faults: Option<Faults>,
    markers: Vec<Marker<'a>>,
    unmatched_ends: u64,
    counters: Vec<Counter<'a>>,
    processes: Vec<Process<'a>>,
    heaps: Vec<Heap<'a>>,
    capped: Capped,
    warnings: Vec<&'a str>,
}

#[derive(Serialize)]
struct Events<'a> {
    total: u64,
    lost: u64,
    lost_is_floor: bool,
    dropped_pairs: u64,
    bad_pages: u64,
    bad_records: u64,
    unknown_packets: u64,
    by_name: BTreeMap<&'a str, u64>,
}

#[derive(Serialize)]
struct Cpu {
    cpu: u16,
    events: u64,
    lost: u64,
    context_switches: Option<u64>,
    wakeups: Option<u64>,
    busy_ns: Option<u64>,
    observed_ns: u64,
    khz: Option<u32>,
    wait_p50_ns: Option<u64>,
    wait_p99_ns: Option<u64>,
    wait_max_ns: Option<u64>,
    #[serde(flatten)]
    counts: Counts,
}

#[derive(Serialize)]
struct Counts {
    cycles: Option<u64>,
    instructions: Option<u64>,
    stall_cycles: Option<u64>,
    l3_misses: Option<u64>,
    l2_misses: Option<u64>,
}

#[derive(Serialize)]
struct Latency<'a> {
    source: &'a str,
    kind: &'a str,
    count: u64,
    total_ns: Option<u64>,
    max_ns: Option<u64>,
    p50_ns: Option<u64>,
    p99_ns: Option<u64>,
    processes: Vec<Victim<'a>>,
    worst: Vec<Stall>,
}

#[derive(Serialize)]
struct Victim<'a> {
    pid: i32,
    name: &'a str,
    count: u64,
    total_ns: Option<u64>,
    max_ns: Option<u64>,
}

#[derive(Serialize)]
struct Stall {
    ts: u64,
    ns: u64,
    tid: i32,
    comm: String,
}

#[derive(Serialize)]
struct Faults {
    minor: u64,
    major: u64,
}

#[derive(Serialize)]
struct Marker<'a> {
    source: &'a str,
    name: &'a str,
    count: u64,
    total_ns: u64,
    max_ns: u64,
    instants: u64,
}

#[derive(Serialize)]
struct Counter<'a> {
    source: &'a str,
    name: &'a str,
    count: u64,
    last: i64,
    min: i64,
    max: i64,
}

#[derive(Serialize)]
struct Process<'a> {
    pid: Option<i32>,
    name: &'a str,
    ended: bool,
    #[serde(flatten)]
    work: Work,
    memory: Memory,
    threads: Vec<Thread<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    categories: Option<Vec<Mappings<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mappings: Option<Vec<Mappings<'a>>>,
}

#[derive(Serialize)]
struct Thread<'a> {
    tid: i32,
    name: &'a str,
    #[serde(flatten)]
    work: Work,
}

#[derive(Serialize)]
struct Work {
    cpu_ns: Option<u64>,
    stall_ns: Option<u64>,
    #[serde(flatten)]
    counts: Option<Counts>,
}

#[derive(Serialize)]
struct Memory {
    size_kb: Option<u64>,
    rss_kb: Option<u64>,
    pss_kb: Option<u64>,
    private_dirty_kb: Option<u64>,
    shared_kb: Option<u64>,
    swap_kb: Option<u64>,
}

#[derive(Serialize)]
struct Mappings<'a> {
    name: &'a str,
    count: u64,
    #[serde(flatten)]
    memory: Memory,
}

#[derive(Serialize)]
struct Heap<'a> {
    pid: Option<i32>,
    ts: u64,
    incomplete: bool,
    has_roots: bool,
    reachable_objects: u64,
    reachable_bytes: u64,
    classes: Vec<Class<'a>>,
}

#[derive(Serialize)]
struct Class<'a> {
    name: &'a str,
    count: u64,
    self_bytes: u64,
    retained_bytes: u64,
}

/// Whether a stated limit has merged or dropped rows.
#[derive(Serialize)]
struct Capped {
    names: bool,
    processes: u64,
}

pub fn write_json(out: &mut dyn Write, Report { snapshot, heaps }: &Report) -> io::Result<()> {
    let markers = snapshot.markers.slices.iter().map(|row| {
        let tally = row.slices.tally;
        Marker {
            source: &row.source,
            name: &row.name,
            count: tally.count,
            total_ns: tally.total_ns,
            max_ns: tally.max_ns,
            instants: row.slices.instants,
        }
    });
    let counters = snapshot.markers.counters.iter().map(|row| {
        let level = row.level;
        Counter {
            source: &row.source,
            name: &row.name,
            count: level.count,
            last: level.last,
            min: level.min,
            max: level.max,
        }
    });
    let mut rows: Vec<_> = snapshot.processes.iter().collect();
    rows.sort_by_key(|row| (row.pid, row.born));
    let heap_warnings = heaps.iter().flat_map(|heap| &heap.dump().warnings);
    let faults = snapshot.faults;
    let known = (snapshot.has_process_cpu, snapshot.traces_stalls());
    let document = Document {
        version: 1,
        start_ns: snapshot.start,
        duration_ns: snapshot.window_ns,
        events: events(snapshot),
        cpus: snapshot.cpus.iter().map(|row| cpu(row, snapshot)).collect(),
        latency: snapshot.stalls.iter().map(|row| latency(row, &rows)).collect(),
        faults: (faults.over_ns > 0).then_some(Faults { minor: faults.minor, major: faults.major }),
        markers: markers.collect(),
        unmatched_ends: snapshot.markers.unmatched_ends,
        counters: counters.collect(),
        processes: rows.iter().map(|row| process(row, known)).collect(),
        heaps: heaps.iter().map(heap).collect(),
        capped: Capped {
            names: snapshot.markers.overflowed,
            processes: snapshot.dropped_processes,
        },
        warnings: snapshot
            .notices
            .iter()
            .map(|notice| &notice.1)
            .chain(heap_warnings)
            .map(String::as_str)
            .collect(),
    };
    write_pretty(out, &document)
}

fn events(snapshot: &Snapshot) -> Events<'_> {
    Events {
        total: snapshot.event_count(),
        lost: snapshot.lost,
        lost_is_floor: snapshot.lost_is_floor,
        dropped_pairs: snapshot.dropped_pairs,
        bad_pages: snapshot.skipped.bad_pages,
        bad_records: snapshot.skipped.bad_records,
        unknown_packets: snapshot.skipped.unknown_packets,
        by_name: snapshot.events.iter().map(|row| (&*row.name, row.count)).collect(),
    }
}

fn cpu(CpuRow { cpu, load, waits, hardware, khz, .. }: &CpuRow, snapshot: &Snapshot) -> Cpu {
    Cpu {
        cpu: *cpu,
        events: load.events,
        lost: load.lost,
        context_switches: snapshot.traces("/sched_switch").then_some(load.switches),
        wakeups: snapshot.traces_wakeups().then_some(load.wakeups),
        busy_ns: (load.observed_ns > 0).then_some(load.busy_ns),
        observed_ns: load.observed_ns,
        khz: *khz,
        wait_p50_ns: waits.percentile(50),
        wait_p99_ns: waits.percentile(99),
        wait_max_ns: waits.percentile(100),
        counts: counts(*hardware),
    }
}

fn counts(
    Hardware { cycles, instructions, stall_cycles, l3_misses, l2_misses }: Hardware,
) -> Counts {
    Counts { cycles, instructions, stall_cycles, l3_misses, l2_misses }
}

fn latency<'a>(row: &'a StallRow, processes: &[&'a ProcessRow]) -> Latency<'a> {
    let (figures, timed) = (&row.figures, |ns| row.timed.then_some(ns));
    let victims = processes.iter().filter_map(|process| {
        let tally = process.activity.stalls_of(row.id)?;
        Some(Victim {
            pid: process.pid,
            name: &process.name,
            count: tally.count,
            total_ns: timed(tally.total_ns),
            max_ns: timed(tally.max_ns),
        })
    });
    let mut processes: Vec<_> = victims.collect();
    processes.sort_by_key(|victim| Reverse((victim.total_ns, victim.count)));
    let worst = figures.worst.iter().map(|it| Stall {
        ts: it.ts,
        ns: it.ns,
        tid: it.tid,
        comm: lossy(it.comm.bytes()),
    });
    Latency {
        source: row.source.name(),
        kind: &row.kind,
        count: figures.tally.count,
        total_ns: timed(figures.tally.total_ns),
        max_ns: timed(figures.tally.max_ns),
        p50_ns: figures.histogram.percentile(50),
        p99_ns: figures.histogram.percentile(99),
        processes,
        worst: worst.collect(),
    }
}

fn process(row: &ProcessRow, (has_cpu, has_stalls): (bool, bool)) -> Process<'_> {
    let work = |activity: &Activity| Work {
        cpu_ns: has_cpu.then_some(activity.cpu_ns),
        stall_ns: has_stalls.then_some(activity.stall_ns),
        counts: activity.hardware.cycles.map(|_| counts(activity.hardware)),
    };
    let mut threads: Vec<_> = row
        .threads
        .iter()
        .map(|it| Thread { tid: it.tid, name: &it.name, work: work(&it.activity) })
        .collect();
    threads.sort_by_key(|thread| thread.tid);
    let mappings = row.mappings.as_ref().map(|(_, smaps)| &smaps.mappings[..]);
    Process {
        pid: known_pid(row.pid),
        name: &row.name,
        ended: row.ended,
        work: work(&row.activity),
        memory: memory(row.memory),
        threads,
        categories: mappings.map(smaps::by_category).map(groups),
        mappings: mappings.map(smaps::by_name).map(groups),
    }
}

fn groups(groups: Vec<Group>) -> Vec<Mappings> {
    groups
        .into_iter()
        .map(|Group { name, count, usage }| Mappings { name, count, memory: memory(usage) })
        .collect()
}

fn memory(usage: Usage) -> Memory {
    Memory {
        size_kb: usage.size,
        rss_kb: usage.rss,
        pss_kb: usage.pss,
        private_dirty_kb: usage.private_dirty,
        shared_kb: usage.shared(),
        swap_kb: usage.swap,
    }
}

fn heap(analysis: &Analysis) -> Heap<'_> {
    let dump = analysis.dump();
    let classes = analysis.classes().iter().map(|it| Class {
        name: &it.name,
        count: it.count,
        self_bytes: it.self_bytes,
        retained_bytes: it.retained_bytes,
    });
    Heap {
        pid: known_pid(dump.pid),
        ts: dump.ts,
        incomplete: dump.incomplete,
        has_roots: dump.has_roots,
        reachable_objects: analysis.reachable_objects(),
        reachable_bytes: analysis.reachable_bytes(),
        classes: classes.collect(),
    }
}
