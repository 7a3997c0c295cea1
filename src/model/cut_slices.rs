//! How much of a slice's children lies in a range that cuts it, so that its self time stays exact.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::track::{Interval, IntervalKind, Labels, TaskId};

/// The time in the slices at one depth that have ended since the range began.
#[derive(Clone, Copy, Default)]
struct Ended {
    inside_ns: u64,
    after_ns: u64,
}

/// By thread, source and depth.
#[derive(Default)]
pub struct CutSlices(FxHashMap<(Option<TaskId>, Arc<str>, u16), Ended>);

impl CutSlices {
    /// Must be called for every slice that ends after the range has begun. Returns the slice's
    /// kind, with `children_ns` cut to the range.
    pub fn kind_within(
        &mut self,
        it: &Interval,
        range: &Range<u64>,
        labels: &Labels,
    ) -> IntervalKind {
        let IntervalKind::Slice { name, depth: Some(depth), parent, children_ns } = it.kind else {
            return it.kind;
        };
        let key = |depth| (it.thread, labels.slices[name].source.clone(), depth);
        // At each edge of the range, only one slice is open at each depth. So all the slices that
        // have ended one level deeper are this slice's children.
        let children = self.0.remove(&key(depth + 1)).unwrap_or_default();
        if depth > 0 {
            let own = self.0.entry(key(depth)).or_default();
            own.inside_ns += it.end.min(range.end).saturating_sub(it.start.max(range.start));
            own.after_ns += it.end.saturating_sub(it.start.max(range.end));
        }
        let children_ns = match it.start < range.start {
            true => children.inside_ns,
            false => children_ns.saturating_sub(children.after_ns),
        };
        IntervalKind::Slice { name, depth: Some(depth), parent, children_ns }
    }
}
