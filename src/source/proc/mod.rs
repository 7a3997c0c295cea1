//! What /proc, /sys and perf events know that the trace doesn't.

mod budget;
mod cgroups;
mod chosen;
mod clock;
mod cmdline;
mod counters;
mod cpus;
mod disks;
mod frequencies;
mod interrupts;
mod kept_file;
mod machine;
mod mappings;
mod memory_files;
#[cfg(not(target_arch = "arm"))]
mod perf_event;
mod pressure;
mod process;
mod process_name;
mod processes;
mod rollups;
mod running;
mod scan;
mod scan_pace;
mod sock_diag;
mod sockets;
mod stat;
mod uname;
mod waits;
mod watch_sign;

use std::fs::{self, File};
use std::io::Read;
use std::mem;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::Path;

use anyhow::{Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use self::cgroups::{Cgroups, Hierarchy};
pub use self::chosen::Choice;
pub use self::clock::read_clock;
pub use self::cmdline::WholeCmdlines;
pub use self::counters::Counters;
pub use self::cpus::{OnlineCpus, cpu_count};
use self::disks::Disks;
use self::interrupts::Interrupts;
pub use self::machine::system;
use self::machine::{MachineFiles, first_number};
use self::mappings::Mappings;
pub use self::mappings::is_chosen;
#[cfg(not(target_arch = "arm"))]
pub use self::perf_event::open_perf_event;
use self::processes::Processes;
use self::rollups::Rollups;
pub use self::running::CpuHogs;
use self::scan_pace::ScanPace;
pub use self::sockets::list_sockets;
use self::stat::Stat;
pub use self::stat::own_usage;
pub use self::uname::Uname;
pub use self::waits::send_waits;
pub use self::watch_sign::WatchSign;
use crate::event::text::lossy;
use crate::event::{SECOND, SideEvent, is_background};

const IN_NAMESPACE: &str = "in a PID namespace, the trace's pids are not those in /proc, so there is \
                            no process memory and no cgroups; run on the host, or use --no-trace";
const IN_CGROUP_NAMESPACE: &str = "in a container, the trace's cgroups are not those in /sys, so \
                                   there are none to show; run on the host, or with `--cgroupns=host`";

/// The interval for reading data that is costly and is not on screen.
pub const SLOW_PERIOD: u64 = 10 * SECOND;

/// The occasion on which /proc is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    First,
    /// Once a second.
    Routine,
    /// Only the mappings that are due.
    Mappings,
    Last,
}

/// What a scan of the processes must find out, beside their names and sizes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted {
    /// False when the trace gives it.
    pub cpu_time: bool,
    /// The trace shows each thread's birth and name, so a new thread's `stat` need not be read for that.
    pub births_are_traced: bool,
    /// Once tracing has stopped, the id of the last thread that was born before that. A later one is not
    /// listed, because it would pass for a thread that was there all along and was never seen.
    pub last_traced_id: Option<i32>,
    /// The state of every thread that is not running or runnable.
    pub thread_states: bool,
    /// The limits that cgroups meet, with which waits are explained.
    pub evidence: bool,
    pub is_only_explaining: bool,
    /// PSS, whose reading holds up the process that is read.
    pub process_memory: bool,
    pub cmdlines: bool,
    pub whole_cmdlines: WholeCmdlines,
    /// Cgroups and interrupts are read in every pass if their flag is set, and otherwise only now
    /// and then.
    pub cgroups: bool,
    pub interrupts: bool,
}

impl Wanted {
    fn is_too_young(&self, new_id: i32) -> bool {
        self.last_traced_id.is_some_and(|last| new_id > last)
    }
}

/// Takes the side events of a pass, and tells the time on the trace's clock.
pub trait Sink {
    /// For a side event that must not be dated before the reads that it reports.
    fn now(&self) -> u64;
    /// A few milliseconds ago. A side event dated so can be passed on at once, without waiting for
    /// the trace to catch up with it.
    fn backdated(&self) -> u64;
    fn send(&mut self, ts: u64, side_event: SideEvent);

    fn send_backdated(&mut self, side_event: SideEvent) {
        self.send(self.backdated(), side_event);
    }
}

