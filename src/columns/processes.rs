//! The columns of processes and threads.

use super::Output::{Dashboard, Text};
use super::{Columns, Unit, Value, hardware, memory, units};
use crate::event::cgroup_path::cgroup_name;
use crate::model::{Activity, ProcessRow, Snapshot, StateTimes};
use crate::smaps::Usage;

/// A process, or one of its threads.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub process: &'a ProcessRow,
    pub is_thread: bool,
    /// The pid, or a thread's tid.
    pub id: i32,
    /// Together with `id`, this distinguishes the task from others that had the same id.
    pub born: u64,
    pub name: &'a str,
    pub has_ended: bool,
    pub activity: &'a Activity,
    /// `None` for a thread, which has no memory of its own.
    pub memory: Option<&'a Usage>,
}

impl<'a> Task<'a> {
    pub fn process(process: &'a ProcessRow) -> Self {
        Self {
            process,
            is_thread: false,
            id: process.pid,
            born: process.born,
            name: &process.name,
            has_ended: process.ended,
            activity: &process.activity,
            memory: Some(&process.memory),
        }
    }

    pub fn threads_of(process: &'a ProcessRow) -> impl Iterator<Item = Self> {
        process.threads.iter().map(move |thread| Self {
            process,
            is_thread: true,
            id: thread.tid,
            born: thread.born,
            name: &thread.name,
            has_ended: thread.ended,
            activity: &thread.activity,
            memory: None,
        })
    }

    /// The process, unless this is a thread or it has ended.
    pub fn living_process(&self) -> Option<&'a ProcessRow> {
        (!self.is_thread && !self.has_ended).then_some(self.process)
    }
}

/// For a list of processes, in which threads may follow their process.
pub fn processes(snapshot: &Snapshot) -> Columns<'_, Task<'_>> {
    let mut columns = Columns::<Task>::default();
    columns.add("pid", Unit::Id, |task| Value::id(units::known_pid(task.id))).json("pid").rank(1);
    columns
        .add("name", Unit::Text, |task| {
            if task.is_thread {
                Value::from(format!("└ {}", task.name))
            } else {
                task.name.into()
            }
        })
        .json("name")
        .width(14)
        .stretch(3)
        .last_in_text();
    columns.add_json("ended", Unit::Text, |task| task.has_ended);
    add_figures(&mut columns, snapshot);
    columns.add_json("ppid", Unit::Id, |task| Value::id(task.process.ppid));
    columns.add_json("cgroup", Unit::Path, |task| task.process.cgroup.as_deref());
    let cgroup =
        |task: &Task| task.process.cgroup.as_deref().filter(|_| !task.is_thread).map(cgroup_name);
    columns.add("cgroup", Unit::Text, cgroup).only_in(Dashboard).width(12).rank(14);
    columns
        .add("command", Unit::Text, |task| {
            task.process.cmdline.as_deref().filter(|_| !task.is_thread)
        })
        .only_in(Dashboard)
        .json("cmdline")
        .width(24)
        .stretch(6)
        .rank(10)
        .help("Its command line. The filter searches it even where there is no room to show it.");
    columns
}

/// A row that has the figures of a process.
pub trait AsTask {
    fn task(&self) -> Task<'_>;
}

impl AsTask for Task<'_> {
    fn task(&self) -> Task<'_> {
        *self
    }
}

/// Adds the columns that a process and a group of processes both have.
pub fn add_figures<'a, R: AsTask + 'a>(columns: &mut Columns<'a, R>, snapshot: &'a Snapshot) {
    add_times(columns, snapshot);
    memory::add_usage(columns, move |row| row.task().memory);
    columns.remove(&["swap PSS"]);
    columns.remove(&["size", "shared"]);
    // Many traces have no PSS, and then RSS is the figure to keep.
    columns.titled("RSS").rank(6);
    // JSON has all six sizes, in an object of their own.
    for title in ["RSS", "PSS", "dirty", "swap"] {
        columns.titled(title).json_key = None;
    }
    if snapshot.processes.iter().any(|process| process.memory.has_hugetlb()) {
        memory::add_hugetlb(columns, move |row| row.task().memory);
        columns.titled("huge").rank(10);
    }
    columns
        .add("growth", Unit::ByteRate, move |row| {
            Some(row.task().living_process()?.growth_kb_per_second? * 1024.0)
        })
        .rank(4)
        .help(memory::GROWTH_HELP);
    columns
        .add("threads", Unit::Count, move |row| {
            Some(u64::from(row.task().living_process()?.thread_count))
        })
        .rank(11);
    add_hardware(columns);
}

/// For a list of threads alone.
pub fn threads(snapshot: &Snapshot) -> Columns<'_, Task<'_>> {
    let mut columns = Columns::<Task>::default();
    columns.add("tid", Unit::Id, |task| i64::from(task.id)).json("tid");
    columns
        .add("thread", Unit::Text, |task| task.name)
        .json("name")
        .width(14)
        .stretch(3)
        .last_in_text();
    columns.add("pid", Unit::Id, |task| Value::id(units::known_pid(task.process.pid))).rank(1);
    add_times(&mut columns, snapshot);
    add_hardware(&mut columns);
    columns
}

