//! One range's intervals, sorted by whose they are.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cause::ThreadName;
use super::clocks::Clocks;
use super::exchanges::Exchanges;
use super::functions::ThreadStacks;
use super::futex_waits::Signalled;
use super::rivals::Usage;
use super::sites::{Site, Sites};
use super::times::{Time, Times, common, during, length};
use crate::event::rounding::duration;
use crate::event::text::lossy;
use crate::event::{Flow, Gap, Hit, MILLISECOND, ThreadState, WaitSample};
use crate::ftrace::Comm;
use crate::subjects::anrs::Anrs;
use crate::subjects::frames::TimedFrame;
use crate::subjects::kills::Kills;
use crate::subjects::startups::StartupRow;
use crate::track::reason::Reason;
use crate::track::{Jank, Labels, LimitId, NameId, StackId, StallKind, StallTimes, TaskId};

/// A thread's index in [`Evidence::threads`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadIndex(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Waker {
    Thread(ThreadIndex),
    Interrupt,
    /// The thread has not been woken, or the trace does not say who woke it.
    Unknown,
}

/// A thread's time in one state.
#[derive(Clone, Debug)]
pub struct Span {
    pub time: Time,
    pub state: ThreadState,
    pub cpu: Option<u16>,
    pub waker: Waker,
    pub stack: Option<StackId>,
    /// Whether the wait had no stack of its own and was given the stack of the thread's similar
    /// waits.
    pub has_borrowed_stack: bool,
    /// Where its user stack says that it waited. It is a place in [`Evidence::sites`].
    pub site: Option<u32>,
}

impl Span {
    pub fn is_wait(&self) -> bool {
        matches!(self.state, ThreadState::Sleeping | ThreadState::Blocked | ThreadState::Stopped)
    }

    pub fn waking_thread(&self) -> Option<ThreadIndex> {
        match self.waker {
            Waker::Thread(thread) => Some(thread),
            Waker::Interrupt | Waker::Unknown => None,
        }
    }
}

/// A slice of one thread.
pub struct Slice {
    pub thread: ThreadIndex,
    pub time: Time,
    pub name: NameId,
    /// If not, it had not ended when the evidence did.
    pub is_whole: bool,
}

/// One of mm_event's summaries.
pub struct StallReport {
    pub ts: u64,
    pub kind: StallKind,
    pub times: StallTimes,
}

pub struct FlowStep {
    pub ts: u64,
    pub flow: Flow,
    pub thread: Option<ThreadIndex>,
}

pub struct BinderCall {
    pub time: Time,
    pub server: ThreadIndex,
    /// The slice that names its method.
    pub method: Option<NameId>,
}

#[derive(Default)]
pub struct Thread {
    pub id: TaskId,
    pub comm: Comm,
    /// The thread's process, or the thread's own id if its process is unknown.
    pub process: TaskId,
    pub process_name: Arc<str>,
    pub cmdline: Option<Arc<str>>,
    /// The pid of its process's parent.
    pub ppid: Option<i32>,
    pub parent: Option<TaskId>,
    pub ended_at: Option<u64>,
    pub priority: Option<i16>,
    /// Whether the thread is at nice 19 or in SCHED_IDLE.
    pub is_background: bool,
    pub cgroup: Option<NameId>,
    /// The cgroups that the thread has left, each with the time at which it left, in time order.
    pub moves: Vec<(NameId, u64)>,
    /// The thread's innermost cgroup with each kind of limit, indexed by `Limit`.
    pub limits: [Option<LimitId>; 2],
    pub sample: Option<Arc<WaitSample>>,

    /// The thread's states, in time order.
    pub spans: Vec<Span>,
    pub stacks: ThreadStacks,
    pub stalls: Vec<(Time, StallKind)>,
    pub interrupts: Vec<(Time, NameId)>,
    /// The thread's own disk requests and those that io_uring's threads made for it, by device.
    pub requests: BTreeMap<u32, Requests>,
    /// Whether its sleeps during those requests mostly end just as one completes.
    pub wakes_on_completions: bool,
    /// Whether some thread of its process has waited for a FUSE request.
    pub serves_fuse: bool,
    /// The places of its slices in [`Evidence::slices`].
    pub slices: Vec<usize>,
    /// In order, the times in which each of those was the innermost.
    pub innermost: Vec<(Time, usize)>,
    pub stall_reports: Vec<StallReport>,
    /// In a `doFrame` or a `DrawFrame`.
    pub in_frame: Times,
    pub in_binder_call: Times,
    /// In the order of their ends.
    pub binder_calls: Vec<BinderCall>,
    /// The times in which, according to its slices, the thread waited for a monitor.
    pub on_monitor: Times,
    /// The slices that show those monitor waits, sorted by end time.
    pub monitors: Vec<(Time, NameId)>,
    pub on_fence: Times,
    pub signalled: Signalled,
    pub exchanges: Exchanges,
    /// Only in a run that is summed in periods, and not in the thread's first.
    pub earlier: Option<Earlier>,
}

