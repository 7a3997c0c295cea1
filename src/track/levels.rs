//! Events that each set one machine-wide level: a temperature, a thermal limit, or the memory in
//! shared buffers.

use std::io::Write;

use super::interval::Unit;
use super::labels::Labels;
use super::slices::Source;
use super::tracker::{Context, Tracker};
use crate::event::{Event, EventGroup};
use crate::ftrace::{Field, Schema};

/// The source of the counters about heat and limits.
pub const THERMAL: &str = "thermal";
/// The name of a frequency limit's counter is this prefix followed by the CPU's number.
pub const FREQUENCY_LIMIT: &str = "frequency limit of CPU ";

#[derive(Clone, Default)]
pub struct Levels {
    /// A buffer for the name that is being built. It is reused to avoid allocations.
    name: Vec<u8>,
}

#[derive(Clone)]
pub struct Fields {
    source: Source,
    name: &'static str,
    /// The field whose value is appended to `name`, such as a CPU's number or a thermal zone.
    instance: Option<Field>,
    value: Field,
    unit: Unit,
}

impl Tracker for Levels {
    type Fields = Fields;

    const EVENTS: &'static [EventGroup] = &[
        EventGroup {
            name: "thermal limits",
            events: &[
                "power/cpu_frequency_limits",
                "thermal/thermal_temperature",
                "thermal/cdev_update",
            ],
            needed: 0,
            is_default: false,
            is_default_on_android: true,
            if_missing: "use a kernel with CONFIG_THERMAL",
            ..EventGroup::DEFAULTS
        },
        EventGroup {
            name: "dma-buf memory",
            events: &["dmabuf_heap/dma_heap_stat|ion/ion_stat"],
            is_default: false,
            is_default_on_android: true,
            if_missing: "only Android's kernels have it",
            ..EventGroup::DEFAULTS
        },
    ];

    fn bind(schema: &Schema, labels: &mut Labels) -> Option<Fields> {
        let (source, name, instance, value, unit) = match &*schema.name {
            "cpu_frequency_limits" => {
                (THERMAL, FREQUENCY_LIMIT, Some("cpu_id"), "max_freq", Unit::Kilohertz)
            }
            "thermal_temperature" => {
                (THERMAL, "temperature of ", Some("thermal_zone"), "temp", Unit::Millidegrees)
            }
            "cdev_update" => (THERMAL, "cooling by ", Some("type"), "target", Unit::Plain),
            "ion_stat" => ("ion", "ion total", None, "total_allocated", Unit::Bytes),
            _ => ("dmabuf_heap", "dma-buf total", None, "total_allocated", Unit::Bytes),
        };
        let instance = match instance {
            Some(field) => Some(schema.field(field)?.clone()),
            None => None,
        };
        let value = schema.int(&[value])?;
        Some(Fields { source: Source::new(source, labels), name, instance, value, unit })
    }

    fn event(&mut self, fields: &Fields, event: Event, context: &mut Context) {
        self.name.clear();
        self.name.extend(fields.name.as_bytes());
        match &fields.instance {
            Some(number) if number.is_int() => {
                let _ = write!(self.name, "{}", number.bits(event.payload));
            }
            Some(text) => self.name.extend(text.text(event.payload)),
            None => {}
        }
        let value = fields.value.bits(event.payload) as i64;
        fields.source.set(&self.name, None, fields.unit, value, context);
    }
}
