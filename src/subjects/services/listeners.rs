//! Who listens where, which tells the role of a socket that was not seen to open.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use super::events::End;
use crate::event::{Listener, SocketList, UnixServer};
use crate::track::{Labels, Service, Tasks, Thread};

/// The most listeners of each kind. Further listeners are not recognised as servers.
const MAX_LISTENERS: usize = 16_384;
/// The most listeners that share one port, at other addresses or in other network namespaces.
const MAX_ON_A_PORT: usize = 256;
/// The name that stands for the paths of a process that serves several unix sockets.
const SEVERAL_PATHS: &str = "(unix sockets)";

/// Copies share their memory until one of them is changed.
#[derive(Clone, Default)]
pub struct Listeners {
    /// Whether a list has told of them all.
    pub is_listed: bool,
    by_port: Arc<BTreeMap<u16, Vec<(SocketAddr, Service)>>>,
    unix_by_pid: Arc<BTreeMap<i32, Service>>,
}

impl Listeners {
    pub fn replace(&mut self, list: &SocketList, labels: &mut Labels) {
        *self = Self { is_listed: true, ..Self::default() };
        labels.services = Arc::default();
        list.listeners.iter().for_each(|listener| self.add(*listener, labels));
        for server in list.unix_servers.iter().take(MAX_LISTENERS) {
            let path = if server.path.is_empty() { SEVERAL_PATHS } else { &server.path };
            let address = labels.addresses.plain_id(path.as_bytes());
            let service = Service { address, pid: server.listener };
            Arc::make_mut(&mut self.unix_by_pid).insert(server.pid, service);
            Arc::make_mut(&mut labels.services).insert(service);
        }
    }

    pub fn add(&mut self, Listener { address, pid }: Listener, labels: &mut Labels) {
        let sharing = self.by_port.get(&address.port()).map_or(0, Vec::len);
        if labels.services.len() < MAX_LISTENERS && sharing < MAX_ON_A_PORT {
            let name = labels.addresses.plain_id(address.to_string().as_bytes());
            let service = Service { address: name, pid };
            if Arc::make_mut(&mut labels.services).insert(service) {
                let on_port = Arc::make_mut(&mut self.by_port).entry(address.port()).or_default();
                on_port.push((address, service));
            }
        }
    }

    pub fn remove(&mut self, address: SocketAddr, pid: i32, labels: &mut Labels) {
        let Some(on_port) = Arc::make_mut(&mut self.by_port).get_mut(&address.port()) else {
            return;
        };
        let places = || on_port.iter().enumerate().filter(|(_, it)| it.0 == address);
        // A child may be the last to close it.
        let only = places().next().filter(|_| places().count() == 1);
        if let Some((place, _)) = places().find(|(_, it)| it.1.pid == pid).or(only) {
            Arc::make_mut(&mut labels.services).remove(&on_port.remove(place).1);
        }
    }

    /// Returns the listener that would accept a connection to this end. No event names a network namespace,
    /// so where several fit, the one of the reader's process or of its parent is taken.
    pub fn of_tcp(&self, end: End, reader: Option<(&Thread, &Tasks)>) -> Option<Service> {
        let (wanted, pids) = (end.address(), reader.map(|(thread, tasks)| family(thread, tasks)));
        let rank = |(address, service): &(SocketAddr, Service)| {
            let fit = match address.ip() {
                ip if ip == wanted.ip() => 0,
                ip if ip.is_unspecified() && ip.is_ipv4() == wanted.is_ipv4() => 1,
                ip if ip.is_unspecified() && ip.is_ipv6() => 2,
                _ => return None,
            };
            Some((!pids.is_some_and(|pids| pids.contains(&service.pid)), fit, *service))
        };
        self.by_port.get(&end.port)?.iter().filter_map(rank).min().map(|(_, _, service)| service)
    }

    /// A child of the same name serves what its parent does, as PostgreSQL's backends do.
    pub fn of_unix(&self, thread: &Thread, tasks: &Tasks) -> Option<Service> {
        let [own, parent] = family(thread, tasks);
        let is_forked = || tasks.find(parent).is_some_and(|it| it.comm == thread.comm);
        let inherited = || self.unix_by_pid.get(&parent).filter(|_| is_forked());
        self.unix_by_pid.get(&own).or_else(inherited).copied()
    }

    pub fn list(&self, labels: &Labels) -> SocketList {
        let listener = |&(address, Service { pid, .. }): &_| Listener { address, pid };
        let unix_server = |(&pid, service): (&i32, &Service)| {
            let path = labels.addresses[service.address].text.to_string();
            UnixServer { pid, path, listener: service.pid }
        };
        SocketList {
            listeners: self.by_port.values().flatten().map(listener).collect(),
            unix_servers: self.unix_by_pid.iter().map(unix_server).collect(),
            unanswered: Vec::new(),
        }
    }
}

/// Returns the pids of a thread's process and of that one's parent. The second is -1 where it is unknown.
fn family(thread: &Thread, tasks: &Tasks) -> [i32; 2] {
    let forked_by = || Some(tasks.find_unless_reused(thread.parent?)?.process_id().tid);
    let parent = tasks.process_of(thread).and_then(|process| process.ppid).or_else(forked_by);
    [thread.process_id().tid, parent.unwrap_or(-1)]
}
