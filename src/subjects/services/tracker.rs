//! Gives each event to the conversation of its socket, and joins the two ends of a local connection.
//!
//! A TCP socket is known by its two addresses, and so its other end is the socket that has them swapped. The
//! thread that answered is the last to have written there. That holds over loopback and veth, whichever
//! thread or CPU the soft interrupt ran on. A unix socket's peer is left to the judge, as its waker.

use std::cmp::Reverse;
use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::conversation::{Arrival, Conversation, LEAST_KEPT, Reads};
use super::events::{Ends, Fields, GROUP};
use super::listeners::Listeners;
use crate::event::{Event, EventGroup, Listener, MILLISECOND, SideEvent, SocketList, Unanswered};
use crate::ftrace::Schema;
use crate::track::{
    Context, GroupId, Interval, Labels, Sample, Service, Shared, Side, Sink, TaskId, Tracker,
    Waker, group_id,
};

/// Past this many sockets, those that await nothing are forgotten.
const MAX_SOCKETS: usize = 65_536;
/// A connection that opens sooner is no wait worth keeping.
const SLOW_CONNECT: u64 = MILLISECOND;
const IPPROTO_TCP: u64 = 6;
/// The kernel gives a client a port from here on, unless it is set up otherwise.
const FIRST_EPHEMERAL_PORT: u16 = 32_768;
/// The name that stands for the address of a unix socket that was not seen to connect, or whose
/// name is abstract.
const UNNAMED_PATH: &[u8] = b"a unix socket";

// The kernel's states of a TCP socket.
const ESTABLISHED: u64 = 1;
const SYN_SENT: u64 = 2;
const CLOSE: u64 = 7;
const CLOSE_WAIT: u64 = 8;
const LISTEN: u64 = 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Tcp(Ends),
    /// A unix socket, identified by its handle.
    Unix(u64),
    /// A connecting socket is identified by its handle, because its own port is not chosen yet.
    Connecting(u64),
}

#[derive(Clone, Default)]
pub struct Sockets {
    group: Option<GroupId>,
    listeners: Listeners,
    /// All that is in `known` was seen since this time, with no event lost.
    seen_from: u64,
    known: Known,
    /// The pauses before messages that servers have just sent unasked, the oldest first. One is
    /// dropped if its socket closes at once, because that message only ended an idle connection.
    held: VecDeque<(Key, Interval)>,
}

#[derive(Clone, Default)]
struct Known {
    conversations: FxHashMap<Key, Conversation>,
    /// The ends of each socket, by handle. A send event identifies its socket only by the handle.
    ends: FxHashMap<u64, Ends>,
    /// By handle, the last send on each socket whose addresses no event has shown yet.
    unplaced_sends: FxHashMap<u64, (u64, TaskId)>,
    /// The unix socket that each thread last began to read.
    receiving: FxHashMap<TaskId, u64>,
    /// What each thread has read, and the socket on which it last did so if that is a server's.
    reads: FxHashMap<TaskId, (Reads, Option<Key>)>,
}

impl Tracker for Sockets {
    type Fields = Fields;

    const EVENTS: &'static [EventGroup] = &[GROUP];

    fn bind(schema: &Schema, _: &mut Labels) -> Option<Fields> {
        Fields::bind(schema)
    }

    fn event(&mut self, fields: &Fields, event: Event, context: &mut Context) {
        self.group = Some(context.group);
        self.release_held(context.record.ts, context.shared, context.sink);
        if self.catch_up(context.shared) {
            self.take(fields, event.payload, context);
        }
    }

    fn side_event(&mut self, event: &SideEvent, shared: &mut Shared, _: &mut dyn Sink) {
        let SideEvent::Sockets(list) = event else { return };
        self.group = group_id(&GROUP);
        self.listeners.replace(list, &mut shared.labels);
        let now = shared.now;
        for it in list.unanswered.iter().filter(|it| it.since <= now) {
            if !self.catch_up(shared) {
                return;
            }
            let thread = (it.tid > 0).then(|| shared.tasks.mention(it.tid, now));
            let thread = thread.map(|slot| shared.tasks[slot].id);
            let ends = Ends { local: it.local.into(), remote: it.remote.into() };
            self.known.ends.extend(it.handle.map(|handle| (handle, ends)));
            let is_new = !self.known.conversations.contains_key(&Key::Tcp(ends));
            if let Some(conversation) = self.of_tcp(ends, &mut shared.labels) {
                conversation.adopt(it.since, it.was_answered, thread, now);
                if it.handle.is_none() && (is_new || conversation.listed_at.is_some()) {
                    conversation.listed_at = Some(now);
                }
            }
        }
    }

