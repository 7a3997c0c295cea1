//! A first, quick reading, for what must be known before any event is played.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use memchr::memmem;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Text;
use super::body::{self, Body};
use super::columns::EventLine;
use super::losses::Losses;
use super::numbers::decimal;
use super::remarks::Remark;
use super::values;
use crate::event::text::{lossy, printable};
use crate::event::{Progress, SideEvent, Skipped, System, TaskInfo};
use crate::perfetto::switch_states::SeenStates;
use crate::source::file::checked_cpu;
use crate::source::file::pages::MAX_BUFFERS;

/// About 2,000 lines.
const BLOCK_BYTES: usize = 256 << 10;
/// This is as many threads as the model holds.
pub const MAX_THREADS: usize = 250_000;
/// A longer name in the name column is a process's, which systrace put in place of the thread's.
const MAX_THREAD_NAME_BYTES: usize = 15;

/// A run of lines that starts with an event's line.
pub struct Block {
    pub place: Range<usize>,
    /// The time of its earliest event.
    pub start: u64,
}

/// The properties of a text that change how its lines are read.
#[derive(Default)]
pub struct Dialect {
    /// It is from `trace-cmd report`.
    pub is_report: bool,
    pub has_flags: bool,
    /// Whether the text uses the task state bits of Linux 4.14 or later. It may show them as
    /// numbers, or with the letters that those bits had in older kernels.
    pub has_new_state_bits: bool,
    /// The states that `trace-cmd report -R` has shown as numbers.
    pub raw_states: SeenStates,
    pub has_decimal_clone_flags: bool,
    /// The threads on which a driver has ended a slice. On any other thread, a marker that ends in
    /// `|0` just has a name that ends that way.
    pub driver_threads: FxHashSet<i32>,
    /// The names of the instances, not including the top-level buffer.
    pub instances: Vec<Box<[u8]>>,
}

pub struct Survey {
    /// In order of their starts.
    pub blocks: Vec<Block>,
    /// In no order.
    pub side_events: Vec<(u64, SideEvent)>,
    pub dialect: Dialect,
    pub time: Range<u64>,
}

#[derive(Default)]
struct Surveyor {
    blocks: Vec<Block>,
    dialect: Dialect,
    losses: Losses,
    threads: FxHashMap<i32, TaskInfo>,
    cpus: u32,
    tracer: String,
    end: u64,
    /// Lines with a count in place of a time.
    untimed: u64,
    /// The number of unreadable lines between the header and the first event. Later ones are
    /// counted as they are played.
    unreadable: u64,
}

impl Survey {
    pub fn of(text: &Text, progress: &Progress) -> Result<Self> {
        let mut surveyor = Surveyor::default();
        let mut lines = text.lines(text.place.clone());
        loop {
            let offset = text.place.end - lines.rest.len();
            let Some(line) = lines.next() else { break };
            match EventLine::parse(line) {
                Some(event @ EventLine { ts: Some(ts), .. })
                    if !body::is_made_up(ts, event.body) =>
                {
                    if surveyor
                        .blocks
                        .last()
                        .is_none_or(|it| offset - it.place.start >= BLOCK_BYTES)
                    {
                        surveyor.end_block(text, offset);
                        surveyor.blocks.push(Block { place: offset..offset, start: ts });
                        progress.set(offset, text.place.end);
                    }
                    surveyor.event(&event, ts)?;
                }
                Some(EventLine { ts: Some(_), .. }) => {}
                Some(_) => {
                    surveyor.untimed += 1;
                    surveyor.remark(None)?;
                }
                None => surveyor.remark(Remark::parse(line))?,
            }
        }
        surveyor.end_block(text, text.place.end);
        surveyor.finish()
    }
}

impl Surveyor {
    fn end_block(&mut self, text: &Text, end: usize) {
        let Some(block) = self.blocks.last_mut() else { return };
        block.place.end = end;
        let Dialect { is_report, has_new_state_bits, raw_states, .. } = &mut self.dialect;
        if *is_report && !*has_new_state_bits {
            const LABEL: &[u8] = b" prev_state=";
            let lines = &text.file[block.place.clone()];
            let values = memmem::find_iter(lines, LABEL).map(|at| &lines[at + LABEL.len()..]);
            values.filter_map(decimal).for_each(|(state, _)| raw_states.add(state));
            // trace-cmd shows the bit that has meant idle since Linux 4.14 as `W`. No older kernel
            // sets that bit alone.
            *has_new_state_bits =
                raw_states.shows_idle_bit() || memmem::find(lines, b"] W ==> ").is_some();
        }
        text.file.release(block.place.clone());
    }

