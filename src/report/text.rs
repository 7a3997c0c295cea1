//! `report` for people. Long lists show their top, and `--json` has the rest.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::units::{
    self, byte_change, bytes, clock, count, duration, kb, known_pid, number, or_unknown, percent,
};
use super::{Report, Table};
use crate::event::text::{lossy, printable};
use crate::heap::{self, Analysis};
use crate::model::{ProcessRow, Snapshot, per_second};
use crate::smaps::{self, Group, Usage};

const TOP: usize = 15;

pub fn write_text(out: &mut dyn Write, Report { snapshot, heaps }: &Report) -> io::Result<()> {
    if snapshot.start > 0 && (snapshot.window_ns > 0 || heaps.is_empty()) {
        summary(out, snapshot)?;
        cpus(out, snapshot)?;
        stalls(out, snapshot)?;
        markers(out, snapshot)?;
        processes(out, snapshot)?;
        events(out, snapshot)?;
    } else if heaps.is_empty()
        && snapshot.processes.iter().all(|process| process.mappings.is_none())
    {
        writeln!(out, "The source holds no events.")?;
    }
    snapshot.processes.iter().try_for_each(|process| mappings(out, process))?;
    (0..heaps.len()).try_for_each(|index| managed_heap(out, &heaps[index], &heaps[..index]))
}

fn top_of(title: &str, shown: usize, all: usize) -> String {
    if all > shown { format!("{title} (top {shown} of {all})") } else { title.into() }
}

fn summary(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let machine = format!("{} {}", snapshot.system.host, snapshot.system.release);
    let machine = if machine.trim().is_empty() {
        String::new()
    } else {
        format!("{}: ", printable(machine.trim()))
    };
    let (length, events) = (duration(snapshot.window_ns), snapshot.event_count());
    let floor = if snapshot.lost_is_floor { "at least " } else { "" };
    writeln!(out, "{machine}{length}, {events} events, {floor}{} lost", snapshot.lost)?;
    let skipped = [
        (snapshot.skipped.bad_pages, "bad pages skipped"),
        (snapshot.skipped.bad_records, "unreadable events skipped"),
        (snapshot.skipped.unknown_packets, "packets of other kinds skipped"),
        (snapshot.dropped_pairs, "begin/end pairs dropped, as a loss may have broken them"),
        (snapshot.markers.unmatched_ends, "marker ends had no beginning"),
        (snapshot.dropped_processes, "ended processes are past the limit and not listed"),
    ];
    skipped
        .iter()
        .filter(|line| line.0 > 0)
        .try_for_each(|(count, what)| writeln!(out, "{count} {what}"))
}

fn cpus(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let mut table = Table::new(
        "cpu,busy,switches,wakeups,wait p50,p99,max,GHz,IPC,mem stall,L3 miss,events,lost",
    );
    let if_traced =
        |traced: bool, count: u64| or_unknown(traced.then_some(count), |count| count.to_string());
    for row in &snapshot.cpus {
        let [p50, p99, max] =
            [50, 99, 100].map(|percent| or_unknown(row.waits.percentile(percent), duration));
        table.row([
            row.cpu.to_string(),
            or_unknown(row.load.busy_share(), percent),
            if_traced(snapshot.traces("/sched_switch"), row.load.switches),
            if_traced(snapshot.traces_wakeups(), row.load.wakeups),
            p50,
            p99,
            max,
            or_unknown(row.khz, units::gigahertz),
            or_unknown(row.hardware.ipc(), units::ratio),
            or_unknown(row.hardware.stall_share(), percent),
            or_unknown(row.hardware.l3_misses, count),
            row.load.events.to_string(),
            row.load.lost.to_string(),
        ]);
    }
    table.write(out, "CPUs")
}

fn stalls(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let mut table =
        Table::new("<kind,<source,count,/s,total,mean,p50,p99,max,<suffered most,<worst");
    for row in &snapshot.stalls {
        let (tally, time) =
            (row.figures.tally, |ns: Option<u64>| or_unknown(ns.filter(|_| row.timed), duration));
        let victims = snapshot
            .processes
            .iter()
            .filter_map(|process| Some((process, process.activity.stalls_of(row.id)?)));
        let victim =
            victims.max_by_key(|(process, tally)| (tally.total_ns, tally.count, process.pid));
        table.row([
            row.kind.clone(),
            row.source.name().into(),
            tally.count.to_string(),
            or_unknown(per_second(tally.count, row.watched_ns), number),
            time(Some(tally.total_ns)),
            time(tally.mean_ns()),
            time(row.figures.histogram.percentile(50)),
            time(row.figures.histogram.percentile(99)),
            time(Some(tally.max_ns)),
            or_unknown(victim, |(process, _)| format!("{}-{}", process.name, process.pid)),
            or_unknown(row.figures.worst.first(), |worst| {
                format!(
                    "{}-{} at {}",
                    lossy(worst.comm.bytes()),
                    worst.tid,
                    clock(worst.ts - snapshot.start, 3)
                )
            }),
        ]);
    }
    table.write(out, "Memory stalls")?;
    if snapshot.stalls.iter().any(|row| !row.timed) {
        writeln!(out, "  This kernel's mm_event counts jiffies; give --hz for its times.")?;
    }
    if snapshot.faults.over_ns > 0 {
        writeln!(
            out,
            "\nFaults: {} minor, {} major",
            snapshot.faults.minor, snapshot.faults.major
        )?;
    }
    Ok(())
}

