//! `report` for people. Long lists show their top, and `--json` has the rest.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::table::{TOP, write_table, write_top};
use super::{Report, leaks};
use crate::columns::groups::{self, GroupBy};
use crate::columns::processes::Task;
use crate::columns::stalls::Kind;
use crate::columns::units::{self, duration, known_pid};
use crate::columns::{self, Columns, Unit};
use crate::event::cgroup_path::{ROOT, short_path};
use crate::event::heap::ObjectIndex;
use crate::event::text::printable;
use crate::heap::{self, Analysis};
use crate::model::{ProcessRow, Snapshot};
use crate::smaps::{self, Group, Usage};
use crate::subjects;

const BIGGEST_OBJECTS: usize = 5;
const LONGEST_MARKER_NAME: usize = 120;

pub fn write_text(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let &Report { snapshot, heaps, group_by } = report;
    let has_mappings = snapshot.processes.iter().any(|process| process.mappings.is_some());
    if snapshot.start > 0 && (snapshot.window_ns > 0 || heaps.is_empty()) {
        summary(out, snapshot)?;
        gaps(out, snapshot)?;
        write_subjects(out, snapshot, true)?;
        pressure(out, snapshot)?;
        cpus(out, snapshot)?;
        frequencies(out, snapshot)?;
        waits(out, snapshot)?;
        stalls(out, snapshot)?;
        cgroups(out, snapshot)?;
        write_subjects(out, snapshot, false)?;
        markers(out, snapshot)?;
        counters(out, snapshot)?;
        processes(out, snapshot, group_by)?;
        running_threads(out, snapshot)?;
        waiting_threads(out, snapshot)?;
        events(out, snapshot)?;
    } else if heaps.is_empty() && !has_mappings {
        let unread = if snapshot.skipped.unknown_packets > 0 { " that tracetop reads" } else { "" };
        writeln!(out, "The source holds no events{unread}.")?;
    }
    for process in &snapshot.processes {
        mappings(out, process)?;
    }
    for (index, analysis) in heaps.iter().enumerate() {
        let title = format!("Heap{}", units::heap(analysis));
        let classes: Vec<_> = analysis.classes().iter().collect();
        write_top(out, &title, &columns::heap::classes(analysis), &classes)?;
        biggest_objects(out, analysis)?;
        heap_growth(out, analysis, &heaps[..index])?;
        leaks::write_text(out, analysis)?;
    }
    Ok(())
}

fn summary(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let machine = format!("{} {}", snapshot.system.host, snapshot.system.release);
    if !machine.trim().is_empty() {
        write!(out, "{}: ", printable(machine.trim()))?;
    }
    let mut length = duration(snapshot.window_ns);
    if snapshot.is_of_range {
        length += &format!(" from {}", units::offset(snapshot.start - snapshot.trace_start));
    }
    let floor = if snapshot.lost_is_floor { "at least " } else { "" };
    writeln!(out, "{length}, {} events, {floor}{} lost", snapshot.event_count(), snapshot.lost)?;
    if let Some(hit) = &snapshot.hit {
        let at = units::clock(hit.end.saturating_sub(snapshot.trace_start), 3);
        writeln!(out, "Recorded because {}, at {at}", printable(&units::hit(hit)))?;
    }
    let skipped = [
        (snapshot.skipped.bad_pages, "bad pages skipped"),
        (snapshot.skipped.bad_records, "unreadable events skipped"),
        (snapshot.skipped.unknown_packets, "packets of other kinds skipped"),
        (snapshot.dropped_pairs, "begin/end pairs dropped, as a loss may have broken them"),
        (snapshot.markers.unmatched_ends, "marker ends had no beginning"),
        (snapshot.dropped_processes, "ended processes are past the limit and not listed"),
    ];
    for (count, what) in skipped {
        if count > 0 {
            writeln!(out, "{count} {what}")?;
        }
    }
    Ok(())
}

fn gaps(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let longest = snapshot.gaps.iter().max_by_key(|gap| gap.end.saturating_sub(gap.start));
    let Some(longest) = longest else { return Ok(()) };
    let length = duration(longest.end.saturating_sub(longest.start));
    let place = longest.cpu.map_or("every CPU".into(), |cpu| format!("CPU {cpu}"));
    let from = units::clock(longest.start.saturating_sub(snapshot.trace_start), 3);
    writeln!(
        out,
        "Gaps in the trace: {}, the longest {length} on {place} from {from} ({})",
        snapshot.gaps.len(),
        longest.reason.name()
    )?;
    if snapshot.unseen_ns > 0 {
        let share = units::percent(snapshot.unseen_ns as f64 / snapshot.window_ns as f64);
        writeln!(
            out,
            "They hide events for {share} of the time, so counts, rates and sums are too low"
        )?;
    }
    Ok(())
}