    #[inline]
    fn event(&mut self, event: &EventLine, ts: u64) -> Result<()> {
        if let Some(block) = self.blocks.last_mut() {
            block.start = block.start.min(ts);
        }
        self.end = self.end.max(ts);
        self.losses.event(checked_cpu(event.cpu)?, ts);
        self.note_thread(event);

        let dialect = &mut self.dialect;
        dialect.has_flags |= !event.flags.is_empty();
        if event.body.starts_with(b"task_newtask:") {
            dialect.has_decimal_clone_flags |= values::shows_decimal_clone_flags(event.body);
        }
        if event.body.ends_with(b"|0")
            && let Some(Body::Marker(marker @ [b'E', ..])) =
                Body::parse(event.body, dialect.is_report)
            && body::has_driver_form(marker)
            && dialect.driver_threads.len() < MAX_THREADS
        {
            dialect.driver_threads.insert(event.tid);
        }
        let instance = event.instance();
        if !instance.is_empty() && !dialect.instances.iter().any(|known| **known == *instance) {
            dialect.instances.push(instance.into());
            ensure!(
                dialect.instances.len() < MAX_BUFFERS,
                "it has more than {MAX_BUFFERS} instances; split it with `trace-cmd split -B`"
            );
        }
        Ok(())
    }

    #[inline]
    fn note_thread(&mut self, event: &EventLine) {
        let tid = event.tid;
        if tid == 0 || (self.threads.len() == MAX_THREADS && !self.threads.contains_key(&tid)) {
            return;
        }
        let thread =
            self.threads.entry(tid).or_insert_with(|| TaskInfo { tid, ..TaskInfo::default() });
        if thread.tgid.is_none() {
            thread.tgid = event.tgid();
        }
        if thread.name.is_none() {
            thread.name = event.thread_name().map(lossy);
        }
    }

    fn remark(&mut self, remark: Option<Remark>) -> Result<()> {
        match remark {
            Some(Remark::Tracer(name)) => {
                self.tracer = lossy(&name[..name.len().min(32)]);
                self.forgive_preamble();
            }
            Some(Remark::Report { cpus }) => {
                self.dialect.is_report = true;
                self.note_cpu_count(cpus)?;
                self.forgive_preamble();
            }
            Some(Remark::Counts { overwritten, cpus }) => {
                self.note_cpu_count(cpus.unwrap_or(0))?;
                if overwritten > 0 {
                    self.losses.overwritten(overwritten);
                }
            }
            Some(Remark::BufferStarted) => self.losses.overwritten(0),
            Some(Remark::Lost { cpu, events }) => self.losses.lost(checked_cpu(cpu)?, events),
            Some(Remark::Nothing) => {}
            None => self.unreadable += u64::from(self.blocks.is_empty()),
        }
        Ok(())
    }

    fn note_cpu_count(&mut self, count: u64) -> Result<()> {
        if let Some(last) = count.checked_sub(1) {
            self.cpus = u32::from(checked_cpu(last)?) + 1;
        }
        Ok(())
    }

    /// What comes before the header, such as a shell's prompt, is no part of the trace.
    fn forgive_preamble(&mut self) {
        if self.blocks.is_empty() {
            self.unreadable = 0;
        }
    }

    fn finish(mut self) -> Result<Survey> {
        self.blocks.sort_by_key(|block| block.start);
        let Some(start) = self.blocks.first().map(|block| block.start) else {
            bail!(self.why_no_events());
        };
        self.dialect.has_new_state_bits |= self.dialect.raw_states.are_of_new_kernel();
        let system =
            System { cpus: Some(self.cpus.max(self.losses.cpu_count())), ..System::default() };
        let mut threads = Vec::from_iter(self.threads.into_values().map(with_process_name));
        threads.sort_unstable_by_key(|thread| thread.tid);
        let mut side_events = vec![(0, SideEvent::System(system)), (0, SideEvent::Tasks(threads))];
        if self.unreadable > 0 {
            let skipped = Skipped { bad_records: self.unreadable, ..Skipped::default() };
            side_events.push((0, SideEvent::Skipped(skipped)));
        }
        side_events.extend(self.losses.finish(start, self.end));
        Ok(Survey {
            blocks: self.blocks,
            side_events,
            dialect: self.dialect,
            time: start..self.end,
        })
    }

    fn why_no_events(&self) -> String {
        if self.untimed > 0 {
            "its clock, such as counter or x86-tsc, does not count nanoseconds; record it again on \
             the boot clock"
                .into()
        } else if self.unreadable == 0 {
            "it is a text trace with no events; switch some on and record it again".into()
        } else if matches!(&*self.tracer, "" | "nop") {
            "no line of it has a thread, a CPU and a time; record it again with tracefs's options \
             as they are by default"
                .into()
        } else {
            let tracer = printable(&self.tracer);
            format!("it is the {tracer} tracer's text; record it again with the nop tracer")
        }
    }
}

fn with_process_name(mut thread: TaskInfo) -> TaskInfo {
    if thread.tgid == Some(thread.tid) {
        thread.process_name = thread.name.clone().filter(|it| it.len() > MAX_THREAD_NAME_BYTES);
    }
    thread
}