    fn release(&mut self, shared: &Shared, sink: &mut dyn Sink) {
        self.release_held(shared.now, shared, sink);
    }

    fn preamble(&self, shared: &Shared) -> Option<SideEvent> {
        let handles =
            FxHashMap::from_iter(self.known.ends.iter().map(|(&handle, ends)| (ends, handle)));
        let unanswered = |(key, conversation): (&Key, &Conversation)| {
            let Key::Tcp(ends) = key else { return None };
            Some(Unanswered {
                local: ends.local.address(),
                remote: ends.remote.address(),
                tid: conversation.thread.map_or(0, |thread| thread.tid),
                since: conversation.unanswered_since()?,
                was_answered: conversation.was_answered(),
                handle: handles.get(ends).copied(),
            })
        };
        let unanswered = self.trusted_conversations(shared).filter_map(unanswered).collect();
        let list = SocketList { unanswered, ..self.listeners.list(&shared.labels) };
        self.listeners.is_listed.then_some(SideEvent::Sockets(list))
    }

    fn unfinished(&self, shared: &Shared, sink: &mut dyn Sink) {
        for (&key, conversation) in self.trusted_conversations(shared) {
            if conversation.unanswered_since().is_some() || conversation.side == Side::Client {
                let interval = conversation.unfinished(shared.now, self.peer_of(key, shared));
                emit(interval, shared, sink);
            }
        }
    }

    fn open_count(&self) -> usize {
        3 * self.known.conversations.len()
    }
}

fn emit(interval: Option<Interval>, shared: &Shared, sink: &mut dyn Sink) {
    if let Some(interval) = interval {
        let thread = interval.thread.and_then(|id| shared.tasks.find_unless_reused(id));
        sink.interval(&interval, thread, &shared.labels);
    }
}

impl Sockets {
    /// Returns whether no event has been lost or left off since what is known was learnt.
    fn is_current(&self, shared: &Shared) -> bool {
        self.group.is_some_and(|group| shared.coverage.is_unbroken(group, self.seen_from))
    }

    /// Leaves out the requests that may have been answered unseen.
    ///
    /// A list from /proc has no handles, and a send has nothing else. So each send of a server on an unknown
    /// socket may be the answer to one of its listed requests, and is taken for that of the latest.
    fn trusted_conversations(
        &self,
        shared: &Shared,
    ) -> impl Iterator<Item = (&Key, &Conversation)> {
        let Known { conversations, unplaced_sends, .. } = &self.known;
        let process_of = |thread| Some(shared.tasks.find_unless_reused(thread)?.process_id());
        let listed = conversations.iter().filter(|(_, it)| it.side == Side::Server);
        let mut listed = Vec::from_iter(listed.filter_map(|(key, it)| {
            Some((it.unanswered_since()?, it.listed_at?, process_of(it.thread?)?, key))
        }));
        listed.sort_unstable_by_key(|&(since, ..)| Reverse(since));
        let mut sends = FxHashMap::<TaskId, Vec<u64>>::default();
        for &(ts, thread) in unplaced_sends.values().filter(|_| !listed.is_empty()) {
            process_of(thread).into_iter().for_each(|it| sends.entry(it).or_default().push(ts));
        }
        sends.values_mut().for_each(|times| times.sort_unstable());
        let answered =
            FxHashSet::from_iter(listed.into_iter().filter_map(|(_, listed_at, process, key)| {
                sends.get_mut(&process)?.pop_if(|ts| *ts >= listed_at).map(|_| key)
            }));
        let is_current = self.is_current(shared);
        conversations.iter().filter(move |(key, _)| is_current && !answered.contains(key))
    }

    fn release_held(&mut self, now: u64, shared: &Shared, sink: &mut dyn Sink) {
        while self.held.front().is_some_and(|(_, it)| it.end.saturating_add(LEAST_KEPT) < now) {
            emit(self.held.pop_front().map(|(_, it)| it), shared, sink);
        }
    }

