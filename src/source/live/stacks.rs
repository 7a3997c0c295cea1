//! Turns the kernel's stacks into names as they are read, so that no address goes any further.
//!
//! Each becomes a `sched_blocked_reason` whose caller is the number of a whole line of names.
//! That is the form in which Perfetto shows why a thread waited.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::focus::Focus;
use super::hogs::Hogs;
use super::kernel_symbols::KernelSymbols;
use super::outsiders::Outsiders;
use super::stack_budget::Budget;
use crate::event::sched::{BLOCKED_REASON, BLOCKED_REASON_FORMAT, IN_INTERRUPT, MAX_CALLER_NUMBER};
use crate::event::{Batch, Record, SideEvent};
use crate::ftrace::{Field, Kind, Place, Schema, Symbol, Symbols, stack, u32_at};

pub const FUTEX_EVENT: &str = "syscalls/sys_enter_futex";
/// It is traced only where the kernel gives no stacks, to tell which sleeps lie within a call.
pub const FUTEX_EXIT_EVENT: &str = "syscalls/sys_exit_futex";
/// The trigger's count. The kernel stops taking stacks after this many, in case we are killed or
/// fall behind.
pub const STACKS_IN_ONE_ARMING: u64 = 200_000;
const MAX_LINES: u64 = MAX_CALLER_NUMBER / 4;
const MAX_REMEMBERED: usize = 16_384;
const TOO_MANY_STACKS: &str = "threads have waited in 16,383 different kernel stacks, so a wait in any \
    other has no stack from now on; start tracetop again";

/// What the reader does with the events of one schema.
enum Use {
    Nothing,
    Stack {
        callers: Field,
    },
    /// Android's own `sched_blocked_reason`, whose caller is an address.
    BlockedReason {
        tid: Field,
        caller: Field,
        io_wait: Option<Field>,
    },
    Futex {
        operation: Field,
        value: Field,
    },
    FutexExit,
    Switch {
        state: u32,
        next: u32,
    },
    Waking {
        tid: u32,
        flags: Option<u32>,
    },
    Birth {
        tid: u32,
    },
    TcpSend,
    TcpArrival {
        local_port: Field,
        remote_port: Field,
    },
}

pub struct Stacks {
    kernel: Arc<KernelSymbols>,
    /// Whether a sleep is known to be on a futex only by lying within a `futex` call.
    goes_by_calls: bool,
    /// Each distinct stack is one line of function names. The lines are stored as the symbols of
    /// our own schema.
    lines: Arc<Symbols>,
    pub schema: u16,
    /// Those of our events that the user asked for too, which stay as they are.
    chosen: BTreeSet<String>,
    /// By schema.
    uses: Vec<Use>,
    numbers: FxHashMap<String, u64>,
    /// A cache of line numbers. The key is the bytes of a stack's addresses, followed by one byte
    /// that says whether the thread waits for a mutex.
    by_addresses: FxHashMap<Vec<u8>, u64>,
    key: Vec<u8>,
    /// The threads that have made a `futex` call and not waited since, and whether it was for a lock.
    futex_calls: FxHashMap<i32, bool>,
    /// New records that are to be inserted after the switches with the same timestamp.
    added: Vec<Record>,
    hogs: Hogs,
    outsiders: Outsiders,
    /// By CPU: the thread that last sent over TCP there, and whether a client has received data
    /// from it since. When both ends are on this machine, a softirq delivers the answer, and it
    /// runs in the sender's thread.
    senders: FxHashMap<u16, (i32, bool)>,
    /// The threads outside the focus that woke a thread in focus or kept it from its CPU.
    pub culprits: BTreeSet<i32>,
    pub since_arming: u64,
    pub budget: Budget,
    has_told_of_limit: bool,
}

impl Stacks {
    pub fn new(kernel: Arc<KernelSymbols>, chosen: BTreeSet<String>, goes_by_calls: bool) -> Self {
        Self {
            kernel,
            goes_by_calls,
            lines: Arc::default(),
            schema: 0,
            chosen,
            uses: Vec::new(),
            numbers: FxHashMap::default(),
            by_addresses: FxHashMap::default(),
            key: Vec::new(),
            futex_calls: FxHashMap::default(),
            added: Vec::new(),
            hogs: Hogs::default(),
            outsiders: Outsiders::default(),
            senders: FxHashMap::default(),
            culprits: BTreeSet::new(),
            since_arming: 0,
            budget: Budget::default(),
            has_told_of_limit: false,
        }
    }

    /// Returns the schema of the `sched_blocked_reason` records that this module makes.
    pub fn own_schema(&self) -> Schema {
        let field = |name: &str, offset, size, kind| Field {
            name: name.into(),
            offset,
            size,
            signed: name == "pid",
            place: Place::Fixed,
            kind,
        };
        Schema {
            group: "sched".into(),
            name: BLOCKED_REASON.into(),
            fields: vec![
                field("pid", 0, 4, Kind::Int),
                field("caller", 8, 8, Kind::Address),
                field("io_wait", 4, 4, Kind::Int),
            ],
            print_fmt: BLOCKED_REASON_FORMAT.into(),
            symbols: self.lines.clone(),
            ..Schema::default()
        }
    }

