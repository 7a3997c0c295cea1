//! The output of `ps` that systrace keeps beside a trace: a table of processes, then one of threads.

use std::collections::BTreeMap;

use super::numbers::id;
use super::survey::MAX_THREADS;
use super::values::split_word;
use crate::event::TaskInfo;
use crate::event::text::lossy;

const MAX_NAME_BYTES: usize = 255;

#[derive(Clone, Copy, PartialEq)]
enum Table {
    /// `USER PID PPID VSZ RSS WCHAN PC S NAME`, and perhaps `COMM`.
    Processes,
    /// `USER PID TID CMD`.
    Threads,
    /// Before Android 8, threads are listed as processes are, each with its process as its parent.
    OldThreads,
}

/// Reads the tasks. If the tables appear twice, the later ones take precedence.
pub fn read<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Vec<TaskInfo> {
    let (mut tasks, mut table) = (BTreeMap::<i32, TaskInfo>::new(), None);
    for line in lines {
        let mut rest = line;
        let [user, second, third] = [(); 3].map(|()| take_word(&mut rest));
        if (user, second) == (b"USER", b"PID") {
            let is_old = take_word(&mut rest) == b"VSIZE";
            table = Some(match third {
                b"TID" => Table::Threads,
                _ if is_old && table == Some(Table::Processes) => Table::OldThreads,
                _ => Table::Processes,
            });
            continue;
        }
        let (Some(table), Some(second), Some(third)) = (table, id(second), id(third)) else {
            continue;
        };
        let tid = if table == Table::Threads { third } else { second };
        if tid == 0 || tasks.len() == MAX_THREADS {
            continue;
        }
        let task = tasks.entry(tid).or_insert_with(|| TaskInfo { tid, ..TaskInfo::default() });
        match table {
            Table::Processes => {
                task.tgid = Some(tid);
                task.details.ppid = Some(third);
                task.process_name = name(without_brackets(take_word(&mut after_state(rest))));
            }
            Table::Threads => (task.tgid, task.name) = (Some(second), name(rest)),
            Table::OldThreads if task.tgid == Some(tid) => {}
            Table::OldThreads => (task.tgid, task.name) = (Some(third), name(after_state(rest))),
        }
    }
    tasks.into_values().collect()
}

fn take_word<'a>(text: &mut &'a [u8]) -> &'a [u8] {
    let word;
    (word, *text) = split_word(text.trim_ascii_start());
    word
}

/// `WCHAN` may be blank, so the name is found by the one letter before it.
fn after_state(mut text: &[u8]) -> &[u8] {
    loop {
        match take_word(&mut text) {
            [] | [b'A'..=b'Z' | b't' | b'x'] => return text,
            _ => {}
        }
    }
}

/// `ps` puts brackets around a kernel thread's name.
fn without_brackets(name: &[u8]) -> &[u8] {
    name.strip_prefix(b"[").map_or(name, |inside| inside.strip_suffix(b"]").unwrap_or(inside))
}

fn name(text: &[u8]) -> Option<String> {
    let text = text.trim_ascii();
    (!text.is_empty()).then(|| lossy(&text[..text.len().min(MAX_NAME_BYTES)]))
}