/// What is left of a thread's earlier periods.
#[derive(Clone, Default)]
pub struct Earlier {
    /// The time after this has not been summed.
    pub summed_until: u64,
    /// Roughly when it was working, or waiting for something that was.
    pub busy: Times,
    /// The earliest time that `busy` tells of.
    pub since: u64,
    pub signalled: Signalled,
}

impl Thread {
    /// Returns each cgroup that the thread was in during `time`, with the part of `time` spent
    /// there.
    pub fn stays(&self, time: &Time) -> Vec<(Option<NameId>, Time)> {
        let ends = self.moves.iter().map(|&(cgroup, left_at)| (Some(cgroup), left_at));
        let mut since = 0;
        let stay = |(cgroup, until)| {
            (cgroup, common(&(std::mem::replace(&mut since, until)..until), time))
        };
        ends.chain([(self.cgroup, u64::MAX)])
            .map(stay)
            .filter(|(_, part)| !part.is_empty())
            .collect()
    }

    pub fn spans_during(&self, time: &Time) -> &[Span] {
        during(&self.spans, time, |span| &span.time)
    }

    /// Whether it is one of the kernel's threads that finish what an interrupt has begun.
    pub fn is_kernel_worker(&self) -> bool {
        let starts = ["kworker/", "ksoftirqd/", "irq/"];
        starts.iter().any(|start| self.comm.bytes().starts_with(start.as_bytes()))
    }

    /// Returns the innermost call around a wait.
    pub fn call_around(&self, wait: &Time) -> Option<&BinderCall> {
        let first = self.binder_calls.partition_point(|call| call.time.end < wait.end);
        self.binder_calls.get(first).filter(|call| call.time.start <= wait.start)
    }

    pub fn is_mostly_in_slices(&self, time: &Time) -> bool {
        let parts = during(&self.innermost, time, |(time, _)| time).iter();
        parts.map(|(part, _)| length(&common(part, time))).sum::<u64>() > length(time) / 2
    }

    pub fn is_of_android(&self) -> bool {
        let starts = ["binder:", "Binder:", "HwBinder:"];
        self.is_surfaceflinger()
            || starts.iter().any(|start| self.comm.bytes().starts_with(start.as_bytes()))
    }

    pub fn is_surfaceflinger(&self) -> bool {
        self.comm.bytes() == b"surfaceflinger"
            || self.id == self.process && self.process_name.ends_with("/surfaceflinger")
    }

    /// Returns its name without digits, which the threads of a pool share.
    pub fn kind_of_name(&self) -> Vec<u8> {
        without_digits(self.comm.bytes())
    }

    /// The thread's lifetime, as far as its spans were kept.
    pub fn life(&self) -> Time {
        let ends = self.spans.first().zip(self.spans.last());
        ends.map_or(0..0, |(first, last)| first.time.start..last.time.end)
    }

    pub fn name(&self) -> ThreadName {
        ThreadName {
            id: self.id,
            thread: lossy(self.comm.bytes()),
            pid: self.process.tid,
            process: self.process_name.to_string(),
            command: self.cmdline.as_ref().unwrap_or(&self.process_name).to_string(),
        }
    }
}

pub fn without_digits(name: &[u8]) -> Vec<u8> {
    name.iter().copied().filter(|byte| !byte.is_ascii_digit()).collect()
}

/// Requests to one disk.
#[derive(Clone, Default)]
pub struct Requests {
    /// When the driver had at least one of them.
    pub busy: Times,
    /// When it had at least one that is no read.
    pub writing: Times,
    /// When they completed, in order.
    pub completions: Vec<u64>,
}

impl Requests {
    pub fn extend(&mut self, others: Self) {
        self.busy.0.extend(others.busy.0);
        self.writing.0.extend(others.writing.0);
        self.completions.extend(others.completions);
    }

    /// Puts the lists in order, once everything has been added.
    pub fn settle(&mut self) {
        self.busy.settle();
        self.writing.settle();
        self.completions.sort_unstable();
    }

    /// Whether one completed at `ts`, or at most `ns` earlier.
    pub fn has_completed_before(&self, ts: u64, ns: u64) -> bool {
        let earlier = &self.completions[..self.completions.partition_point(|&it| it <= ts)];
        earlier.last().is_some_and(|last| ts - last <= ns)
    }

    /// Whether a wait that was not seen to end has lasted long, with a request in flight for nearly
    /// all of it and none completed.
    pub fn hang_throughout(&self, wait: &Span) -> bool {
        /// A working disk completes something sooner than this.
        const HUNG_AFTER: u64 = 250 * MILLISECOND;
        let ns = length(&wait.time);
        wait.waker == Waker::Unknown
            && ns >= HUNG_AFTER
            && self.busy.ns_during(&wait.time) > ns / 4 * 3
            && !self.has_completed_before(wait.time.end, ns / 4 * 3)
    }
}