fn cpus(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let rows: Vec<_> = snapshot.cpus.iter().collect();
    write_table(out, "CPUs", &columns::cpus::cpus(snapshot), &rows)?;
    if let Some(footnote) = columns::cpus::footnote(snapshot) {
        writeln!(out, "  {footnote}")?;
    }
    Ok(())
}

fn write_subjects(out: &mut dyn Write, snapshot: &Snapshot, leading: bool) -> io::Result<()> {
    let mut chosen = subjects::ALL.iter().filter(|subject| subject.leads_report == leading);
    chosen.try_for_each(|subject| (subject.write_text)(out, snapshot))
}

fn pressure(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let shares = columns::pressure::shares(&snapshot.pressure);
    if !shares.is_empty() {
        let words = Vec::from_iter(shares.into_iter().map(|(_, words)| words));
        writeln!(out, "\nPressure: {}", words.join(", "))?;
    }
    Ok(())
}

/// The top of a tree may be all one branch, so this is a list, and says where each one is.
fn cgroups(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let mut rows = Vec::from_iter(snapshot.cgroups.iter().filter(|row| row.path != ROOT));
    rows.sort_by_key(|row| {
        let counts = row.counted.counts;
        Reverse((
            row.oom_kills,
            counts.throttled_ns.unwrap_or(0),
            row.states.waited_ns(),
            counts.cpu_ns,
        ))
    });
    let mut columns = columns::cgroups::cgroups(snapshot);
    columns.redefine("cgroup", Unit::Text, |row| short_path(&row.path));
    columns.remove(&["procs"]);
    write_top(out, "Cgroups", &columns, &rows)
}

fn frequencies(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let rows = Vec::from_iter(columns::frequencies::clusters_of(snapshot));
    write_top(out, "Frequencies", &columns::frequencies::clusters(), &rows)?;
    let limits = Vec::from_iter(snapshot.markers.counters.iter().filter(|row| row.is_thermal()));
    write_top(out, "Heat and limits", &columns::markers::levels(), &limits)
}

fn waits(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let rows: Vec<_> = snapshot.waits.iter().map(Kind::new).collect();
    let mut columns = columns::stalls::kinds(snapshot);
    columns.remove(&["source"]);
    write_table(out, "Waits", &columns, &rows)
}

fn stalls(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let rows: Vec<_> = snapshot.stalls.iter().map(Kind::new).collect();
    write_table(out, "Memory stalls", &columns::stalls::kinds(snapshot), &rows)?;
    if snapshot.stalls.iter().any(|row| !row.timed) {
        writeln!(out, "  This kernel's mm_event counts jiffies; give --hz for its times.")?;
    }
    let faults = snapshot.faults;
    if faults.over_ns > 0 {
        writeln!(out, "\nFaults: {} minor, {} major", faults.minor, faults.major)?;
    }
    Ok(())
}

fn markers(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let mut rows: Vec<_> =
        snapshot.markers.slices.iter().filter(|row| row.slices.tally.count > 0).collect();
    rows.sort_by_key(|row| Reverse(row.slices.tally.total_ns));
    let mut columns = columns::markers::slices(snapshot);
    columns.redefine("name", Unit::Text, |row| {
        row.name.chars().take(LONGEST_MARKER_NAME).collect::<String>()
    });
    write_top(out, "Markers", &columns, &rows)
}

fn counters(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let mut rows = Vec::from_iter(&snapshot.markers.counters);
    rows.retain(|row| !row.is_thermal() && !row.is_resident() && !row.is_clock());
    rows.sort_by_key(|row| Reverse((row.is_about_gpu(), row.level.map(|it| it.count))));
    write_top(out, "Counters", &columns::markers::counters(), &rows)
}

