//! Asks the kernel when each TCP connection last sent and received data, which /proc does not say.
//!
//! This is the netlink interface that `ss` uses. It opens no network connection.

use std::fs::File;
use std::io::{Read, Write};
use std::thread;

use nix::sched::{CloneFlags, setns};
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};
use rustc_hash::FxHashMap;

use crate::ftrace::u32_at;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
/// `NLM_F_REQUEST | NLM_F_DUMP`.
const DUMP: u16 = 0x301;
const INET_DIAG_INFO: u16 = 2;
/// The sizes of `nlmsghdr`, `inet_diag_req_v2` and `inet_diag_msg`.
const HEADER_BYTES: usize = 16;
const REQUEST_BYTES: usize = 56;
const MESSAGE_BYTES: usize = 72;

/// From `tcp_info`.
#[derive(Clone, Copy)]
pub struct Traffic {
    pub ms_since_sending: u32,
    pub ms_since_receiving: u32,
    pub segments_sent: u32,
    pub segments_received: u32,
}

/// Returns the traffic of the established connections in a process's network namespace, by their inodes. It
/// is empty where the kernel refuses.
pub fn traffic(pid: i32, most: usize) -> FxHashMap<u64, Traffic> {
    let mut all = FxHashMap::default();
    if let Some(mut netlink) = open_in_namespace_of(pid) {
        for family in [AddressFamily::Inet, AddressFamily::Inet6] {
            dump(&mut netlink, family, most, &mut all);
        }
    }
    all
}

/// Opens a netlink socket in a process's network namespace. A socket stays in the namespace in
/// which it was made, so only a short-lived thread has to enter that namespace.
fn open_in_namespace_of(pid: i32) -> Option<File> {
    let open = move || {
        let path = |process: &str| format!("/proc/{process}/ns/net");
        let wanted = path(&pid.to_string());
        if std::fs::read_link(&wanted).ok() != std::fs::read_link(path("self")).ok() {
            setns(File::open(wanted).ok()?, CloneFlags::CLONE_NEWNET).ok()?;
        }
        let protocol = SockProtocol::NetlinkSockDiag;
        socket(AddressFamily::Netlink, SockType::Datagram, SockFlag::SOCK_CLOEXEC, protocol).ok()
    };
    let thread = thread::Builder::new().name("tracetop-net".into()).spawn(open).ok()?;
    Some(thread.join().ok()??.into())
}

fn dump(
    netlink: &mut File,
    family: AddressFamily,
    most: usize,
    all: &mut FxHashMap<u64, Traffic>,
) -> Option<()> {
    const IPPROTO_TCP: u8 = 6;
    const ESTABLISHED: u32 = 1 << 1;
    let mut request = Vec::from(((HEADER_BYTES + REQUEST_BYTES) as u32).to_ne_bytes());
    request.extend([SOCK_DIAG_BY_FAMILY, DUMP, 0, 0, 0, 0].into_iter().flat_map(u16::to_ne_bytes));
    request.extend([family as u8, IPPROTO_TCP, 1 << (INET_DIAG_INFO - 1), 0]);
    request.extend(ESTABLISHED.to_ne_bytes());
    request.resize(HEADER_BYTES + REQUEST_BYTES, 0);
    netlink.write_all(&request).ok()?;

    let mut buffer = vec![0; 64 << 10];
    while all.len() < most {
        let length = netlink.read(&mut buffer).ok().filter(|&length| length > 0)?;
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            let message = rest.get(..u32_at(rest, 0) as usize)?;
            // Any other type ends the list, or is an error.
            (u32_at(message, 4) as u16 == SOCK_DIAG_BY_FAMILY).then_some(())?;
            all.extend(read_message(message.get(HEADER_BYTES..)?));
            rest = rest.get(message.len().next_multiple_of(4)..).unwrap_or_default();
        }
    }
    Some(())
}

fn read_message(message: &[u8]) -> Option<(u64, Traffic)> {
    let mut attributes = message.get(MESSAGE_BYTES..)?;
    loop {
        let head = u32_at(attributes, 0);
        let value = attributes.get(4..usize::from(head as u16))?;
        if (head >> 16) as u16 == INET_DIAG_INFO {
            let info = Some(value).filter(|info| info.len() >= 160)?;
            let traffic = Traffic {
                ms_since_sending: u32_at(info, 44),
                ms_since_receiving: u32_at(info, 52),
                segments_received: u32_at(info, 152),
                segments_sent: u32_at(info, 156),
            };
            return Some((u32_at(message, 68).into(), traffic));
        }
        attributes = attributes.get(4 + value.len().next_multiple_of(4)..)?;
    }
}
