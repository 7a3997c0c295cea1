//! Turns the events about power into intervals.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::event::{Demand, Event, EventGroup, MAX_CPUS, RailReading, SideEvent};
use crate::ftrace::{Field, Schema, Value};
use crate::track::{
    Context, Ending, Interval, IntervalKind, Labels, NameId, Pairing, PowerLevel, Sample, Shared,
    Sink, Source, Tracker, Unit,
};

/// The source of the counters that are clocks' rates.
pub const CLOCKS: &str = "clock";
/// The name of a rail in `Labels::counters` starts with this.
pub const RAIL: &str = "rail ";
pub const MAX_RAILS: usize = 1024;

#[derive(Clone, Default)]
pub struct PowerEvents {
    /// By CPU.
    idle: Pairing<u16, u8>,
    idle_names: Vec<Option<NameId>>,
    /// The machine is suspended for as long as any of the kernel's last steps before that lasts.
    suspend: Pairing<(), ()>,
    open_steps: u32,
    /// By name.
    rails: BTreeMap<Arc<str>, Meter>,
}

/// A rail's last reading.
#[derive(Clone)]
struct Meter {
    id: NameId,
    since: u64,
    before_uj: u64,
}

#[derive(Clone)]
pub enum Fields {
    Idle {
        cpu: Field,
        state: Field,
    },
    Clock {
        source: Source,
        name: Field,
        rate: Field,
    },
    /// The form that some watches write has no action, and tells only of the suspend itself. An action
    /// has a name and a value.
    Suspend {
        action: Option<(Field, Field)>,
        is_start: Field,
    },
    Marker(Field),
}

impl Tracker for PowerEvents {
    type Fields = Fields;

    const EVENTS: &'static [EventGroup] = &[
        EventGroup {
            name: "idle states",
            events: &["power/cpu_idle"],
            is_default: false,
            on_demand: Some(Demand::IdleStates),
            spans_suspend: true,
            ..EventGroup::DEFAULTS
        },
        EventGroup {
            name: "suspends",
            events: &["power/suspend_resume"],
            also_subscribed: &[
                "synthetic/suspend_resume_minimal",
                "power/clock_set_rate",
                "clk/clk_set_rate",
                "ftrace/print",
            ],
            is_default: false,
            is_default_on_android: true,
            spans_suspend: true,
            ..EventGroup::DEFAULTS
        },
    ];

    const IS_EVIDENCE: bool = false;

    fn bind(schema: &Schema, labels: &mut Labels) -> Option<Fields> {
        let text = |name| schema.field(name).filter(|field| !field.is_int()).cloned();
        Some(match &*schema.name {
            "cpu_idle" => {
                Fields::Idle { cpu: schema.int(&["cpu_id"])?, state: schema.int(&["state"])? }
            }
            "print" => Fields::Marker(schema.text(&["buf"])?),
            "suspend_resume" => Fields::Suspend {
                action: Some((text("action")?, schema.int(&["val"])?)),
                is_start: schema.int(&["start"])?,
            },
            "suspend_resume_minimal" => {
                Fields::Suspend { action: None, is_start: schema.int(&["start"])? }
            }
            _ => Fields::Clock {
                source: Source::new(CLOCKS, labels),
                name: text("name")?,
                rate: schema.int(&["state", "rate"])?,
            },
        })
    }

    fn event(&mut self, fields: &Fields, event: Event, context: &mut Context) {
        let text = |field: &_| match event.schema.value(field, event.payload) {
            Value::Text(text) => text,
            _ => Default::default(),
        };
        match fields {
            Fields::Idle { cpu, state } => {
                if let Some(cpu) = u16::try_from(cpu.bits(event.payload))
                    .ok()
                    .filter(|&it| usize::from(it) < MAX_CPUS)
                {
                    // The kernel gives -1 as a CPU wakes.
                    self.set_idle(cpu, u8::try_from(state.bits(event.payload)).ok(), context);
                }
            }
            Fields::Clock { source, name, rate } => {
                let (name, rate) = (text(name), rate.bits(event.payload) as i64);
                // Vendors put other levels into the older event, and only devfreq's are known to be in kHz.
                match &*event.schema.name {
                    "clk_set_rate" => {
                        source.set(&name, None, Unit::Kilohertz, rate / 1000, context)
                    }
                    _ if name.starts_with(b"gpu_util") || *name == *b"mcu_util" => {}
                    _ if memchr::memmem::find(&name, b"devfreq").is_some() => {
                        source.set(&name, None, Unit::Kilohertz, rate, context)
                    }
                    _ => source.set(&name, None, Unit::Plain, rate, context),
                }
            }
            Fields::Suspend { action, is_start } => {
                // In a deeper sleep the clock stands still during `machine_suspend`, and catches up in
                // `syscore_resume`.
                const TO_IDLE: u64 = 1;
                let spans_sleep = |(name, value): &(Field, Field)| match &*text(name) {
                    b"machine_suspend" => value.bits(event.payload) == TO_IDLE,
                    name => name == b"timekeeping_freeze" || name == b"syscore_resume",
                };
                if action.as_ref().is_none_or(spans_sleep) {
                    self.step_suspend(is_start.bits(event.payload) != 0, context);
                }
            }
            Fields::Marker(marker) => {
                if let Some(reason) = wake_reason(marker.text(event.payload)) {
                    let name = counter_name(reason, &mut context.shared.labels);
                    context.sample(Sample::WakeReason(name), None);
                }
            }
        }
    }

    fn side_event(&mut self, event: &SideEvent, shared: &mut Shared, sink: &mut dyn Sink) {
        let SideEvent::Rail(RailReading { name, energy_uj, .. }) = event else { return };
        let Some(Meter { id, since, before_uj }) = self.rails.get_mut(name) else {
            if self.rails.len() < MAX_RAILS {
                let id = counter_name(format!("{RAIL}{name}").as_bytes(), &mut shared.labels);
                self.rails
                    .insert(name.clone(), Meter { id, since: shared.now, before_uj: *energy_uj });
            }
            return;
        };
        let time = *since..shared.now;
        if time.is_empty() {
            return;
        }
        // A meter that has gone back was restarted, and what it missed is unknown.
        if let Some(used_uj) = energy_uj.checked_sub(*before_uj) {
            let picowatts =
                (u128::from(used_uj) * 10_u128.pow(15)).div_ceil((time.end - time.start).into());
            let level = PowerLevel::Rail { picowatts: picowatts.try_into().unwrap_or(u64::MAX) };
            let interval = Interval::unfinished(IntervalKind::Power { name: *id, level }, time);
            sink.interval(&Interval { is_whole: true, ..interval }, None, &shared.labels);
        }
        (*since, *before_uj) = (shared.now, *energy_uj);
    }

    fn unfinished(&self, shared: &Shared, sink: &mut dyn Sink) {
        let of_cpus = self.idle.unfinished(&shared.coverage).filter_map(|(cpu, begun)| {
            Some((
                self.idle_names[usize::from(cpu)]?,
                PowerLevel::Idle(begun.value),
                begun.start,
                Some(cpu),
            ))
        });
        let of_rails = self
            .rails
            .values()
            .map(|it| (it.id, PowerLevel::Rail { picowatts: 0 }, it.since, None));
        for (name, level, start, cpu) in of_cpus.chain(of_rails) {
            let interval =
                Interval::unfinished(IntervalKind::Power { name, level }, start..shared.now);
            sink.interval(&Interval { cpu, ..interval }, None, &shared.labels);
        }
    }
}

