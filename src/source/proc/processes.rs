//! Scans /proc for processes and threads, and reports what has changed since the last scan.

use std::mem;

use nix::libc;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cmdline::{Cmdline, WholeCmdlines};
use super::memory_files::MemoryFiles;
use super::process::{MemoryChange, Process};
use super::process_name::{full_name, is_name_cut};
use super::scan::Scan;
use super::stat::Stat;
use super::{Entry, Hierarchy, Sink, Wanted, numbered_entries, sibling_threads};
use crate::event::{
    ProcessDetails, ProcessSample, SideEvent, TaskInfo, ThreadSettings, ThreadState,
};

#[derive(Default)]
pub struct Processes {
    pub known: FxHashMap<i32, Process>,
    /// The threads that were blocked, running or runnable when states were last read.
    pub not_asleep: Vec<i32>,
    /// The hierarchy from which each process's cgroup is read.
    pub hierarchy: Option<Hierarchy>,
    /// The cgroups of the processes that scans have found running. They accumulate until the caller
    /// takes them.
    pub running_cgroups: FxHashSet<String>,
    /// How many scans have begun.
    scans: u64,
    /// The kernel's count of forks at the last scan but one, and at the last.
    earlier_forks: [Option<u64>; 2],
    pub memory_files: MemoryFiles,
}

impl Processes {
    pub fn new(hierarchy: Option<Hierarchy>) -> Self {
        Self { hierarchy, ..Self::default() }
    }

    /// `forks` is the kernel's count of tasks made since boot.
    pub fn scan(&mut self, wanted: Wanted, forks: Option<u64>, sink: &mut dyn Sink) {
        self.scans += 1;
        let mut scan = Scan::new(wanted, sink);
        // A kernel thread has no memory, so only its CPU time and its state can change.
        let reads_kernel_threads = wanted.cpu_time || wanted.thread_states;
        for entry in self.list(forks) {
            // Another process with the same pid would have a new inode.
            if !reads_kernel_threads
                && let Some(known) = self.known.get_mut(&entry.id)
                && known.stat.is_kernel_thread
                && known.inode == entry.inode
            {
                known.last_seen = scan.start;
                known.last_scan = self.scans;
            } else {
                self.visit(entry, &mut scan);
            }
        }
        if wanted.thread_states {
            self.not_asleep = mem::take(&mut scan.not_asleep);
        }
        scan.finish();

        // A process that was missed may have been alive until a moment ago.
        let end = sink.now();
        self.known.retain(|&pid, process| {
            // A process that the scan missed is checked directly. If only the listing had failed,
            // the next scan would otherwise report it as a new process.
            let is_there = process.last_scan == self.scans
                || Stat::of_process(pid).is_some_and(|stat| stat.started == process.stat.started);
            if !process.is_gone && (!is_there || process.stat.is_dead()) {
                process.is_gone = true;
                sink.send(end, SideEvent::Gone { pid, last_seen: process.last_seen });
            }
            is_there
        });
    }

    /// Lists the processes. While the kernel's count of forks is unchanged there is no new process,
    /// and /proc need not be listed. A fork is counted a moment before /proc shows it, so the count
    /// must be unchanged for two scans.
    fn list(&mut self, forks: Option<u64>) -> Vec<Entry> {
        let is_settled = forks.is_some() && self.earlier_forks == [forks; 2];
        self.earlier_forks = [self.earlier_forks[1], forks];
        if is_settled {
            self.known.iter().map(|(&id, process)| Entry { id, inode: process.inode }).collect()
        } else {
            numbered_entries("/proc").collect()
        }
    }

