//! Plays saved ring-buffer pages, always reading from the CPU that has reached the earliest time.

mod copies;
mod stream;
pub mod time_map;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

pub use self::copies::{Copies, MAX_BUFFERS};
pub use self::stream::Stream;
use self::time_map::TimeMap;
use super::Saved;
use crate::event::{
    Batch, Event, Feed, Gap, GapReason, Packer, Record, Replay, SideEvent, TaskInfo,
};
use crate::ftrace::tables;
use crate::source::ring::{CpuStream, PageDecoder, Route};
use crate::source::sorter::Sorter;

/// No more CPUs than this are each named in a warning that they end early.
const MAX_CPU_WARNINGS: usize = 8;

/// The memory that a source of this size may claim for each of: its header, its expanded chunks,
/// and the events that wait to be put in order. A CPU takes at least a page of a real file, and a
/// chunk is ten pages.
pub fn allowance(source_bytes: usize) -> usize {
    source_bytes.saturating_mul(16).saturating_add(16 << 20).min(1 << 30)
}

#[derive(Clone)]
struct Pages {
    decoder: PageDecoder,
    /// By CPU, then by buffer.
    streams: Vec<Stream>,
    /// The streams that have more, by the time that they have reached.
    unfinished: BinaryHeap<Reverse<(u64, usize)>>,
    sorter: Sorter,
    /// This is set once rows are allowed, unless each record has to be changed after it is decoded.
    packer: Option<Packer>,
    time_map: Arc<TimeMap>,
    /// This is set only if there are several buffers. A record in the sorter then has the index of
    /// its stream in its `cpu` field.
    copies: Option<Copies>,
    allowance: usize,
    /// Whether the last cut left too much in the sorter. If it did, the next cut takes everything.
    is_overfull: bool,
    has_been_overfull: bool,
    failed_streams: usize,
    size: usize,
    done: bool,
}

/// `by_buffer` has at most [`MAX_BUFFERS`] lists, all on one clock.
pub fn play(
    decoder: PageDecoder,
    by_buffer: Vec<Vec<Stream>>,
    side_events: Vec<SideEvent>,
    time_map: TimeMap,
    source_bytes: usize,
) -> Saved {
    let copies = (by_buffer.len() > 1).then(Copies::default);
    let mut streams = Vec::new();
    for (mut of_buffer, buffer) in by_buffer.into_iter().zip(0..) {
        of_buffer.iter_mut().for_each(|stream| stream.buffer = buffer);
        streams.append(&mut of_buffer);
    }
    streams.sort_by_key(|stream| stream.cpu_stream.cpu);

    let times_of = |stream: &Stream| {
        Some(stream.page_times()?.map(|ts| time_map.apply(stream.cpu_stream.cpu, ts)))
    };
    let times = || streams.iter().filter_map(times_of).flatten();
    let duration = times().max().zip(times().min()).map_or(u64::MAX, |(last, first)| last - first);
    let mut sorter = Sorter::default();
    sorter.batch.side_events.push((0, SideEvent::FileSize(source_bytes)));
    sorter.batch.side_events.extend(side_events.into_iter().map(|side_event| (0, side_event)));
    let pages = Pages {
        decoder,
        unfinished: (0..streams.len()).map(|index| Reverse((0, index))).collect(),
        size: streams.iter().map(Stream::remaining).sum(),
        streams,
        sorter,
        packer: None,
        time_map: Arc::new(time_map),
        copies,
        allowance: allowance(source_bytes),
        is_overfull: false,
        has_been_overfull: false,
        failed_streams: 0,
        done: false,
    };
    Saved { replay: Box::new(pages), heaps: Vec::new(), duration }
}

/// What `saved_cmdlines` and `saved_tgids` say.
pub fn saved_tasks(cmdlines: &[u8], tgids: &[u8]) -> SideEvent {
    let names = tables::by_tid(cmdlines).into_iter();
    let names = names.map(|(tid, name)| TaskInfo { tid, name: Some(name), ..TaskInfo::default() });
    let tgids = tables::by_tid(tgids).into_iter();
    let tgids =
        tgids.map(|(tid, tgid)| TaskInfo { tid, tgid: tgid.parse().ok(), ..TaskInfo::default() });
    SideEvent::Tasks(names.chain(tgids).collect())
}

