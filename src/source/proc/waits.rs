//! What a thread is waiting in. The trace can't say that of a wait that began before it.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::fs;

use rustc_hash::FxHashMap;

use super::stat::Stat;
use super::{Sink, cpu_count, numbered_entries, read_text};
use crate::event::{SideEvent, ThreadState, WaitSample};
use crate::ftrace::stack;

/// The most threads in one reading. If more are stuck, this many are enough to show the trouble.
const MAX_THREADS: usize = 4096;
const THREADS_PER_SIDE_EVENT: usize = 64;

pub fn send_waits(tids: &[i32], sink: &mut dyn Sink) {
    let all_cpus = format!("0-{}", cpu_count().saturating_sub(1));
    let writers = LazyCell::new(|| writers(&read_text("/proc/locks").unwrap_or_default()));
    let mut found = FxHashMap::default();
    let mut writer_of =
        |pid: i32| *found.entry(pid).or_insert_with(|| writer_of_open_file(pid, &writers));
    let mut asked = tids.to_vec();
    let mut next = 0;
    while next < asked.len().min(MAX_THREADS) {
        let part = &asked[next..asked.len().min(next + THREADS_PER_SIDE_EVENT)];
        next += part.len();
        let samples = Vec::from_iter(
            part.iter().filter_map(|&tid| read(tid, &all_cpus, &mut writer_of, sink.now())),
        );
        // A lock's holder may be stuck too, and then no event will ever name it.
        for holder in samples.iter().filter_map(|sample| sample.lock_holder) {
            if !asked.contains(&holder) {
                asked.push(holder);
            }
        }
        if !samples.is_empty() {
            sink.send(sink.now(), SideEvent::Waits(samples));
        }
    }
}

fn read(
    tid: i32,
    all_cpus: &str,
    writer_of: &mut dyn FnMut(i32) -> Option<i32>,
    now: u64,
) -> Option<WaitSample> {
    let file = |name| fs::read(format!("/proc/{tid}/task/{tid}/{name}")).unwrap_or_default();
    let text = |name| String::from_utf8_lossy(&file(name)).into_owned();
    let stat = Stat::of_thread(tid, tid).filter(|stat| !stat.is_zombie)?;
    let status = text("status");
    let status_of =
        |key: &str| status.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);

    let mut line = String::new();
    if stat.waiting_state.is_some() {
        line = stack_line(&text("stack"), &text("wchan"));
    }
    if line.contains("futex") && is_futex_lock(&text("syscall")) {
        line = stack::on_mutex(&line);
    }
    let is_file_lock =
        ["locks_lock_inode_wait", "fcntl_setlk", "flock"].iter().any(|it| line.contains(it));
    let waiter = status_of("Tgid:").filter(|_| is_file_lock);
    let sleeper = status_of("Tgid:").filter(|_| line.contains("nanosleep"));
    let writer = sleeper.and_then(|pid| writer_of(pid.parse().ok()?));
    let locks = || fs::read_to_string("/proc/locks").unwrap_or_default();
    let is_narrow = |cpus: &&str| *cpus != all_cpus && all_cpus != "0-0";
    Some(WaitSample {
        tid,
        read_from: now,
        state: stat.waiting_state.unwrap_or(ThreadState::Runnable),
        cpu: stat.cpu,
        stack: (!line.is_empty()).then_some(line),
        lock_holder: waiter.and_then(|pid| lock_holder(&locks(), pid)).or(writer),
        priority: stat.priority,
        allowed_cpus: status_of("Cpus_allowed_list:").filter(is_narrow).map(String::from),
    })
}

/// Only root may read `stack`. `wchan` is its first function, or 0.
fn stack_line(stack_file: &str, wchan: &str) -> String {
    let names = Vec::from_iter(stack_file.lines().filter_map(|line| line.split(' ').nth(1)));
    match wchan.trim() {
        _ if !names.is_empty() => stack::line(&names),
        "0" => String::new(),
        function => stack::line(&[function]),
    }
}

/// The file has the call's number and then its arguments: the address, the operation and the value.
fn is_futex_lock(syscall: &str) -> bool {
    let argument =
        |index| u64::from_str_radix(syscall.split(' ').nth(index)?.strip_prefix("0x")?, 16).ok();
    argument(2).zip(argument(3)).is_some_and(|(op, value)| stack::is_futex_lock(op, value as u32))
}

/// In /proc/locks, those who wait for a lock follow its holder, and have an arrow after their number.
/// Waiters are named by process, so there is no answer if its threads wait for different holders.
fn lock_holder(locks: &str, waiter: &str) -> Option<i32> {
    let (mut holder, mut awaited) = (None, BTreeSet::new());
    for line in locks.lines() {
        match line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
            [_, "->", _, _, _, pid, ..] => awaited.extend((pid == waiter).then_some(holder)),
            [_, _, _, _, pid, ..] => holder = pid.parse().ok().filter(|&pid| pid > 0),
            _ => {}
        }
    }
    awaited.pop_first().flatten().filter(|_| awaited.is_empty())
}

/// Returns each process that has locked a part of a file for writing, with that file's inode.
fn writers(locks: &str) -> Vec<(i32, String)> {
    let writer = |line: &str| match line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
        [_, "POSIX", _, "WRITE", pid, file, ..] => {
            Some((pid.parse().ok()?, file.rsplit(':').next()?.into()))
        }
        _ => None,
    };
    locks.lines().filter_map(writer).collect()
}

/// Returns the one other process that has locked a file which this process has open. This is for
/// SQLite, which never waits for a lock in the kernel, but sleeps and tries again. The inodes come
/// from `fdinfo`, because a `stat` of the files could hang if their file system does.
fn writer_of_open_file(pid: i32, writers: &[(i32, String)]) -> Option<i32> {
    const MOST_FILES: usize = 1024;
    let others = Vec::from_iter(writers.iter().filter(|(writer, _)| *writer != pid));
    others.first()?;
    let mut holders = BTreeSet::new();
    for entry in numbered_entries(&format!("/proc/{pid}/fdinfo")).take(MOST_FILES) {
        let info = read_text(format!("/proc/{pid}/fdinfo/{}", entry.id)).unwrap_or_default();
        let inode = info.lines().find_map(|line| line.strip_prefix("ino:")).map(str::trim);
        holders.extend(others.iter().filter(|it| Some(&*it.1) == inode).map(|it| it.0));
    }
    holders.pop_first().filter(|_| holders.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiter_gets_the_holder_of_its_own_lock() {
        let locks = "1: FLOCK  ADVISORY  WRITE 70 00:1a:5 0 EOF\n\
                     1: -> FLOCK  ADVISORY  WRITE 71 00:1a:5 0 EOF\n\
                     1:  -> FLOCK  ADVISORY  WRITE 72 00:1a:5 0 EOF\n\
                     2: OFDLCK ADVISORY  READ -1 00:1a:6 0 EOF\n\
                     2: -> POSIX  ADVISORY  WRITE 73 00:1a:6 0 EOF\n\
                     3: FLOCK  ADVISORY  WRITE 74 00:1a:7 0 EOF\n\
                     3: -> FLOCK  ADVISORY  WRITE 72 00:1a:7 0 EOF\n";
        let holders = ["70", "71", "72", "73"].map(|waiter| lock_holder(locks, waiter));
        assert_eq!(holders, [None, Some(70), None, None]);
    }
}