    fn use_of(&self, schema: &Schema) -> Option<Use> {
        let int = |name| schema.int(&[name]);
        Some(match &*schema.name {
            "sched_waking" => Use::Waking { tid: schema.word("pid")?, flags: schema.flags_offset },
            "sched_switch" => {
                Use::Switch { state: schema.word("prev_state")?, next: schema.word("next_pid")? }
            }
            "task_newtask" => Use::Birth { tid: schema.word("pid")? },
            "tcp_send" => Use::TcpSend,
            "tcp_probe" => {
                Use::TcpArrival { local_port: int("sport")?, remote_port: int("dport")? }
            }
            _ if self.chosen.contains(&schema.full_name()) => Use::Nothing,
            "kernel_stack" => Use::Stack { callers: schema.field("caller")?.clone() },
            BLOCKED_REASON => Use::BlockedReason {
                tid: int("pid")?,
                caller: int("caller")?,
                io_wait: int("io_wait"),
            },
            "sys_enter_futex" => Use::Futex { operation: int("op")?, value: int("val")? },
            "sys_exit_futex" if self.goes_by_calls => Use::FutexExit,
            _ => Use::Nothing,
        })
    }

    /// Clears the cache of addresses. It must be called when a module has been loaded or unloaded.
    pub fn forget_addresses(&mut self) {
        self.by_addresses.clear();
    }

    /// The batch is in time order.
    pub fn rewrite(&mut self, batch: &mut Batch, focus: &Focus) {
        for schema in batch.schemas.iter().skip(self.uses.len()) {
            self.uses.push(self.use_of(schema).unwrap_or(Use::Nothing));
        }
        let finds_culprits = !focus.is_empty() && focus.has_room();
        let uses = std::mem::take(&mut self.uses);
        let is_wanted = |it: &Use| match it {
            Use::Nothing => false,
            Use::Waking { .. } | Use::TcpSend | Use::TcpArrival { .. } => finds_culprits,
            Use::Switch { .. } | Use::Birth { .. } => !focus.is_empty(),
            _ => true,
        };
        let is_wanted = Vec::from_iter(uses.iter().map(is_wanted));
        let mut records = std::mem::take(&mut batch.records);
        if records.iter().any(|record| is_wanted[usize::from(record.schema)]) {
            records.retain_mut(|record| {
                let schema = usize::from(record.schema);
                !is_wanted[schema] || self.take(&uses[schema], record, batch, focus)
            });
        }
        if !self.added.is_empty() {
            records.append(&mut self.added);
            records.sort_by_key(|record| record.ts);
        }
        (batch.records, self.uses) = (records, uses);
        if self.is_full() && !std::mem::replace(&mut self.has_told_of_limit, true) {
            batch.side_events.push((batch.until, SideEvent::Notice(TOO_MANY_STACKS.into())));
        }
    }

