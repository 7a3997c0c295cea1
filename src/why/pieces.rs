//! Cuts a stretch of a thread's time into consecutive pieces, each with one cause.

use std::cell::{Cell, OnceCell};

use super::cause::{By, Cause, Detail, Verdict};
use super::cpu_waits::queue_of;
use super::evidence::{Evidence, Thread, ThreadIndex};
use super::lock_holders::holders;
use super::memory_waits::{is_memory_short, limit_met};
use super::quota::Throttling;
use super::rivals::Queues;
use super::sites::Class;
use super::sleeps;
use super::slices::Families;
use super::times::{Time, cut};
use crate::event::{Limit, ThreadState};
use crate::track::StallKind;
use crate::track::reason::MAJOR_FAULT;

pub struct Piece {
    pub time: Time,
    pub verdict: Verdict,
    /// The index of the piece's span among the thread's spans. `None` outside the thread's
    /// lifetime.
    pub span: Option<usize>,
}

/// When the thread of a job that is being explained counts as at work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asked {
    /// While it is in a slice.
    Slices,
    Throughout,
}

/// A job that is being explained. A sleep within some slice is no loss in itself, since a worker may wait for
/// work in one. It is a loss within a frame, and in the threads that a job waits for.
#[derive(Clone, Copy, Default)]
pub struct Job {
    /// This thread is at work in every sleep that ends by this time. A later end shows that it had finished.
    pub worker: Option<(ThreadIndex, u64)>,
}

impl Job {
    pub fn new(thread: ThreadIndex, asked: Asked, time: &Time) -> Self {
        Self { worker: (asked == Asked::Throughout).then_some((thread, time.end)) }
    }
}

pub struct Judge<'a> {
    pub evidence: &'a Evidence,
    throttling: Throttling,
    /// The disk queues are computed only if some thread has waited for a disk.
    pub queues: OnceCell<Queues>,
    pub families: OnceCell<Families>,
    pub job: Cell<Option<Job>>,
    /// Whether each wait for a CPU is divided among the threads that ran during it. That is most of
    /// the work, and a ranking does not need it.
    pub finds_who_ran: bool,
}

impl<'a> Judge<'a> {
    pub fn new(evidence: &'a Evidence) -> Self {
        Self {
            evidence,
            throttling: Throttling::find(evidence),
            queues: OnceCell::new(),
            families: OnceCell::new(),
            job: Cell::new(None),
            finds_who_ran: true,
        }
    }

    /// Cuts the thread's `time` into pieces and calls `each` for them in order. The pieces cover
    /// `time` exactly.
    pub fn cut(&self, index: ThreadIndex, time: &Time, each: &mut dyn FnMut(Piece)) {
        let thread = self.evidence.thread(index);
        let mut next = thread.spans.partition_point(|span| span.time.end <= time.start);
        cut(
            time,
            &thread.spans,
            |span| &span.time,
            |part, span| {
                let place = span.map(|_| next);
                next += usize::from(span.is_some());
                let mut each = |time, verdict| each(Piece { time, verdict, span: place });
                match span.map(|span| span.state).zip(place) {
                    None | Some((ThreadState::Unknown, _)) => {
                        each(part, Verdict::plain(Cause::Unknown).with(Detail::NOT_SEEN))
                    }
                    Some((ThreadState::Running, _)) => self.cut_running(thread, &part, &mut each),
                    Some((ThreadState::Runnable, at)) => {
                        self.cut_runnable(index, at, &part, &mut each)
                    }
                    Some((_, at)) => self.cut_wait(index, at, &part, &mut each),
                }
            },
        );
    }

