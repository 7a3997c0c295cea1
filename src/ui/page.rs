//! Where the user can be: seven tabs, each with lists side by side and pages to open beneath.

use std::sync::Arc;

use crate::event::heap::{ClassIndex, ObjectIndex};

/// A process id, and when that process was first known.
pub type ProcessKey = (i32, u64);

/// Each page has one list with a cursor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Page {
    Overview,
    Cpus,
    Stalls,
    /// Of the kind of stall with this id.
    Worst(usize),
    Markers,
    Counters,
    Processes,
    /// Its categories, then one category's names, then one name's mappings.
    Memory(ProcessKey, Option<&'static str>, Option<Arc<str>>),
    Tail,
    Rates,
    Tracepoints,
    Classes,
    Dominators,
    HeapGrowth,
    Instances(ClassIndex),
    Path(ObjectIndex),
}

pub const TABS: [(&str, &[Page]); 7] = [
    ("Overview", &[Page::Overview]),
    ("CPUs", &[Page::Cpus]),
    ("Stalls", &[Page::Stalls]),
    ("GPU", &[Page::Markers, Page::Counters]),
    ("Processes", &[Page::Processes]),
    ("Events", &[Page::Tail, Page::Rates, Page::Tracepoints]),
    ("Heap", &[Page::Classes, Page::Dominators, Page::HeapGrowth]),
];
pub const STALLS_TAB: usize = 2;
pub const PROCESSES_TAB: usize = 4;
pub const EVENTS_TAB: usize = 5;
pub const HEAP_TAB: usize = 6;

/// What a row stands for, and so what Enter does with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Target {
    #[default]
    Nothing,
    Page(Page),
    Cpu(u16),
    /// A time to jump to.
    Moment(u64),
    /// An event to narrow the tail to.
    Event(String),
    /// An event, and whether to switch it on.
    Switch(String, bool),
    /// A node of the dominator tree, and whether it has children.
    Node(ObjectIndex, bool),
}

impl Target {
    pub fn opens(&self) -> bool {
        !matches!(self, Self::Nothing | Self::Cpu(_))
    }
}
