//! Which of a file's buffers can share a timeline.
//!
//! Each buffer has its own clock, and trace-cmd may label them all with one name. So there are two
//! more signs: what each clock read when recording ended, and when each buffer's events lie.

use anyhow::{Result, bail, ensure};

use super::header::Header;
use crate::event::{MILLISECOND, SECOND};
use crate::ftrace::tables;
use crate::source::file::pages::{Stream, allowance};

/// trace-cmd reads the buffers' clocks one after another, so readings of one clock differ by much
/// less than this.
const MAX_READING_DISTANCE: u64 = 250 * MILLISECOND;
/// The same in a counter's ticks, at up to 8 GHz.
const MAX_READING_TICKS: u64 = 8 * MAX_READING_DISTANCE;
/// If there are no clock readings, two buffers are on different clocks when the distance between
/// their events exceeds both this and the sum of their lengths.
const MAX_EVENT_DISTANCE: u64 = 5 * SECOND;

/// The earliest and the latest of some times.
#[derive(Clone, Copy)]
pub struct Span {
    first: u64,
    last: u64,
}

/// The `now ts` of a buffer's CPUs.
#[derive(Clone, Copy)]
pub struct Readings {
    span: Span,
    is_in_ticks: bool,
}

struct Clock<'a> {
    label: Option<&'a str>,
    readings: Option<Readings>,
    events: Option<Span>,
}

pub fn check_clock(clock: &str) -> Result<()> {
    ensure!(
        tables::counts_nanoseconds(clock),
        "its clock, {clock}, does not count nanoseconds; record it again on the boot clock"
    );
    Ok(())
}

/// Keeps the buffers that are on the first clock that counts nanoseconds. Returns them, and a
/// warning for each buffer that is left out.
pub fn keep_one_clock(
    header: &Header,
    by_buffer: Vec<Vec<Stream>>,
    file_len: usize,
) -> Result<(Vec<Vec<Stream>>, Vec<String>)> {
    let room = allowance(file_len) / by_buffer.iter().map(Vec::len).sum::<usize>().max(1);
    let mut clocks = Vec::new();
    for (buffer, streams) in header.buffers.iter().zip(&by_buffer) {
        let mut events = None;
        for stream in streams.iter().filter(|_| by_buffer.len() > 1) {
            stream.outer_times(header.long, room, |ts| events = Some(Span::join(events, ts)));
        }
        let readings = header.stats.get(&buffer.name).and_then(|stats| stats.readings);
        clocks.push(Clock { label: buffer.clock.as_deref(), readings, events });
    }

    let is_usable = |clock: &Clock| header.time_map.scale.is_some() || clock.counts_nanoseconds();
    let Some(main) = clocks.iter().position(is_usable) else {
        let Some(first) = clocks.first() else { return Ok((by_buffer, Vec::new())) };
        check_clock(first.label.unwrap_or_default())?;
        bail!("its clock does not count nanoseconds; record it again on the boot clock");
    };
    let name = |index: usize| match &*header.buffers[index].name {
        "" => "the top-level buffer".to_owned(),
        name => format!("instance {name}"),
    };
    let (mut kept, mut warnings) = (Vec::new(), Vec::new());
    for (index, streams) in by_buffer.into_iter().enumerate() {
        if is_usable(&clocks[index]) && clocks[index].agrees_with(&clocks[main]) {
            kept.push(streams);
        } else {
            warnings.push(format!(
                "{} is left out, as it is on a different clock from {}; \
                 record with the same `-C` for each",
                name(index),
                name(main)
            ));
        }
    }
    Ok((kept, warnings))
}

impl Clock<'_> {
    fn counts_nanoseconds(&self) -> bool {
        self.label.is_none_or(tables::counts_nanoseconds)
            && self.readings.is_none_or(|readings| !readings.is_in_ticks)
    }

    fn agrees_with(&self, other: &Self) -> bool {
        if self.label.zip(other.label).is_some_and(|(ours, theirs)| ours != theirs) {
            return false;
        }
        if let Some((ours, theirs)) = self.final_readings().zip(other.final_readings()) {
            return ours.is_in_ticks == theirs.is_in_ticks
                && ours.span.distance_to(theirs.span) <= ours.tolerance();
        }
        self.events.zip(other.events).is_none_or(|(ours, theirs)| {
            let lengths = ours.length().saturating_add(theirs.length());
            ours.distance_to(theirs) <= MAX_EVENT_DISTANCE.max(lengths)
        })
    }

    /// Readings from before the last event say nothing of the clock that the events are on.
    fn final_readings(&self) -> Option<Readings> {
        let last_event = self.events.map_or(0, |events| events.last);
        self.readings.filter(|it| last_event <= it.span.last.saturating_add(it.tolerance()))
    }
}

impl Readings {
    /// Adds the reading in a CPU's `stats`. The kernel gives seconds for a clock that counts
    /// nanoseconds, and a whole number for any other.
    pub fn join(earlier: Option<Self>, stats: &str) -> Option<Self> {
        let reading = stats.lines().find_map(|line| line.strip_prefix("now ts:"))?.trim();
        let is_in_ticks = !reading.contains('.');
        let ts = match is_in_ticks {
            true => reading.parse().ok()?,
            false => (reading.parse::<f64>().ok()? * SECOND as f64) as u64,
        };
        Some(Self { span: Span::join(earlier.map(|it| it.span), ts), is_in_ticks })
    }

    fn tolerance(self) -> u64 {
        if self.is_in_ticks { MAX_READING_TICKS } else { MAX_READING_DISTANCE }
    }
}

impl Span {
    fn join(span: Option<Self>, ts: u64) -> Self {
        let Self { first, last } = span.unwrap_or(Self { first: ts, last: ts });
        Self { first: first.min(ts), last: last.max(ts) }
    }

    fn length(self) -> u64 {
        self.last - self.first
    }

    /// 0 if they overlap.
    fn distance_to(self, other: Self) -> u64 {
        self.first.max(other.first).saturating_sub(self.last.min(other.last))
    }
}