    /// Forgets what a gap may have changed, and makes room. Returns whether an event of now can be used.
    fn catch_up(&mut self, shared: &Shared) -> bool {
        let Known { conversations, ends, unplaced_sends, receiving, reads } = &mut self.known;
        let others = [ends.len(), unplaced_sends.len(), receiving.len(), reads.len()];
        let is_full = others.into_iter().fold(conversations.len(), usize::max) >= MAX_SOCKETS;
        if is_full {
            // Those whose handles are forgotten would never be seen to answer.
            conversations.retain(|_, conversation| conversation.unanswered_since().is_some());
            ends.retain(|_, ends| conversations.contains_key(&Key::Tcp(*ends)));
            (*unplaced_sends, *receiving, *reads) = Default::default();
        }
        let is_still_full = is_full && conversations.len().max(ends.len()) > MAX_SOCKETS / 2;
        if is_still_full || !self.is_current(shared) {
            (self.known, self.seen_from) = (Known::default(), shared.now);
        }
        self.listeners.is_listed && self.is_current(shared)
    }

    fn take(&mut self, fields: &Fields, payload: &[u8], context: &mut Context) -> Option<()> {
        let ts = context.record.ts;
        match fields {
            Fields::Arrival { ends, bytes } => {
                let bytes = bytes.bits(payload);
                let ends = ends.read(payload).filter(|_| bytes > 0)?;
                let other = self.known.conversations.get(&Key::Tcp(ends.mirrored()));
                let sender = other.and_then(|other| other.thread);
                let was_prompted = other.is_some_and(|other| other.was_prompted);
                self.of_tcp(ends, &mut context.shared.labels)?.arrive(Arrival {
                    ts,
                    sender,
                    was_prompted,
                    is_one_byte: bytes == 1,
                });
            }
            Fields::Read { ends, handle } => {
                self.read_tcp(ends.read(payload)?, handle.bits(payload), context);
            }
            Fields::Send { handle } => {
                let (handle, thread) = (handle.bits(payload), own_thread(context)?);
                match self.known.ends.get(&handle) {
                    Some(&ends) => self.send(Key::Tcp(ends), thread, context),
                    None => drop(self.known.unplaced_sends.insert(handle, (ts, thread))),
                }
            }
            Fields::StateChange { ends, handle, old, new, protocol } => {
                let ends = ends.read(payload).filter(|_| protocol.bits(payload) == IPPROTO_TCP)?;
                let states = [old, new].map(|state| state.bits(payload));
                self.change_state(ends, handle.bits(payload), states, context);
            }
            Fields::Retransmit { ends } => {
                let ends = ends.read(payload)?;
                let of = |ends| self.known.conversations.get(&Key::Tcp(ends));
                let mut both = [ends, ends.mirrored()].into_iter().filter_map(of);
                let server = both.find(|conversation| conversation.side == Side::Server)?;
                context.sample(Sample::Retransmit(server.service), None);
            }
            Fields::UnixSend { handle } => {
                let (handle, thread) = (handle.bits(payload), own_thread(context)?);
                self.of_unix(handle, context)?;
                self.send(Key::Unix(handle), thread, context);
            }
            Fields::UnixReceive { handle } => {
                self.known.receiving.insert(own_thread(context)?, handle.bits(payload));
            }
            Fields::UnixCopy => {
                let thread = own_thread(context)?;
                let handle = *self.known.receiving.get(&thread)?;
                self.of_unix(handle, context)?.arrive(Arrival {
                    ts,
                    sender: None,
                    was_prompted: false,
                    is_one_byte: false,
                });
                self.read(Key::Unix(handle), thread, context);
            }
            Fields::UnixConnect { handle, path } => {
                let path = Some(path.text(payload)).filter(|path| !path.is_empty());
                let address =
                    context.shared.labels.addresses.plain_id(path.unwrap_or(UNNAMED_PATH));
                let mut conversation = Conversation::new(Side::Client, Service { address, pid: 0 });
                (conversation.is_unix, conversation.opened_at) = (true, Some(ts));
                self.known.conversations.insert(Key::Unix(handle.bits(payload)), conversation);
            }
            Fields::UnixClose { handle } => {
                let key = Key::Unix(handle.bits(payload));
                self.held.retain(|(held, _)| *held != key);
                let mut closed = self.known.conversations.remove(&key)?;
                emit(closed.give_up(ts, None), context.shared, context.sink);
            }
        }
        Some(())
    }

