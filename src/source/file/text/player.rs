//! Plays a text trace, taking its blocks by their start times.

use std::ops::Range;
use std::sync::Arc;

use super::columns::{EventLine, MAX_LINE_BYTES};
use super::events::{Events, buffer_and_cpu};
use super::remarks::Remark;
use super::survey::{Block, Survey};
use super::{Text, body};
use crate::event::{Batch, Event, Feed, Replay, SideEvent, Skipped};
use crate::source::file::pages::Copies;
use crate::source::sorter::Sorter;

/// The most continuation lines of one event. The kernel's deepest stack has 256 frames.
const MAX_MORE_LINES: usize = 512;

#[derive(Clone)]
pub struct Player {
    text: Text,
    blocks: Arc<[Block]>,
    next_block: usize,
    /// The side events that the survey found, in time order.
    side_events: Arc<[(u64, SideEvent)]>,
    next_side_event: usize,
    events: Events,
    /// All records in the sorter have CPU 0. Many events share a microsecond and must keep the
    /// order of the text, but the sorter would order them by CPU.
    sorter: Sorter,
    /// This is set only if the text has several buffers.
    copies: Option<Copies>,
}

impl Player {
    pub fn new(text: Text, survey: Survey) -> Self {
        let Survey { blocks, mut side_events, dialect, .. } = survey;
        side_events.sort_by_key(|&(ts, _)| ts);
        Self {
            text,
            blocks: blocks.into(),
            next_block: 0,
            side_events: side_events.into(),
            next_side_event: 0,
            copies: (!dialect.instances.is_empty()).then(Copies::default),
            events: Events::new(dialect),
            sorter: Sorter::default(),
        }
    }

    fn read_block(&mut self, place: Range<usize>) {
        let batch = &mut self.sorter.batch;
        let (mut unreadable, mut more) = (0, Vec::new());
        // An event is added once the lines that may belong to it are known.
        let mut waiting: Option<(EventLine, u64)> = None;
        for line in self.text.lines(place.clone()) {
            match EventLine::parse(line) {
                Some(EventLine { ts: Some(ts), body, .. }) if body::is_made_up(ts, body) => {}
                Some(next @ EventLine { ts: Some(next_ts), .. }) => {
                    if let Some((event, ts)) = waiting.replace((next, next_ts)) {
                        unreadable += self.events.add(&event, ts, &more, batch);
                    }
                    more.clear();
                }
                Some(_) => unreadable += 1,
                None if Remark::parse(line).is_some() => {}
                None if more.len() < MAX_MORE_LINES && line.len() <= MAX_LINE_BYTES => {
                    more.push(line)
                }
                None => unreadable += 1,
            }
        }
        if let Some((event, ts)) = waiting {
            if self.text.is_on_unended_line(event.body) && self.events.is_cut_short(&event) {
                unreadable += 1;
            } else {
                unreadable += self.events.add(&event, ts, &more, batch);
            }
        }
        if unreadable > 0 {
            let skipped = Skipped { bad_records: unreadable as u64, ..Skipped::default() };
            batch.side_events.push((0, SideEvent::Skipped(skipped)));
        }
        self.events.finish(batch);
        self.text.file.release(place);
    }

    /// Moves everything before `until` to `out`. No block still to be read starts earlier.
    fn cut(&mut self, until: u64, out: &mut Batch) {
        let rest = &self.side_events[self.next_side_event..];
        let due = rest.partition_point(|&(ts, _)| ts <= until);
        self.sorter.batch.side_events.extend_from_slice(&rest[..due]);
        self.next_side_event += due;
        self.sorter.cut(until, out);

        let Batch { records, payloads, schemas, .. } = out;
        records.retain_mut(|record| {
            let payload = payloads.get(record);
            let buffer;
            (buffer, record.cpu) = buffer_and_cpu(payload);
            let Some(copies) = &mut self.copies else { return true };
            let schema = &schemas[usize::from(record.schema)];
            !copies.is_copy(Event { record, schema, payload }, buffer)
        });
        if let Some(copies) = &mut self.copies {
            copies.forget_before(out.until);
        }
    }
}

impl Feed for Player {
    fn next(&mut self, out: &mut Batch) -> bool {
        while let Some(block) = self.blocks.get(self.next_block) {
            self.read_block(block.place.clone());
            self.next_block += 1;
            let next_start = self.blocks.get(self.next_block).map(|next| next.start);
            if next_start.is_none() || self.sorter.is_worth_cutting() {
                self.cut(next_start.unwrap_or(u64::MAX), out);
                return true;
            }
        }
        false
    }
}

impl Replay for Player {
    fn fork(&self) -> Box<dyn Replay> {
        Box::new(self.clone())
    }

    fn fraction(&self) -> f64 {
        self.next_block as f64 / self.blocks.len() as f64
    }

    fn weight(&self) -> usize {
        self.sorter.bytes() + self.events.weight()
    }
}
