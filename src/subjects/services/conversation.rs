//! Finds requests and answers among the messages of one socket.
//!
//! A client and a server both send, wait and receive, so the order of events can't tell them apart. Their
//! roles do. A client that has spoken last awaits an answer, and a server that has heard last owes one.
//!
//! Some protocols break that rule: a log goes one way, a subscription is answered many times, and a long poll
//! is answered late on purpose. No payload is seen, so each exchange only carries the [`Pattern`] of the
//! messages around it, and the judge decides how far to trust it.

use std::ops::Range;

use crate::event::{MILLISECOND, SECOND};
use crate::track::{
    Exchange, Interval, IntervalKind, NameId, Pattern, Service, Side, TaskId, Waker,
};

/// Messages that are closer together than this are parts of one.
const PARTS_WITHIN: u64 = 2 * MILLISECOND;
/// A request that is answered sooner was not kept.
pub const LEAST_KEPT: u64 = 50 * MILLISECOND;
/// After this many messages in a row with no answer, none is taken to be due.
const MOST_UNANSWERED: u8 = 2;
/// A server that speaks unasked after this long may be sending heartbeats, which its client answers.
const LEAST_BEFORE_HEARTBEAT: u64 = 500 * MILLISECOND;
/// A request that follows the last answer at once, and takes whole seconds, is taken for a poll that timed out.
const TIMEOUT_WITHIN: u64 = 150 * MILLISECOND;
const ASKED_AGAIN_WITHIN: u64 = 100 * MILLISECOND;
/// A list gives a request's start to within a tick of the kernel's clock.
const TICK: u64 = 10 * MILLISECOND;

#[derive(Clone, Copy)]
pub struct Conversation {
    pub side: Side,
    pub service: Service,
    pub client_host: Option<NameId>,
    pub is_unix: bool,
    pub is_connect: bool,
    /// `None` unless the connection was seen to open, or is known to have had no answer yet.
    pub opened_at: Option<u64>,
    /// The last thread to read or write.
    pub thread: Option<TaskId>,
    /// Whether the last answer that it sent was prompted by another client's request.
    pub was_prompted: bool,
    open: Option<Open>,
    /// At a client, the first data that has come since it last spoke or read.
    arrival: Option<Arrival>,
    answers: u32,
    answered_at: u64,
    /// At a server, when it last sent anything.
    sent_at: Option<u64>,
    has_stray_messages: bool,
    /// At a server, when data came that becomes a request only if it is read. It may instead be a
    /// keep-alive, a duplicate, or the goodbye of a client that has given up.
    unread_since: Option<u64>,
    /// At a server, the times of the last two arrivals, the later one last.
    arrived_at: [u64; 2],
    /// When a list last showed its request, for as long as no event has tied its handle to it.
    pub listed_at: Option<u64>,
    /// Whether its last answer ended a long poll. The next request is then taken for another.
    is_polling: bool,
    /// At a server, whether it has sent nothing but the first piece of its last answer.
    may_say_more: bool,
    /// At a server, how many reads its thread had made when it read the last request.
    reads_before: u64,
}

#[derive(Clone, Copy)]
struct Open {
    start: u64,
    /// When the events began that tell of it, which is later if a list gave its start.
    seen_from: u64,
    /// When the server last read a part of it.
    read_at: Option<u64>,
    /// How many earlier messages have had no answer.
    repeats: u8,
    is_continued: bool,
}

impl Open {
    fn at(start: u64, repeats: u8) -> Self {
        Self { start, seen_from: start, read_at: None, repeats, is_continued: false }
    }
}

/// The reads that one thread has made from any socket.
#[derive(Clone, Copy, Default)]
pub struct Reads {
    pub count: u64,
    pub last_at: u64,
}

#[derive(Clone, Copy)]
pub struct Arrival {
    pub ts: u64,
    pub sender: Option<TaskId>,
    pub was_prompted: bool,
    /// Whether it is the single byte that some systems send as a keep-alive.
    pub is_one_byte: bool,
}

impl Conversation {
    pub fn new(side: Side, service: Service) -> Self {
        Self {
            side,
            service,
            client_host: None,
            is_unix: false,
            is_connect: false,
            opened_at: None,
            thread: None,
            was_prompted: false,
            open: None,
            arrival: None,
            answers: 0,
            answered_at: 0,
            sent_at: None,
            has_stray_messages: false,
            unread_since: None,
            arrived_at: [0; 2],
            listed_at: None,
            is_polling: false,
            may_say_more: false,
            reads_before: 0,
        }
    }

