//! Each thread's name as of the event in hand. An event itself holds only the thread's id.

use rustc_hash::FxHashMap;

use super::{Event, SideEvent};
use crate::ftrace::{Comm, Field, Schema};

/// Past this many names, all are forgotten. Each is learned again at its thread's next switch.
const MAX_NAMES: usize = 250_000;

#[derive(Clone, Default)]
pub struct ThreadNames {
    names: FxHashMap<i32, Comm>,
    /// By schema.
    sources: Vec<Vec<NameSource>>,
}

/// Where an event gives a thread's name.
#[derive(Clone)]
enum NameSource {
    WithTid {
        tid: Field,
        name: Field,
    },
    /// Some kernels' `task_rename` has no pid. A thread nearly always renames itself, and the old
    /// name tells when it did not.
    Rename {
        old: Field,
        new: Field,
    },
}

impl ThreadNames {
    pub fn side_event(&mut self, side_event: &SideEvent) {
        if let SideEvent::Tasks(tasks) = side_event {
            for task in tasks {
                task.name.as_ref().inspect(|name| self.set(task.tid, Comm::new(name.as_bytes())));
            }
        }
    }

    /// Learns from the event, and returns its own thread's name.
    #[inline]
    pub fn see(&mut self, event: Event, schemas: &[std::sync::Arc<Schema>]) -> Comm {
        if self.sources.len() < schemas.len() {
            self.sources.extend(schemas[self.sources.len()..].iter().map(|schema| bind(schema)));
        }
        for index in 0..self.sources[usize::from(event.record.schema)].len() {
            match &self.sources[usize::from(event.record.schema)][index] {
                NameSource::WithTid { tid, name } => {
                    self.set(tid.bits(event.payload) as i32, name.comm(event.payload))
                }
                NameSource::Rename { old, new } => {
                    let known = self.names.get(&event.record.tid);
                    if known.is_none_or(|name| name.bytes() == old.text(event.payload)) {
                        self.set(event.record.tid, new.comm(event.payload));
                    }
                }
            }
        }
        match event.record.tid {
            0 => Comm::new(b"<idle>"),
            tid => self.names.get(&tid).copied().unwrap_or_default(),
        }
    }

    #[inline]
    pub fn set(&mut self, tid: i32, name: Comm) {
        if self.names.len() == MAX_NAMES {
            self.names.clear();
        }
        if tid > 0 {
            self.names.insert(tid, name);
        }
    }
}

fn bind(schema: &Schema) -> Vec<NameSource> {
    if schema.name == "task_rename"
        && schema.field("pid").is_none()
        && let Some((old, new)) = schema.text(&["oldcomm"]).zip(schema.text(&["newcomm"]))
    {
        return vec![NameSource::Rename { old, new }];
    }
    let pairs: &[_] = match &*schema.name {
        "sched_switch" => &[("prev_pid", "prev_comm"), ("next_pid", "next_comm")],
        "task_newtask" => &[("pid", "comm")],
        "task_rename" => &[("pid", "newcomm")],
        _ => &[],
    };
    pairs
        .iter()
        .filter_map(|(tid, name)| {
            Some(NameSource::WithTid { tid: schema.int(&[tid])?, name: schema.text(&[name])? })
        })
        .collect()
}