fn processes(
    out: &mut dyn Write,
    snapshot: &Snapshot,
    group_by: Option<GroupBy>,
) -> io::Result<()> {
    // A process is not listed merely because it has a thread.
    let has_figures = |process: &ProcessRow| {
        let has_waited = process.activity.states.waited_ns() > 0;
        !process.activity.is_idle() || has_waited || process.memory != Usage::default()
    };
    let order =
        |it: &ProcessRow| (Reverse((it.activity.cpu_ns, it.memory.pss, it.memory.rss)), it.pid);
    if let Some(by) = group_by {
        let mut rows = groups::groups_of(snapshot, by, has_figures);
        rows.sort_by_key(|group| order(&group.sum));
        let mut columns = groups::groups(snapshot);
        columns.remove(&["longest wait"]);
        write_top(out, &format!("Processes by {}", by.word()), &columns, &rows)?;
    } else {
        let mut rows = Vec::from_iter(
            snapshot.processes.iter().filter(|it| has_figures(it)).map(Task::process),
        );
        rows.sort_by_key(|task| order(task.process));
        let mut columns = columns::processes::processes(snapshot);
        columns.remove(&["longest wait"]);
        write_top(out, "Processes", &columns, &rows)?;
    }
    let has_stalled = snapshot.processes.iter().any(|process| process.activity.stall_ns > 0);
    if has_stalled && !snapshot.times_faults() {
        writeln!(
            out,
            "  Faults were not timed, so `stalled` is only reclaim and compaction; add --faults."
        )?;
    }
    Ok(())
}

/// A process with only one thread is skipped, because the table of processes already has its row.
fn running_threads(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let with_several = snapshot.processes.iter().filter(|process| process.threads.len() > 1);
    let mut rows = Vec::from_iter(with_several.flat_map(Task::threads_of));
    rows.retain(|thread| thread.activity.cpu_ns > 0);
    rows.sort_by_key(|thread| (Reverse(thread.activity.cpu_ns), thread.id));
    write_top(out, "Threads that ran most", &columns::processes::threads(snapshot), &rows)
}

fn waiting_threads(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let threads = snapshot.processes.iter().flat_map(Task::threads_of);
    let mut rows: Vec<_> =
        threads.filter(|thread| thread.activity.states.waited_ns() > 0).collect();
    rows.sort_by_key(|thread| (Reverse(thread.activity.states.waited_ns()), thread.id));
    write_top(out, "Threads that waited most", &columns::processes::threads(snapshot), &rows)
}

fn events(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let mut rows = columns::events::counts_of(snapshot);
    rows.sort_by_key(|row| Reverse(row.count));
    write_table(out, "Events", &columns::events::rates(snapshot), &rows)
}

fn mappings(out: &mut dyn Write, process: &ProcessRow) -> io::Result<()> {
    let Some((_, smaps)) = &process.mappings else { return Ok(()) };
    // Plain numbers of kB can be checked against smaps itself.
    let mut columns = columns::memory::groups();
    if Usage::total(&smaps.mappings).has_hugetlb() {
        columns::memory::add_hugetlb(&mut columns, |group| Some(&group.usage));
    }
    for heading in columns.headings_mut().filter(|heading| heading.unit == Unit::Kilobytes) {
        heading.unit = Unit::Count;
    }
    let whose =
        known_pid(process.pid).map_or(String::new(), |pid| format!(" of {}-{pid}", process.name));

    let mut categories = smaps::by_category(&smaps.mappings);
    let count = categories.iter().map(|category| category.count).sum();
    categories.push(Group { name: "total", count, usage: Usage::total(&smaps.mappings) });
    write_table(out, &format!("Memory{whose} by category, in kB"), &columns, &categories)?;

    let names = smaps::by_name(&smaps.mappings);
    write_top(out, &format!("Memory{whose} by mapping, in kB"), &columns, &names)
}

fn biggest_objects(out: &mut dyn Write, analysis: &Analysis) -> io::Result<()> {
    let mut columns = Columns::<ObjectIndex>::default();
    columns.add("retained", Unit::Bytes, |&object| analysis.object(object).retained_bytes);
    columns.add("object", Unit::Text, |&object| {
        let summary = analysis.object(object);
        format!("{}@{:x}", summary.class_name, summary.id)
    });
    columns.add("held by", Unit::Text, |&object| {
        let path = analysis.path(object)?;
        let last_step = path.steps(0).next_back()?;
        Some(last_step.via.to_string())
    });
    let roots = analysis.children(None);
    write_table(out, "Biggest objects", &columns, &roots[..roots.len().min(BIGGEST_OBJECTS)])
}

fn heap_growth(out: &mut dyn Write, analysis: &Analysis, earlier: &[Analysis]) -> io::Result<()> {
    let is_same_process = |before: &&Analysis| before.dump().pid == analysis.dump().pid;
    let Some(before) = earlier.iter().rfind(is_same_process) else { return Ok(()) };
    let growth = heap::growth(before, analysis);
    let rows: Vec<_> = growth.iter().take(TOP).collect();
    write_table(out, "Growth since the dump before", &columns::heap::growth(), &rows)
}
