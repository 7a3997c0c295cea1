//! Lists who listens where, and the TCP connections on which an answer is outstanding.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

use rustc_hash::FxHashMap;

use super::sock_diag::{self, Traffic};
use super::{all_processes, numbered_entries, process_of, read_text, sibling_threads};
use crate::event::text::lossy;
use crate::event::{Listener, MILLISECOND, SocketList, Unanswered, UnixServer};

/// Each descriptor takes a few microseconds to read. Those of the threads in question are read
/// first.
const MAX_DESCRIPTORS: usize = 100_000;
/// The limit for each table of each network namespace. The kernel lists listeners first.
const MAX_ROWS: usize = 100_000;
const MAX_UNANSWERED: usize = 4096;
const MAX_THREADS_SEARCHED: usize = 256;
/// A connection that has carried more segments than this, all one way, awaits no answer.
const MOST_SEGMENTS_OF_REQUEST: u32 = 3;

// The kernel's states of a TCP socket.
const ESTABLISHED: u8 = 1;
const SYN_SENT: u8 = 2;
const LISTEN: u8 = 10;

/// The processes that have each socket, by its inode, with their descriptors for it.
type Holders = FxHashMap<u64, Vec<(i32, i32)>>;

struct TcpRow {
    local: SocketAddr,
    remote: SocketAddr,
    state: u8,
    inode: u64,
}

/// `now` tells the time on the trace's clock. Nothing says when a connection began to open, so that is taken to be `ts`.
pub fn list_sockets(threads_in_question: &[i32], ts: u64, now: &dyn Fn() -> u64) -> SocketList {
    let first = BTreeSet::from_iter(threads_in_question.iter().filter_map(|&tid| process_of(tid)));
    let others = all_processes().filter(|pid| !first.contains(pid));
    let (mut holders, mut namespaces) = (Holders::default(), BTreeMap::new());
    let mut descriptors_left = MAX_DESCRIPTORS;
    for pid in first.iter().copied().chain(others) {
        if let Ok(namespace) = fs::read_link(format!("/proc/{pid}/ns/net")) {
            namespaces.entry(namespace).or_insert(pid);
        }
        for entry in numbered_entries(&format!("/proc/{pid}/fd")).take(descriptors_left) {
            descriptors_left -= 1;
            if let Some(inode) = socket_inode(pid, entry.id) {
                holders.entry(inode).or_default().push((pid, entry.id));
            }
        }
    }
    let mut list = SocketList::default();
    for &pid in namespaces.values() {
        add_tcp(pid, &holders, ts, now, &mut list);
        list.unix_servers.extend(unix_servers(lines_of(pid, "unix"), &holders));
    }
    list
}