    /// Returns when the request began that has had no answer yet.
    pub fn unanswered_since(&self) -> Option<u64> {
        let is_due = |open: &Open| !open.is_continued && open.repeats < MOST_UNANSWERED;
        self.open.filter(is_due).filter(|_| self.arrival.is_none()).map(|open| open.start)
    }

    pub fn was_answered(&self) -> bool {
        self.answers > 0
    }

    /// Takes a request that a list has shown at `now`, unless events have told more.
    pub fn adopt(&mut self, since: u64, was_answered: bool, thread: Option<TaskId>, now: u64) {
        if self.open.is_none() && self.arrival.is_none() && self.answered_at < since.max(1) {
            let read_at = thread.map(|_| since);
            self.open = Some(Open { seen_from: now, read_at, ..Open::at(since, 0) });
            self.answers = self.answers.max(was_answered.into());
            self.opened_at = self.opened_at.or((!was_answered).then_some(since));
            self.thread = self.thread.or(thread);
        }
    }

    pub fn arrive(&mut self, arrival: Arrival) {
        if self.side != Side::Server {
            self.arrival.get_or_insert(arrival);
            return;
        }
        self.arrived_at = [self.arrived_at[1], arrival.ts];
        let is_apart = |read_at| arrival.ts > read_at + PARTS_WITHIN;
        match self.open {
            None if !arrival.is_one_byte => {
                (self.open, self.unread_since) = (Some(Open::at(arrival.ts, 0)), None);
            }
            Some(open) if !open.read_at.is_some_and(is_apart) => {}
            _ => _ = self.unread_since.get_or_insert(arrival.ts),
        }
    }

    /// Works out when the request began that a server has just read.
    fn read_request(&mut self, ts: u64) {
        // The server could do nothing about a request of which it had only a part.
        if let Some(since) = self.unread_since.take() {
            let repeats = self.open.map_or(0, |open| open.repeats.saturating_add(1));
            self.has_stray_messages |= repeats > 0;
            self.open = Some(Open::at(since, repeats));
        }
        let Some(open) = &mut self.open else { return };
        // If the read follows the last arrival more closely than by chance, what came long before
        // that was nothing to read.
        let [earlier, last] = self.arrived_at;
        let pause_ns = last.saturating_sub(earlier);
        let is_prompt = ts.saturating_sub(last) < TICK.min(pause_ns / 20);
        if open.read_at.is_none() && earlier >= open.start && pause_ns > LEAST_KEPT && is_prompt {
            *open = Open::at(last, open.repeats);
        }
        open.read_at = Some(ts);
    }

    /// Returns the exchange that this ends at a client.
    pub fn read(&mut self, reads: Reads, thread: TaskId) -> Option<Interval> {
        let (ts, is_first) = (reads.last_at, self.thread.replace(thread).is_none());
        if self.side == Side::Server {
            // With `TCP_DEFER_ACCEPT`, the first request comes before the connection is open, and makes no event.
            let deferred = self.opened_at.filter(|_| is_first).map(|at| Open::at(at, 0));
            let deferred = deferred.filter(|_| self.unread_since.is_none());
            (self.open, self.reads_before) = (self.open.or(deferred), reads.count);
            self.read_request(ts);
            return None;
        }
        let arrival = self.arrival.take()?;
        let open = self.open.replace(Open { is_continued: true, ..Open::at(ts, 0) })?;
        if open.is_continued {
            if arrival.ts < open.start + PARTS_WITHIN {
                return None;
            }
            self.has_stray_messages = true;
        }
        Some(self.answer(open, arrival.ts, arrival.sender, arrival.was_prompted))
    }

    /// Returns whether a server's next message would have no request to answer.
    pub fn speaks_unasked(&self) -> bool {
        self.side == Side::Server && self.open.is_none()
    }

