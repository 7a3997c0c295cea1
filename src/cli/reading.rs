//! A source that is read once, from start to end, by a command with no screen.

use std::io::{self, IsTerminal};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::args::InputArgs;
use super::input::{Extras, Input, Source, flag_for_app_markers, options};
use super::range::Wanted;
use super::signals::Signals;
use super::tell;
use super::workload::Workload;
use crate::event::heap::HeapDump;
use crate::event::{Batch, Feed, Replay, SideEvent, read_all};
use crate::model::{Model, Settings, Trigger};
use crate::session::{CutOut, LateGaps};
use crate::source::ReadAhead;
use crate::source::live::{Evidence, Options};
use crate::source::proc::is_in_pid_namespace;

const MAX_NOTICES: usize = 64;

pub struct Reading {
    reader: Reader,
    pub heaps: Vec<Arc<HeapDump>>,
    /// The prefix for warnings.
    name: String,
    /// The earliest of the notices that have been shown to the user.
    pub notices: Vec<String>,
    workload: Option<Workload>,
    wanted: Option<Wanted>,
    /// The latest time that has been read.
    reached: u64,
    cut_out: Option<CutOut>,
    /// A batch that is held until it is asked for: the first batch of the range, or one that was
    /// put back.
    held: Option<Batch>,
}

enum Reader {
    Saved(Box<dyn Replay>),
    SavedAhead(ReadAhead<f64>),
    Arriving(Box<dyn Feed>),
}

impl Reading {
    pub fn open(args: &InputArgs, extras: Extras) -> Result<Self> {
        Self::of(Input::open(args, extras, &mut Signals::default())?, args)
    }

    /// Starts tracing this machine with the events that the triggers need.
    pub fn watch(args: &InputArgs, triggers: &[Trigger], cgroup: Option<String>) -> Result<Self> {
        ensure!(!args.live.no_trace, "--when needs the trace; leave out --no-trace");
        let try_faults = triggers.iter().any(|it| it.covers("min_flt") || it.covers("maj_flt"));
        let options = Options {
            try_faults,
            sockets: args.live.sockets || triggers.iter().any(|it| it.subject == Trigger::RESPONSE),
            cgroup,
            must_trace: true,
            takes_rows: true,
            evidence: Evidence::Alongside,
            ..options(args)
        };
        Self::of(Input::live(&options, args.duration, &mut Signals::default())?, args)
    }

    /// Starts tracing this machine with only the events that are needed to explain waits.
    pub fn explain(args: &InputArgs, of_markers: bool, cgroup: Option<String>) -> Result<Self> {
        ensure!(!args.live.no_trace, "this command needs the trace; leave out --no-trace");
        ensure!(
            args.live.command.is_empty() || !is_in_pid_namespace(),
            "in a PID namespace, the command's pid is not the one in the trace; run on the host"
        );
        if of_markers && let Some(flag) = flag_for_app_markers(args) {
            tell(&format!(
                "apps write their markers only to the top-level buffer; add {flag} for those"
            ));
        }
        let options =
            Options { must_trace: true, evidence: Evidence::Only, cgroup, ..options(args) };
        Self::of(Input::live(&options, args.duration, &mut Signals::default())?, args)
    }

    pub fn command_pid(&self) -> Option<i32> {
        self.workload.as_ref().map(|workload| workload.pid.as_raw())
    }

    pub fn of(input: Input, args: &InputArgs) -> Result<Self> {
        let name =
            args.source.as_ref().map_or(String::new(), |path| format!("{}: ", path.display()));
        let (reader, heaps, control) = match input.source {
            Source::Saved(saved) => (Reader::Saved(saved.replay), saved.heaps, None),
            Source::Arriving(feed, control) => (Reader::Arriving(feed), Vec::new(), control),
        };
        let is_endless = args.duration.is_none() && args.live.command.is_empty();
        if control.is_some() && is_endless && io::stderr().is_terminal() {
            tell("tracing; press Ctrl-C to stop");
        }
        for warning in heaps.iter().flat_map(|dump| &dump.warnings) {
            tell(&format!("{name}{warning}"));
        }
        let workload = match (control, args.live.command.split_first()) {
            (Some(control), Some((program, arguments))) => {
                Some(Workload::start(program, arguments, control, args.live.exit_status)?)
            }
            _ => None,
        };
        let wanted = input.wanted;
        Ok(Self {
            reader,
            heaps,
            name,
            notices: Vec::new(),
            workload,
            wanted,
            reached: 0,
            cut_out: None,
            held: None,
        })
    }

