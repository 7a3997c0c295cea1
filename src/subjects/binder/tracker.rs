//! Binder calls, each joined to its reply.
//!
//! A reply has an id of its own, and names only the thread that it is for. That thread may be in
//! several calls, if it was called back in the middle of one, and the reply is to the innermost.

use std::ops::Range;

use crate::event::{Event, EventGroup};
use crate::ftrace::{Field, Schema};
use crate::track::{
    CallNames, Context, Ending, Interval, IntervalKind, Labels, Pairing, Sample, Shared, Sink,
    Slot, TaskId, Tracker, Waker,
};

/// The kernel's `TF_ONE_WAY`.
const ONE_WAY: u64 = 0x1;
/// `BR_DEAD_REPLY`, `BR_FAILED_REPLY` and `BR_FROZEN_REPLY`.
const FAILURES: [u64; 3] = [0x7205, 0x7211, 0x7212];
const MAX_NESTED_CALLS: usize = 32;

#[derive(Clone, Default)]
pub struct Binder {
    /// By client, the calls that wait for a reply.
    calls: Pairing<TaskId, Call, MAX_NESTED_CALLS>,
    /// By transaction id, the calls that no thread has received yet.
    sent: Pairing<u32, Sent>,
}

#[derive(Clone, Copy)]
struct Call {
    id: u32,
    server: TaskId,
    server_thread: Option<TaskId>,
    reply_id: Option<u32>,
    names: CallNames,
    /// The client is serving a call that was made back to it.
    is_called_back: bool,
}

#[derive(Clone, Copy)]
struct Sent {
    /// `None` for a one-way call.
    waiting_client: Option<TaskId>,
    server_pid: i32,
    /// Whether this is a call back to a waiting client. The kernel names the target thread only if
    /// that thread is waiting in a call of its own.
    is_call_back: bool,
}

#[derive(Clone)]
pub enum Fields {
    Sent(Box<Transaction>),
    Received { id: Field },
    Returned { command: Field },
}

#[derive(Clone)]
pub struct Transaction {
    id: Field,
    to_pid: Field,
    to_tid: Field,
    is_reply: Field,
    flags: Field,
}

impl Tracker for Binder {
    type Fields = Fields;

    const EVENTS: &'static [EventGroup] = &[EventGroup {
        name: "binder calls",
        events: &["binder/binder_transaction", "binder/binder_transaction_received"],
        also_subscribed: &["binder/binder_return"],
        if_missing: "load the binder driver; mostly phones have it",
        ..EventGroup::DEFAULTS
    }];

    fn bind(schema: &Schema, _: &mut Labels) -> Option<Fields> {
        let int = |name| schema.int(&[name]);
        Some(match &*schema.name {
            "binder_transaction_received" => Fields::Received { id: int("debug_id")? },
            "binder_return" => Fields::Returned { command: int("cmd")? },
            _ => Fields::Sent(Box::new(Transaction {
                id: int("debug_id")?,
                to_pid: int("to_proc")?,
                to_tid: int("to_thread")?,
                is_reply: int("reply")?,
                flags: int("flags")?,
            })),
        })
    }

    fn event(&mut self, fields: &Fields, event: Event, context: &mut Context) {
        let Some(slot) = context.own_thread() else { return };
        let thread = context.shared.tasks[slot].id;
        let int = |field: &Field| field.bits(event.payload);
        match fields {
            Fields::Sent(it) => {
                self.forget_failed_call(thread);
                let (id, pid, tid) =
                    (int(&it.id) as u32, int(&it.to_pid) as i32, int(&it.to_tid) as i32);
                if int(&it.is_reply) != 0 {
                    self.reply(id, thread, pid, tid, context);
                } else if pid > 0 {
                    let waiting_client = (int(&it.flags) & ONE_WAY == 0).then_some(thread);
                    let sent = Sent { waiting_client, server_pid: pid, is_call_back: tid > 0 };
                    self.call(id, slot, sent, context);
                }
            }
            Fields::Received { id } => self.receive(int(id) as u32, slot, context),
            Fields::Returned { command } if FAILURES.contains(&int(command)) => {
                self.forget_failed_call(thread)
            }
            Fields::Returned { .. } => {}
        }
    }

    fn unfinished(&self, shared: &Shared, sink: &mut dyn Sink) {
        for (client, begun) in self.calls.unfinished(&shared.coverage) {
            if let Some(client) = shared.tasks.find_living(client) {
                let interval = begun.value.interval(client.id, begun.start..shared.now);
                sink.interval(&interval, Some(client), &shared.labels);
            }
        }
    }
}

