//! `--from` and `--to`, as a range of the source's own clock.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::{Result, bail, ensure};

use super::args::InputArgs;
use super::tell;
use crate::columns::units::offset;
use crate::event::{Batch, Feed, nanos};

#[derive(Clone)]
pub struct Wanted {
    /// The range ends at `u64::MAX` if only its start was given.
    pub range: Range<u64>,
    source_start: u64,
    source_name: String,
}

impl Wanted {
    pub fn is_given(args: &InputArgs) -> bool {
        args.from.is_some() || args.to.is_some()
    }

    /// Reads the feed up to the source's first timestamp. Also returns a feed that gives the
    /// batches already read again.
    pub fn find(args: &InputArgs, mut feed: Box<dyn Feed>) -> Result<(Self, Box<dyn Feed>)> {
        let source_name =
            args.source.as_ref().map(|it| it.display().to_string()).unwrap_or_default();
        let from_ns = args.from.map_or(0, nanos);
        let length_ns = args.duration.map_or(u64::MAX, nanos);
        let to_ns = args.to.map_or(from_ns.saturating_add(length_ns), nanos);
        ensure!(
            from_ns < to_ns,
            "the range from {} to {} is backwards or empty; make --to later than --from",
            offset(from_ns),
            offset(to_ns)
        );

        let mut read = VecDeque::new();
        let source_start = loop {
            let mut batch = Batch::default();
            if !feed.next(&mut batch) {
                bail!("{source_name} has no time to take a range of; leave out --from and --to");
            }
            let start = batch.start();
            read.push_back(batch);
            if let Some(start) = start {
                break start;
            }
        };
        let range = source_start.saturating_add(from_ns)..source_start.saturating_add(to_ns);
        Ok((Self { range, source_start, source_name }, Box::new(Rewound { read, feed })))
    }

    /// Fails if the source ends before the range starts. `reached` is the source's end, or any time
    /// after the range.
    pub fn check_start(&self, reached: u64) -> Result<()> {
        ensure!(
            self.range.start < reached,
            "{} ends at {}, and the range starts at {}; give an earlier --from",
            self.source_name,
            self.offset_of(reached),
            self.offset_of(self.range.start)
        );
        Ok(())
    }

    /// Does the same as `check_start`, and also tells the user if the source ends within the range.
    pub fn check(&self, reached: u64) -> Result<()> {
        self.check_start(reached)?;
        if reached < self.range.end && self.range.end < u64::MAX {
            let end = self.offset_of(reached);
            tell(&format!("{} ends at {end}, so the range ends there too", self.source_name));
        }
        Ok(())
    }

    /// The time from the start of the source to the start of the range.
    pub fn offset_ns(&self) -> u64 {
        self.range.start - self.source_start
    }

    fn offset_of(&self, ts: u64) -> String {
        offset(ts.saturating_sub(self.source_start))
    }
}

/// A feed with the batches that have been read from it put back.
struct Rewound {
    read: VecDeque<Batch>,
    feed: Box<dyn Feed>,
}

impl Feed for Rewound {
    fn next(&mut self, out: &mut Batch) -> bool {
        let Some(batch) = self.read.pop_front() else { return self.feed.next(out) };
        *out = batch;
        true
    }
}