    fn visit(&mut self, entry: Entry, scan: &mut Scan) {
        let pid = entry.id;
        if !self.known.contains_key(&pid) && scan.wanted.is_too_young(pid) {
            return;
        }
        let Some(stat) = Stat::of_process(pid) else { return };
        let mut known = self.known.remove(&pid);
        if let Some(earlier) = known.take_if(|known| known.stat.started != stat.started)
            && !earlier.is_gone
        {
            // The pid has been reused. The old process must end before the new one is named.
            scan.sink.send(scan.start, SideEvent::Gone { pid, last_seen: earlier.last_seen });
        }
        let is_new = known.is_none();
        let mut process = known.unwrap_or_else(|| self.new_process(&stat));
        let old = mem::replace(&mut process.stat, stat);
        process.inode = entry.inode;
        process.last_seen = scan.start;
        process.last_scan = self.scans;
        // A zombie stays in /proc until its parent waits for it. Sending its name again would make
        // it appear alive.
        if process.is_gone {
            self.known.insert(pid, process);
            return;
        }

        let is_renamed = is_new || process.stat.comm != old.comm;
        // A new process is often moved or renames itself at once, and the trace may have missed a move.
        let may_have_changed = is_renamed
            || process.needs_second_sample
            || process.lacks_cmdline
            || process.stat.ppid != old.ppid
            || process.stat.threads != old.threads
            || !process.thread_cgroups.is_empty()
            || scan.wanted.thread_states
            || scan.wanted.cpu_time && process.stat.cpu_ns != old.cpu_ns;
        if may_have_changed && self.describe(pid, &mut process, is_renamed, scan.wanted) {
            scan.tasks.push(TaskInfo {
                tid: pid,
                tgid: Some(pid),
                name: Some(process.stat.comm.clone()),
                process_name: Some(process.name.clone()),
                details: process.details.clone(),
            });
        }
        if may_have_changed {
            self.read_thread_cgroups(pid, &mut process, scan);
        }
        // A process's `stat` gives the policy and the state of its first thread.
        scan.add_policy(pid, process.stat.has_idle_policy, &mut process.idle_threads);
        scan.add_state(pid, &process.stat);
        let needs_states = scan.wanted.thread_states && process.stat.threads > 1;
        if needs_states || process.stat.threads != old.threads {
            visit_threads(pid, &mut process, scan);
        }

        let is_running = process.stat.cpu_ns != old.cpu_ns
            || process.stat.waiting_state != Some(ThreadState::Sleeping);
        self.running_cgroups.extend(process.details.cgroup.iter().filter(|_| is_running).cloned());
        process.update_memory(&old);
        let stat = &process.stat;
        let cpu_ns = scan.wanted.cpu_time.then(|| stat.cpu_ns.saturating_sub(old.cpu_ns));
        let has_run = cpu_ns.is_some_and(|ns| ns > 0);
        let is_resized = stat.rss_kb != old.rss_kb || stat.size_kb != old.size_kb;
        let is_memory_due = mem::replace(&mut process.needs_second_sample, is_new) || is_resized;
        if is_new || has_run || (is_memory_due && stat.has_memory()) {
            scan.samples.push(ProcessSample { pid, cpu_ns, memory: process.memory });
        }
        self.known.insert(pid, process);
    }

    /// Reads a process's name and details again. Returns whether they should be sent.
    fn describe(
        &mut self,
        pid: i32,
        process: &mut Process,
        is_renamed: bool,
        wanted: Wanted,
    ) -> bool {
        let stat = &process.stat;
        let is_name_due = is_renamed || process.lacks_cmdline;
        let needs_cmdline = wanted.cmdlines || is_name_due && is_name_cut(stat);
        let read =
            if needs_cmdline { Cmdline::read(pid, stat, &mut self.memory_files) } else { Ok(None) };
        process.lacks_cmdline = read.is_err();
        let cmdline = read.unwrap_or(None);

        let name = is_name_due.then(|| full_name(stat, cmdline.as_ref()));
        let cmdline = cmdline.filter(|_| wanted.cmdlines);
        let cgroup = |hierarchy: Hierarchy| match stat.is_kernel_thread {
            true => Some("/".into()),
            false => hierarchy.path_of(pid),
        };
        let for_files = match wanted.whole_cmdlines {
            WholeCmdlines::Everywhere => Cmdline::whole,
            WholeCmdlines::OnScreen | WholeCmdlines::Nowhere => Cmdline::without_arguments,
        };
        let has_screen = wanted.whole_cmdlines == WholeCmdlines::OnScreen;
        let details = ProcessDetails {
            ppid: Some(stat.ppid),
            cmdline: cmdline.as_ref().map(for_files),
            cmdline_on_screen: cmdline.as_ref().filter(|_| has_screen).map(Cmdline::whole),
            cgroup: self.hierarchy.and_then(cgroup),
        };
        let new_name = name.filter(|name| *name != process.name);
        let has_changed = is_renamed || new_name.is_some() || details != process.details;
        process.details = details;
        if let Some(name) = new_name {
            process.name = name;
        }
        has_changed
    }

