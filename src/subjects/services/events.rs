//! The events that show messages on sockets, and how to read them.
//!
//! Before Linux 6.3 no tracepoint shows who sends on a socket, and none shows a unix socket at all. So those
//! are kprobes. They fetch a function's own arguments, and depend on the layout of no kernel structure.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use crate::event::{Demand, EventGroup};
use crate::ftrace::{Field, Schema};

const SEND_EVENT: &str = "tracetop/tcp_send";

pub const GROUP: EventGroup = EventGroup {
    name: "sockets",
    events: &[
        "tcp/tcp_probe",
        "tcp/tcp_rcv_space_adjust",
        "sock/inet_sock_set_state",
        SEND_EVENT,
        "tracetop/unix_send",
        "tracetop/unix_receive",
        "tracetop/unix_copy",
        "tracetop/unix_connect",
        "tracetop/unix_close",
        "tcp/tcp_retransmit_skb",
    ],
    needed: 9,
    // The filter leaves out the bare acknowledgements that `tcp_probe` shows.
    filter: Some("data_len > 0"),
    probes: &[
        ("tcp_send", "tcp_sendmsg skaddr=$arg1"),
        ("unix_send", "unix_stream_sendmsg skaddr=$arg1"),
        ("unix_receive", "unix_stream_recvmsg skaddr=$arg1"),
        ("unix_copy", "unix_stream_read_actor"),
        // The path follows the family in a `sockaddr_un`.
        (
            "unix_connect",
            "unix_stream_connect skaddr=$arg1 path=+2($arg2):string path_end=$arg3:u32",
        ),
        ("unix_close", "unix_release skaddr=$arg1"),
    ],
    is_default: false,
    on_demand: Some(Demand::Sockets),
    if_missing: "use Linux 4.20 or later, with CONFIG_KPROBE_EVENTS",
    ..EventGroup::DEFAULTS
};

/// Returns whether these events, as `group/name`, show who asks and who answers.
pub fn are_traced(enabled: &[String]) -> bool {
    enabled.iter().any(|event| event == SEND_EVENT)
}

/// One end of a TCP connection. An IPv4 address is in its mapped form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct End {
    ip: u128,
    pub port: u16,
}

impl End {
    pub fn address(self) -> SocketAddr {
        SocketAddr::new(Ipv6Addr::from(self.ip).to_canonical(), self.port)
    }
}

impl From<SocketAddr> for End {
    fn from(address: SocketAddr) -> Self {
        let ip = match address.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        Self { ip: ip.into(), port: address.port() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ends {
    pub local: End,
    pub remote: End,
}

impl Ends {
    /// Returns the same connection as its other end sees it.
    pub fn mirrored(self) -> Self {
        Self { local: self.remote, remote: self.local }
    }
}

#[derive(Clone)]
pub struct EndFields([(Field, Field); 2]);

impl EndFields {
    fn bind(schema: &Schema, [local, remote]: [&str; 2]) -> Option<Box<Self>> {
        let end = |ip, port| Some((schema.field(ip)?.clone(), schema.int(&[port])?));
        Some(Box::new(Self([end(local, "sport")?, end(remote, "dport")?])))
    }

    /// Returns `None` if an address is of no known form.
    pub fn read(&self, payload: &[u8]) -> Option<Ends> {
        const AF_INET: [u8; 2] = 2u16.to_le_bytes();
        let end = |(ip, port): &(Field, Field)| {
            let ip = match ip.bytes(payload) {
                bare if bare.len() == 16 => u128::from_be_bytes(*bare.first_chunk()?),
                // The others are a `sockaddr_in` or a `sockaddr_in6`.
                whole if whole.starts_with(&AF_INET) => {
                    0xffff << 32 | u128::from(u32::from_be_bytes(*whole.get(4..)?.first_chunk()?))
                }
                whole => u128::from_be_bytes(*whole.get(8..)?.first_chunk()?),
            };
            Some(End { ip, port: port.bits(payload) as u16 })
        };
        Some(Ends { local: end(&self.0[0])?, remote: end(&self.0[1])? })
    }
}

/// A handle is a number that stands for a socket while it lives.
#[derive(Clone)]
pub enum Fields {
    /// Data has reached a TCP socket. The event's own thread may be any that a soft interrupt found running.
    Arrival {
        ends: Box<EndFields>,
        bytes: Field,
    },
    /// A thread has read data from a TCP socket.
    Read {
        ends: Box<EndFields>,
        handle: Field,
    },
    Send {
        handle: Field,
    },
    StateChange {
        ends: Box<EndFields>,
        handle: Field,
        old: Field,
        new: Field,
        protocol: Field,
    },
    Retransmit {
        ends: Box<EndFields>,
    },
    UnixSend {
        handle: Field,
    },
    /// A thread has begun to read, and may find nothing.
    UnixReceive {
        handle: Field,
    },
    /// That thread has found data.
    UnixCopy,
    UnixConnect {
        handle: Field,
        path: Field,
    },
    UnixClose {
        handle: Field,
    },
}

impl Fields {
    pub fn bind(schema: &Schema) -> Option<Self> {
        let int = |name| schema.int(&[name]);
        let (handle, ends) =
            (|| int("skaddr"), || EndFields::bind(schema, ["saddr_v6", "daddr_v6"]));
        Some(match &*schema.name {
            "tcp_probe" => Self::Arrival {
                ends: EndFields::bind(schema, ["saddr", "daddr"])?,
                bytes: int("data_len")?,
            },
            "tcp_rcv_space_adjust" => Self::Read { ends: ends()?, handle: handle()? },
            "tcp_send" => Self::Send { handle: handle()? },
            "inet_sock_set_state" => Self::StateChange {
                ends: ends()?,
                handle: handle()?,
                old: int("oldstate")?,
                new: int("newstate")?,
                protocol: int("protocol")?,
            },
            "tcp_retransmit_skb" => Self::Retransmit { ends: ends()? },
            "unix_send" => Self::UnixSend { handle: handle()? },
            "unix_receive" => Self::UnixReceive { handle: handle()? },
            "unix_copy" => Self::UnixCopy,
            "unix_connect" => {
                Self::UnixConnect { handle: handle()?, path: schema.text(&["path"])? }
            }
            "unix_close" => Self::UnixClose { handle: handle()? },
            _ => return None,
        })
    }
}
