//! A made-up scheduler that knows what every thread really did, and the trace that it leaves.

use std::ops::Range;

use proptest::prelude::*;
use serde_json::{Value, json};
use tracetop::internals::event::{Batch, Feed, ThreadState};
use tracetop::internals::source::file::Saved;

use crate::inputs::pipeline::{each_batch, open};
use crate::inputs::synthetic::Trace;
use crate::inputs::trace_dat::{Buffer, Extras, version_6, version_7_with};

const CPUS: usize = 3;
/// Few, so that each is reused.
const TIDS: Range<i32> = 10..16;
const START: u64 = 1_000_000_000;
const LAYOUTS: [&str; 6] = [
    "sched/sched_switch/format",
    "sched/sched_waking/format",
    "task/task_newtask/format",
    "sched/sched_process_exit/format",
    "ftrace/print/format",
    "sched/sched_blocked_reason/format",
];
/// Where a thread may wait, for a lock, a condition, an answer, a disk, a timer or work.
const WAIT_FUNCTIONS: [&str; 6] =
    ["__mutex_lock", "futex_wait", "pipe_read", "io_schedule", "do_nanosleep", "do_epoll_wait"];
const FUNCTION_BYTES: usize = 0x100;
const SWITCH: usize = 0;
const WAKING: usize = 1;
const SPAWN: usize = 2;
const EXIT: usize = 3;
const MARK: usize = 4;
const REASON: usize = 5;

#[derive(Clone, Debug)]
pub struct Step {
    pause_ms: u64,
    cpu: usize,
    tid: i32,
    action: u8,
}

/// A CPU's events are lost, from one step for so many more.
#[derive(Clone, Debug)]
pub struct Cut {
    cpu: usize,
    first_step: usize,
    steps: usize,
}

pub fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = (1..150u64, 0..CPUS, TIDS, 0..16u8);
    let step = step.prop_map(|(pause_ms, cpu, tid, action)| Step { pause_ms, cpu, tid, action });
    prop::collection::vec(step, 50..350)
}

pub fn cuts() -> impl Strategy<Value = Vec<Cut>> {
    let cut = (0..CPUS, 0..300usize, 1..30usize);
    let cut = cut.prop_map(|(cpu, first_step, steps)| Cut { cpu, first_step, steps });
    prop::collection::vec(cut, 0..4)
}

/// A thread is in this state from this time until its id's next change. `None` is no thread.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub ts: u64,
    pub tid: i32,
    pub state: Option<ThreadState>,
}

struct Written {
    step: usize,
    ts: u64,
    cpu: usize,
    tid: i32,
    layout: usize,
    values: Value,
}

#[derive(Default)]
pub struct Schedule {
    pub changes: Vec<Change>,
    events: Vec<Written>,
    running: [i32; CPUS],
    step: usize,
    now: u64,
}

impl Schedule {
    pub fn new(steps: &[Step]) -> Self {
        let mut schedule = Self { now: START, ..Self::default() };
        for tid in TIDS.take(4) {
            schedule.set(tid, Some(ThreadState::Sleeping));
        }
        for (index, step) in steps.iter().enumerate() {
            schedule.step = index;
            schedule.now += step.pause_ms * 1_000_000;
            schedule.take(step);
        }
        schedule
    }

    /// The same, but every wait has ended when the trace does.
    pub fn waking_all_at_end(steps: &[Step]) -> Self {
        let wakings = TIDS.map(|tid| Step { pause_ms: 1, cpu: 0, tid, action: 0 });
        Self::new(&Vec::from_iter(steps.iter().cloned().chain(wakings)))
    }

    pub fn without_slices(mut self) -> Self {
        self.events.retain(|event| event.layout != MARK);
        self
    }

    pub fn state_at(&self, tid: i32, ts: u64) -> Option<ThreadState> {
        self.changes.iter().rfind(|change| change.tid == tid && change.ts <= ts)?.state
    }

    fn set(&mut self, tid: i32, state: Option<ThreadState>) {
        self.changes.push(Change { ts: self.now, tid, state });
    }

    fn write(&mut self, cpu: usize, layout: usize, values: Value) {
        let (step, ts, tid) = (self.step, self.now, self.running[cpu]);
        self.events.push(Written { step, ts, cpu, tid, layout, values });
    }

    fn take(&mut self, &Step { cpu, tid, action, .. }: &Step) {
        use ThreadState::*;
        match (action, self.state_at(tid, self.now)) {
            (0..6, None) => {
                self.write(cpu, SPAWN, json!({"pid": tid, "comm": "worker"}));
                self.set(tid, Some(Runnable));
            }
            (0..6, Some(state)) => {
                let its_cpu = self.running.iter().position(|&it| it == tid).unwrap_or(cpu);
                self.write(
                    cpu,
                    WAKING,
                    json!({"pid": tid, "comm": "worker", "target_cpu": its_cpu}),
                );
                if matches!(state, Sleeping | Blocked | Stopped) {
                    self.set(tid, Some(Runnable));
                }
            }
            (6, _) => self.write(cpu, MARK, json!({"buf": format!("B|{tid}|work")})),
            (7, _) => self.write(cpu, MARK, json!({"buf": "E"})),
            (_, state) => self.switch(cpu, if state == Some(Runnable) { tid } else { 0 }, action),
        }
    }

