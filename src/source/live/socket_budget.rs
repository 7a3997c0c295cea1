//! Bounds what tracing sockets may cost, by pausing it on a machine that sends very many messages.

use crossbeam_channel::Sender;

use super::control::Request;
use crate::event::{Batch, Demand, EventGroup, SECOND, SideEvent};

/// The limit for each CPU. An event takes about 2,000 instructions in all, so this is a few percent
/// of a CPU's time.
const MAX_EVENTS_A_SECOND: u64 = 20_000;
const PAUSE: u64 = 5 * SECOND;
const OVER_BUDGET: &str = "sockets carry too many messages to trace them all, so they are traced for \
    only part of the time; counts of answers are of that part";

pub struct SocketBudget {
    groups: Vec<&'static EventGroup>,
    requests: Sender<Request>,
    most_a_second: u64,
    /// By schema.
    is_counted: Vec<bool>,
    count: u64,
    second_start: u64,
    paused_until: Option<u64>,
    has_told: bool,
}

impl SocketBudget {
    pub fn new(
        groups: &[&'static EventGroup],
        cpu_count: usize,
        requests: Sender<Request>,
    ) -> Self {
        Self {
            groups: groups
                .iter()
                .copied()
                .filter(|it| it.on_demand == Some(Demand::Sockets))
                .collect(),
            requests,
            most_a_second: MAX_EVENTS_A_SECOND * cpu_count as u64,
            is_counted: Vec::new(),
            count: 0,
            second_start: 0,
            paused_until: None,
            has_told: false,
        }
    }

    pub fn check(&mut self, batch: &mut Batch) {
        let now = batch.until;
        if let Some(until) = self.paused_until {
            if now >= until {
                (self.paused_until, self.count, self.second_start) = (None, 0, now);
                let _ = self.requests.send(Request::PauseSockets(false));
            }
            return;
        }
        for schema in batch.schemas.iter().skip(self.is_counted.len()) {
            self.is_counted.push(self.groups.iter().any(|group| group.subscribes_to(&schema.name)));
        }
        let counted = batch.records.iter().filter(|it| self.is_counted[usize::from(it.schema)]);
        self.count += counted.count() as u64;
        let elapsed = now.saturating_sub(self.second_start);
        if self.count > self.most_a_second * (elapsed / SECOND).clamp(1, 2) {
            self.paused_until = Some(now + PAUSE);
            let _ = self.requests.send(Request::PauseSockets(true));
            if !std::mem::replace(&mut self.has_told, true) {
                batch.side_events.push((now, SideEvent::Notice(OVER_BUDGET.into())));
            }
        } else if elapsed >= SECOND {
            (self.count, self.second_start) = (0, now);
        }
    }
}
