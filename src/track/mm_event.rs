//! The summaries of each thread's memory stalls that some Pixel kernels write.

use super::interval::{Sample, StallTimes};
use super::labels::Labels;
use super::tracker::{Context, Tracker};
use crate::event::{Event, EventGroup, MICROSECOND};
use crate::ftrace::{Field, Schema, print_fmt};

/// The types that the kernel declares as an ABI. They are used if the trace has lost the event's
/// format.
pub const ABI_TYPES: [&str; 7] =
    ["min_flt", "maj_flt", "read_io", "compaction", "reclaim", "swp_flt", "kern_alloc"];

#[derive(Clone, Default)]
pub struct MmEvent;

#[derive(Clone)]
pub struct Fields {
    kind: Field,
    count: Field,
    mean: Field,
    max: Field,
    /// `None` in a trace that has lost the format.
    is_in_jiffies: Option<bool>,
    /// Each type's number and name.
    types: Vec<(u64, String)>,
}

impl Tracker for MmEvent {
    type Fields = Fields;

    const EVENTS: &'static [EventGroup] = &[EventGroup {
        name: "mm_event",
        events: &["mm_event/mm_event_record"],
        if_missing: "only some Pixel kernels have it; reclaim, compaction and fault timing stand in",
        ..EventGroup::DEFAULTS
    }];

    fn bind(schema: &Schema, _: &mut Labels) -> Option<Fields> {
        // The kernel leaves the enum's names unresolved, and lists them in order.
        let listed = print_fmt::names(&schema.print_fmt, "__print_symbolic", "type");
        let numbered =
            (0..).zip(listed).map(|(place, (value, name))| (value.unwrap_or(place), name));
        let mut types: Vec<(u64, String)> = numbered.collect();
        if types.is_empty() {
            types = (0..).zip(ABI_TYPES.map(String::from)).collect();
        }
        Some(Fields {
            kind: schema.int(&["type"])?,
            count: schema.int(&["count"])?,
            mean: schema.int(&["avg_lat"])?,
            max: schema.int(&["max_lat"])?,
            is_in_jiffies: (!schema.print_fmt.is_empty())
                .then(|| schema.print_fmt.contains("jiffies_to_usecs")),
            types,
        })
    }

    fn event(&mut self, fields: &Fields, event: Event, context: &mut Context) {
        // The kernel's values are 32 bits wide, whether the format declares them signed or not.
        let read = |field: &Field| match field.signed {
            true => field.bits(event.payload) & u64::from(u32::MAX),
            false => field.bits(event.payload),
        };
        let number = read(&fields.kind);
        let labels = &mut context.shared.labels;
        let kind = match fields.types.iter().find(|(known, _)| *known == number) {
            Some((_, name)) => labels.mm_event_kind(name),
            None => labels.mm_event_kind(&format!("type_{number}")),
        };
        let count = read(&fields.count);
        let jiffy_ns = context.shared.system.jiffy_ns;
        let unit_ns = match fields.is_in_jiffies {
            Some(true) => jiffy_ns,
            Some(false) => Some(MICROSECOND),
            // A trace that has lost the format has no tick rate either. If the user has given one,
            // the values are taken to be jiffies.
            None => jiffy_ns.or(Some(MICROSECOND)),
        };
        let times = unit_ns.map(|unit_ns| StallTimes {
            total_ns: read(&fields.mean).saturating_mul(unit_ns).saturating_mul(count),
            max_ns: read(&fields.max).saturating_mul(unit_ns),
        });
        let thread = context.own_thread();
        context.sample(Sample::StallSummary { kind, count, times }, thread);
    }
}
