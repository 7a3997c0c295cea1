//! Everything that a live run changes in the kernel. Dropping it undoes all of it.

mod choice;
mod events;
mod settings;
mod stack_trigger;

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use anyhow::{Result, bail};
use nix::time::ClockId;

pub use self::stack_trigger::may_misdirect_stacks;
use super::atrace::{Atrace, Choice};
use super::instance::{self, Instance};
use super::kallsyms::Restriction;
use super::priority::RaisedPriority;
use super::probes::Probes;
use super::starvation::{Tell, WaitExplainer};
use super::switches::Switches;
use super::top_level::TopLevel;
use super::vendor::VendorSwitch;
use super::writes::Writes;
use super::{Options, Tracefs, cpu_visit};
use crate::event::EventGroup;
use crate::source::ring::Formats;

enum Buffer {
    Instance(Instance),
    TopLevel(TopLevel),
    /// The top-level buffer, after someone else took it.
    Taken,
}

pub struct Tracer {
    pub top: Tracefs,
    /// The folder of the buffer in use.
    pub files: Tracefs,
    pub formats: Formats,
    pub clock: ClockId,
    pub buffer_kb: u64,
    /// What the user should know about how it went.
    pub notices: Vec<String>,
    pub writes: Arc<Writes>,
    /// The events that the user asked for.
    pub chosen: BTreeSet<String>,
    /// The groups that are on only while they are needed.
    pub on_demand: Vec<&'static EventGroup>,
    /// Whether the kernel's stacks reach our buffer, and can be named.
    pub can_take_stacks: bool,
    /// Whether the trigger that takes stacks is set.
    has_trigger: bool,
    switches: Switches,
    tell: Option<Tell>,
    /// This is kept even when another tracer takes the buffer. That tracer is then about to run
    /// atrace itself, and if we stopped atrace, our stop could come just after its start.
    atrace: Option<Atrace>,
    // These fields are dropped in this order, because a probe can't be removed while a buffer has
    // it on.
    buffer: Buffer,
    probes: Option<Probes>,
    vendor: Option<VendorSwitch>,
    /// This is set until tracing starts, and again while the other fields are dropped. So it must
    /// be the last field.
    transition: Option<Transition>,
}

/// This is held while the kernel is set up or restored. It raises our priority, so that a busy CPU
/// causes little delay, and it tells the user about a long delay.
struct Transition {
    _explainer: Option<WaitExplainer>,
    priority: Option<RaisedPriority>,
}

impl Transition {
    fn begin(tell: Option<Tell>, top: &Tracefs) -> Self {
        Self {
            _explainer: tell.map(|tell| WaitExplainer::start(tell, top.cpus())),
            priority: RaisedPriority::new(),
        }
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.transition.get_or_insert_with(|| Transition::begin(self.tell, &self.top));
    }
}

impl Tracer {
    /// Gets a buffer, with nothing on yet.
    pub fn acquire(options: &Options) -> Result<Self> {
        let top = Tracefs::find(options.tracefs.as_deref())?;
        let transition = Some(Transition::begin(options.tell, &top));
        Atrace::recover(&top, options.tell);
        TopLevel::recover(&top);
        Restriction::recover();
        // Dropping the `VendorSwitch` turns off a switch that a killed run left on.
        drop(VendorSwitch::open());
        let instance = if options.needs_top_level() { None } else { Instance::create(&top).ok() };
        let (files, buffer) = match instance {
            Some(instance) => (instance.tracefs.clone(), Buffer::Instance(instance)),
            None => {
                instance::remove_dead_if_allowed(&top);
                (top.clone(), Buffer::TopLevel(TopLevel::borrow(&top, &options.groups)?))
            }
        };
        let mut tracer = Self {
            writes: Arc::new(Writes::watch(&files)),
            top,
            files,
            formats: Formats::default(),
            clock: ClockId::CLOCK_BOOTTIME,
            buffer_kb: 0,
            notices: Vec::new(),
            chosen: BTreeSet::new(),
            on_demand: Vec::new(),
            can_take_stacks: false,
            has_trigger: false,
            switches: Switches::default(),
            tell: options.tell,
            atrace: None,
            buffer,
            probes: None,
            vendor: None,
            transition,
        };
        match &cpu_visit::starved_cpus(&tracer.files.cpus())[..] {
            [] => tracer.set_size(options.buffer_kb)?,
            starved => tracer.keep_size(starved)?,
        }
        tracer.set_clock()?;
        Ok(tracer)
    }

    pub fn start_atrace(&mut self, choice: &Choice) -> Result<()> {
        self.atrace = Some(Atrace::start(choice, &self.top, self.tell)?);
        Ok(())
    }

    /// Drops the raised priority. Call this before work that takes long enough to keep other
    /// threads waiting.
    pub fn restore_priority(&mut self) {
        if let Some(transition) = &mut self.transition {
            transition.priority = None;
        }
    }

    pub fn start(&mut self) -> Result<()> {
        self.transition = None;
        self.set("tracing_on", "1")?;
        // Writes to the settings from before the start have cost us no events, so they are
        // discarded.
        self.writes.take();
        Ok(())
    }

    pub fn stop(&mut self) {
        if !self.check_taken() {
            let _ = self.set("tracing_on", "0");
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.files.read("tracing_on").is_some_and(|on| on == "0")
    }

    pub fn is_top_level(&self) -> bool {
        !matches!(self.buffer, Buffer::Instance(_))
    }

    /// Whether the top-level buffer has passed to someone else. From then on we touch nothing.
    pub fn check_taken(&mut self) -> bool {
        if let Buffer::TopLevel(top) = &mut self.buffer
            && (top.is_taken() || self.switches.are_most_off(&self.files))
        {
            top.abandon();
            self.buffer = Buffer::Taken;
            self.switches = Switches::default();
        }
        matches!(self.buffer, Buffer::Taken)
    }

    fn set(&mut self, file: &str, value: &str) -> Result<()> {
        self.writes.ours(file, || match &mut self.buffer {
            Buffer::Instance(instance) => instance.tracefs.write(file, value),
            Buffer::TopLevel(top) => top.set(file, value),
            Buffer::Taken => {
                bail!("another tracer has the top-level buffer; start again when it ends")
            }
        })
    }
}

fn kind_of(error: &anyhow::Error) -> Option<ErrorKind> {
    error.downcast_ref().map(io::Error::kind)
}
