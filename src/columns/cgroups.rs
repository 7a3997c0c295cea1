//! The columns of cgroups.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::Output::{Dashboard, Text};
use super::{Columns, Unit, Value};
use crate::event::Resource;
use crate::event::cgroup_path::{cgroup_name, lineage};
use crate::model::{CgroupRow, Snapshot};

pub fn cgroups(snapshot: &Snapshot) -> Columns<'_, &CgroupRow> {
    let mut columns = Columns::<&CgroupRow>::default();
    columns.add_json("path", Unit::Path, |row| &*row.path);
    columns
        .add("cgroup", Unit::Text, |row| cgroup_name(&row.path))
        .json("name")
        .width(22)
        .stretch(1)
        .last_in_text()
        .help("Its unit, short container id or pod. Its figures include the cgroups beneath it.");
    columns.add("procs", Unit::Count, |row| row.process_count).json("processes").rank(6);
    add_times(&mut columns, snapshot);
    add_limits(&mut columns);
    add_pressure(&mut columns);
    let traces_kills = snapshot.traces_kills();
    columns
        .add("kills", Unit::Lost, move |row| {
            (traces_kills || row.has_kill_counter).then_some(row.oom_kills)
        })
        .json("oom_kills")
        .metric("cgroup_oom_kills_total")
        .rank(2)
        .help("Processes that the OOM killer, systemd-oomd or earlyoom ended.");
    columns
}

fn add_times<'a>(columns: &mut Columns<'a, &'a CgroupRow>, snapshot: &'a Snapshot) {
    let has_states = snapshot.has_thread_states();
    let cpu_ns = move |row: &&CgroupRow| match has_states {
        true => Some(row.states.running_ns),
        false => row.counted.counts.cpu_ns,
    };
    let load = move |row: &&CgroupRow| match has_states {
        true => Some(snapshot.per_second(row.states.running_ns)? / 1e9),
        false => row.counted.share(row.counted.counts.cpu_ns),
    };
    columns
        .add("cpu", Unit::Time, cpu_ns)
        .only_in(Text)
        .json("cpu_ns")
        .metric("cgroup_cpu_seconds_total")
        .help("Time spent running.");
    columns
        .add("cpu", Unit::Load, load)
        .only_in(Dashboard)
        .help("Time spent running. 100% is one CPU.");
    columns
        .add("runnable", Unit::Time, move |row| has_states.then_some(row.states.runnable_ns))
        .json("runnable_ns")
        .metric("cgroup_runnable_seconds_total")
        .rank(1)
        .help("Time that its threads spent waiting for a CPU, throttled or not.");
    columns
        .add("blocked", Unit::Time, move |row| has_states.then_some(row.states.blocked_ns))
        .json("blocked_ns")
        .metric("cgroup_blocked_seconds_total")
        .rank(3)
        .help("Time that its threads spent in uninterruptible sleep (state D).");
    let has_stalls = snapshot.traces_stalls();
    columns
        .add("stall", Unit::Stall, move |row| has_stalls.then(|| row.stall_ns()))
        .text_title("stalled")
        .json("stall_ns")
        .metric("cgroup_memory_stall_seconds_total")
        .rank(4)
        .help("Time in reclaim and compaction, and in faults while those are timed. A wait at memory.high is blocked time.");
}

fn add_limits<'a>(columns: &mut Columns<'a, &'a CgroupRow>) {
    let throttled = |row: &&CgroupRow| match row.counted.counts.throttled_ns {
        Some(0) if row.levels.quota_millicpus.is_none() => Value::NoSamples,
        ns => ns.into(),
    };
    columns
        .add("throttled", Unit::Stall, throttled)
        .json("throttled_ns")
        .metric("cgroup_throttled_seconds_total")
        .help(
            "Time that its own CPU quota held it back, summed over CPUs, as the kernel counts it.",
        );
    columns
        .add("quota", Unit::Share, |row| Some(row.levels.quota_millicpus? as f64 / 1000.0))
        .json("quota_cpus")
        .rank(7)
        .help("The CPU time that it is allowed. 100% is one CPU.");
    columns
        .add("memory", Unit::Bytes, |row| row.levels.memory_bytes)
        .json("memory_bytes")
        .metric("cgroup_memory_bytes")
        .rank(2)
        .help("The memory charged to it, with its page cache.");
    columns
        .add("limit", Unit::Bytes, |row| row.levels.memory_limit_bytes)
        .json("memory_limit_bytes")
        .metric("cgroup_memory_limit_bytes")
        .rank(5)
        .help("The lower of memory.max and memory.high.");
    let fullness = |row: &&CgroupRow| {
        let limit = row.levels.memory_limit_bytes.filter(|&bytes| bytes > 0)?;
        Some(row.levels.memory_bytes? as f64 / limit as f64)
    };
    columns
        .add("full", Unit::Load, fullness)
        .only_in(Dashboard)
        .rank(1)
        .help("Its memory against its limit.");
}

fn add_pressure<'a>(columns: &mut Columns<'a, &'a CgroupRow>) {
    for (resource, title, key) in [
        (Resource::Cpu, "psi cpu", "cpu_pressure_ns"),
        (Resource::Memory, "psi mem", "memory_pressure_ns"),
        (Resource::Io, "psi io", "io_pressure_ns"),
    ] {
        let ns = move |row: &&CgroupRow| row.counted.counts.pressure.some_ns(resource);
        columns.add_json(key, Unit::Time, ns);
        columns
            .add(title, Unit::Load, move |row| row.counted.share(ns(row)))
            .rank(8)
            .help("Pressure: the share of the time in which some task of it was stalled for this.");
    }
}

/// How many ancestors the cgroup has.
pub fn depth(row: &CgroupRow) -> usize {
    lineage(&row.path).count() - 1
}

/// Sorts the cgroups so that each comes after its parent. Among siblings, the one that ran and
/// waited most comes first.
pub fn in_tree_order(rows: &[CgroupRow]) -> Vec<&CgroupRow> {
    let active_ns = |row: &CgroupRow| {
        let states = &row.states;
        let traced = [states.running_ns, states.runnable_ns, states.blocked_ns];
        traced.into_iter().fold(0, u64::saturating_add).max(row.counted.counts.cpu_ns.unwrap_or(0))
    };
    let by_path = FxHashMap::from_iter(rows.iter().map(|row| (&*row.path, active_ns(row))));
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_cached_key(|&row| {
        Vec::from_iter(lineage(&row.path).map(|path| (Reverse(by_path.get(path)), path)))
    });
    rows
}

/// The cgroup's name, indented by its depth.
pub fn name_in_tree(row: &CgroupRow) -> String {
    " ".repeat(depth(row)) + &cgroup_name(&row.path)
}
