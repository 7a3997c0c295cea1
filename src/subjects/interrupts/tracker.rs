//! Hard and soft interrupts, each from its entry to its exit.

use crate::event::{Demand, Event, EventGroup, Record, SideEvent};
use crate::ftrace::{Field, Schema};
use crate::track::{Context, Ending, IntervalKind, Labels, NameId, Pairing, Shared, Sink, Tracker};

/// The names of the softirqs, indexed by the kernel's `vec`.
const SOFTIRQS: [&str; 10] =
    ["HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU"];

#[derive(Clone, Default)]
pub struct Interrupts {
    /// The key is the CPU, and whether the handler is a softirq.
    running: Pairing<(u16, bool), Running>,
}

#[derive(Clone, Copy)]
struct Running {
    name: NameId,
    /// The time taken by hard interrupts that arrived during this softirq.
    nested_ns: u32,
}

#[derive(Clone)]
pub enum Fields {
    HardEntry { name: Field },
    SoftEntry { vector: Field },
    Exit { is_soft: bool },
}

impl Tracker for Interrupts {
    type Fields = Fields;

    const EVENTS: &'static [EventGroup] = &[EventGroup {
        name: "interrupts",
        events: &[
            "irq/irq_handler_entry",
            "irq/irq_handler_exit",
            "irq/softirq_entry",
            "irq/softirq_exit",
        ],
        is_default: false,
        on_demand: Some(Demand::Interrupts),
        ..EventGroup::DEFAULTS
    }];

    fn bind(schema: &Schema, _: &mut Labels) -> Option<Fields> {
        Some(match &*schema.name {
            "irq_handler_entry" => Fields::HardEntry { name: schema.text(&["name"])? },
            "softirq_entry" => Fields::SoftEntry { vector: schema.int(&["vec"])? },
            name => Fields::Exit { is_soft: name == "softirq_exit" },
        })
    }

    fn event(&mut self, fields: &Fields, event: Event, context: &mut Context) {
        let cpu = event.record.cpu;
        let (name, is_soft) = match fields {
            Fields::HardEntry { name } => (name.text(event.payload), false),
            Fields::SoftEntry { vector } => {
                let name = SOFTIRQS.get(vector.bits(event.payload) as usize).unwrap_or(&"softirq");
                (name.as_bytes(), true)
            }
            &Fields::Exit { is_soft } => return self.exit(is_soft, context),
        };
        let name = context.shared.labels.interrupts.plain_id(name);
        self.running.begin((cpu, is_soft), Running { name, nested_ns: 0 }, context);
    }

    fn side_event(&mut self, event: &SideEvent, shared: &mut Shared, _: &mut dyn Sink) {
        let SideEvent::Interrupts { counts, .. } = event else { return };
        for count in counts {
            shared.labels.interrupts.plain_id(count.name.as_bytes());
        }
    }
}

impl Interrupts {
    fn exit(&mut self, is_soft: bool, context: &mut Context) {
        let Record { cpu, ts, .. } = *context.record;
        let Ending::Paired(begun) = self.running.end((cpu, is_soft), context) else { return };
        if !is_soft && let Some(soft) = self.running.innermost((cpu, true)) {
            let ns = ts.saturating_sub(begun.start).try_into().unwrap_or(u32::MAX);
            soft.nested_ns = soft.nested_ns.saturating_add(ns);
        }
        let Running { name, nested_ns } = begun.value;
        context.interval(IntervalKind::Interrupt { name, is_soft, nested_ns }, begun.start);
    }
}