fn markers(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let mut rows: Vec<_> =
        snapshot.markers.slices.iter().filter(|row| row.slices.tally.count > 0).collect();
    rows.sort_by_key(|row| Reverse(row.slices.tally.total_ns));
    let mut table = Table::new("count,total,mean,max,<source,<name");
    for row in rows.iter().take(TOP) {
        let tally = row.slices.tally;
        let [total, mean, max] =
            [tally.total_ns, tally.mean_ns().unwrap_or(0), tally.max_ns].map(duration);
        table.row([
            tally.count.to_string(),
            total,
            mean,
            max,
            row.source.to_string(),
            row.name.chars().take(120).collect(),
        ]);
    }
    table.write(out, &top_of("Markers", TOP, rows.len()))?;

    let mut rows: Vec<_> = snapshot.markers.counters.iter().collect();
    rows.sort_by_key(|row| Reverse((row.is_about_gpu(), row.level.count)));
    let mut table = Table::new("count,last,min,max,<source,<name");
    for row in rows.iter().take(TOP) {
        let [last, min, max] =
            [row.level.last, row.level.min, row.level.max].map(|value| units::level(row, value));
        table.row([
            row.level.count.to_string(),
            last,
            min,
            max,
            row.source.to_string(),
            row.name.to_string(),
        ]);
    }
    table.write(out, &top_of("Counters", TOP, rows.len()))
}

fn processes(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let mut rows: Vec<_> = snapshot.processes.iter().collect();
    rows.sort_by_key(|row| {
        (Reverse((row.activity.cpu_ns, row.memory.pss, row.memory.rss)), row.pid)
    });
    let mut table = Table::new("pid,cpu,stalled,RSS,PSS,dirty,swap,<name");
    for ProcessRow { pid, name, activity, memory, .. } in rows.iter().take(TOP) {
        let cpu = or_unknown(snapshot.has_process_cpu.then_some(activity.cpu_ns), duration);
        let stalled = or_unknown(snapshot.traces_stalls().then_some(activity.stall_ns), duration);
        let [rss, pss, dirty, swap] =
            [memory.rss, memory.pss, memory.private_dirty, memory.swap].map(kb);
        table.row([
            or_unknown(known_pid(*pid), |pid| pid.to_string()),
            cpu,
            stalled,
            rss,
            pss,
            dirty,
            swap,
            name.clone(),
        ]);
    }
    table.write(out, &top_of("Processes", TOP, rows.len()))
}

fn events(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let mut rows: Vec<_> = snapshot.events.iter().collect();
    rows.sort_by_key(|row| Reverse(row.count));
    let mut table = Table::new("count,/s,<event");
    for row in rows {
        table.row([
            row.count.to_string(),
            or_unknown(snapshot.per_second(row.count), number),
            row.name.clone(),
        ]);
    }
    table.write(out, "Events")
}

fn mappings(out: &mut dyn Write, process: &ProcessRow) -> io::Result<()> {
    let Some((_, smaps)) = &process.mappings else { return Ok(()) };
    let mut write = |title: &str, groups: &[Group]| {
        let mut table = Table::new("count,size,RSS,PSS,dirty,shared,swap,<name");
        for Group { name, count, usage } in groups {
            let figures =
                [usage.size, usage.rss, usage.pss, usage.private_dirty, usage.shared(), usage.swap];
            let [size, rss, pss, dirty, shared, swap] =
                figures.map(|kb| or_unknown(kb, |kb| kb.to_string()));
            table.row([count.to_string(), size, rss, pss, dirty, shared, swap, (*name).into()]);
        }
        table.write(out, title)
    };
    let (mut categories, names) =
        (smaps::by_category(&smaps.mappings), smaps::by_name(&smaps.mappings));
    let count = categories.iter().map(|category| category.count).sum();
    categories.push(Group { name: "total", count, usage: Usage::total(&smaps.mappings) });
    let whose =
        known_pid(process.pid).map_or(String::new(), |pid| format!(" of {}-{pid}", process.name));
    write(&format!("Memory{whose} by category, in kB"), &categories)?;
    write(
        &top_of(&format!("Memory{whose} by mapping, in kB"), TOP, names.len()),
        &names[..names.len().min(TOP)],
    )
}

fn managed_heap(out: &mut dyn Write, analysis: &Analysis, earlier: &[Analysis]) -> io::Result<()> {
    let mut table = Table::new("count,own,retained,<class");
    for class in analysis.classes().iter().take(TOP) {
        table.row([
            class.count.to_string(),
            bytes(class.self_bytes),
            bytes(class.retained_bytes),
            class.name.clone(),
        ]);
    }
    table.write(
        out,
        &top_of(&format!("Heap{}", units::heap(analysis)), TOP, analysis.classes().len()),
    )?;

    let mut table = Table::new("retained,<object,<held by");
    for &object in analysis.children(None).iter().take(5) {
        let summary = analysis.object(object);
        let holder = or_unknown(analysis.path(object), |path| {
            or_unknown(path.steps(0).next_back(), |step| step.via.to_string())
        });
        table.row([
            bytes(summary.retained_bytes),
            format!("{}@{:x}", summary.class_name, summary.id),
            holder,
        ]);
    }
    table.write(out, "Biggest objects")?;

    let mut table = Table::new("count,own,retained,<class");
    let before = earlier.iter().rfind(|before| before.dump().pid == analysis.dump().pid);
    for class in before.iter().flat_map(|before| heap::growth(before, analysis)).take(TOP) {
        table.row([
            format!("{:+}", class.count),
            byte_change(class.self_bytes),
            byte_change(class.retained_bytes),
            class.name,
        ]);
    }
    table.write(out, "Growth since the dump before")
}