pub struct Sampler {
    online_cpus: OnlineCpus,
    machine: MachineFiles,
    counters: Option<Counters>,
    /// `None` in a PID namespace, where the trace's pids would be taken for other processes'.
    processes: Option<Processes>,
    scan_pace: ScanPace,
    rollups: Rollups,
    mappings: Mappings,
    disks: Disks,
    cgroups: Option<Cgroups>,
    interrupts: Interrupts,
}

impl Sampler {
    /// `chosen` holds the numbers or names of the processes whose mappings are read.
    pub fn new(
        chosen: &[String],
        tracing: bool,
        count_cycles: bool,
        notices: &mut Vec<String>,
    ) -> Result<Self> {
        let pids_differ = tracing && is_in_pid_namespace();
        if pids_differ {
            ensure!(chosen.is_empty(), IN_NAMESPACE);
            notices.push(IN_NAMESPACE.into());
        }
        let hierarchy = Hierarchy::find().filter(|_| !pids_differ);
        let paths_differ =
            tracing && hierarchy.is_some_and(|it| is_in_cgroup_namespace() || !it.is_seen_whole());
        if paths_differ {
            notices.push(IN_CGROUP_NAMESPACE.into());
        }
        let processes = Processes::new(hierarchy.filter(|_| !paths_differ));
        Ok(Self {
            online_cpus: OnlineCpus::open(),
            machine: MachineFiles::open(),
            counters: if count_cycles { Counters::open().ok() } else { None },
            processes: (!pids_differ).then_some(processes),
            scan_pace: ScanPace::default(),
            rollups: Rollups::default(),
            mappings: Mappings::new(chosen)?,
            disks: Disks::default(),
            cgroups: hierarchy.map(|hierarchy| Cgroups::new(hierarchy, !paths_differ)),
            interrupts: Interrupts::default(),
        })
    }

    /// Reads this process's mappings from now on, beside those of the chosen ones.
    pub fn open(&mut self, pid: Option<i32>) {
        self.mappings.open(pid);
    }

    /// For the start of a run, as a trigger may fire before the first pass.
    pub fn disk_names(&mut self) -> Option<SideEvent> {
        self.disks.read()
    }

    /// The kernel's number for the hierarchy by which processes are listed, if they are.
    pub fn cgroup_hierarchy(&self) -> Option<u32> {
        self.processes.as_ref()?.hierarchy.map(Hierarchy::number)
    }

    pub fn sample(&mut self, pass: Pass, wanted: Wanted, sink: &mut dyn Sink) {
        if pass != Pass::Mappings {
            self.read_machine(pass, wanted, sink);
            let is_needed = pass != Pass::Routine || wanted.cpu_time || wanted.thread_states;
            let MachineFiles { forks, faults, .. } = self.machine;
            let scans = !self.scan_pace.may_skip(is_needed, forks, faults, sink.now());
            if let Some(processes) = self.processes.as_mut().filter(|_| scans) {
                processes.scan(wanted, forks, sink);
            }
            let counts_requests = is_slow_reading_due(self.disks.counted_at, pass, sink);
            if counts_requests {
                self.disks.read_counters(sink.now());
            }
            if scans || counts_requests {
                self.disks.read().into_iter().for_each(|names| sink.send_backdated(names));
            }
            if let Some(cgroups) = &mut self.cgroups {
                let running = self.processes.as_mut().map(|it| mem::take(&mut it.running_cgroups));
                cgroups.read(pass, wanted, &running.unwrap_or_default(), sink);
            }
        }
        if let Some(processes) = self.processes.as_mut().filter(|_| wanted.process_memory) {
            if pass != Pass::Mappings {
                self.rollups.read_due(processes, pass, sink);
            }
            self.mappings.read_due(processes, pass, sink);
        }
    }

    fn read_machine(&mut self, pass: Pass, wanted: Wanted, sink: &mut dyn Sink) {
        if self.online_cpus.has_changed() {
            sink.send_backdated(SideEvent::OnlineCpus(self.online_cpus.list.clone()));
        }
        sink.send(sink.backdated(), SideEvent::Machine(self.machine.read()));
        if let Some(counters) = &mut self.counters {
            sink.send(sink.backdated(), SideEvent::Counters(counters.read(&self.online_cpus.list)));
        }
        if wanted.interrupts || is_slow_reading_due(self.interrupts.read_at, pass, sink) {
            self.interrupts.read(sink);
        }
    }

