//! `report --json`. Scripts depend on these keys: they are only ever added to.
//!
//! This file gives the document its shape. The keys of each kind of row are in `columns`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Serialize, Serializer};

use super::leaks::LeakRows;
use super::objects::{Nesting, Object, with_list};
use super::{Report, write_pretty};
use crate::columns::processes::Task;
use crate::columns::stalls::{self, Kind};
use crate::columns::units::known_pid;
use crate::columns::{self, Columns};
use crate::event::Resource;
use crate::heap::Analysis;
use crate::model::{CounterRow, Snapshot, StallRow};
use crate::smaps::{self, Group};
use crate::subjects::power::{self, Power};
use crate::subjects::{self, kills::Kills};

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    start_ns: u64,
    duration_ns: u64,
    events: Events<'a>,
    hit: Option<Object<'a>>,
    gaps: Vec<Object<'a>>,
    cpus: Vec<Nesting<'a>>,
    latency: Vec<Nesting<'a>>,
    waits: Vec<Nesting<'a>>,
    faults: Option<Faults>,
    markers: Vec<Nesting<'a>>,
    unmatched_ends: u64,
    counters: Vec<Object<'a>>,
    resident: Vec<Object<'a>>,
    clocks: Vec<Object<'a>>,
    suspends: Option<Suspends<'a>>,
    processes: Processes<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<Object<'a>>>,
    cgroups: Vec<Object<'a>>,
    pressure: BTreeMap<&'static str, Object<'a>>,
    #[serde(flatten)]
    subjects: BTreeMap<&'static str, Vec<Nesting<'a>>>,
    heaps: Vec<Heap<'a>>,
    capped: Capped,
    warnings: Vec<&'a str>,
}

/// A list that may be long, whose objects are made as they are written.
struct Rows<'c, 'a, R>(&'c Columns<'a, R>, Vec<R>);

impl<R> Serialize for Rows<'_, '_, R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.1.iter().map(|row| Object::new(self.0, row)))
    }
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
struct Suspends<'a> {
    count: Option<u64>,
    total_ns: Option<u64>,
    reasons: Vec<Object<'a>>,
}

#[derive(Serialize)]
struct Faults {
    minor: u64,
    major: u64,
}

#[derive(Serialize)]
struct Process<'c, 'a> {
    #[serde(flatten)]
    figures: Object<'a>,
    memory: Object<'a>,
    threads: Rows<'c, 'a, Task<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    categories: Option<Rows<'c, 'a, Group<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mappings: Option<Rows<'c, 'a, Group<'a>>>,
}

#[derive(Serialize)]
struct Heap<'a> {
    pid: Option<i32>,
    ts: u64,
    incomplete: bool,
    has_roots: bool,
    reachable_objects: u64,
    reachable_bytes: u64,
    classes: Vec<Object<'a>>,
    leaks: LeakRows<'a>,
    leaks_doubt: Option<&'static str>,
}

/// Whether a stated limit has merged or dropped rows.
#[derive(Serialize)]
struct Capped {
    names: bool,
    processes: u64,
    kills: u64,
}