    /// Returns `None` for a socket whose role can't be told.
    fn of_tcp(&mut self, ends: Ends, labels: &mut Labels) -> Option<&mut Conversation> {
        let key = Key::Tcp(ends);
        if !self.known.conversations.contains_key(&key) {
            // A server may have closed its listener, and still have connections.
            let may_be_client = ends.local.port >= FIRST_EPHEMERAL_PORT.min(ends.remote.port);
            let side = match self.listeners.of_tcp(ends.local, None) {
                Some(_) => Side::Server,
                None if may_be_client => Side::Client,
                None => return None,
            };
            self.known.conversations.insert(key, self.open_tcp(ends, side, labels));
        }
        self.known.conversations.get_mut(&key)
    }

    fn open_tcp(&self, ends: Ends, side: Side, labels: &mut Labels) -> Conversation {
        let mut name = |text: String| labels.addresses.plain_id(text.as_bytes());
        let (dialled, listener, client_host) = match side {
            Side::Server => {
                let host = labels.hosts.plain_id(ends.remote.address().ip().to_string().as_bytes());
                (ends.local, self.listeners.of_tcp(ends.local, None), Some(host))
            }
            Side::Client | Side::Unknown => (ends.remote, None, None),
        };
        let unlisted = || Service { address: name(dialled.address().to_string()), pid: 0 };
        let mut conversation = Conversation::new(side, listener.unwrap_or_else(unlisted));
        conversation.client_host = client_host;
        conversation
    }

    fn of_unix(&mut self, handle: u64, context: &mut Context) -> Option<&mut Conversation> {
        let slot = context.own_thread()?;
        let Shared { tasks, labels, .. } = &mut *context.shared;
        let open = || {
            let mut conversation = match self.listeners.of_unix(&tasks[slot], tasks) {
                Some(service) => Conversation::new(Side::Server, service),
                None => {
                    let address = labels.addresses.plain_id(UNNAMED_PATH);
                    Conversation::new(Side::Unknown, Service { address, pid: 0 })
                }
            };
            conversation.is_unix = true;
            conversation
        };
        Some(self.known.conversations.entry(Key::Unix(handle)).or_insert_with(open))
    }

    fn read_tcp(&mut self, ends: Ends, handle: u64, context: &mut Context) -> Option<()> {
        let slot = context.own_thread().filter(|_| ends.local.port != 0)?;
        let Shared { tasks, labels, .. } = &mut *context.shared;
        let is_placed = self.known.ends.insert(handle, ends) == Some(ends);
        let is_first = self.of_tcp(ends, labels)?.thread.is_none();
        if !is_placed {
            self.place_send(handle, ends);
        }
        let listener =
            is_first.then(|| self.listeners.of_tcp(ends.local, Some((&tasks[slot], tasks))));
        let conversation = self.known.conversations.get_mut(&Key::Tcp(ends))?;
        if conversation.side == Side::Server {
            conversation.service = listener.flatten().unwrap_or(conversation.service);
        }
        self.read(Key::Tcp(ends), tasks[slot].id, context);
        Some(())
    }

    /// Gives a socket the last send that was made before an event tied its handle to its addresses. If that
    /// ends an exchange, its request was only listed, and so its length is not known well enough to count.
    fn place_send(&mut self, handle: u64, ends: Ends) {
        let unplaced = self.known.unplaced_sends.remove(&handle);
        let Some(conversation) = self.known.conversations.get_mut(&Key::Tcp(ends)) else { return };
        let was_listed = conversation.listed_at.take().is_some();
        if let Some((sent_at, sender)) =
            unplaced.filter(|_| was_listed || conversation.side != Side::Server)
        {
            conversation.send(sent_at, sender, None);
        }
    }