fn add_times<'a, R: AsTask + 'a>(columns: &mut Columns<'a, R>, snapshot: &'a Snapshot) {
    // Without the trace, /proc gives CPU time only for whole processes, and not for threads.
    let has_thread_cpu = snapshot.has_thread_states();
    let cpu_ns = move |row: &R| {
        let is_known = if row.task().is_thread { has_thread_cpu } else { snapshot.has_process_cpu };
        is_known.then_some(row.task().activity.cpu_ns)
    };
    let window_ns = Some(snapshot.window_ns).filter(|&ns| ns > 0);
    columns.add("cpu", Unit::Time, cpu_ns).only_in(Text).json("cpu_ns");
    columns
        .add("cpu", Unit::Load, move |row| Some(cpu_ns(row)? as f64 / window_ns? as f64))
        .only_in(Dashboard)
        .help("Time spent running. 100% is one CPU.");

    add_states(columns, snapshot);

    let (has_stalls, times_faults) = (snapshot.traces_stalls(), snapshot.times_faults());
    // With faults untimed, a 0 would read as "it never waited for memory".
    let stall_ns = move |row: &R| {
        Some(row.task().activity.stall_ns).filter(|&ns| times_faults || (has_stalls && ns > 0))
    };
    columns
        .add("stall", Unit::Stall, stall_ns)
        .text_title("stalled")
        .json("stall_ns")
        .rank(5)
        .help(
            "Time in faults, reclaim or compaction, counted once. Faults are timed only while \
             the Stalls view is open, or with --faults.",
        );
}

fn add_states<'a, R: AsTask + 'a>(columns: &mut Columns<'a, R>, snapshot: &'a Snapshot) {
    let has_states = snapshot.has_thread_states();
    let states = move |row: &R| has_states.then_some(row.task().activity.states);
    // Where most of the time was not seen, a 0 would read as "it never waited".
    let seen = |ns: u64, times: StateTimes| match ns {
        0 if times.is_mostly_unknown() => Value::NoSamples,
        _ => ns.into(),
    };
    columns
        .add("runnable", Unit::Time, move |row| states(row).map(|it| seen(it.runnable_ns, it)))
        .json("runnable_ns")
        .rank(1)
        .help(
            "Time spent ready to run, waiting for a CPU. A process's is the sum of its threads'.",
        );
    columns
        .add("blocked", Unit::Time, move |row| states(row).map(|it| seen(it.blocked_ns, it)))
        .json("blocked_ns")
        .rank(1)
        .help("Time in uninterruptible sleep (state D), usually for a disk or a kernel lock.");
    columns.add_json("sleeping_ns", Unit::Time, move |row| Some(states(row)?.sleeping_ns));
    columns.add_json("stopped_ns", Unit::Time, move |row| Some(states(row)?.stopped_ns));
    columns
        .add("not seen", Unit::Time, move |row| Some(states(row)?.unknown_ns))
        .only_in(Text)
        .json("unknown_ns");
    columns
        .add("longest wait", Unit::Stall, move |row| {
            row.task().activity.wait_max_ns.filter(|_| has_states)
        })
        .only_in(Text)
        .json("wait_max_ns");
    columns
        .add("split", Unit::StateBar, move |row| {
            states(row).map(|times| Value::States(without_spare_sleep(times, snapshot.window_ns)))
        })
        .width(8)
        .rank(1)
        .help(
            "█ running, ░ runnable, ▒ blocked, ─ asleep or stopped, ╳ not seen. The first three \
             get a cell however short they were. A process's sleep only fills what they leave of \
             the window, so that idle threads don't hide a busy one.",
        );
}

/// Shortens the time asleep, stopped and unseen, in proportion, until the total fits the window or
/// none is left. One thread's times fit already. A process's would be nearly all sleep if it had a
/// hundred idle threads, whatever the others did.
fn without_spare_sleep(times: StateTimes, window_ns: u64) -> StateTimes {
    let active_ns = times.running_ns as f64 + times.runnable_ns as f64 + times.blocked_ns as f64;
    let inactive_ns = times.sleeping_ns as f64 + times.stopped_ns as f64 + times.unknown_ns as f64;
    let kept_share = ((window_ns as f64 - active_ns) / inactive_ns.max(1.0)).clamp(0.0, 1.0);
    let shorten = |ns: u64| (ns as f64 * kept_share).round() as u64;
    StateTimes {
        sleeping_ns: shorten(times.sleeping_ns),
        stopped_ns: shorten(times.stopped_ns),
        unknown_ns: shorten(times.unknown_ns),
        ..times
    }
}

fn add_hardware<'a, R: AsTask + 'a>(columns: &mut Columns<'a, R>) {
    hardware::add_ipc(columns, move |row| row.task().activity.hardware).only_in(Dashboard).rank(12);
    hardware::add_stall_share(columns, move |row| row.task().activity.hardware)
        .only_in(Dashboard)
        .rank(13);
    hardware::add_counts(columns, move |row| {
        Some(row.task().activity.hardware).filter(|hardware| hardware.cycles.is_some())
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_threads_do_not_dilute_a_process_and_a_thread_is_left_alone() {
        let busy = StateTimes { running_ns: 50, runnable_ns: 30, ..StateTimes::default() };
        let with_sleep = |sleeping_ns| StateTimes { sleeping_ns, ..busy };
        assert_eq!(without_spare_sleep(with_sleep(10_020), 100), with_sleep(20));
        assert_eq!(without_spare_sleep(with_sleep(10_020), 60), busy);
        assert_eq!(without_spare_sleep(with_sleep(15), 100), with_sleep(15));
    }
}
