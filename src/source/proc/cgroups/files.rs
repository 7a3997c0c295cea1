//! Where each version of cgroups keeps its figures, and how it writes them.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::event::cgroup_path::path_text;
use crate::event::{CgroupLevels, Counts, Limit, MICROSECOND, Pressure};
use crate::source::proc::pressure::read_pressure;
use crate::source::proc::{read_into, read_text, sibling_threads};

const ROOT: &str = "/sys/fs/cgroup";
/// In systemd's hybrid layout, version 2 is mounted here with the same cgroups and no controller.
const UNIFIED: &str = "unified";
const MAX_CGROUPS: usize = 8192;

/// Version 1 gives "no limit" as the largest number that it can hold.
const NO_LIMIT_FROM: u64 = 1 << 62;

/// Version 1 has a hierarchy for each of these. Processes are listed by the first that is mounted,
/// as systemd's has every unit and container.
const CONTROLLERS: [&str; 4] = ["name=systemd", "cpu", "memory", "cpuacct"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hierarchy {
    Version2,
    /// The number is the kernel's id of the hierarchy by which processes are listed.
    Version1(u32),
}

/// All that one cgroup's files say.
#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub counts: Counts,
    pub levels: CgroupLevels,
    /// How often the cgroup has hit its memory limit.
    pub times_short_of_memory: Option<u64>,
    /// How often the OOM killer has ended all of its processes at once, for `memory.oom.group`.
    pub group_kills: Option<u64>,
}

/// A cgroup's path, and its folder's inode, which tells it from an earlier one of that path.
pub struct Listed {
    pub path: String,
    /// The path as the file system has it, which need not be UTF-8.
    pub place: PathBuf,
    pub inode: u64,
}

impl Hierarchy {
    pub fn find() -> Option<Self> {
        if Path::new(ROOT).join("cgroup.controllers").exists() {
            return Some(Self::Version2);
        }
        let own = read_text("/proc/self/cgroup")?;
        let number = |controller: &str| {
            let has_it = |line: &&str| line.split([':', ',']).any(|word| word == controller);
            own.lines().find(has_it)?.split(':').next()?.parse().ok()
        };
        let mut mounted = CONTROLLERS.into_iter().filter(|it| folder(it, top()).is_dir());
        mounted.find_map(number).map(Self::Version1)
    }

    pub fn number(self) -> u32 {
        match self {
            Self::Version2 => 0,
            Self::Version1(number) => number,
        }
    }

    fn roots(self) -> Vec<PathBuf> {
        match self {
            Self::Version2 => vec![ROOT.into()],
            Self::Version1(_) => ["cpu", "memory", UNIFIED].map(|it| folder(it, top())).into(),
        }
    }

    /// Returns false in a container that sees only its own subtree, where the paths differ from
    /// those in the trace.
    pub fn is_seen_whole(self) -> bool {
        let roots = self.roots();
        roots.iter().filter_map(|root| root.metadata().ok()).all(|root| root.ino() == 1)
    }

    pub fn path_of(self, pid: i32) -> Option<String> {
        self.path_in(&format!("/proc/{pid}/cgroup"))
    }

    /// Whether the threads of a process in this cgroup can be in others. Version 2 allows that only in
    /// a threaded subtree.
    pub fn may_hold_single_threads(self, path: &str) -> bool {
        self != Self::Version2
            || read(&folder("", Path::new(path)), "cgroup.type").contains("threaded")
    }

    pub fn paths_of_threads(self, pid: i32) -> Vec<(i32, String)> {
        let path = |tid| Some((tid, self.path_in(&format!("/proc/{pid}/task/{tid}/cgroup"))?));
        sibling_threads(pid).filter_map(path).collect()
    }

    fn path_in(self, file: &str) -> Option<String> {
        let text = path_text(read_into(file, &mut Vec::with_capacity(1024))?).into_owned();
        let start = format!("{}:", self.number());
        let (_, path) = text.lines().find_map(|line| line.strip_prefix(&start))?.split_once(':')?;
        Some(path.trim_end_matches(" (deleted)").into())
    }

    /// A path that several hierarchies have is listed for each.
    pub fn list(self) -> Vec<Listed> {
        let mut listed = Vec::new();
        for root in self.roots() {
            for (folder, inode) in folders_under(&root) {
                let place = top().join(folder.strip_prefix(&root).unwrap_or(&folder));
                let path = path_text(place.as_os_str().as_bytes()).into();
                listed.push(Listed { path, place, inode });
            }
        }
        listed
    }

    /// Just the CPU time, and on version 2 the throttling, which are in one file.
    pub fn read_cpu(self, path: &Path) -> Counts {
        let mut counts = Counts::default();
        match self {
            Self::Version2 => {
                let stat = read(&folder("", path), "cpu.stat");
                let ns = |key| value(&stat, key)?.checked_mul(MICROSECOND);
                (counts.cpu_ns, counts.throttled_ns) = (ns("usage_usec"), ns("throttled_usec"));
            }
            Self::Version1(_) => {
                counts.cpu_ns = number(&folder("cpuacct", path), "cpuacct.usage");
                counts.throttled_ns =
                    value(&read(&folder("cpu", path), "cpu.stat"), "throttled_time");
            }
        }
        counts
    }