    fn cut_wait(
        &self,
        index: ThreadIndex,
        at: usize,
        time: &Time,
        each: &mut dyn FnMut(Time, Verdict),
    ) {
        let (thread, job) = (self.evidence.thread(index), self.job.get());
        let whole = &thread.spans[at].time;
        let is_at_work =
            job.and_then(|it| it.worker).is_some_and(|(it, end)| it == index && whole.end <= end)
                || job.is_some() && thread.is_mostly_in_slices(whole)
                || thread.in_frame.covers_most_of(whole);
        let verdict = sleeps::judge(self.evidence, index, at, is_at_work);
        let class = self.evidence.site_of(&thread.spans[at]).map(|site| site.class);
        if !matches!((class, verdict.detail), (Some(Class::Lock(kind)), Detail::Words(words)) if kind == words)
        {
            return self.cut_at_stalls(thread, time, verdict, each);
        }
        cut(
            time,
            &holders(self.evidence, thread, at),
            |(time, _)| time,
            |part, held| {
                each(part, verdict.by(held.and_then(|(_, holder)| holder.map(By::Thread))));
            },
        );
    }

    fn cut_running(&self, thread: &Thread, time: &Time, each: &mut dyn FnMut(Time, Verdict)) {
        // For `ksoftirqd`, softirqs are the thread's own work.
        let is_softirq_thread = thread.comm.bytes().starts_with(b"ksoftirqd/");
        let interrupts = if is_softirq_thread { &[][..] } else { &thread.interrupts };
        cut(
            time,
            interrupts,
            |(time, _)| time,
            |part, interrupt| match interrupt {
                Some(&(_, name)) => {
                    each(part, Verdict::plain(Cause::Interrupt).by(Some(By::Irq(name))))
                }
                None => self.cut_at_stalls(thread, &part, Verdict::plain(Cause::Running), each),
            },
        );
    }

    /// Whatever a thread does within a memory stall, it does for want of memory. A major fault is the
    /// exception, since it also brings in a page that was never read before.
    fn cut_at_stalls(
        &self,
        thread: &Thread,
        time: &Time,
        otherwise: Verdict,
        each: &mut dyn FnMut(Time, Verdict),
    ) {
        cut(
            time,
            &thread.stalls,
            |(time, _)| time,
            |part, stall| match stall {
                Some(&(_, StallKind::MAJOR_FAULT))
                    if !is_memory_short(self.evidence, thread, &part) =>
                {
                    let is_explained = otherwise.cause != Cause::Unknown;
                    let on_storage = Verdict::new(Cause::Disk, MAJOR_FAULT);
                    each(part, if is_explained { otherwise } else { on_storage });
                }
                Some(&(_, kind)) if otherwise.cause != Cause::Memory => {
                    let is_of_machine = matches!(kind, StallKind::RECLAIM | StallKind::COMPACTION);
                    let is_of_cgroup = kind == StallKind::CGROUP_RECLAIM;
                    let by = limit_met(self.evidence, thread, &part, is_of_cgroup)
                        .filter(|_| !is_of_machine);
                    each(part, Verdict::plain(Cause::Memory).by(by).with(Detail::Stall(kind)));
                }
                _ => each(part, otherwise),
            },
        );
    }

    fn cut_runnable(
        &self,
        index: ThreadIndex,
        at: usize,
        time: &Time,
        each: &mut dyn FnMut(Time, Verdict),
    ) {
        let thread = self.evidence.thread(index);
        let does_queue_matter = self.finds_who_ran || thread.limits[Limit::Cpu as usize].is_some();
        let cpu = does_queue_matter.then(|| queue_of(self.evidence, thread, at)).flatten();
        let time_slices = cpu
            .filter(|_| self.finds_who_ran)
            .map_or(&[][..], |cpu| self.evidence.time_slices_of(cpu));
        cut(
            time,
            self.throttling.of(thread, cpu),
            |(time, _)| time,
            |part, throttled| {
                if let Some(&(_, cgroup)) = throttled {
                    return each(part, Verdict::plain(Cause::Quota).by(Some(By::Cgroup(cgroup))));
                }
                cut(
                    &part,
                    time_slices,
                    |(time, _)| time,
                    |part, time_slice| {
                        let verdict = match time_slice {
                            Some(&(_, Some(other))) if other != index => {
                                Verdict::plain(Cause::Cpu).by(Some(By::Thread(other)))
                            }
                            Some((_, None)) => Verdict::new(Cause::Cpu, "waking an idle CPU"),
                            _ => Verdict::plain(Cause::Cpu),
                        };
                        each(part, verdict);
                    },
                );
            },
        );
    }
}
