//! Track events as Perfetto's SDK writes them: with interned names, a default track and a clock of differences.

use std::collections::BTreeSet;

use tracetop::internals::perfetto::wire::{put_bytes, put_int};

pub const START: u64 = 5_000_000_000;
pub const THREADS: usize = 3;
pub const NAMES: [&str; 4] = ["draw", "layout", "parse", "upload"];
pub const PID: u64 = 40;
const INCREMENTAL_CLOCK: u64 = 64;
const BOOT_CLOCK: u64 = 6;
const COUNTER_TRACK: u64 = 900;

#[derive(Clone, Copy, Debug)]
pub enum Act {
    /// With an index into `NAMES`, and whether the name is interned.
    Begin(usize, bool),
    End,
    Instant(usize),
    Count(u16),
    /// The writer forgets what it has interned, and numbers its names differently from then on.
    Clear,
}

/// What a thread does, so many microseconds after the step before.
pub type Step = (usize, u64, Act);

enum Field<'a> {
    Int(u64),
    Bytes(&'a [u8]),
}
use Field::{Bytes, Int};

fn message(fields: &[(u32, Field)]) -> Vec<u8> {
    let mut out = Vec::new();
    for (number, field) in fields {
        match field {
            Int(value) => put_int(&mut out, *number, *value),
            Bytes(bytes) => put_bytes(&mut out, *number, bytes),
        }
    }
    out
}

/// One thread's sequence of packets.
#[derive(Default)]
struct Sequence {
    id: u64,
    now: u64,
    clearings: usize,
    interned: BTreeSet<usize>,
}

impl Sequence {
    fn put(&self, trace: &mut Vec<u8>, fields: &[(u32, Field)]) {
        put_bytes(trace, 1, &[message(&[(10, Int(self.id))]), message(fields)].concat());
    }

    fn clear(&mut self, trace: &mut Vec<u8>, now: u64) {
        (self.now, self.clearings) = (now, self.clearings + 1);
        self.interned.clear();
        let own_clock =
            [(1, Int(INCREMENTAL_CLOCK)), (2, Int(now / 1000)), (3, Int(1)), (4, Int(1000))];
        let boot_clock = message(&[(1, Int(BOOT_CLOCK)), (2, Int(now))]);
        let clocks = message(&[(1, Bytes(&boot_clock)), (1, Bytes(&message(&own_clock)))]);
        let track = message(&[(11, Int(self.id))]);
        let defaults = message(&[(58, Int(INCREMENTAL_CLOCK)), (11, Bytes(&track))]);
        self.put(trace, &[(13, Int(1)), (6, Bytes(&clocks)), (59, Bytes(&defaults))]);
        let name = format!("worker{}", self.id);
        let thread = [(1, Int(PID)), (2, Int(PID + self.id)), (5, Bytes(name.as_bytes()))];
        let descriptor = message(&[(1, Int(self.id)), (4, Bytes(&message(&thread)))]);
        self.put(trace, &[(60, Bytes(&descriptor))]);
    }

    fn act(&mut self, trace: &mut Vec<u8>, now: u64, act: Act) {
        let mut interned = Vec::new();
        let event = match act {
            Act::Clear => return self.clear(trace, now),
            Act::Begin(name, false) => message(&[(9, Int(1)), (23, Bytes(NAMES[name].as_bytes()))]),
            Act::Begin(name, true) => {
                let id = ((name + self.clearings) % NAMES.len() + 1) as u64;
                if self.interned.insert(name) {
                    let entry = message(&[(1, Int(id)), (2, Bytes(NAMES[name].as_bytes()))]);
                    interned = message(&[(2, Bytes(&entry))]);
                }
                message(&[(9, Int(1)), (10, Int(id))])
            }
            Act::End => message(&[(9, Int(2))]),
            Act::Instant(name) => message(&[(9, Int(3)), (23, Bytes(NAMES[name].as_bytes()))]),
            Act::Count(value) => {
                message(&[(9, Int(4)), (11, Int(COUNTER_TRACK)), (30, Int(value.into()))])
            }
        };
        let step = (now - std::mem::replace(&mut self.now, now)) / 1000;
        let fields = [(8, Int(step)), (13, Int(2)), (12, Bytes(&interned)), (11, Bytes(&event))];
        self.put(trace, &fields);
    }
}

/// With `by_thread`, each thread's packets come together, as the SDK's chunks put them in a file.
pub fn trace_of(steps: &[Step], by_thread: bool) -> Vec<u8> {
    let mut sequences: [_; THREADS] =
        std::array::from_fn(|at| Sequence { id: at as u64 + 1, ..Sequence::default() });
    let mut parts: [Vec<u8>; THREADS] = Default::default();
    let process = message(&[(1, Int(PID)), (6, Bytes(b"viewer"))]);
    let of_process = message(&[(1, Int(PID)), (3, Bytes(&process))]);
    let of_counter =
        [(1, Int(COUNTER_TRACK)), (2, Bytes(b"queue")), (5, Int(PID)), (8, Bytes(&[]))];
    for descriptor in [of_process, message(&of_counter)] {
        sequences[0].put(&mut parts[0], &[(60, Bytes(&descriptor))]);
    }
    sequences.iter_mut().for_each(|it| it.clear(&mut parts[0], START));
    let mut now = START;
    for &(thread, micros, act) in steps {
        now += micros * 1000;
        sequences[thread].act(&mut parts[if by_thread { thread } else { 0 }], now, act);
    }
    parts.concat()
}

pub fn seeds() -> Vec<Vec<u8>> {
    use Act::*;
    let acts = [
        Begin(0, true),
        Begin(1, false),
        Count(7),
        Clear,
        End,
        Instant(2),
        Begin(3, true),
        End,
        End,
    ];
    let steps = Vec::from_iter(acts.iter().flat_map(|&act| [(0, 10, act), (1, 2500, act)]));
    vec![trace_of(&steps, false), trace_of(&steps, true)]
}