/// Returns where to split these threads so that two cores get about as many spans each, or `None`
/// if they have too few for that to pay.
pub fn split_point<'a>(threads: impl Iterator<Item = &'a Thread>) -> Option<usize> {
    const LEAST_SPANS_TO_SHARE: usize = 100_000;
    let running_totals = Vec::from_iter(threads.scan(0, |spans, thread| {
        *spans += thread.spans.len();
        Some(*spans)
    }));
    let all = running_totals.last().filter(|&&all| all >= LEAST_SPANS_TO_SHARE)?;
    Some(running_totals.partition_point(|&it| it < all / 2))
}

/// A time between two readings in which a cgroup met its limit. The time after the last reading has
/// an entry too, which repeats the value of that reading.
pub struct LimitMet {
    pub time: Time,
    pub per_million: u32,
}

pub struct Evidence {
    /// The range that was asked for, without any part that lies outside the trace. The evidence
    /// also keeps a margin on each side.
    pub range: Time,
    /// The first timestamp in the trace.
    pub trace_start: u64,
    pub threads: Vec<Thread>,
    /// The time slices of each CPU, in time order. Each has the thread that ran, or `None` for
    /// idle.
    pub time_slices: Vec<Vec<(Time, Option<ThreadIndex>)>>,
    pub slices: Vec<Slice>,
    /// In order.
    pub flows: Vec<FlowStep>,
    pub clocks: Clocks,
    /// When a CPU was in the interrupt of its timer.
    pub timer_interrupts: Times,
    pub anrs: Anrs,
    /// `frames` and `startups` hold the frames and launches that began in the range.
    pub frames: Vec<TimedFrame>,
    pub startups: Vec<StartupRow>,
    /// The frame timeline's frames that have no end, each with its process.
    pub unended_frames: Vec<(TaskId, Jank)>,
    /// The threads of each process.
    pub members: FxHashMap<TaskId, Vec<ThreadIndex>>,
    pub disks: BTreeMap<u32, Requests>,
    /// When any thread was reclaiming memory for the whole machine.
    pub reclaiming: Times,
    pub limits_met: BTreeMap<u16, Vec<LimitMet>>,
    pub sites: Sites,
    /// For each process, the times in which it kept a client waiting for long.
    pub owing: FxHashMap<TaskId, Times>,
    /// When sockets were traced.
    pub with_sockets: Times,
    pub usage: Usage,
    pub is_of_phone: bool,
    pub gaps: Vec<Gap>,
    pub kills: Kills,
    pub labels: Labels,
    /// The processes that are tracetops.
    pub tracetops: FxHashSet<TaskId>,
    /// The trigger hit for which the source was recorded.
    pub hit: Option<Hit>,
    pub has_wakings: bool,
    /// Whether the trace's wakeup events show when they came from an interrupt.
    pub tells_interrupts: bool,
    /// Whether `range` ends early because there were too many intervals.
    pub is_cut_short: bool,
}

impl Evidence {
    pub fn thread(&self, index: ThreadIndex) -> &Thread {
        &self.threads[index.0 as usize]
    }

    pub fn indices(&self) -> impl Iterator<Item = ThreadIndex> + use<> {
        (0..self.threads.len() as u32).map(ThreadIndex)
    }

    pub fn threads_of(&self, process: TaskId) -> impl Iterator<Item = ThreadIndex> {
        self.members.get(&process).into_iter().flatten().copied()
    }

    /// Returns a process's first thread.
    pub fn leader(&self, process: TaskId) -> Option<ThreadIndex> {
        self.threads_of(process).find(|&index| self.thread(index).id == process)
    }

    /// Returns a thread's life. Where the trace has no switches, only its slices show that, and it is the range.
    pub fn seen_time(&self, thread: ThreadIndex) -> Time {
        Some(self.thread(thread).life())
            .filter(|life| !life.is_empty() && !self.time_slices.is_empty())
            .unwrap_or(self.range.clone())
    }

    /// The evidence goes on past its range, unless the trace has ended.
    pub fn words_for_unended(&self, slice: &Slice) -> String {
        let (name, so_far) = (&self.labels.slices[slice.name].text, duration(length(&slice.time)));
        match slice.time.end > self.range.end {
            true => format!("{name} had not ended after {so_far}"),
            false => format!("{name} had not ended when the trace did, after {so_far}"),
        }
    }

    pub fn time_slices_of(&self, cpu: u16) -> &[(Time, Option<ThreadIndex>)] {
        self.time_slices.get(usize::from(cpu)).map_or(&[], Vec::as_slice)
    }

    pub fn reason_of(&self, span: &Span) -> Option<Reason> {
        Some(self.labels.stacks.reason(span.stack?))
    }

    pub fn site_of(&self, span: &Span) -> Option<&Site> {
        Some(&self.sites.list[span.site? as usize])
    }

    pub fn limits_met(&self, cgroup: LimitId) -> &[LimitMet] {
        self.limits_met.get(&cgroup.0).map_or(&[], Vec::as_slice)
    }

    /// Returns the most recent thread that had this tid.
    pub fn find(&self, tid: i32) -> Option<ThreadIndex> {
        let holders = self.indices().filter(|&index| self.thread(index).id.tid == tid);
        holders.max_by_key(|&index| self.thread(index).id.born)
    }
}
