//! Finds the threads that the user has chosen with `--pid` and `--cgroup`.

use std::slice;
use std::sync::{Arc, Mutex, PoisonError};

use super::cgroups::Hierarchy;
use super::cmdline::Cmdline;
use super::memory_files::MemoryFiles;
use super::process_name::{full_name, is_name_cut};
use super::stat::Stat;
use super::{all_processes, is_chosen, is_in_pid_namespace, process_of, sibling_threads};
use crate::event::cgroup_path::CgroupPattern;

#[derive(Clone, Default)]
pub struct Choice {
    /// The numbers and names of processes. A thread's own will do too.
    pub words: Vec<String>,
    /// A glob for the cgroups whose processes are chosen.
    cgroup: Option<String>,
    /// All clones of a `Choice` share this reader, so that a process whose mmap lock is stuck ties up
    /// only one helper thread.
    files: Arc<Mutex<MemoryFiles>>,
}

impl Choice {
    pub fn new(words: Vec<String>, cgroup: Option<String>) -> Self {
        Self { words, cgroup, files: Arc::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty() && self.cgroup.is_none()
    }

    /// Lists the threads of the chosen processes as they are now.
    pub fn threads(&self) -> Vec<i32> {
        let mut tids = Vec::from_iter(self.words.iter().filter_map(|word| word.parse().ok()));
        let mut pids = tids.clone();
        if self.can_grow() {
            let all = Vec::from_iter(all_processes());
            pids.extend(self.in_cgroup(&all));
            let processes = self.names_of(&all);
            for name in self.names() {
                let named = Vec::from_iter(called(name, &processes));
                pids.extend(if named.is_empty() { threads_called(name, &all) } else { named });
            }
        }
        tids.extend(pids.into_iter().flat_map(sibling_threads));
        tids
    }

    /// Returns whether one of these ids is of a chosen process whose parent is not chosen, as after a
    /// service has been restarted.
    pub fn has_newcomer(&self, ids: impl Iterator<Item = i32>) -> bool {
        let is_chosen = |&pid: &i32| {
            let process = self.names_of(&[pid]);
            self.names().any(|name| called(name, &process).next().is_some())
                || !self.in_cgroup(&[pid]).is_empty()
        };
        let pids = ids.filter(|&id| self.can_grow() && process_of(id) == Some(id));
        pids.filter(is_chosen).filter_map(Stat::of_process).any(|stat| !is_chosen(&stat.ppid))
    }

    /// Returns whether a process that starts later can be among the chosen.
    fn can_grow(&self) -> bool {
        self.cgroup.is_some() || self.names().next().is_some()
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.words.iter().filter(|word| word.parse::<i32>().is_err())
    }

    /// Returns each process's pid, with the kernel's name for it and its whole name. It reads nothing if no
    /// name has been chosen.
    fn names_of(&self, pids: &[i32]) -> Vec<(i32, [String; 2])> {
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        let with_names = |&pid: &i32| {
            let stat = self.names().next().and_then(|_| Stat::of_process(pid))?;
            let read = || Cmdline::read(pid, &stat, &mut files).ok().flatten();
            let name = full_name(&stat, is_name_cut(&stat).then(read).flatten().as_ref());
            Some((pid, [stat.comm, name.to_string()]))
        };
        pids.iter().filter_map(with_names).collect()
    }

    /// Returns those of these processes that have a thread in the chosen cgroups, without our own.
    fn in_cgroup(&self, pids: &[i32]) -> Vec<i32> {
        let Some(pattern) = self.cgroup.as_deref().map(CgroupPattern::new) else {
            return Vec::new();
        };
        let Some(hierarchy) = Hierarchy::find().filter(|_| !is_in_pid_namespace()) else {
            return Vec::new();
        };
        let is_inside = |&pid: &i32| {
            let Some(path) = hierarchy.path_of(pid) else { return false };
            let has_thread_inside =
                || hierarchy.paths_of_threads(pid).iter().any(|(_, path)| pattern.covers(path));
            pattern.covers(&path) || hierarchy.may_hold_single_threads(&path) && has_thread_inside()
        };
        let others = pids.iter().copied().filter(|&pid| pid as u32 != std::process::id());
        others.filter(is_inside).collect()
    }
}

fn called(word: &String, processes: &[(i32, [String; 2])]) -> impl Iterator<Item = i32> {
    let is_it = move |(pid, names): &&(i32, [String; 2])| {
        names.iter().any(|name| is_chosen(slice::from_ref(word), *pid, name))
    };
    processes.iter().filter(is_it).map(|&(pid, _)| pid)
}

fn threads_called(word: &String, pids: &[i32]) -> Vec<i32> {
    let is_it = |&tid: &i32| {
        Stat::of_thread(tid, tid).is_some_and(|it| is_chosen(slice::from_ref(word), tid, &it.comm))
    };
    pids.iter().copied().flat_map(sibling_threads).filter(is_it).collect()
}
