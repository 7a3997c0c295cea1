//! Narrows a saved source to its first seconds or to some of its events, and adds the tick rate
//! where the user gives one.

use std::ops::DerefMut;
use std::sync::Arc;
use std::time::Duration;

use super::live::catalogue::{self, Pattern};
use crate::event::text::lossy;
use crate::event::{
    Batch, Event, Item, Run, SECOND, SideEvent, System, TaskInfo, ThreadNames, nanos,
};
use crate::event::{Feed, Replay};
use crate::ftrace::condition::{Candidate, Condition};

/// A `Filter<()>` is the settings alone, and `of` applies them to a feed.
#[derive(Clone)]
pub struct Filter<F = ()> {
    feed: F,
    state: State,
}

#[derive(Clone, Default)]
struct State {
    length_ns: Option<u64>,
    /// Where to stop, once the source's start is known.
    end: Option<u64>,
    /// Empty to keep every event.
    patterns: Arc<[String]>,
    /// The condition that the events which match the patterns must meet.
    condition: Option<Arc<Condition>>,
    /// Whether each schema met so far is kept, and its `group/name`.
    is_kept: Vec<bool>,
    names: Vec<String>,
    /// Threads' names as all the events give them, and as they are known to a reader that sees only
    /// the kept events.
    true_thread_names: ThreadNames,
    told_thread_names: ThreadNames,
    /// What the options say of the source, until it has been put in a batch.
    system: Option<System>,
    is_done: bool,
}

impl Filter {
    pub fn new(length: Option<Duration>, patterns: &[String], hz: Option<u64>) -> Self {
        let state = State {
            length_ns: length.map(nanos),
            patterns: patterns.into(),
            system: hz.map(|hz| System { jiffy_ns: Some(SECOND / hz), ..System::default() }),
            ..State::default()
        };
        Self { feed: (), state }
    }

    pub fn meeting(mut self, condition: Condition) -> Self {
        self.state.condition = Some(Arc::new(condition));
        self.state.system.get_or_insert_default().has_filter = true;
        self
    }
}

impl<F> Filter<F> {
    /// Returns a filter with the same settings and progress as this one, over another feed.
    pub fn of<G>(&self, feed: G) -> Filter<G> {
        Filter { feed, state: self.state.clone() }
    }
}

impl State {
    fn add_system(&mut self, out: &mut Batch) {
        if let Some(system) = self.system.take() {
            out.side_events.insert(0, (0, SideEvent::System(system)));
        }
    }

    fn cut_at_end(&mut self, out: &mut Batch) {
        if self.end.is_none()
            && let Some(length_ns) = self.length_ns
            && let Some(start) = out.start()
        {
            self.end = Some(start.saturating_add(length_ns));
        }
        if let Some(end) = self.end
            && out.until > end
        {
            out.end_at(end);
            self.is_done = true;
        }
    }

    fn keep_chosen(&mut self, out: &mut Batch) {
        if self.patterns.is_empty() {
            return;
        }
        self.choose_schemas(out);
        let (is_kept, missing_names) = self.choose_records(out);
        let mut is_kept = is_kept.into_iter();
        out.records.retain(|_| is_kept.next().unwrap_or(false));
        out.side_events.extend(missing_names);
        out.side_events.sort_by_key(|&(ts, _)| ts);
        // The events that are filtered out must not be listed as enabled, or their figures would
        // read as 0 instead of unknown.
        for (_, side_event) in &mut out.side_events {
            if let SideEvent::Enabled(events) = side_event {
                events.retain(|name| self.is_chosen(name));
            }
        }
    }

    fn is_chosen(&self, name: &str) -> bool {
        self.patterns.iter().any(|pattern| Pattern::new(pattern).matches(name))
    }