pub fn write_json(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let &Report { snapshot, heaps, group_by } = report;
    let groups = group_by.map(|by| columns::groups::groups_of(snapshot, by, |_| true));
    let pressure_columns = columns::pressure::resources(&snapshot.pressure);
    let faults = snapshot.faults;
    let markers = &snapshot.markers;
    let counter_columns = columns::markers::counters();
    let power = snapshot.rows::<Power>();
    let counters = |is_wanted: fn(&&CounterRow) -> bool| {
        let rows = markers.counters.iter().filter(is_wanted);
        Vec::from_iter(rows.map(|row| Object::new(&counter_columns, &row)))
    };
    let document = Document {
        version: 1,
        start_ns: snapshot.start,
        duration_ns: snapshot.window_ns,
        events: events(snapshot),
        hit: snapshot.hit.as_ref().map(|hit| Object::new(&columns::events::hit(), &hit)),
        gaps: Object::list(&columns::events::gaps(), &snapshot.gaps),
        cpus: cpus(snapshot),
        latency: latencies(snapshot, &snapshot.stalls),
        waits: latencies(snapshot, &snapshot.waits),
        faults: (faults.over_ns > 0).then_some(Faults { minor: faults.minor, major: faults.major }),
        markers: slices(snapshot),
        unmatched_ends: markers.unmatched_ends,
        counters: counters(|row| !row.is_resident() && !row.is_clock()),
        resident: counters(|row| row.is_resident()),
        clocks: counters(|row| row.is_clock()),
        suspends: (power.suspends.is_some() || !power.reasons.is_empty()).then(|| Suspends {
            count: power.suspends.map(|stays| stays.count),
            total_ns: power.suspends.map(|stays| stays.ns),
            reasons: Object::list(&power::columns::reasons(), &power.reasons),
        }),
        processes: Processes(snapshot),
        groups: groups.map(|all| Object::list(&columns::groups::groups(snapshot), all)),
        cgroups: Object::list(&columns::cgroups::cgroups(snapshot), &snapshot.cgroups),
        pressure: Resource::ALL.map(|it| (it.name(), Object::new(&pressure_columns, &it))).into(),
        subjects: subjects::ALL.iter().map(|it| (it.json_key, it.rows(snapshot))).collect(),
        heaps: heaps.iter().map(heap).collect(),
        capped: Capped {
            names: markers.overflowed || snapshot.has_merged_cgroups,
            processes: snapshot.dropped_processes,
            kills: snapshot.rows::<Kills>().unlisted(),
        },
        warnings: warnings(snapshot, heaps),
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

fn latencies<'a>(snapshot: &'a Snapshot, rows: &'a [StallRow]) -> Vec<Nesting<'a>> {
    let kind_columns = stalls::kinds(snapshot);
    let victim_columns = stalls::victims();
    let worst_columns = stalls::worst(snapshot.start);
    let latency = |row: &'a StallRow| {
        Nesting(
            Object::new(&kind_columns, &Kind::new(row)),
            vec![
                ("processes", Object::list(&victim_columns, stalls::victims_of(snapshot, row))),
                ("worst", Object::list(&worst_columns, &row.figures.worst)),
            ],
        )
    };
    rows.iter().map(latency).collect()
}

fn cpus(snapshot: &Snapshot) -> Vec<Nesting<'_>> {
    let (own_columns, idle_columns) =
        (columns::cpus::cpus(snapshot), power::columns::idle_states(snapshot));
    let cpu = |row| {
        let figures = Object::new(&own_columns, &row);
        let frequencies = Object::list(&columns::frequencies::steps(row), &row.frequencies);
        let idle_states = Object::list(&idle_columns, snapshot.rows::<Power>().idle_of(row.cpu));
        Nesting(figures, vec![("frequencies", frequencies), ("idle_states", idle_states)])
    };
    snapshot.cpus.iter().map(cpu).collect()
}

fn slices(snapshot: &Snapshot) -> Vec<Nesting<'_>> {
    let writer_columns = columns::markers::writers();
    with_list(columns::markers::slices(snapshot), &snapshot.markers.slices, "processes", |row| {
        Object::list(&writer_columns, &row.writers)
    })
}

/// The list of processes. Each row is built as it is written, because a row takes many times the
/// memory of its figures.
struct Processes<'a>(&'a Snapshot);

impl Serialize for Processes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let snapshot = self.0;
        let process_columns = columns::processes::processes(snapshot);
        let thread_columns = columns::processes::threads(snapshot);
        let usage_columns = columns::memory::usage();
        let group_columns = columns::memory::groups();

        let mut rows: Vec<_> = snapshot.processes.iter().collect();
        rows.sort_by_key(|row| (row.pid, row.born));
        serializer.collect_seq(rows.into_iter().map(|row| {
            let mut threads: Vec<_> = Task::threads_of(row).collect();
            threads.sort_by_key(|thread| thread.id);
            let mappings = row.mappings.as_ref().map(|(_, smaps)| &smaps.mappings[..]);
            Process {
                figures: Object::new(&process_columns, &Task::process(row)),
                memory: Object::new(&usage_columns, &row.memory),
                threads: Rows(&thread_columns, threads),
                categories: mappings.map(|all| Rows(&group_columns, smaps::by_category(all))),
                mappings: mappings.map(|all| Rows(&group_columns, smaps::by_name(all))),
            }
        }))
    }
}

fn heap(analysis: &Analysis) -> Heap<'_> {
    let dump = analysis.dump();
    Heap {
        pid: known_pid(dump.pid),
        ts: dump.ts,
        incomplete: dump.incomplete,
        has_roots: dump.has_roots,
        reachable_objects: analysis.reachable_objects(),
        reachable_bytes: analysis.reachable_bytes(),
        classes: Object::list(&columns::heap::classes(analysis), analysis.classes()),
        leaks: LeakRows(analysis),
        leaks_doubt: analysis.leaks().doubt,
    }
}

fn warnings<'a>(snapshot: &'a Snapshot, heaps: &'a [Analysis]) -> Vec<&'a str> {
    let notices = snapshot.notices.iter().map(|(_, text)| text);
    let of_heaps = heaps.iter().flat_map(|heap| &heap.dump().warnings);
    notices.chain(&snapshot.warnings).chain(of_heaps).map(String::as_str).collect()
}