impl PowerEvents {
    fn set_idle(&mut self, cpu: u16, state: Option<u8>, context: &mut Context) {
        let (names, labels) = (&mut self.idle_names, &mut context.shared.labels);
        names.resize(names.len().max(usize::from(cpu) + 1), None);
        let name = *names[usize::from(cpu)].get_or_insert_with(|| {
            counter_name(format!("idle depth of CPU {cpu}").as_bytes(), labels)
        });
        if let Some(begun) = self.idle.take(cpu, context) {
            let kind = IntervalKind::Power { name, level: PowerLevel::Idle(begun.value) };
            let interval = Interval::unfinished(kind, begun.start..context.record.ts);
            context.sink.interval(
                &Interval { cpu: Some(cpu), is_whole: true, ..interval },
                None,
                &context.shared.labels,
            );
        }
        state.into_iter().for_each(|state| self.idle.begin(cpu, state, context));
    }

    /// In a suspend to idle, `timekeeping_freeze` lies within `machine_suspend`.
    fn step_suspend(&mut self, is_start: bool, context: &mut Context) {
        if self.suspend.innermost_unbroken((), &context.shared.coverage).is_none() {
            self.open_steps = 0;
        }
        if is_start {
            if self.open_steps == 0 {
                self.suspend.begin((), (), context);
            }
            self.open_steps = (self.open_steps + 1).min(2);
            return;
        }
        self.open_steps = self.open_steps.saturating_sub(1);
        if self.open_steps == 0
            && let Ending::Paired(begun) = self.suspend.end((), context)
        {
            let name = counter_name(b"suspended", &mut context.shared.labels);
            context.interval_of(
                None,
                IntervalKind::Power { name, level: PowerLevel::Suspended },
                begun.start,
            );
        }
    }
}

fn counter_name(text: &[u8], labels: &mut Labels) -> NameId {
    let source = labels.counters.source("power");
    labels.counters.id(source, text)
}

/// Android writes `N|PID|wakeup_reason|TEXT`. The text may start with a time and the number of an interrupt.
fn wake_reason(marker: &[u8]) -> Option<&[u8]> {
    let mut fields = marker.strip_prefix(b"N|")?.splitn(3, |&byte| byte == b'|').skip(1);
    let text =
        fields.next().filter(|track| *track == b"wakeup_reason").and(fields.next())?.trim_ascii();
    let mut rest = text;
    while let Some(space) = rest.iter().position(|&byte| byte == b' ')
        && rest[..space].iter().all(|byte| byte.is_ascii_digit() || *byte == b'-')
    {
        rest = &rest[space + 1..];
    }
    Some(rest)
}
