//! Reclaim and compaction, which the kernel marks with an event at each end.

use super::interval::IntervalKind;
use super::labels::{Labels, StallKind};
use super::pairing::{Ending, Pairing};
use super::sink::Sink;
use super::tracker::{Context, Owner, Shared, Tracker};
use crate::event::{Event, EventGroup};
use crate::ftrace::Schema;

#[derive(Clone, Default)]
pub struct Reclaim {
    stalls: Pairing<(Owner, StallKind), ()>,
}

#[derive(Clone)]
pub struct Fields {
    kind: StallKind,
    is_begin: bool,
}

impl Tracker for Reclaim {
    type Fields = Fields;

    const EVENTS: &'static [EventGroup] = &[
        EventGroup {
            name: "direct reclaim",
            events: &[
                "vmscan/mm_vmscan_direct_reclaim_begin",
                "vmscan/mm_vmscan_direct_reclaim_end",
            ],
            ..EventGroup::DEFAULTS
        },
        EventGroup {
            name: "cgroup reclaim",
            events: &["vmscan/mm_vmscan_memcg_reclaim_begin", "vmscan/mm_vmscan_memcg_reclaim_end"],
            if_missing: "use a kernel with CONFIG_MEMCG",
            ..EventGroup::DEFAULTS
        },
        EventGroup {
            name: "compaction",
            events: &["compaction/mm_compaction_begin", "compaction/mm_compaction_end"],
            if_missing: "use a kernel with CONFIG_COMPACTION",
            ..EventGroup::DEFAULTS
        },
    ];

    fn bind(schema: &Schema, _: &mut Labels) -> Option<Fields> {
        let (subject, edge) = schema.name.rsplit_once('_')?;
        let kind = match subject {
            "mm_vmscan_direct_reclaim" => StallKind::RECLAIM,
            "mm_vmscan_memcg_reclaim" => StallKind::CGROUP_RECLAIM,
            _ => StallKind::COMPACTION,
        };
        Some(Fields { kind, is_begin: edge == "begin" })
    }

    fn event(&mut self, fields: &Fields, _: Event, context: &mut Context) {
        let Some(owner) = context.owner() else { return };
        let key = (owner, fields.kind);
        if fields.is_begin {
            self.stalls.begin(key, (), context);
        } else if let Ending::Paired(begun) = self.stalls.end(key, context) {
            context.interval(IntervalKind::MemoryStall(fields.kind), begun.start);
        }
    }

    fn unfinished(&self, shared: &Shared, sink: &mut dyn Sink) {
        for ((owner, kind), begun) in self.stalls.unfinished(&shared.coverage) {
            shared.unfinished(IntervalKind::MemoryStall(kind), begun.start, owner, sink);
        }
    }
}