impl Binder {
    /// A call that fails gets no reply. The failure shows when the client next does anything else
    /// with binder.
    fn forget_failed_call(&mut self, client: TaskId) {
        if self.calls.innermost(client).is_some_and(|call| !call.is_called_back) {
            self.calls.cancel(client);
        }
    }

    fn call(&mut self, id: u32, client: Slot, sent: Sent, context: &mut Context) {
        let server = context.shared.tasks.process(sent.server_pid, context.record.ts).id;
        let is_one_way = sent.waiting_client.is_none();
        context.sample(Sample::BinderCall { server, is_one_way }, Some(client));
        self.sent.begin(id, sent, context);
        if let Some(waiting) = sent.waiting_client {
            let names = context.shared.call_slices.of_client(&context.shared.tasks[client]);
            let call = Call {
                id,
                server,
                server_thread: None,
                reply_id: None,
                names,
                is_called_back: false,
            };
            self.calls.begin(waiting, call, context);
        }
    }

    fn reply(&mut self, id: u32, server: TaskId, to_pid: i32, to_tid: i32, context: &mut Context) {
        if let Some(interrupted) = self.calls.innermost(server) {
            interrupted.is_called_back = false;
        }
        let Shared { tasks, call_slices, .. } = &mut *context.shared;
        let method = tasks.find_unless_reused(server).and_then(|it| call_slices.take_served(it));
        let Some(client) = context.thread(to_tid) else { return };
        context.learn_process(client, to_pid);
        if let Some(call) = self.calls.innermost(context.shared.tasks[client].id) {
            (call.reply_id, call.server_thread) = (Some(id), Some(server));
            call.names.method = method.or(call.names.method);
        }
    }

    fn receive(&mut self, id: u32, slot: Slot, context: &mut Context) {
        let thread = context.shared.tasks[slot].id;
        if self.calls.innermost(thread).is_some_and(|call| call.reply_id == Some(id)) {
            if let Ending::Paired(begun) = self.calls.end(thread, context) {
                let interval = begun.value.interval(thread, begun.start..context.record.ts);
                let interval =
                    Interval { cpu: Some(context.record.cpu), is_whole: true, ..interval };
                let Shared { tasks, labels, .. } = &*context.shared;
                context.sink.interval(&interval, Some(&tasks[slot]), labels);
            }
            return;
        }
        let Some(sent) = self.sent.take(id, context).map(|begun| begun.value) else {
            return self.forget_failed_call(thread);
        };
        context.learn_process(slot, sent.server_pid);
        context.shared.call_slices.take_served(&context.shared.tasks[slot]);
        match self.calls.innermost(thread) {
            Some(interrupted) if sent.is_call_back => interrupted.is_called_back = true,
            _ => self.forget_failed_call(thread),
        }
        let call = sent.waiting_client.and_then(|client| self.calls.innermost(client));
        if let Some(call) = call.filter(|call| call.id == id) {
            call.server_thread = Some(thread);
        }
    }
}

impl Call {
    fn interval(&self, client: TaskId, time: Range<u64>) -> Interval {
        Interval {
            thread: Some(client),
            waker: self.server_thread.map(Waker::Thread),
            ..Interval::unfinished(
                IntervalKind::BinderCall { server: self.server, names: self.names },
                time,
            )
        }
    }
}