    fn read(&mut self, key: Key, thread: TaskId, context: &mut Context) {
        let Some(conversation) = self.known.conversations.get_mut(&key) else { return };
        let (reads, last) = self.known.reads.entry(thread).or_default();
        *reads = Reads { count: reads.count + 1, last_at: context.record.ts };
        *last = (conversation.side == Side::Server).then_some(key);
        emit(conversation.read(*reads, thread), context.shared, context.sink);
    }

    fn send(&mut self, key: Key, thread: TaskId, context: &mut Context) {
        let Some(conversation) = self.known.conversations.get_mut(&key) else { return };
        let of_other =
            self.known.reads.get(&thread).filter(|it| it.1.is_some_and(|last| last != key));
        let is_unasked = conversation.speaks_unasked();
        let answer = conversation.send(context.record.ts, thread, of_other.map(|it| it.0));
        let with_client = |answer| Interval {
            waker: self.peer_of(key, context.shared).map(Waker::Thread),
            ..answer
        };
        match answer.map(with_client) {
            Some(pause) if is_unasked => self.held.push_back((key, pause)),
            answer => emit(answer, context.shared, context.sink),
        }
    }

    /// Returns the thread at the other end. Until one has read the request, that is the listener's first.
    fn peer_of(&self, key: Key, shared: &Shared) -> Option<TaskId> {
        let Key::Tcp(ends) = key else { return None };
        let other = self.known.conversations.get(&Key::Tcp(ends.mirrored()))?;
        let listener = || shared.tasks.find(other.service.pid).filter(|_| other.service.pid > 0);
        other.thread.or_else(|| Some(listener()?.id))
    }

    fn change_state(&mut self, ends: Ends, handle: u64, states: [u64; 2], context: &mut Context) {
        let (ts, key) = (context.record.ts, Key::Tcp(ends));
        self.held.retain(|(held, _)| *held != key);
        if states[0] == ESTABLISHED && self.known.unplaced_sends.contains_key(&handle) {
            self.place_send(handle, ends);
        }
        if states[0] == SYN_SENT {
            let connecting = self.known.conversations.remove(&Key::Connecting(handle));
            let wait = connecting.and_then(|mut it| it.give_up(ts, None));
            emit(wait.filter(|it| it.ns() >= SLOW_CONNECT), context.shared, context.sink);
        }
        match states {
            [LISTEN, CLOSE] | [_, LISTEN] => {
                let slot = context.own_thread();
                let Shared { tasks, labels, .. } = &mut *context.shared;
                let pid = slot.map_or(0, |slot| tasks[slot].process_id().tid);
                let address = ends.local.address();
                match states[1] {
                    LISTEN if address.port() != 0 => {
                        self.listeners.add(Listener { address, pid }, labels)
                    }
                    _ => self.listeners.remove(address, pid, labels),
                }
            }
            [_, SYN_SENT] => {
                let Some(thread) = own_thread(context) else { return };
                let mut conversation =
                    self.open_tcp(ends, Side::Client, &mut context.shared.labels);
                (conversation.is_connect, conversation.opened_at) = (true, Some(ts));
                conversation.send(ts, thread, None);
                self.known.conversations.insert(Key::Connecting(handle), conversation);
            }
            [old, ESTABLISHED] => {
                let side = if old == SYN_SENT { Side::Client } else { Side::Server };
                let mut conversation = self.open_tcp(ends, side, &mut context.shared.labels);
                conversation.opened_at = Some(ts);
                self.known.conversations.insert(key, conversation);
                self.known.ends.insert(handle, ends);
            }
            // A client may close its half early, and a server's last data may be read after its close.
            [_, new @ (CLOSE_WAIT | CLOSE)] => {
                let key = self.known.ends.get(&handle).map_or(key, |&ends| Key::Tcp(ends));
                let peer = self.peer_of(key, context.shared);
                if let Some(conversation) = self.known.conversations.get_mut(&key)
                    && (new == CLOSE || conversation.side == Side::Client)
                {
                    emit(conversation.give_up(ts, peer), context.shared, context.sink);
                }
                if new == CLOSE {
                    self.known.conversations.remove(&key);
                    self.known.ends.remove(&handle);
                    self.known.unplaced_sends.remove(&handle);
                }
            }
            _ => {}
        }
    }
}

fn own_thread(context: &mut Context) -> Option<TaskId> {
    context.own_thread().map(|slot| context.shared.tasks[slot].id)
}