    /// The time that `--from` and `--to` ask for. All of the source is read even so.
    pub fn range(&self) -> Option<Range<u64>> {
        self.wanted.as_ref().map(|wanted| wanted.range.clone())
    }

    /// To be called once the range, or else the whole source, has been read.
    pub fn check_range(&self) -> Result<()> {
        self.wanted.as_ref().map_or(Ok(()), |wanted| wanted.check(self.reached))
    }

    /// Reads up to the range, if there is one. From then on, this reader gives nothing outside it.
    pub fn cut_to_range(&mut self) -> Result<()> {
        let Some(wanted) = self.wanted.clone() else { return Ok(()) };
        self.heaps.retain(|dump| wanted.range.contains(&dump.ts));
        let mut cut_out =
            CutOut::new(Model::new(Settings::REPORT), wanted.range.clone(), self.fork());
        let mut batch = Batch::default();
        while self.read(&mut batch) && !cut_out.trim(&mut batch) {}
        (self.cut_out, self.held) = (Some(cut_out), Some(batch));
        wanted.check_start(self.reached)
    }

    /// Makes this the next batch.
    pub fn put_back(&mut self, batch: Batch) {
        self.held = Some(batch);
    }

    /// Reads the next batch, and shows any warning in it to the user.
    fn read(&mut self, batch: &mut Batch) -> bool {
        let more = match &mut self.reader {
            Reader::Saved(replay) => replay.next(batch),
            Reader::SavedAhead(ahead) => ahead.next(batch),
            Reader::Arriving(feed) => feed.next(batch),
        };
        if !more {
            return false;
        }
        self.reached = self.reached.max(batch.until);
        for (_, side_event) in &batch.side_events {
            if let SideEvent::Notice(text) = side_event {
                tell(&format!("{}{text}", self.name));
                if self.notices.len() < MAX_NOTICES {
                    self.notices.push(text.clone());
                }
            }
        }
        true
    }

    /// Returns another reader at the same position, if the source is a file.
    pub fn fork(&self) -> Option<Box<dyn Replay>> {
        match &self.reader {
            Reader::Saved(replay) => Some(replay.fork()),
            Reader::SavedAhead(_) | Reader::Arriving(_) => None,
        }
    }

    /// Says that the batches go to nothing but trackers, so that they may hold rows.
    pub fn allow_rows(&mut self) {
        if let Reader::Saved(replay) = &mut self.reader {
            replay.allow_rows();
        }
    }

    /// From now on a file is decoded on a second thread, and can't be forked. Returns a last fork.
    pub fn decode_ahead(&mut self) -> Option<Box<dyn Replay>> {
        let here = self.fork()?;
        self.reader = Reader::SavedAhead(ReadAhead::new(here.fork()));
        Some(here)
    }

    /// Reads a file to its end, and returns the model of all of it. From then on, this reader
    /// announces each gap at the gap's start.
    pub fn read_through(&mut self) -> Option<Model> {
        let Reader::Saved(replay) = &mut self.reader else { return None };
        let mut through = replay.fork();
        through.allow_rows();
        let mut ahead = ReadAhead::new(through);
        let mut model = Model::new(Settings::REPORT);
        let mut late_gaps = LateGaps::default();
        read_all(&mut ahead, |batch| {
            model.add(batch);
            late_gaps.take_from(&mut model);
        });
        if let Some(with_gaps) = late_gaps.announce_in(replay.fork(), &model) {
            *replay = with_gaps;
        }
        Some(model)
    }

    /// How much of a file has been read.
    pub fn fraction(&self) -> Option<f64> {
        match &self.reader {
            Reader::Saved(replay) => Some(replay.fraction()),
            Reader::SavedAhead(ahead) => Some(ahead.note),
            Reader::Arriving(_) => None,
        }
    }
}

impl Feed for Reading {
    fn next(&mut self, batch: &mut Batch) -> bool {
        if let Some(held) = self.held.take() {
            *batch = held;
            return true;
        }
        if self.cut_out.as_ref().is_some_and(|it| it.is_complete) || !self.read(batch) {
            return false;
        }
        self.cut_out.as_mut().is_none_or(|cut_out| cut_out.trim(batch))
    }
}