    fn choose_schemas(&mut self, batch: &mut Batch) {
        for new_schema in batch.schemas.iter().skip(self.is_kept.len()) {
            let name = new_schema.full_name();
            let mut is_kept = self.is_chosen(&name);
            if is_kept
                && let Some(Err(cause)) = self.condition.as_ref().map(|it| it.check(new_schema))
            {
                let notice = format!("{name} is left out, as the filter does not fit it: {cause}");
                batch.side_events.push((0, SideEvent::Notice(notice)));
                is_kept = false;
            }
            self.is_kept.push(is_kept);
            self.names.push(name);
        }
        batch.side_events.sort_by_key(|&(ts, _)| ts);
    }

    fn keeps(&self, event: Event, comm: &[u8]) -> bool {
        let Event { record, schema, payload } = event;
        let candidate = Candidate { schema, payload, tid: record.tid, cpu: record.cpu, comm };
        self.is_kept[usize::from(record.schema)]
            && self.condition.as_ref().is_none_or(|it| it.holds(&candidate))
    }

    /// Returns whether each record is kept. Also returns side events with the thread names that
    /// kept records need and that only dropped records give.
    fn choose_records(&mut self, batch: &Batch) -> (Vec<bool>, Vec<(u64, SideEvent)>) {
        let mut is_kept = Vec::with_capacity(batch.records.len());
        let mut missing = Vec::new();
        let mut first_kept = None;
        for item in batch.items() {
            let records = match item {
                Item::Events(Run { records, .. }) => records,
                Item::SideEvent(_, side_event) => {
                    self.true_thread_names.side_event(side_event);
                    self.told_thread_names.side_event(side_event);
                    continue;
                }
            };
            for record in records {
                let event = batch.event(record);
                let name = self.true_thread_names.see(event, &batch.schemas);
                let keeps = self.keeps(event, name.bytes());
                is_kept.push(keeps);
                if !keeps {
                    continue;
                }
                let is_first = *first_kept.get_or_insert(record.ts) == record.ts;
                let told = self.told_thread_names.see(event, &batch.schemas);
                if told.bytes() != name.bytes() && !name.bytes().is_empty() {
                    self.told_thread_names.set(record.tid, name);
                    let name = Some(lossy(name.bytes()));
                    let task = TaskInfo { tid: record.tid, name, ..TaskInfo::default() };
                    // The name is dated just before its event, but must not make the batch start
                    // any earlier.
                    let ts = if is_first { 0 } else { record.ts - 1 };
                    missing.push((ts, SideEvent::Tasks(vec![task])));
                }
            }
        }
        (is_kept, missing)
    }

    /// Makes a last batch, of warnings, if some pattern has matched nothing. Returns whether it did.
    fn warn_of_unmatched(&self, out: &mut Batch) -> bool {
        let mut warnings = Vec::new();
        for pattern in self.patterns.iter() {
            if let Err(error) = catalogue::select(pattern, &self.names) {
                warnings.push((0, SideEvent::Notice(error.to_string())));
            }
        }
        if warnings.is_empty() {
            return false;
        }
        out.clear();
        out.side_events = warnings;
        true
    }
}

impl<F: DerefMut<Target: Feed> + Send> Feed for Filter<F> {
    fn next(&mut self, out: &mut Batch) -> bool {
        let state = &mut self.state;
        if state.is_done {
            return false;
        }
        if !self.feed.next(out) {
            state.is_done = true;
            return state.warn_of_unmatched(out);
        }
        state.add_system(out);
        state.cut_at_end(out);
        state.keep_chosen(out);
        true
    }
}

impl Replay for Filter<Box<dyn Replay>> {
    fn fork(&self) -> Box<dyn Replay> {
        Box::new(self.of(self.feed.fork()))
    }

    fn fraction(&self) -> f64 {
        self.feed.fraction()
    }

    fn weight(&self) -> usize {
        self.feed.weight()
    }

    fn allow_rows(&mut self) {
        if self.state.patterns.is_empty() {
            self.feed.allow_rows();
        }
    }
}