    /// Returns whether the record stays.
    fn take(&mut self, what: &Use, record: &mut Record, batch: &mut Batch, focus: &Focus) -> bool {
        let payload = batch.payload(record);
        let (tid, number, io_wait) = match what {
            Use::Nothing => return true,
            Use::Waking { tid, flags } => {
                let flags = flags.and_then(|at| payload.get(at as usize)).map_or(0, |flags| *flags);
                let is_answer = || self.senders.get(&record.cpu) == Some(&(record.tid, true));
                let is_thread = record.tid > 0 && (flags & IN_INTERRUPT == 0 || is_answer());
                let woken = u32_at(payload, *tid) as i32;
                if self.outsiders.is_in_question(woken, focus) {
                    self.hogs.note_runnable(woken, record.ts);
                    if is_thread {
                        self.suspect(record, focus);
                    }
                }
                return true;
            }
            Use::Birth { tid } => {
                self.outsiders.note_birth(record, u32_at(payload, *tid) as i32, focus);
                return true;
            }
            Use::TcpSend => {
                self.senders.insert(record.cpu, (record.tid, false));
                return true;
            }
            // The kernel gives clients high ports. A wrong guess costs only some stacks.
            Use::TcpArrival { local_port, remote_port } => {
                if let Some((_, has_answered)) = self.senders.get_mut(&record.cpu) {
                    *has_answered = local_port.bits(payload) > remote_port.bits(payload);
                }
                return true;
            }
            Use::Futex { operation, value } => {
                self.budget.spend(record.ts);
                let is_lock =
                    stack::is_futex_lock(operation.bits(payload), value.bits(payload) as u32);
                if self.futex_calls.len() == MAX_REMEMBERED {
                    self.futex_calls.clear();
                }
                self.futex_calls.insert(record.tid, is_lock);
                return false;
            }
            Use::FutexExit => {
                self.futex_calls.remove(&record.tid);
                return false;
            }
            Use::Switch { state, next } => {
                const SLEEPING: u32 = 1;
                /// Every kernel has its mark for preemption above these bits.
                const NOT_RUNNABLE: u32 = 0xff;
                let (state, next) = (u32_at(payload, *state), u32_at(payload, *next) as i32);
                let is_in_focus = self.outsiders.is_in_question(record.tid, focus);
                let hog = self.hogs.switch(record, state & NOT_RUNNABLE == 0, next, is_in_focus);
                if hog.is_some() && focus.has_room() {
                    self.suspect(record, focus);
                }
                if self.goes_by_calls
                    && state & SLEEPING != 0
                    && let Some(is_lock) = self.futex_calls.remove(&record.tid)
                {
                    let frame = stack::FUTEX_FRAME;
                    let number = self.number_for(if is_lock {
                        stack::on_mutex(frame)
                    } else {
                        frame.into()
                    });
                    self.added.push(self.reason(record, record.tid, number, false, batch));
                }
                return true;
            }
            Use::Stack { callers } => {
                self.budget.spend(record.ts);
                self.since_arming += 1;
                let Kind::List(width) = callers.kind else { return false };
                let is_locking = self.futex_calls.remove(&record.tid) == Some(true);
                let (number, io_wait) =
                    self.number_of(callers.bytes(payload), width.into(), is_locking);
                if number == 0 && !io_wait {
                    return false;
                }
                (record.tid, number, io_wait)
            }
            // The record is kept even if its caller has no name, since its flag tells a wait for
            // I/O from any other.
            Use::BlockedReason { tid, caller, io_wait } => {
                let (number, _) = self.number_of(&caller.bits(payload).to_le_bytes(), 8, false);
                let io_wait = io_wait.as_ref().is_some_and(|flag| flag.bits(payload) != 0);
                (tid.bits(payload) as i32, number, io_wait)
            }
        };
        *record = self.reason(record, tid, number, io_wait, batch);
        true
    }

    /// Notes that the record's thread has kept a thread in focus waiting.
    fn suspect(&mut self, record: &Record, focus: &Focus) {
        if self.outsiders.is_worth_following(record.tid, record.ts, focus) {
            self.culprits.insert(record.tid);
        }
    }

    /// Makes a record of our own schema, with the time and CPU of the record `at`.
    fn reason(
        &self,
        at: &Record,
        tid: i32,
        number: u64,
        io_wait: bool,
        batch: &mut Batch,
    ) -> Record {
        let offset = batch.payloads.push(&tid.to_le_bytes());
        batch.payloads.push(&u32::from(io_wait).to_le_bytes());
        batch.payloads.push(&number.to_le_bytes());
        Record { offset, len: 16, schema: self.schema, ..*at }
    }

    /// Returns the number of the line of names for these addresses, or 0 if there is none. Also
    /// returns whether the stack shows a wait for I/O.
    fn number_of(&mut self, addresses: &[u8], width: usize, is_locking: bool) -> (u64, bool) {
        const IO_WAIT: u64 = 1 << 63;
        self.key.clear();
        self.key.extend(addresses.iter().copied().chain([is_locking.into()]));
        let known = self.by_addresses.get(&self.key).copied();
        let found = known.unwrap_or_else(|| {
            let line = self.line(addresses, width, is_locking);
            let io_wait = if stack::is_io_wait(&line) { IO_WAIT } else { 0 };
            let found = self.number_for(line) | io_wait;
            if self.by_addresses.len() == MAX_REMEMBERED {
                self.by_addresses.clear();
            }
            self.by_addresses.insert(self.key.clone(), found);
            found
        });
        (found & !IO_WAIT, found & IO_WAIT != 0)
    }

    fn line(&self, addresses: &[u8], width: usize, is_locking: bool) -> String {
        let address =
            |bytes: &[u8]| bytes.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte));
        let name = |bytes| match self.kernel.find_function(address(bytes)) {
            Some(symbol) => symbol.name,
            None => stack::UNNAMED.into(),
        };
        let line = stack::line(&Vec::from_iter(addresses.chunks_exact(width).map(name)));
        if is_locking && line.contains("futex") {
            return stack::on_mutex(&line);
        }
        line
    }

    fn is_full(&self) -> bool {
        self.numbers.len() as u64 + 1 == MAX_LINES
    }

    fn number_for(&mut self, line: String) -> u64 {
        let next = self.numbers.len() as u64 + 1;
        if line.is_empty() || self.is_full() {
            return self.numbers.get(&line).copied().unwrap_or(0);
        }
        *self.numbers.entry(line).or_insert_with_key(|line| {
            self.lines.add(Symbol { start: next, size: 1, name: line.as_str().into() });
            next
        })
    }
}
