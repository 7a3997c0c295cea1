//! Processes summed by name, parent or cgroup, so that a build's many compilers are one row.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::processes::{self, AsTask, Task};
use super::{Columns, Unit};
use crate::event::cgroup_path::cgroup_name;
use crate::model::{ProcessRow, Snapshot};

const UNKNOWN: &str = "(unknown)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum GroupBy {
    Name,
    Parent,
    Cgroup,
}

impl GroupBy {
    pub fn word(self) -> &'static str {
        match self {
            Self::Name => "name",
            Self::Parent => "parent",
            Self::Cgroup => "cgroup",
        }
    }

    /// What the members of one group have in common.
    pub fn key(self, process: &ProcessRow) -> String {
        let key = match self {
            Self::Name => Some(process.name.to_string()),
            Self::Parent => process.ppid.map(|ppid| ppid.to_string()),
            Self::Cgroup => process.cgroup.as_deref().map(String::from),
        };
        key.unwrap_or_else(|| UNKNOWN.into())
    }
}

pub struct Group {
    pub key: String,
    /// How many processes are in the group, including those that have ended.
    pub process_count: u64,
    /// The group's totals, in the form of one process that has the group's name.
    pub sum: ProcessRow,
}

impl AsTask for Group {
    fn task(&self) -> Task<'_> {
        Task::process(&self.sum)
    }
}

pub fn groups_of(
    snapshot: &Snapshot,
    by: GroupBy,
    is_listed: impl Fn(&ProcessRow) -> bool,
) -> Vec<Group> {
    let names = FxHashMap::from_iter(snapshot.processes.iter().map(|it| (it.pid, &it.name)));
    let title = |key: &str| match by {
        GroupBy::Name => key.into(),
        GroupBy::Parent => match key.parse().ok().and_then(|ppid| names.get(&ppid)) {
            Some(name) => format!("{name} ({key})"),
            None if key == "0" => "(the kernel)".into(),
            None => key.into(),
        },
        GroupBy::Cgroup => cgroup_name(key),
    };
    let mut groups = BTreeMap::<String, Group>::new();
    for process in snapshot.processes.iter().filter(|it| is_listed(it)) {
        let group = groups.entry(by.key(process)).or_insert_with_key(|key| Group {
            key: key.clone(),
            process_count: 0,
            sum: ProcessRow { name: title(key).into(), ended: true, ..ProcessRow::default() },
        });
        group.process_count += 1;
        group.sum.add(process);
    }
    groups.into_values().collect()
}

pub fn groups(snapshot: &Snapshot) -> Columns<'_, Group> {
    let mut columns = Columns::<Group>::default();
    columns
        .add("procs", Unit::Count, |group| group.process_count)
        .json("processes")
        .help("How many there were in the window, with those that have ended.");
    columns
        .add("name", Unit::Text, |group| group.sum.name.to_string())
        .json("name")
        .width(20)
        .stretch(3)
        .last_in_text();
    processes::add_figures(&mut columns, snapshot);
    columns
}