    /// Returns the exchange that this ends at a server. `reads` are the thread's, if its last was from
    /// another of its clients.
    pub fn send(&mut self, ts: u64, thread: TaskId, reads: Option<Reads>) -> Option<Interval> {
        self.thread = Some(thread);
        if self.side != Side::Server {
            let repeats = self.open.filter(|open| !open.is_continued).map_or(0, |open| {
                open.repeats.saturating_add((ts > open.start + PARTS_WITHIN).into())
            });
            self.has_stray_messages |= repeats > 0;
            self.open = Some(Open::at(ts, repeats));
            self.arrival = self.arrival.filter(|arrival| arrival.ts > ts);
            return None;
        }
        let pause_ns = self.sent_at.replace(ts).map_or(0, |last| ts.saturating_sub(last));
        let Some(open) = self.open.take_if(|open| open.read_at.is_some()) else {
            self.has_stray_messages |= pause_ns >= LEAST_BEFORE_HEARTBEAT;
            // What passed for the answer may have been a header or an acknowledgement, as gRPC's is.
            let is_late = ts > self.answered_at + LEAST_KEPT;
            let is_real_answer =
                std::mem::take(&mut self.may_say_more) && is_late && self.open.is_none();
            return is_real_answer
                .then(|| self.interval(self.answered_at..ts, Pattern::LongPoll, true, None));
        };
        let kept_ns = ts.saturating_sub(open.read_at?);
        // A busy thread has always just read something, so the answer must follow more closely than by chance.
        let follows = |reads: Reads| {
            let usual_pause_ns = kept_ns / reads.count.saturating_sub(self.reads_before).max(1);
            ts.saturating_sub(reads.last_at) < TICK.min(usual_pause_ns / 20)
        };
        self.was_prompted = kept_ns > LEAST_KEPT && reads.is_some_and(follows);
        self.may_say_more = ts < open.start + LEAST_KEPT;
        Some(self.answer(open, ts, None, self.was_prompted))
    }

    fn answer(
        &mut self,
        open: Open,
        ts: u64,
        peer: Option<TaskId>,
        was_prompted: bool,
    ) -> Interval {
        let is_asked_again = match self.answered_at {
            0 => self.opened_at.is_none(),
            answered_at => open.start < answered_at + ASKED_AGAIN_WITHIN,
        };
        let ns = ts.saturating_sub(open.start).saturating_add(TICK);
        let is_timed_out = is_asked_again && ns >= SECOND && ns % SECOND < TIMEOUT_WITHIN;
        self.is_polling = was_prompted || is_timed_out;
        let pattern =
            if was_prompted && !open.is_continued { Pattern::Prompted } else { self.pattern(open) };
        (self.answers, self.answered_at) = (self.answers.saturating_add(1), ts);
        let interval = self.interval(open.start..ts, pattern, true, peer);
        Interval { is_whole: open.seen_from == open.start, ..interval }
    }

    fn pattern(&self, open: Open) -> Pattern {
        match self.answers {
            // A server may send a header at once, and take its time over the body.
            1 if open.is_continued && self.opened_at.is_some() => Pattern::First,
            _ if open.is_continued => Pattern::Continued,
            _ if self.is_polling => Pattern::LongPoll,
            _ if self.has_stray_messages => Pattern::Irregular,
            0 if self.opened_at.is_some() => Pattern::First,
            0 | 1 => Pattern::Irregular,
            _ => Pattern::Regular,
        }
    }

    /// Returns the exchange that is still going, as far as `now`. `peer` is the thread at the other end.
    pub fn unfinished(&self, now: u64, peer: Option<TaskId>) -> Option<Interval> {
        let open = self.open.filter(|open| !open.is_continued && open.repeats < MOST_UNANSWERED)?;
        let (end, peer) = self.arrival.map_or((now, peer), |arrival| (arrival.ts, arrival.sender));
        Some(self.interval(open.start..end, self.pattern(open), self.arrival.is_some(), peer))
    }

    /// Ends the wait for an answer that will not come, and returns it.
    pub fn give_up(&mut self, now: u64, peer: Option<TaskId>) -> Option<Interval> {
        let interval = self.unfinished(now, peer).filter(|_| self.arrival.is_none())?;
        self.open = None;
        Some(interval)
    }