    /// The threads that were blocked, running or runnable when states were last read.
    pub fn not_asleep(&self) -> &[i32] {
        self.processes.as_ref().map_or(&[], |processes| &processes.not_asleep)
    }
}

fn is_slow_reading_due(read_at: Option<u64>, pass: Pass, sink: &dyn Sink) -> bool {
    pass == Pass::Last || read_at.is_none_or(|at| sink.now() >= at + SLOW_PERIOD)
}

pub fn all_processes() -> impl Iterator<Item = i32> {
    numbered_entries("/proc").map(|entry| entry.id)
}

/// Returns the id that the kernel gave to the latest thread.
pub fn last_id() -> i32 {
    let text = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    text.split_ascii_whitespace().last().and_then(|id| id.parse().ok()).unwrap_or(0)
}

/// Lists all the threads of the process to which this thread belongs.
pub fn sibling_threads(tid: i32) -> impl Iterator<Item = i32> {
    numbered_entries(&format!("/proc/{tid}/task")).map(|entry| entry.id)
}

/// Returns the process to which a thread belongs.
pub fn process_of(tid: i32) -> Option<i32> {
    let status = fs::read(format!("/proc/{tid}/status")).ok()?;
    let mut lines = status.split(|&byte| byte == b'\n');
    str::from_utf8(lines.find_map(|line| line.strip_prefix(b"Tgid:"))?).ok()?.trim().parse().ok()
}

/// Raises the limit on open files as far as it goes, if it is under `wanted`. Returns the limit. It is
/// otherwise left alone, because a command that we start inherits it.
pub fn raise_file_limit(wanted: usize) -> usize {
    let (limit, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or_default();
    let is_raised =
        (limit as usize) < wanted && setrlimit(Resource::RLIMIT_NOFILE, most, most).is_ok();
    (if is_raised { most } else { limit }) as usize
}

/// Returns a function that asks the kernel whether a thread is at nice 19 or in SCHED_IDLE right now.
/// There is none where the trace's ids are not those in /proc.
pub fn background_test() -> Option<fn(i32) -> bool> {
    let test = |tid| {
        Stat::of_thread(tid, tid).is_some_and(|it| is_background(it.priority, it.has_idle_policy))
    };
    (!is_in_pid_namespace()).then_some(test)
}

/// The trace always has the first namespace's pids.
pub fn is_in_pid_namespace() -> bool {
    /// The kernel's `PROC_PID_INIT_INO`.
    const FIRST_NAMESPACE: u64 = 0xefff_fffc;
    match fs::metadata("/proc/self/ns/pid") {
        Ok(namespace) => namespace.ino() != FIRST_NAMESPACE,
        // A kernel without namespaces, or the /proc of one that we are not in.
        Err(_) => fs::metadata("/proc/self").is_err(),
    }
}

fn is_in_cgroup_namespace() -> bool {
    /// The kernel's `PROC_CGROUP_INIT_INO`.
    const FIRST_NAMESPACE: u64 = 0xefff_fffb;
    fs::metadata("/proc/self/ns/cgroup").is_ok_and(|namespace| namespace.ino() != FIRST_NAMESPACE)
}

/// A numbered entry of /proc, or of a process's `task` folder.
struct Entry {
    id: i32,
    inode: u64,
}

fn numbered_entries(folder: &str) -> impl Iterator<Item = Entry> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        Some(Entry { id, inode: entry.ino() })
    })
}

fn read_into(path: impl AsRef<Path>, buffer: &mut Vec<u8>) -> Option<&[u8]> {
    read_open_file(&File::open(path).ok()?, buffer)
}

/// Reads to the end into `buffer`, with none of the size queries that /proc can't answer.
fn read_open_file<'a>(file: &File, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    buffer.clear();
    file.take(u64::MAX).read_to_end(buffer).ok()?;
    Some(buffer)
}

fn read_text(path: impl AsRef<Path>) -> Option<String> {
    read_into(path, &mut Vec::with_capacity(1024)).map(lossy)
}