impl Pages {
    /// Reads a stream's next page. Returns the time that the stream has reached, or `None` at its
    /// end.
    fn read_page(&mut self, index: usize) -> Option<u64> {
        let room = self.allowance / self.streams.len();
        let stream = &mut self.streams[index];
        let cpu = stream.cpu_stream.cpu;
        let batch = &mut self.sorter.batch;
        let mut cpu_stream = stream.cpu_stream;
        let len = match stream.next_page(room) {
            Ok(None) => {
                if stream.is_cut_off {
                    self.leave_rest_unknown(index);
                }
                return None;
            }
            Ok(Some(page)) => {
                if let Some(packer) = &mut self.packer {
                    self.decoder.read_page(
                        &mut cpu_stream,
                        page,
                        &mut Route::Packer(packer),
                        batch,
                    );
                    stream.cpu_stream = cpu_stream;
                    return Some(cpu_stream.reached);
                }
                batch.payloads.spare(page.len()).copy_from_slice(page);
                page.len()
            }
            Err(cause) => {
                self.warn_of_early_end(cpu, &cause);
                self.leave_rest_unknown(index);
                return None;
            }
        };
        let records = batch.records.len();
        let side_events = batch.side_events.len();
        self.decoder.decode(&mut stream.cpu_stream, len, batch);
        if self.copies.is_some() {
            batch.records[records..].iter_mut().for_each(|record| record.cpu = index as u16);
        }
        if self.time_map.changes_nothing() {
            return Some(stream.cpu_stream.reached);
        }
        let map = |ts| self.time_map.apply(cpu, ts);
        for record in &mut batch.records[records..] {
            record.ts = map(record.ts);
        }
        for (ts, side_event) in &mut batch.side_events[side_events..] {
            *ts = map(*ts);
            if let SideEvent::Loss(loss) = side_event {
                loss.until = map(loss.until);
            }
        }
        Some(map(stream.cpu_stream.reached))
    }

    fn leave_rest_unknown(&mut self, index: usize) {
        let CpuStream { cpu, reached, .. } = self.streams[index].cpu_stream;
        let start = if reached == 0 { 0 } else { self.time_map.apply(cpu, reached) };
        let gap = Gap { cpu: Some(cpu), start, end: u64::MAX, reason: GapReason::Truncated };
        self.sorter.batch.side_events.push((start.saturating_add(1), SideEvent::Gap(gap)));
    }

    fn warn_of_early_end(&mut self, cpu: u16, cause: &anyhow::Error) {
        self.failed_streams += 1;
        if self.failed_streams <= MAX_CPU_WARNINGS {
            self.warn(format!("CPU {cpu} ends early, as {cause}; copy the file again"));
        } else if self.failed_streams == MAX_CPU_WARNINGS + 1 {
            self.warn("more CPUs end early".into());
        }
    }

    fn warn(&mut self, warning: String) {
        self.sorter.batch.side_events.push((0, SideEvent::Notice(warning)));
    }

    fn cut(&mut self, until: u64, out: &mut Batch) {
        let is_forced = self.is_overfull && until != u64::MAX;
        if is_forced && !std::mem::replace(&mut self.has_been_overfull, true) {
            self.warn(
                "too many events wait for one CPU's time to move on, so some may be dated late; \
                 record it again"
                    .into(),
            );
        }
        self.sorter.cut(if is_forced { u64::MAX } else { until }, out);
        self.is_overfull = self.sorter.bytes() > self.allowance / 2;

        let Some(copies) = &mut self.copies else { return };
        let Batch { records, payloads, schemas, .. } = out;
        records.retain_mut(|record: &mut Record| {
            let stream = &self.streams[usize::from(record.cpu)];
            record.cpu = stream.cpu_stream.cpu;
            let schema = &schemas[usize::from(record.schema)];
            !copies.is_copy(Event { record, schema, payload: payloads.get(record) }, stream.buffer)
        });
        copies.forget_before(out.until);
    }
}

impl Feed for Pages {
    fn next(&mut self, out: &mut Batch) -> bool {
        if self.done {
            return false;
        }
        while let Some(Reverse((_, index))) = self.unfinished.pop() {
            if let Some(reached) = self.read_page(index) {
                self.unfinished.push(Reverse((reached, index)));
            }
            if (self.sorter.is_worth_cutting() || self.sorter.bytes() > self.allowance)
                && let Some(&Reverse((until, _))) = self.unfinished.peek()
            {
                self.cut(until, out);
                return true;
            }
        }
        self.decoder.report_skipped(&mut self.sorter.batch);
        self.cut(u64::MAX, out);
        for stream in &mut self.streams {
            stream.cpu_stream.finish(out.until, out);
        }
        self.done = true;
        true
    }
}

impl Replay for Pages {
    fn fork(&self) -> Box<dyn Replay> {
        Box::new(self.clone())
    }

    fn fraction(&self) -> f64 {
        let remaining: usize = self.streams.iter().map(Stream::remaining).sum();
        1.0 - remaining as f64 / self.size.max(1) as f64
    }

    fn weight(&self) -> usize {
        self.sorter.bytes() + self.streams.iter().map(Stream::weight).sum::<usize>()
    }

    fn allow_rows(&mut self) {
        if self.copies.is_none() && self.time_map.changes_nothing() {
            self.packer.get_or_insert_default();
        }
    }
}