    /// `cpu` is what `read_cpu` has just given.
    pub fn read_rest(self, path: &Path, cpu: Counts) -> Figures {
        match self {
            Self::Version2 => read_version_2(&folder("", path), cpu),
            Self::Version1(_) => read_version_1(path, cpu),
        }
    }

    /// Returns the threads to which one limit of this cgroup applies.
    pub fn threads_under(self, path: &Path, limit: Limit) -> Vec<i32> {
        let (controller, file) = match (self, limit) {
            (Self::Version2, _) => ("", "cgroup.threads"),
            (Self::Version1(_), Limit::Cpu) => ("cpu", "tasks"),
            (Self::Version1(_), Limit::Memory) => ("memory", "tasks"),
        };
        let folders = folders_under(&folder(controller, path));
        let lists = Vec::from_iter(folders.iter().map(|(folder, _)| read(folder, file)));
        lists.iter().flat_map(|list| list.lines()).filter_map(|tid| tid.parse().ok()).collect()
    }
}

fn read_version_2(folder: &Path, cpu: Counts) -> Figures {
    let pressure = pressure_in(folder);
    let mut figures = Figures { counts: Counts { pressure, ..cpu }, ..Figures::default() };
    // Each controller has files only where it is switched on.
    if cpu.throttled_ns.is_some() {
        let quota = read(folder, "cpu.max");
        let mut numbers = quota.split_ascii_whitespace().map(|word| word.parse().ok());
        figures.levels.quota_millicpus =
            millicpus(numbers.next().flatten(), numbers.next().flatten());
    }
    figures.levels.memory_bytes = number(folder, "memory.current");
    if figures.levels.memory_bytes.is_some() {
        let limits = ["memory.max", "memory.high"].map(|file| number(folder, file));
        figures.levels.memory_limit_bytes = limits.into_iter().flatten().min();
        let events = read(folder, "memory.events");
        figures.counts.oom_kills = value(&events, "oom_kill");
        figures.group_kills = value(&events, "oom_group_kill");
        let met = ["high", "max"].into_iter().filter_map(|key| value(&events, key));
        figures.times_short_of_memory = met.reduce(u64::saturating_add);
    }
    figures
}

fn read_version_1(path: &Path, cpu: Counts) -> Figures {
    let (of_cpu, of_memory) = (folder("cpu", path), folder("memory", path));
    let [quota, period] = ["cpu.cfs_quota_us", "cpu.cfs_period_us"].map(|it| number(&of_cpu, it));
    let limit = number(&of_memory, "memory.limit_in_bytes");
    Figures {
        counts: Counts {
            oom_kills: value(&read(&of_memory, "memory.oom_control"), "oom_kill"),
            pressure: pressure_in(&folder(UNIFIED, path)),
            ..cpu
        },
        levels: CgroupLevels {
            memory_bytes: number(&of_memory, "memory.usage_in_bytes"),
            memory_limit_bytes: limit.filter(|&bytes| bytes < NO_LIMIT_FROM),
            quota_millicpus: millicpus(quota, period),
        },
        times_short_of_memory: number(&of_memory, "memory.failcnt"),
        group_kills: None,
    }
}

fn pressure_in(folder: &Path) -> Pressure {
    read_pressure(|it| read_text(folder.join(format!("{}.pressure", it.name()))))
}

fn millicpus(quota: Option<u64>, period: Option<u64>) -> Option<u64> {
    quota?.checked_mul(1000)?.checked_div(period?)
}

/// The path of the root cgroup.
fn top() -> &'static Path {
    Path::new("/")
}

fn folder(controller: &str, path: &Path) -> PathBuf {
    let inner = path.strip_prefix(top()).unwrap_or(path);
    Path::new(ROOT).join(controller.trim_start_matches("name=")).join(inner)
}

fn read(folder: &Path, file: &str) -> String {
    read_text(folder.join(file)).unwrap_or_default()
}

fn number(folder: &Path, file: &str) -> Option<u64> {
    read(folder, file).trim().parse().ok()
}

fn value(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

/// Returns `root` and all the folders under it, each with its inode.
fn folders_under(root: &Path) -> Vec<(PathBuf, u64)> {
    let mut found = Vec::new();
    let mut unvisited = vec![root.to_owned()];
    while let Some(folder) = unvisited.pop().filter(|_| found.len() < MAX_CGROUPS) {
        let Ok(metadata) = folder.metadata() else { continue };
        // Each subfolder adds one to the link count. Most cgroups have no subfolder but dozens of
        // files, so they are not listed.
        if metadata.nlink() > 2 {
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            unvisited.extend(inner.map(|entry| entry.path()));
        }
        found.push((folder, metadata.ino()));
    }
    found
}
