//! A list of sockets, to and from its message.

use super::proto::{Sockets, sockets};
use crate::event::{Listener, SocketList, Unanswered, UnixServer};

/// The size of `sun_path`.
const MAX_PATH_BYTES: usize = 108;

pub fn message(list: &SocketList) -> Sockets {
    let listener = |it: &Listener| sockets::Listener {
        address: Some(it.address.to_string()),
        pid: Some(it.pid),
    };
    let unix_server = |it: &UnixServer| sockets::UnixServer {
        pid: Some(it.pid),
        path: Some(it.path.clone()),
        listener: Some(it.listener),
    };
    let unanswered = |it: &Unanswered| sockets::Unanswered {
        local: Some(it.local.to_string()),
        remote: Some(it.remote.to_string()),
        tid: Some(it.tid),
        since: Some(it.since),
        was_answered: Some(it.was_answered),
        handle: it.handle,
    };
    Sockets {
        listeners: list.listeners.iter().map(listener).collect(),
        unix_servers: list.unix_servers.iter().map(unix_server).collect(),
        unanswered: list.unanswered.iter().map(unanswered).collect(),
    }
}

/// Leaves out the entries whose addresses can't be read.
pub fn list(message: &Sockets) -> SocketList {
    let listener = |it: &sockets::Listener| {
        Some(Listener { address: it.address().parse().ok()?, pid: it.pid() })
    };
    let unix_server = |it: &sockets::UnixServer| UnixServer {
        pid: it.pid(),
        path: it.path().chars().take(MAX_PATH_BYTES).collect(),
        listener: it.listener(),
    };
    let unanswered = |it: &sockets::Unanswered| {
        Some(Unanswered {
            local: it.local().parse().ok()?,
            remote: it.remote().parse().ok()?,
            tid: it.tid(),
            since: it.since(),
            was_answered: it.was_answered(),
            handle: it.handle,
        })
    };
    SocketList {
        listeners: message.listeners.iter().filter_map(listener).collect(),
        unix_servers: message.unix_servers.iter().map(unix_server).collect(),
        unanswered: message.unanswered.iter().filter_map(unanswered).collect(),
    }
}