    /// Reads each thread's cgroup. The trace can't tell a move of the main thread from a move of
    /// its whole process, so after any change the cgroups of all the other threads are sent.
    fn read_thread_cgroups(&self, pid: i32, process: &mut Process, scan: &mut Scan) {
        let Some((hierarchy, path)) = self.hierarchy.zip(process.details.cgroup.as_ref()) else {
            return;
        };
        let was_apart = !process.thread_cgroups.is_empty();
        if !was_apart && (process.stat.threads <= 1 || !hierarchy.may_hold_single_threads(path)) {
            return;
        }
        let mut cgroups = hierarchy.paths_of_threads(pid);
        let is_apart = cgroups.iter().any(|(_, of_thread)| of_thread != path);
        if (is_apart || was_apart) && cgroups != process.thread_cgroups {
            let others = cgroups.iter().filter(|(tid, _)| *tid != pid).cloned();
            let settings =
                |(tid, path)| ThreadSettings { tid, cgroup: Some(path), has_idle_policy: None };
            scan.settings.extend(others.map(settings));
        }
        if !is_apart {
            cgroups.clear();
        }
        process.thread_cgroups = cgroups;
    }

    /// What a process that is met for the first time is compared with.
    fn new_process(&self, stat: &Stat) -> Process {
        // The first scan counts CPU time from now. A process that a later one finds has begun since
        // the scan before, so all of its time counts.
        let cpu_ns = if self.scans == 1 { stat.cpu_ns } else { 0 };
        Process {
            stat: Stat { cpu_ns, threads: 1, ..Stat::default() },
            memory_change: Some(MemoryChange::default()),
            ..Process::default()
        }
    }
}

/// Names a process's new threads, and reads the states of all but its first if they are wanted.
fn visit_threads(pid: i32, process: &mut Process, scan: &mut Scan) {
    let known = mem::take(&mut process.threads);
    for tid in sibling_threads(pid) {
        process.threads.insert(tid);
        let is_new = !known.contains(&tid);
        let is_due =
            if is_new { !scan.wanted.is_too_young(tid) } else { scan.wanted.thread_states };
        if tid == pid || !is_due {
            continue;
        }
        // States are read after a gap, which may have hidden a thread's name too.
        let needs_stat = scan.wanted.thread_states || !scan.wanted.births_are_traced;
        let stat = needs_stat.then(|| Stat::of_thread(pid, tid)).flatten();
        let name = stat.as_ref().map(|stat| stat.comm.clone());
        scan.tasks.push(TaskInfo { tid, tgid: Some(pid), name, ..TaskInfo::default() });
        let is_idle = stat.as_ref().map_or_else(|| has_idle_policy(tid), |it| it.has_idle_policy);
        scan.add_policy(tid, is_idle, &mut process.idle_threads);
        if let Some(stat) = &stat {
            scan.add_state(tid, stat);
        }
    }
    process.idle_threads.retain(|tid| process.threads.contains(tid));
}

