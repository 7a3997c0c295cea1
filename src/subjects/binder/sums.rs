//! Binder calls by client and server. A call counts, whole, at the time that it was made.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{Merge, Named, Recent, RowSource, SubjectSums, SumContext, Tally, Who};
use crate::track::{CallNames, Interval, IntervalKind, Labels, Sample, TaskId, Waker, method_of};

/// The most pairs of a client thread and a server that are tracked.
const MAX_PAIRS: usize = 32_768;
const SLOWEST: usize = 10;

/// A call that has had its reply.
#[derive(Clone, Copy, Debug)]
struct Answered {
    ns: u64,
    start: u64,
    client: TaskId,
    served_by: Option<TaskId>,
    names: CallNames,
}

#[derive(Clone, Debug, Default)]
pub struct Calls {
    made: u64,
    answered: Tally,
    slowest: Vec<Answered>,
}

impl Merge for Calls {
    fn merge(&mut self, later: &Self) {
        self.made += later.made;
        self.answered.merge(&later.answered);
        let rank = |it: &Answered| (std::cmp::Reverse(it.ns), it.start, it.client);
        for call in &later.slowest {
            let place = self.slowest.partition_point(|slower| rank(slower) < rank(call));
            if place < SLOWEST {
                self.slowest.truncate(SLOWEST - 1);
                self.slowest.insert(place, *call);
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    client: Who,
    server: TaskId,
    is_one_way: bool,
}

#[derive(Clone, Debug)]
pub struct SlowCall {
    pub start: u64,
    pub ns: u64,
    pub client_thread: Named,
    pub server_thread: Option<Named>,
    pub names: Names,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Names {
    /// Such as `IPackageManager::getInstalledPackages`.
    pub method: Option<String>,
    /// The slice that the client was in, without its numbers.
    pub made_in: Option<Arc<str>>,
}

impl Names {
    fn new(CallNames { method, made_in }: CallNames, labels: &Labels) -> Self {
        let method = method.and_then(|id| Some(method_of(&labels.slices[id].text)?.0.into()));
        Self { method, made_in: made_in.map(|id| labels.slices[id].folded.clone()) }
    }
}

/// The answered calls of one pair that have the same names.
#[derive(Clone, Debug)]
pub struct MethodRow {
    pub names: Names,
    pub is_on_main_thread: bool,
    pub answered: Tally,
}

impl MethodRow {
    pub fn rank(&self) -> impl Ord + use<> {
        std::cmp::Reverse((self.is_on_main_thread, self.answered.total_ns))
    }
}

#[derive(Clone, Debug)]
pub struct BinderRow {
    pub client: Named,
    pub server: Named,
    pub is_one_way: bool,
    /// A synchronous call is counted once it has had its reply.
    pub count: u64,
    /// The calls that failed, are still waiting, or may have had their reply during a gap.
    pub untimed: u64,
    pub answered: Tally,
    /// The part of those that the client's main thread made.
    pub on_main_thread: Tally,
    pub slowest: Vec<SlowCall>,
    /// The main thread's come first, and then those with most time.
    pub methods: Vec<MethodRow>,
}

#[derive(Clone, Default)]
pub struct Binder {
    table: Recent<Key, Calls, MAX_PAIRS>,
    by_names: Recent<(Key, CallNames), Tally, MAX_PAIRS>,
}

impl SubjectSums for Binder {
    type Rows = Vec<BinderRow>;

    fn add_sample(&mut self, sample: Sample, _: u64, context: &mut SumContext) {
        if let (Sample::BinderCall { server, is_one_way }, Some(client)) = (sample, context.thread)
        {
            let key = Key { client: Who::of(client), server, is_one_way };
            self.table.entry(key).at(context.clock).made += 1;
        }
    }

    fn add_interval(&mut self, it: &Interval, context: &mut SumContext) {
        let SumContext { thread, clock, labels, .. } = *context;
        let (IntervalKind::BinderCall { server, names }, Some(client)) = (it.kind, thread) else {
            return;
        };
        let served_by = match it.waker {
            Some(Waker::Thread(thread)) => Some(thread),
            _ => None,
        };
        let call = Answered { ns: it.ns(), start: it.start, client: client.id, served_by, names };
        let calls = Calls { made: 0, answered: Tally::one(call.ns), slowest: vec![call] };
        let key = Key { client: Who::of(client), server, is_one_way: false };
        self.table.entry(key).add_at(clock.tick_of(it.start), &calls, clock);
        let names =
            CallNames { made_in: names.made_in.map(|id| labels.slices[id].family), ..names };
        self.by_names.entry((key, names)).add_at(clock.tick_of(it.start), &calls.answered, clock);
    }

    fn narrow(rows: &mut Vec<BinderRow>, is_chosen: &dyn Fn(i32) -> bool) {
        rows.retain(|row| is_chosen(row.client.id.tid) || is_chosen(row.server.id.tid));
    }

    fn has_any(&self, _: &Labels) -> bool {
        self.table.count() > 0
    }

    fn dropped(&self) -> Option<&'static str> {
        (self.table.has_dropped || self.by_names.has_dropped).then_some("binder clients")
    }

    fn weight(&self) -> usize {
        (self.table.count() + self.by_names.count()) * 500
    }

    /// Returns a row for each client and server.
    fn rows(&self, RowSource { owners, span, trackers, .. }: &RowSource) -> Vec<BinderRow> {
        let mut by_names = BTreeMap::<_, BTreeMap<_, Tally>>::new();
        for ((key, names), answered) in
            self.by_names.sums(span).filter(|(_, tally)| tally.count > 0)
        {
            let client = owners.process_of(key.client);
            let of_pair = by_names.entry((client, key.server, false)).or_default();
            of_pair
                .entry((Names::new(*names, trackers.labels()), key.client.thread == client))
                .or_default()
                .merge(&answered);
        }
        let mut pairs = BTreeMap::<_, Calls>::new();
        for (key, calls) in self.table.sums(span) {
            let pair = (owners.process_of(key.client), key.server, key.is_one_way);
            pairs.entry(pair).or_default().merge(&calls);
        }
        let named = |call: &Answered| SlowCall {
            start: call.start,
            ns: call.ns,
            client_thread: owners.thread(call.client),
            server_thread: call.served_by.map(|id| owners.thread(id)),
            names: Names::new(call.names, trackers.labels()),
        };
        let row = |(pair @ (client, server, is_one_way), calls): (_, Calls)| {
            let method = |((names, is_on_main_thread), answered)| MethodRow {
                names,
                is_on_main_thread,
                answered,
            };
            let mut methods =
                Vec::from_iter(by_names.remove(&pair).into_iter().flatten().map(method));
            methods.sort_by_key(MethodRow::rank);
            let mut on_main_thread = Tally::default();
            methods
                .iter()
                .filter(|it| it.is_on_main_thread)
                .for_each(|it| on_main_thread.merge(&it.answered));
            BinderRow {
                on_main_thread,
                methods,
                client: owners.process(client),
                server: owners.process(server),
                is_one_way,
                count: if is_one_way { calls.made } else { calls.answered.count },
                untimed: if is_one_way {
                    0
                } else {
                    calls.made.saturating_sub(calls.answered.count)
                },
                answered: calls.answered,
                slowest: calls.slowest.iter().map(named).collect(),
            }
        };
        pairs.into_iter().filter(|(_, calls)| calls.made > 0).map(row).collect()
    }
}
