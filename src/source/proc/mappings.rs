//! Full smaps, for the process that is open on screen and those chosen with `--pid`.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use wildmatch::WildMatch;

use super::memory_files::MemoryFiles;
use super::processes::Processes;
use super::rollups::PAUSE_FACTOR;
use super::stat::Stat;
use super::{Pass, Sink};
use crate::event::{SideEvent, Smaps};
use crate::smaps;

/// A little under the sampler's period, so that a quick read is made on every pass.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// A read that took longer than this is not repeated early at the end of a run, unless the
/// process's memory has changed.
const SLOW: Duration = Duration::from_secs(1);

pub struct Mappings {
    chosen: Vec<String>,
    open: Option<i32>,
    /// By pid.
    last_reads: FxHashMap<i32, LastRead>,
}

struct LastRead {
    next_due: Instant,
    was_slow: bool,
    memory_signs: [u64; 3],
}

impl LastRead {
    /// Returns whether to read the process now. The last pass reads it early, unless reading it is
    /// slow and its memory is unchanged.
    fn is_due(&self, pass: Pass, stat: &Stat) -> bool {
        let is_slow_and_unchanged = self.was_slow && self.memory_signs == stat.memory_signs();
        Instant::now() >= self.next_due || (pass == Pass::Last && !is_slow_and_unchanged)
    }
}

/// Whether a process is among the numbers and names, which may be globs.
pub fn is_chosen(chosen: &[String], pid: i32, name: &str) -> bool {
    chosen.iter().any(|word| match word.parse::<i32>() {
        Ok(number) => number == pid,
        Err(_) => WildMatch::new(word).matches(name),
    })
}

impl Mappings {
    /// Fails if a pid does not exist. Names are not checked, since such a process may start later.
    pub fn new(chosen: &[String]) -> Result<Self> {
        for pid in chosen.iter().filter(|word| word.parse::<i32>().is_ok()) {
            ensure!(
                Path::new("/proc").join(pid).exists(),
                "there is no process {pid}; give --pid a running one"
            );
        }
        Ok(Self { chosen: chosen.to_vec(), open: None, last_reads: FxHashMap::default() })
    }

    pub fn open(&mut self, pid: Option<i32>) {
        self.open = pid;
    }

    pub fn read_due(&mut self, processes: &mut Processes, pass: Pass, sink: &mut dyn Sink) {
        if self.chosen.is_empty() && self.open.is_none() {
            return;
        }
        self.last_reads.retain(|pid, _| processes.known.contains_key(pid));
        for (&pid, process) in &processes.known {
            let is_wanted = self.open == Some(pid)
                || is_chosen(&self.chosen, pid, &process.name)
                || is_chosen(&self.chosen, pid, &process.stat.comm);
            let last_read = self.last_reads.get(&pid);
            if is_wanted && last_read.is_none_or(|last| last.is_due(pass, &process.stat)) {
                self.read(pid, &process.stat, &mut processes.memory_files, sink);
            }
        }
    }

    fn read(&mut self, pid: i32, stat: &Stat, files: &mut MemoryFiles, sink: &mut dyn Sink) {
        let start = Instant::now();
        let text = files.read(pid, stat, "smaps");
        let parsed = text.map(|text| text.map(|text| smaps::parse_from_kernel(&text)));
        let took = start.elapsed();
        let this_read = LastRead {
            next_due: start + SHORTEST_PAUSE.max(took * PAUSE_FACTOR),
            was_slow: took > SLOW,
            memory_signs: stat.memory_signs(),
        };
        let is_first = self.last_reads.insert(pid, this_read).is_none();
        let Ok(parsed) = parsed else { return };
        // A process or thread that exits in mid-read gives a short list and no error.
        if !is_still_alive(pid, stat) {
            return;
        }
        if let Some((mappings, Ok(()))) = parsed {
            sink.send_backdated(SideEvent::Smaps(Arc::new(Smaps { pid, mappings })));
        } else if is_first {
            let notice = format!("cannot read /proc/{pid}/smaps; run with sudo");
            sink.send_backdated(SideEvent::Notice(notice));
        }
    }
}

fn is_still_alive(pid: i32, earlier: &Stat) -> bool {
    let Some(now) = Stat::of_process(pid) else { return false };
    let is_same = now.started == earlier.started && now.memory_tid == earlier.memory_tid;
    is_same && (now.has_memory() || now.is_kernel_thread)
}