/// This costs a hundredth of a read of the thread's `stat`.
fn has_idle_policy(tid: i32) -> bool {
    // SAFETY: it takes no pointer, and only returns an error if the thread has gone.
    let policy = unsafe { libc::sched_getscheduler(tid) };
    policy & !libc::SCHED_RESET_ON_FORK == libc::SCHED_IDLE
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::process::{Command, Stdio};
    use std::sync::{Barrier, mpsc};
    use std::thread;

    use nix::sys::signal::Signal;
    use nix::unistd::Pid;

    use super::*;
    use crate::source::proc::scan::STATES_PER_SIDE_EVENT;

    /// Its clock moves on by one each time that it is read.
    #[derive(Default)]
    struct Collector {
        clock: Cell<u64>,
        sent: Vec<(u64, SideEvent)>,
    }

    impl Sink for Collector {
        fn now(&self) -> u64 {
            self.clock.replace(self.clock.get() + 1)
        }

        fn backdated(&self) -> u64 {
            self.now()
        }

        fn send(&mut self, ts: u64, side_event: SideEvent) {
            self.sent.push((ts, side_event));
        }
    }

    #[test]
    fn nothing_is_listed_that_was_born_after_tracing_stopped() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                for id in [child.id() as i32, nix::unistd::gettid().as_raw()] {
                    let is_listed = |last| {
                        let (mut processes, mut sink) = (Processes::default(), Collector::default());
                        // The test's own process is known already, whatever its id.
                        processes.known.insert(std::process::id() as i32, Process::default());
                        let own = processes.known.values_mut().next().unwrap();
                        own.stat.started = Stat::of_process(std::process::id() as i32).unwrap().started;
                        let wanted = Wanted { last_traced_id: Some(last), ..Wanted::default() };
                        processes.scan(wanted, None, &mut sink);
                        sink.sent.iter().any(|(_, it)| matches!(it, SideEvent::Tasks(all) if all.iter().any(|it| it.tid == id)))
                    };
                    assert_eq!([id, id - 1].map(is_listed), [true, false]);
                }
            });
        });
        child.kill().unwrap();
        child.wait().unwrap();
    }

    #[test]
    fn sleepers_are_sent_in_pieces_after_their_names() {
        const SLEEPERS: usize = STATES_PER_SIDE_EVENT + 50;
        let pid = std::process::id() as i32;
        let release = Barrier::new(SLEEPERS + 1);
        let (tid_sender, tid_receiver) = mpsc::channel();
        let mut sink = Collector::default();
        let tids = thread::scope(|scope| {
            for _ in 0..SLEEPERS {
                scope.spawn(|| {
                    tid_sender.send(nix::unistd::gettid().as_raw()).unwrap();
                    release.wait();
                });
            }
            let tids: Vec<i32> = tid_receiver.iter().take(SLEEPERS).collect();
            let is_asleep = |&tid: &i32| {
                Stat::of_thread(pid, tid).unwrap().waiting_state == Some(ThreadState::Sleeping)
            };
            // Twice, as a thread may first sleep on the barrier's own lock.
            while !(tids.iter().all(is_asleep) && tids.iter().all(is_asleep)) {
                thread::yield_now();
            }
            let wanted = Wanted { cpu_time: false, thread_states: true, ..Wanted::default() };
            Processes::default().scan(wanted, None, &mut sink);
            release.wait();
            tids
        });

        let mut named = FxHashSet::default();
        let mut states = FxHashMap::default();
        for (ts, side_event) in &sink.sent {
            match side_event {
                SideEvent::Tasks(tasks) => named.extend(tasks.iter().map(|task| task.tid)),
                SideEvent::ThreadStates(samples) => {
                    assert!(*ts > 0 && samples.len() <= STATES_PER_SIDE_EVENT);
                    assert!(samples.iter().all(|sample| named.contains(&sample.tid)));
                    states.extend(samples.iter().map(|sample| (sample.tid, sample.state)));
                }
                _ => {}
            }
        }
        assert!(tids.iter().all(|tid| states.get(tid) == Some(&ThreadState::Sleeping)));
        assert_eq!(states.get(&nix::unistd::gettid().as_raw()), None, "this thread was running");
    }

    #[test]
    fn a_zombie_is_gone_once_and_is_not_listed_again() {
        let mut child = Command::new("true").spawn().unwrap();
        let pid = child.id() as i32;
        while !Stat::of_process(pid).unwrap().is_dead() {
            thread::yield_now();
        }
        let mut processes = Processes::default();
        let mut told_by_a_scan = || {
            let mut sink = Collector::default();
            processes.scan(
                Wanted { cpu_time: true, thread_states: true, ..Wanted::default() },
                None,
                &mut sink,
            );
            let about_child = sink.sent.iter().filter_map(|(_, side_event)| match side_event {
                SideEvent::Tasks(tasks) if tasks.iter().any(|task| task.tid == pid) => {
                    Some("named")
                }
                SideEvent::Gone { pid: gone, .. } if *gone == pid => Some("gone"),
                _ => None,
            });
            about_child.collect::<Vec<_>>()
        };
        assert_eq!(told_by_a_scan(), ["named", "gone"]);
        assert_eq!(told_by_a_scan(), [""; 0]);
        child.wait().unwrap();
        assert_eq!(told_by_a_scan(), [""; 0]);
    }

    #[test]
    fn a_still_process_is_sampled_twice() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let pid = child.id() as i32;
        nix::sys::signal::kill(Pid::from_raw(pid), Signal::SIGSTOP).unwrap();
        while Stat::of_process(pid).unwrap().waiting_state != Some(ThreadState::Stopped) {
            thread::yield_now();
        }
        let mut processes = Processes::default();
        let is_sampled = [(); 3].map(|()| {
            let mut sink = Collector::default();
            processes.scan(Wanted::default(), None, &mut sink);
            sink.sent.iter().any(|(_, side_event)| {
                matches!(side_event, SideEvent::Processes(all) if all.iter().any(|it| it.pid == pid))
            })
        });
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_eq!(is_sampled, [true, true, false]);
    }

    #[test]
    fn a_missed_process_is_gone_at_the_end_of_the_scan() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let mut processes = Processes::default();
        let mut sink = Collector::default();
        processes.scan(Wanted::default(), None, &mut sink);
        child.wait().unwrap();
        processes.scan(Wanted::default(), None, &mut sink);
        let last_reading = sink.clock.get() - 1;
        let gone = SideEvent::Gone { pid: child.id() as i32, last_seen: 0 };
        assert!(sink.sent.contains(&(last_reading, gone)));
    }
}