    fn switch(&mut self, cpu: usize, next: i32, action: u8) {
        use ThreadState::*;
        let prev = self.running[cpu];
        if prev == next {
            return;
        }
        let (bits, state) = match action {
            _ if prev == 0 => (0, None),
            8 => (0, Some(Runnable)),
            9 => (0x100, Some(Runnable)),
            10 | 11 => (1, Some(Sleeping)),
            12 => (0x80, Some(Sleeping)),
            13 => (2, Some(Blocked)),
            14 => (4, Some(Stopped)),
            _ => (0x20, None),
        };
        if prev != 0 && state.is_none() {
            self.write(cpu, EXIT, json!({"pid": prev}));
            self.now += 1;
        }
        let values = json!({"prev_pid": prev, "prev_comm": "worker", "prev_state": bits,
            "next_pid": next, "next_comm": "worker"});
        self.write(cpu, SWITCH, values);
        if matches!(state, Some(Sleeping | Blocked)) {
            // Number 0 is no function.
            let caller = self.step % (WAIT_FUNCTIONS.len() + 1) * FUNCTION_BYTES;
            self.write(cpu, REASON, json!({"pid": prev, "caller": caller}));
        }
        self.set(prev, state);
        self.set(next, Some(Running));
        self.running[cpu] = next;
    }

    /// As a trace.dat, in which each cut is flagged as a loss.
    pub fn trace(&self, cuts: &[Cut]) -> Vec<u8> {
        let trace = self.pages(cuts, false);
        version_6(&trace.formats, &trace.streams())
    }

    /// The same, and most waits say which function they are in.
    pub fn trace_with_stacks(&self, cuts: &[Cut]) -> Vec<u8> {
        self.trace_waiting_in(WAIT_FUNCTIONS, cuts)
    }

    pub fn trace_waiting_in(
        &self,
        functions: [&str; WAIT_FUNCTIONS.len()],
        cuts: &[Cut],
    ) -> Vec<u8> {
        let trace = self.pages(cuts, true);
        let line = |(index, name)| format!("{:016x} T {name}\n", (index + 1) * FUNCTION_BYTES);
        let kallsyms = functions.into_iter().chain(["_etext"]).enumerate().map(line).collect();
        let buffer = Buffer { name: "", clock: "local", streams: trace.streams() };
        version_7_with(&trace.formats, &[buffer], "none", &Extras { kallsyms, ..Extras::default() })
    }

    fn pages(&self, cuts: &[Cut], has_stacks: bool) -> Trace {
        let mut trace = Trace::default();
        let ids = LAYOUTS.map(|layout| trace.layout(layout));
        let mut lost = [0; CPUS];
        // Something on each CPU at both ends, so that every loss lies between two of its events.
        let mark =
            |trace: &mut Trace, cpu, ts| trace.event(ids[MARK], (cpu, ts, 0), json!({"buf": "."}));
        (0..CPUS).for_each(|cpu| mark(&mut trace, cpu, START));
        for event in self.events.iter().filter(|event| has_stacks || event.layout != REASON) {
            let covers = |cut: &Cut| {
                cut.cpu == event.cpu
                    && (cut.first_step..cut.first_step + cut.steps).contains(&event.step)
            };
            if cuts.iter().any(covers) {
                lost[event.cpu] += 1;
                continue;
            }
            if lost[event.cpu] > 0 {
                trace.lose(event.cpu, event.ts, std::mem::take(&mut lost[event.cpu]));
            }
            trace.event(ids[event.layout], (event.cpu, event.ts, event.tid), event.values.clone());
        }
        for (cpu, lost) in lost.into_iter().enumerate() {
            if lost > 0 {
                trace.lose(cpu, self.now + 1, lost);
            }
            mark(&mut trace, cpu, self.now + 1);
        }
        trace
    }
}

pub fn saved(trace: &[u8]) -> Saved {
    open(trace).unwrap()
}

/// A source in batches of a chosen length, as a live run gives it.
pub struct Rebatched(std::vec::IntoIter<Batch>);

impl Rebatched {
    pub fn new(mut saved: Saved, length_ns: u64) -> Self {
        let mut pieces = Vec::new();
        let mut from = 0;
        each_batch(&mut saved, |batch| {
            let first = batch.start().unwrap_or(batch.until).max(from) + length_ns;
            for until in (first..batch.until).step_by(length_ns as usize).chain([u64::MAX]) {
                let mut piece = Batch { until: until.min(batch.until), ..batch.clone() };
                piece.records.retain(|record| (from..until).contains(&record.ts));
                piece.side_events.retain(|event| (from..until).contains(&event.0));
                from = piece.until;
                pieces.push(piece);
            }
            from = 0;
        });
        Self(pieces.into_iter())
    }
}

impl Feed for Rebatched {
    fn next(&mut self, out: &mut Batch) -> bool {
        self.0.next().map(|batch| *out = batch).is_some()
    }
}
