//! What a CPU says of itself: its frequency, and the hardware counters of `sched_switch_with_ctrs`.

use super::clusters::Changes;
use super::interval::Sample;
use super::labels::Labels;
use super::tracker::{Context, Tracker};
use crate::event::{Event, EventGroup, MAX_CPUS};
use crate::ftrace::{Field, Schema};

#[derive(Clone, Default)]
pub struct CpuCounters {
    /// By CPU: when its counters were last written.
    last_written: Vec<Option<u64>>,
}

#[derive(Clone)]
pub enum Fields {
    Frequency { cpu: Field, khz: Field },
    Counters(Box<CounterFields>),
}

impl Tracker for CpuCounters {
    type Fields = Fields;

    const EVENTS: &'static [EventGroup] = &[
        EventGroup {
            name: "CPU frequency",
            events: &["power/cpu_frequency"],
            ..EventGroup::DEFAULTS
        },
        EventGroup {
            name: "counters per thread",
            events: &["perf_trace_counters/sched_switch_with_ctrs"],
            if_missing: "only Pixel and Qualcomm kernels have it; counters per CPU stand in",
            ..EventGroup::DEFAULTS
        },
    ];

    fn bind(schema: &Schema, _: &mut Labels) -> Option<Fields> {
        if schema.name == "cpu_frequency" {
            return Some(Fields::Frequency {
                cpu: schema.int(&["cpu_id"])?,
                khz: schema.int(&["state"])?,
            });
        }
        Some(Fields::Counters(Box::new(CounterFields::bind(schema)?)))
    }

    fn event(&mut self, fields: &Fields, event: Event, context: &mut Context) {
        match fields {
            Fields::Frequency { cpu, khz } => {
                let cpu = cpu.bits(event.payload);
                let khz = khz.bits(event.payload) as u32;
                if cpu < MAX_CPUS as u64 {
                    let (all, cpu) = (&mut context.shared.frequencies, cpu as usize);
                    all.resize(all.len().max(cpu + 1), Changes::default());
                    let lower = cpu.checked_sub(1).map(|lower| all[lower]).unwrap_or_default();
                    all[cpu].add(khz, context.record.ts, lower);
                    context.sample(Sample::Frequency { cpu: cpu as u16, khz }, None);
                }
            }
            Fields::Counters(fields) => self.counters(fields, event, context),
        }
    }
}

impl CpuCounters {
    fn counters(&mut self, fields: &CounterFields, event: Event, context: &mut Context) {
        let cpu = usize::from(event.record.cpu);
        if cpu >= self.last_written.len() {
            self.last_written.resize(cpu + 1, None);
        }
        // The first sample after the event is enabled counts from whenever the CPU came online, so
        // it is skipped.
        let previous = self.last_written[cpu].replace(event.record.ts);
        if previous.is_some_and(|ts| context.shared.coverage.has_been_on(context.group, ts)) {
            let thread = context.thread(fields.tid.bits(event.payload) as i32);
            context.sample(Sample::Hardware(fields.read(event.payload)), thread);
        }
    }
}

/// Counts from the hardware counters. A field is `None` if the source has no such counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hardware {
    pub cycles: Option<u64>,
    pub instructions: Option<u64>,
    pub stall_cycles: Option<u64>,
    pub l3_misses: Option<u64>,
    pub l2_misses: Option<u64>,
}

impl Hardware {
    pub fn ipc(&self) -> Option<f64> {
        self.per_cycle(self.instructions)
    }

    /// Returns the share of cycles that were spent waiting for memory.
    pub fn stall_share(&self) -> Option<f64> {
        self.per_cycle(self.stall_cycles)
    }

    fn per_cycle(&self, count: Option<u64>) -> Option<f64> {
        Some(count? as f64 / self.cycles.filter(|&cycles| cycles > 0)? as f64)
    }
}

/// Qualcomm's `ctrN` count whatever was programmed into them, so they are left to the Events view.
#[derive(Clone)]
pub struct CounterFields {
    tid: Field,
    cycles: Option<Field>,
    /// The cycle count of the activity monitor unit (AMU). The AMU's other two counters must be
    /// compared with this count.
    monitor_cycles: Option<Field>,
    instructions: Option<Field>,
    stall_cycles: Option<Field>,
    l3_misses: Option<Field>,
    l2_misses: Option<Field>,
}

impl CounterFields {
    fn bind(schema: &Schema) -> Option<Self> {
        Some(Self {
            tid: schema.int(&["prev_pid", "old_pid"])?,
            cycles: schema.int(&["cyc", "cctr"]),
            monitor_cycles: schema.int(&["amu0"]),
            instructions: schema.int(&["inst", "amu1"]),
            stall_cycles: schema.int(&["stallbm", "amu2"]),
            l3_misses: schema.int(&["l3dm"]),
            l2_misses: schema.int(&["l2dm"]),
        })
    }

    /// The event's values are already deltas from the previous switch.
    fn read(&self, payload: &[u8]) -> Hardware {
        let read = |field: &Option<Field>| field.as_ref().map(|field| field.bits(payload));
        match read(&self.monitor_cycles) {
            // A CPU with no activity monitor reports zeros for it.
            Some(0) => Hardware { cycles: read(&self.cycles), ..Hardware::default() },
            monitor_cycles => Hardware {
                cycles: monitor_cycles.or(read(&self.cycles)),
                instructions: read(&self.instructions),
                stall_cycles: read(&self.stall_cycles),
                l3_misses: read(&self.l3_misses),
                l2_misses: read(&self.l2_misses),
            },
        }
    }
}