fn socket_inode(pid: i32, descriptor: i32) -> Option<u64> {
    let target = fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok()?;
    target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

/// Returns the rows of one table of a process's network namespace.
fn lines_of(pid: i32, table: &str) -> impl Iterator<Item = String> + use<> {
    let file = File::open(format!("/proc/{pid}/net/{table}")).into_iter();
    let lines = file.flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
    lines.skip(1).take(MAX_ROWS).map(|line| lossy(&line))
}

fn lowest_holder(holders: &Holders, inode: u64) -> Option<(i32, i32)> {
    holders.get(&inode)?.iter().min().copied()
}

fn add_tcp(pid: i32, holders: &Holders, ts: u64, now: &dyn Fn() -> u64, list: &mut SocketList) {
    let lines = lines_of(pid, "tcp").chain(lines_of(pid, "tcp6"));
    let (listeners, connections): (Vec<_>, Vec<_>) = lines
        .filter_map(|line| tcp_row(&line))
        .filter(|row| [LISTEN, ESTABLISHED, SYN_SENT].contains(&row.state))
        .partition(|row| row.state == LISTEN);
    list.listeners.extend(listeners.iter().map(|row| Listener {
        address: row.local,
        pid: lowest_holder(holders, row.inode).map_or(0, |(pid, _)| pid),
    }));
    if connections.is_empty() {
        return;
    }
    let ports = BTreeSet::from_iter(listeners.iter().map(|row| row.local.port()));
    let (traffic, read_at) = (sock_diag::traffic(pid, MAX_ROWS), now());
    let mut blocked = FxHashMap::default();
    let unanswered = connections.iter().filter_map(|row| {
        let waited = || {
            let (ms, was_answered) =
                waited_ms(traffic.get(&row.inode)?, ports.contains(&row.local.port()))?;
            Some((read_at.saturating_sub(u64::from(ms) * MILLISECOND), was_answered))
        };
        let (since, was_answered) = if row.state == SYN_SENT { (ts, false) } else { waited()? };
        // A server that forks for each client may still share the socket with the child that serves it.
        let (pid, descriptor) = *holders.get(&row.inode)?.iter().max()?;
        let threads = blocked.entry(pid).or_insert_with(|| threads_by_first_argument(pid));
        Some(Unanswered {
            handle: None,
            local: row.local,
            remote: row.remote,
            tid: threads.get(&descriptor).copied().unwrap_or(pid),
            since,
            was_answered,
        })
    });
    let room = MAX_UNANSWERED - list.unanswered.len();
    list.unanswered.extend(unanswered.take(room));
}

/// If the client sent data last, returns how long ago that was, and whether the server has ever
/// sent data.
fn waited_ms(traffic: &Traffic, is_server: bool) -> Option<(u32, bool)> {
    let sent = (traffic.ms_since_sending, traffic.segments_sent);
    let received = (traffic.ms_since_receiving, traffic.segments_received);
    let ((request_ms, requests), (answer_ms, answers)) =
        if is_server { (received, sent) } else { (sent, received) };
    let is_unanswered = match answers {
        0 => (1..=MOST_SEGMENTS_OF_REQUEST).contains(&requests),
        _ => requests > 0 && request_ms < answer_ms,
    };
    is_unanswered.then_some((request_ms, answers > 0))
}

/// A thread that is blocked in a read has the descriptor as its call's first argument.
fn threads_by_first_argument(pid: i32) -> FxHashMap<i32, i32> {
    let with_argument = |tid| {
        let call = read_text(format!("/proc/{pid}/task/{tid}/syscall"))?;
        Some((i32::from_str_radix(call.split(' ').nth(1)?.strip_prefix("0x")?, 16).ok()?, tid))
    };
    sibling_threads(pid).take(MAX_THREADS_SEARCHED).filter_map(with_argument).collect()
}

fn tcp_row(line: &str) -> Option<TcpRow> {
    let mut words = line.split_ascii_whitespace();
    Some(TcpRow {
        local: address(words.nth(1)?)?,
        remote: address(words.next()?)?,
        state: u8::from_str_radix(words.next()?, 16).ok()?,
        inode: words.nth(5)?.parse().ok()?,
    })
}

/// The kernel prints each four bytes of an address as a number in the machine's byte order.
fn address(word: &str) -> Option<SocketAddr> {
    let (ip, port) = word.split_once(':')?;
    let mut bytes = Vec::new();
    for digits in ip.as_bytes().chunks(8) {
        bytes.extend(u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?.to_ne_bytes());
    }
    let ip = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(four) => IpAddr::from(four),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}

/// Finds the processes that serve Unix sockets. An accepted socket has its listener's path, and a
/// client's socket has no path. The two ends of a `socketpair` have no path either, and are
/// recognised by their consecutive inodes.
fn unix_servers(lines: impl Iterator<Item = String>, holders: &Holders) -> Vec<UnixServer> {
    const STREAM: &str = "0001";
    const ACCEPTS_CONNECTIONS: &str = "00010000";
    /// systemd connects these to its journal, which never answers.
    const STANDARD_STREAMS: i32 = 3;
    let mut paths = BTreeMap::<i32, BTreeSet<String>>::new();
    let (mut listeners, mut unnamed) = (BTreeMap::new(), BTreeSet::new());
    for line in lines {
        let words = Vec::from_iter(line.split_ascii_whitespace());
        let [_, _, _, flags, STREAM, _, inode, ref path @ ..] = words[..] else { continue };
        let (Ok(inode), path) = (inode.parse::<u64>(), path.join(" ")) else { continue };
        if path.is_empty() {
            unnamed.insert(inode);
            continue;
        }
        for &(pid, _) in holders.get(&inode).into_iter().flatten() {
            paths.entry(pid).or_default().insert(path.clone());
        }
        if flags == ACCEPTS_CONNECTIONS {
            listeners.extend(lowest_holder(holders, inode).map(|(pid, _)| (path, pid)));
        }
    }
    let is_of_pair = |inode: u64| {
        [inode.wrapping_sub(1), inode.wrapping_add(1)].iter().any(|it| unnamed.contains(it))
    };
    let of_clients =
        unnamed.iter().filter(|&&inode| !is_of_pair(inode)).filter_map(|it| holders.get(it));
    for (pid, _) in of_clients.flatten().filter(|(_, descriptor)| *descriptor >= STANDARD_STREAMS) {
        paths.remove(pid);
    }
    let server = |(pid, mut paths): (i32, BTreeSet<String>)| {
        let path = paths.pop_first().filter(|_| paths.is_empty()).unwrap_or_default();
        UnixServer { pid, listener: listeners.get(&path).copied().unwrap_or(pid), path }
    };
    paths.into_iter().map(server).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn addresses_are_read_in_both_families() {
        let row = |local: &str| {
            let line = format!("0: {local} 00000000:0000 0A 0:0 00:0 0 0 0 4711 1 0 100 0 0 10 0");
            tcp_row(&line).map(|row| (row.local.to_string(), row.state, row.inode))
        };
        assert_eq!(row("0100007F:1F90"), Some(("127.0.0.1:8080".into(), LISTEN, 4711)));
        assert_eq!(row("00000000000000000000000001000000:0050").unwrap().0, "[::1]:80");
        assert_eq!(row("0000000000000000FFFF00000700000A:0050").unwrap().0, "10.0.0.7:80");
        assert_eq!(row("0100007F0100007F:0050"), None);
    }

    #[test]
    fn a_process_that_is_also_a_client_is_not_taken_for_a_server() {
        let table = "0: 2 0 00010000 0001 01 10 /run/my db\n0: 3 0 0 0001 03 20 /run/my db\n\
                     0: 2 0 00010000 0001 01 30 /run/app\n0: 3 0 0 0001 03 40\n\
                     0: 3 0 0 0001 03 50\n0: 3 0 0 0001 03 51\n0: 3 0 0 0001 03 60";
        let held =
            [(10, 7, 3), (20, 8, 4), (30, 9, 3), (40, 9, 4), (50, 7, 5), (51, 8, 5), (60, 8, 1)];
        let holders = Holders::from_iter(held.map(|(inode, pid, fd)| (inode, vec![(pid, fd)])));
        let server = |pid| UnixServer { pid, path: "/run/my db".into(), listener: 7 };
        assert_eq!(unix_servers(table.lines().map(String::from), &holders), [server(7), server(8)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_address_is_read_back(ip: [u8; 16], port: u16) {
            let words = ip.chunks(4).map(|it| format!("{:08X}", u32::from_ne_bytes(it.try_into().unwrap())));
            let wanted = SocketAddr::new(IpAddr::from(ip).to_canonical(), port);
            prop_assert_eq!(address(&format!("{}:{port:04X}", String::from_iter(words))), Some(wanted));
        }
    }
}
