//! Turns what was kept into evidence, by working out all that needs the whole range.

use rustc_hash::FxHashMap;

use super::Kept;
use crate::event::cgroup_path::lineage;
use crate::event::text::lossy;
use crate::event::{GapReason, Limit};
use crate::parallel;
use crate::track::{LimitId, StackId, Trackers};
use crate::why::evidence::{Evidence, Requests, Span, Thread, split_point};
use crate::why::exchanges::settle_exchanges;
use crate::why::fuse_waits::find_fuse_servers;
use crate::why::futex_waits::find_who_signals;
use crate::why::memory_waits::find_reclaim;
use crate::why::own_requests::{credit_io_threads, find_who_wakes_on_completions};
use crate::why::sites::find_sites;
use crate::why::sleeps::fill_in_stacks;
use crate::why::times::{Times, common, flatten, keep_innermost};

impl Kept {
    /// The sink must already have been given the unfinished intervals.
    pub fn into_evidence(mut self, trackers: &Trackers) -> Evidence {
        let tasks = trackers.tasks();
        for thread in tasks.threads() {
            self.describe(thread);
        }
        let mut evidence = self.evidence;
        let comms = FxHashMap::from_iter(evidence.threads.iter().map(|it| (it.id, it.comm)));
        let processes = FxHashMap::from_iter(tasks.processes().iter().map(|it| (it.id, it)));
        for thread in &mut evidence.threads {
            let leader = tasks.find_unless_reused(thread.process);
            let comm =
                comms.get(&thread.process).or(leader.map(|it| &it.comm)).unwrap_or(&thread.comm);
            let process = processes.get(&thread.process);
            let long_name = process.and_then(|it| it.name.clone());
            thread.cmdline = process.and_then(|it| it.cmdline.clone());
            let forked_by = || Some(tasks.find_unless_reused(leader?.parent?)?.process_id().tid);
            thread.ppid = process.and_then(|it| it.ppid).or_else(forked_by);
            thread.process_name = long_name.unwrap_or_else(|| lossy(comm.bytes()).into());
        }
        settle_all(&mut evidence.threads);
        for (index, ts, stack) in self.late_stacks {
            add_late_stack(&mut evidence.threads[index.0 as usize].spans, ts, stack);
        }
        for index in evidence.indices() {
            let process = evidence.thread(index).process;
            evidence.members.entry(process).or_default().push(index);
        }
        let signs = trackers.android();
        evidence.startups = self.startups.found_by(signs.launch_markers);
        evidence.frames.retain(|it| it.frame.is_estimate() != signs.has_frame_timeline);
        evidence.time_slices.iter_mut().for_each(flatten);
        credit_io_threads(&mut evidence);
        let of_threads = evidence.threads.iter_mut().flat_map(|it| it.requests.values_mut());
        of_threads.chain(evidence.disks.values_mut()).for_each(Requests::settle);
        evidence.with_sockets.settle();
        evidence.timer_interrupts.settle();
        let losses = evidence.gaps.iter().filter(|gap| gap.reason == GapReason::LostEvents);
        evidence.clocks.settle(trackers.frequencies(), losses.map(|gap| gap.start));
        evidence.is_of_phone = trackers.system().release.contains("android")
            || signs.has_frame_timeline
            || evidence.threads.iter().any(Thread::is_of_android)
            || !evidence.anrs.listed.is_empty();
        let labels = trackers.labels().clone();
        let mut evidence = Evidence {
            range: common(&evidence.range, &(trackers.start()..trackers.now())),
            trace_start: trackers.start(),
            tracetops: trackers.tracetops(),
            tells_interrupts: trackers.has_waking_flags(),
            labels,
            ..evidence
        };
        fill_in_limits(&mut evidence);
        find_fuse_servers(&mut evidence);
        find_reclaim(&mut evidence);
        find_who_wakes_on_completions(&mut evidence);
        fill_in_stacks(&mut evidence);
        find_who_signals(&mut evidence);
        find_sites(&mut evidence);
        settle_exchanges(&mut evidence);
        evidence
    }
}

/// Finds each thread's limits from the path of its cgroup. A reading lists the threads under a
/// limit, but it misses a thread that started and exited between two readings.
fn fill_in_limits(evidence: &mut Evidence) {
    let Evidence { threads, labels, .. } = evidence;
    let ids = (0..).map(LimitId).zip(&labels.limits);
    let ids = FxHashMap::from_iter(ids.map(|(id, it)| ((it.limit, &*it.path), id)));
    for thread in threads.iter_mut().filter(|_| !ids.is_empty()) {
        let Some(own) = thread.cgroup.map(|id| &labels.cgroups[id].text) else { continue };
        for limit in [Limit::Cpu, Limit::Memory] {
            let innermost = lineage(own).filter_map(|path| ids.get(&(limit, path)).copied()).last();
            thread.limits[limit as usize] = innermost.or(thread.limits[limit as usize]);
        }
    }
}

/// The thread may have been switched in by the time that the stack came, but has not waited again.
fn add_late_stack(spans: &mut [Span], ts: u64, stack: StackId) {
    let ended = spans.partition_point(|span| span.time.end <= ts);
    if let Some(wait) = spans[..ended].iter_mut().rev().take(2).find(|span| span.is_wait()) {
        wait.stack.get_or_insert(stack);
    }
}

/// A large trace's threads are shared between two cores.
fn settle_all(threads: &mut [Thread]) {
    match split_point(threads.iter()) {
        Some(middle) => {
            let (first, second) = threads.split_at_mut(middle);
            parallel::join(
                || second.iter_mut().for_each(settle),
                || first.iter_mut().for_each(settle),
            );
        }
        None => threads.iter_mut().for_each(settle),
    }
}

fn settle(thread: &mut Thread) {
    thread.spans.sort_by_key(|span| span.time.start);
    // A thread's states overlap only where the trace contradicts itself.
    let mut reached = 0;
    thread.spans.retain_mut(|span| {
        span.time.start = span.time.start.max(reached);
        reached = reached.max(span.time.end);
        !span.time.is_empty()
    });
    thread.stacks.settle(&thread.spans);
    flatten(&mut thread.stalls);
    keep_innermost(&mut thread.interrupts);
    keep_innermost(&mut thread.innermost);
    let marked = [
        &mut thread.in_frame,
        &mut thread.in_binder_call,
        &mut thread.on_monitor,
        &mut thread.on_fence,
    ];
    marked.into_iter().for_each(Times::settle);
}
