//! Finds the threads that the user has chosen with `--pid`.

use super::cmdline::CmdlineReader;
use super::process_name::{full_name, is_name_cut};
use super::stat::Stat;
use super::{is_chosen, numbered_entries, sibling_threads};

/// The threads of the processes with these numbers or names. A thread's own will do too.
pub fn chosen_threads(chosen: &[String]) -> Vec<i32> {
    let mut tids = Vec::from_iter(chosen.iter().filter_map(|word| word.parse::<i32>().ok()));
    let mut pids = tids.clone();
    if pids.len() < chosen.len() {
        let is_named = |&pid: &i32| {
            Stat::of_process(pid).is_some_and(|stat| {
                let read = || CmdlineReader::default().read(pid, &stat).ok().flatten();
                let name = full_name(&stat, is_name_cut(&stat).then(read).flatten().as_ref());
                is_chosen(chosen, pid, &stat.comm) || is_chosen(chosen, pid, &name)
            })
        };
        let all = Vec::from_iter(numbered_entries("/proc").map(|entry| entry.id));
        pids.extend(all.iter().copied().filter(is_named));
        if pids.len() < chosen.len() {
            let is_named = |&tid: &i32| {
                Stat::of_thread(tid, tid).is_some_and(|stat| is_chosen(chosen, tid, &stat.comm))
            };
            pids.extend(all.into_iter().flat_map(sibling_threads).filter(is_named));
        }
    }
    tids.extend(pids.into_iter().flat_map(sibling_threads));
    tids
}