    fn interval(
        &self,
        time: Range<u64>,
        pattern: Pattern,
        is_answered: bool,
        peer: Option<TaskId>,
    ) -> Interval {
        let Self { side, service, client_host, is_unix, is_connect, .. } = *self;
        let exchange =
            Exchange { side, service, client_host, is_unix, is_connect, is_answered, pattern };
        Interval {
            thread: self.thread,
            waker: peer.map(Waker::Thread),
            ..Interval::unfinished(
                IntervalKind::Exchange(exchange),
                time.start..time.end.max(time.start),
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = MILLISECOND;
    const THREAD: TaskId = TaskId { tid: 7, born: 0 };

    fn open(side: Side) -> Conversation {
        let service = Service { address: NameId(0), pid: 7 };
        Conversation { opened_at: Some(MS), ..Conversation::new(side, service) }
    }

    fn receive(conversation: &mut Conversation, ts: u64) -> Option<Interval> {
        arrive(conversation, ts, false);
        conversation.read(Reads { count: 1, last_at: ts }, THREAD)
    }

    fn arrive(conversation: &mut Conversation, ts: u64, is_one_byte: bool) {
        conversation.arrive(Arrival { ts, sender: None, was_prompted: false, is_one_byte });
    }

    fn outline(interval: Option<Interval>) -> Option<(u64, Pattern)> {
        let IntervalKind::Exchange(exchange) = interval?.kind else { panic!() };
        Some((interval?.ns() / MS, exchange.pattern))
    }

    #[test]
    fn an_answer_is_prompted_only_if_it_follows_another_request_more_closely_than_by_chance() {
        let answer_after = |count| {
            let mut server = open(Side::Server);
            receive(&mut server, 10 * MS);
            outline(server.send(
                410 * MS,
                THREAD,
                Some(Reads { count, last_at: 410 * MS - 200_000 }),
            ))
        };
        assert_eq!(answer_after(3), Some((400, Pattern::Prompted)));
        assert_eq!(answer_after(400), Some((400, Pattern::First)));
    }

    #[test]
    fn a_request_that_came_with_its_connection_counts_from_then() {
        let mut server = open(Side::Server);
        server.read(Reads { count: 1, last_at: 5 * MS }, THREAD);
        assert_eq!(outline(server.send(31 * MS, THREAD, None)), Some((30, Pattern::First)));
    }

    #[test]
    fn a_late_reply_after_an_acknowledgement_is_in_doubt_and_further_ones_are_not_counted() {
        let mut server = open(Side::Server);
        receive(&mut server, 10 * MS);
        let sends = [11, 311, 611].map(|ms| outline(server.send(ms * MS, THREAD, None)));
        assert_eq!(sends, [Some((1, Pattern::First)), Some((300, Pattern::LongPoll)), None]);
    }

    #[test]
    fn data_that_is_never_read_starts_no_request_and_data_that_is_read_late_does() {
        let answer_ms = |is_one_byte, read_after_ms: u64| {
            let mut server = open(Side::Server);
            arrive(&mut server, 1000 * MS, is_one_byte);
            assert_eq!(server.unanswered_since().is_some(), !is_one_byte);
            arrive(&mut server, 6000 * MS, false);
            let read_at = (6000 + read_after_ms) * MS;
            server.read(Reads { count: 1, last_at: read_at }, THREAD);
            outline(server.send(read_at + MS, THREAD, None)).unwrap().0
        };
        assert_eq!([answer_ms(true, 0), answer_ms(false, 0), answer_ms(false, 500)], [1, 1, 5501]);
    }

    #[test]
    fn an_answer_counts_whole_although_the_client_has_said_goodbye_meanwhile() {
        let mut server = open(Side::Server);
        receive(&mut server, 400 * MS);
        arrive(&mut server, 3400 * MS, false);
        assert_eq!(outline(server.send(5900 * MS, THREAD, None)), Some((5500, Pattern::First)));
        assert_eq!(server.unanswered_since(), None);
    }

    #[test]
    fn the_time_between_a_servers_heartbeats_is_never_a_sure_wait() {
        let mut server = open(Side::Server);
        receive(&mut server, 20 * MS);
        server.send(21 * MS, THREAD, None);
        for ms in [1000, 3500, 6000, 8500] {
            assert!(outline(server.send(ms * MS, THREAD, None)).unwrap().1 > Pattern::First);
            receive(&mut server, (ms + 20) * MS);
        }
    }

    #[test]
    fn a_log_awaits_no_answer_and_a_poll_that_timed_out_stays_one() {
        let mut client = open(Side::Client);
        let awaits = [10, 20, 30].map(|ms| {
            client.send(ms * MS, THREAD, None);
            client.unanswered_since().is_some()
        });
        assert_eq!(awaits, [true, true, false]);

        let mut client = open(Side::Client);
        for (asked, answered, pattern) in [(10, 12, Pattern::First), (13, 2043, Pattern::LongPoll)]
        {
            client.send(asked * MS, THREAD, None);
            assert_eq!(
                outline(receive(&mut client, answered * MS)),
                Some((answered - asked, pattern))
            );
        }
        client.send(2044 * MS, THREAD, None);
        assert_eq!(outline(client.unfinished(2544 * MS, None)), Some((500, Pattern::LongPoll)));
    }
}
