//! What the model asks of a subject's sums.

use std::any::{Any, TypeId};
use std::sync::Arc;

use super::accounts::Accounts;
use super::owners::Owners;
use super::window::{Clock, Span};
use crate::event::SideEvent;
use crate::track::{Interval, Labels, Sample, Thread, Trackers};

/// Adds up one subject's intervals and samples. It is offered all of them except slices and those
/// of the scheduler, and it picks out its own. It is cloned for checkpoints, and a range starts
/// with a new instance.
pub trait SubjectSums: Clone + Default + Send + 'static {
    /// This is what a snapshot holds of the subject.
    type Rows: Default + Send + Sync;

    /// Whether its rows cost so little that every snapshot has them.
    const IS_IN_EVERY_SNAPSHOT: bool = false;

    fn add_interval(&mut self, _interval: &Interval, _context: &mut SumContext) {}

    fn add_sample(&mut self, _sample: Sample, _ts: u64, _context: &mut SumContext) {}

    /// Adds a side event. The event may come after the end of a range, because a reading of a
    /// counter covers the time before the reading.
    fn add_side_event(&mut self, _event: &SideEvent, _ts: u64, _context: &mut SumContext) {}

    fn rows(&self, source: &RowSource) -> Self::Rows;

    /// Keeps only the rows of the processes whose ids are chosen. Rows that are the whole machine's stay.
    fn narrow(_rows: &mut Self::Rows, _is_chosen: &dyn Fn(i32) -> bool) {}

    /// Returns whether the source has shown any of the subject so far, whatever the window.
    fn has_any(&self, labels: &Labels) -> bool;

    /// If a size limit has forced rows to be dropped, returns the name of what there were too many
    /// of, for a warning.
    fn dropped(&self) -> Option<&'static str> {
        None
    }

    /// Returns roughly the bytes that a copy takes, if those can be many.
    fn weight(&self) -> usize {
        0
    }
}

pub struct SumContext<'a> {
    /// The thread of the interval or the sample.
    pub thread: Option<&'a Thread>,
    pub labels: &'a Labels,
    pub clock: &'a Clock,
    pub accounts: &'a mut Accounts,
}

/// What a subject makes its rows from, besides its sums.
pub struct RowSource<'a> {
    pub trackers: &'a Trackers,
    pub owners: Owners<'a>,
    pub clock: &'a Clock,
    pub span: &'a Span,
    /// The intervals that are still open at the end of the window, except for thread states and
    /// slices.
    pub unfinished: &'a [Interval],
    /// Tells by its id whether a process is to be listed. With `None`, all are.
    pub is_chosen: Option<&'a dyn Fn(i32) -> bool>,
    /// This is `Snapshot::traced_ns`.
    pub traced_ns: &'a dyn Fn(&str) -> Option<u64>,
}

/// The sums of any subject. Each method is that of [`SubjectSums`].
pub trait AnySums: Send {
    fn id(&self) -> TypeId;
    fn add_interval(&mut self, interval: &Interval, context: &mut SumContext);
    fn add_sample(&mut self, sample: Sample, ts: u64, context: &mut SumContext);
    fn add_side_event(&mut self, event: &SideEvent, ts: u64, context: &mut SumContext);
    /// Returns empty rows if there is no source, or if they are not wanted.
    fn rows(&self, source: Option<&RowSource>, is_wanted: bool) -> Arc<dyn Any + Send + Sync>;
    fn has_any(&self, labels: &Labels) -> bool;
    fn dropped(&self) -> Option<&'static str>;
    fn weight(&self) -> usize;
    fn boxed_clone(&self) -> Box<dyn AnySums>;
}

#[derive(Clone)]
struct Boxed<S>(S);

pub fn boxed_sums<S: SubjectSums>() -> Box<dyn AnySums> {
    Box::new(Boxed(S::default()))
}

impl<S: SubjectSums> AnySums for Boxed<S> {
    fn id(&self) -> TypeId {
        TypeId::of::<S>()
    }

    fn add_interval(&mut self, interval: &Interval, context: &mut SumContext) {
        self.0.add_interval(interval, context);
    }

    fn add_sample(&mut self, sample: Sample, ts: u64, context: &mut SumContext) {
        self.0.add_sample(sample, ts, context);
    }

    fn add_side_event(&mut self, event: &SideEvent, ts: u64, context: &mut SumContext) {
        self.0.add_side_event(event, ts, context);
    }

    fn rows(&self, source: Option<&RowSource>, is_wanted: bool) -> Arc<dyn Any + Send + Sync> {
        let source = source.filter(|_| is_wanted || S::IS_IN_EVERY_SNAPSHOT);
        let mut rows = source.map(|source| self.0.rows(source)).unwrap_or_default();
        if let Some(is_chosen) = source.and_then(|source| source.is_chosen) {
            S::narrow(&mut rows, is_chosen);
        }
        Arc::new(rows)
    }

    fn has_any(&self, labels: &Labels) -> bool {
        self.0.has_any(labels)
    }

    fn dropped(&self) -> Option<&'static str> {
        self.0.dropped()
    }

    fn weight(&self) -> usize {
        self.0.weight()
    }

    fn boxed_clone(&self) -> Box<dyn AnySums> {
        Box::new(self.clone())
    }
}

impl Clone for Box<dyn AnySums> {
    fn clone(&self) -> Self {
        self.boxed_clone()
    }
}
