//! The answers of each service. One counts, whole, at the time that its request arrived.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::model::{
    Figures, Merge, Named, Outlier, Recent, RowSource, SubjectSums, SumContext, Tally,
};
use crate::track::{Interval, IntervalKind, Labels, NameId, Sample, Service, Side, TaskId, Waker};

const MAX_SERVICES: usize = 4096;
/// The most pairs of a service and a client's thread or host.
const MAX_PAIRS: usize = 32_768;
const MOST_CLIENTS_LISTED: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Client {
    Thread(TaskId),
    Host(NameId),
}

#[derive(Clone, Default)]
pub struct Services {
    answers: Recent<Service, Figures, MAX_SERVICES>,
    retransmits: Recent<Service, u64, MAX_SERVICES>,
    clients: Recent<(Service, Client), Tally, MAX_PAIRS>,
}

#[derive(Clone, Debug, Default)]
pub struct ServiceRow {
    /// It is `None` where the listener's process is unknown.
    pub process: Option<Named>,
    pub address: String,
    pub answers: Figures,
    /// How many requests have had no answer yet, and the age of the oldest.
    pub pending: u64,
    pub oldest_pending_ns: Option<u64>,
    pub retransmits: u64,
    /// The clients with the longest total wait come first.
    pub clients: Vec<ClientRow>,
}

/// A process of this machine, or another host.
#[derive(Clone, Debug)]
pub struct ClientRow {
    pub process: Option<TaskId>,
    pub name: String,
    pub answers: Tally,
}

impl SubjectSums for Services {
    type Rows = Vec<ServiceRow>;

    fn add_interval(&mut self, it: &Interval, context: &mut SumContext) {
        let IntervalKind::Exchange(exchange) = it.kind else { return };
        if exchange.side != Side::Server || !it.is_whole {
            return;
        }
        let SumContext { thread, clock, .. } = *context;
        let (tick, answers) = (clock.tick_of(it.start), self.answers.entry(exchange.service));
        if tick == clock.tick_of(clock.now) {
            answers.at(clock).add(Outlier::of(it, thread));
        } else {
            let mut one = Figures::default();
            one.add(Outlier::of(it, thread));
            answers.add_at(tick, &one, clock);
        }
        let client = match it.waker {
            Some(Waker::Thread(thread)) => Some(Client::Thread(thread)),
            _ => exchange.client_host.map(Client::Host),
        };
        if let Some(client) = client {
            self.clients.entry((exchange.service, client)).add_at(
                tick,
                &Tally::one(it.ns()),
                clock,
            );
        }
    }

    fn add_sample(&mut self, sample: Sample, _: u64, context: &mut SumContext) {
        if let Sample::Retransmit(service) = sample {
            *self.retransmits.entry(service).at(context.clock) += 1;
        }
    }

    fn narrow(rows: &mut Vec<ServiceRow>, is_chosen: &dyn Fn(i32) -> bool) {
        rows.retain(|row| {
            let clients = row.clients.iter().filter_map(|client| client.process);
            clients.chain(row.process.as_ref().map(|it| it.id)).any(|id| is_chosen(id.tid))
        });
    }

    fn has_any(&self, labels: &Labels) -> bool {
        self.answers.count() > 0 || !labels.services.is_empty()
    }

    fn dropped(&self) -> Option<&'static str> {
        (self.answers.has_dropped || self.clients.has_dropped).then_some("services' clients")
    }

    fn weight(&self) -> usize {
        self.answers.count() * 10_000 + self.clients.count() * 300
    }

    fn rows(&self, source: &RowSource) -> Vec<ServiceRow> {
        let RowSource { trackers, owners, span, .. } = source;
        if (source.traced_ns)("/tcp_send").is_none() {
            return Vec::new();
        }
        let labels = trackers.labels();
        let mut rows = BTreeMap::<Service, ServiceRow>::new();
        rows.extend(labels.services.iter().map(|&service| (service, ServiceRow::default())));
        for (&service, answers) in self.answers.sums(span).filter(|(_, it)| it.tally.count > 0) {
            rows.entry(service).or_default().answers = answers;
        }
        for (&service, count) in self.retransmits.sums(span).filter(|&(_, count)| count > 0) {
            rows.entry(service).or_default().retransmits = count;
        }
        for it in source.unfinished {
            if let IntervalKind::Exchange(exchange) = it.kind
                && exchange.side == Side::Server
            {
                let row = rows.entry(exchange.service).or_default();
                row.pending += 1;
                let age = it.end.min(source.clock.now).saturating_sub(it.start);
                row.oldest_pending_ns = row.oldest_pending_ns.max(Some(age));
            }
        }
        let mut clients = BTreeMap::<(Service, Option<TaskId>, String), Tally>::new();
        for (&(service, client), answers) in self.clients.sums(span).filter(|(_, it)| it.count > 0)
        {
            let (process, name) = match client {
                Client::Thread(thread) => {
                    let process =
                        trackers.tasks().find_by_id(thread).map_or(thread, |it| it.process_id());
                    (Some(process), owners.process(process).name)
                }
                Client::Host(host) => (None, labels.hosts[host].text.to_string()),
            };
            clients.entry((service, process, name)).or_default().merge(&answers);
        }
        for ((service, process, name), answers) in clients {
            rows.entry(service).or_default().clients.push(ClientRow { process, name, answers });
        }
        let named = |(service, mut row): (Service, ServiceRow)| {
            row.clients.sort_by_key(|client| Reverse(client.answers.total_ns));
            row.clients.truncate(MOST_CLIENTS_LISTED);
            let process = trackers.tasks().find(service.pid).filter(|_| service.pid > 0);
            let address = labels.addresses[service.address].text.to_string();
            ServiceRow { process: process.map(|it| owners.process(it.id)), address, ..row }
        };
        rows.into_iter().map(named).collect()
    }
}
