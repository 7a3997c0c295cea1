//! What the kernel's tables say of sockets that were opened before the trace began.

use std::net::SocketAddr;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SocketList {
    /// All of them, in every network namespace.
    pub listeners: Vec<Listener>,
    pub unix_servers: Vec<UnixServer>,
    pub unanswered: Vec<Unanswered>,
}

/// A listening TCP socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listener {
    pub address: SocketAddr,
    /// The lowest of the processes that share it, or 0 if none was found.
    pub pid: i32,
}

/// A process that has accepted unix sockets or listens on one, and is no client of any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnixServer {
    pub pid: i32,
    /// The socket's path. It is empty if the process serves several paths, because no event says
    /// which path a socket belongs to.
    pub path: String,
    /// The process that listens there, which may be its parent.
    pub listener: i32,
}

/// One end of a TCP connection on which the client sent the most recent data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unanswered {
    pub local: SocketAddr,
    pub remote: SocketAddr,
    /// The thread that is blocked on the socket, or else the leader of the socket's process. This
    /// is 0 until the connection is accepted.
    pub tid: i32,
    pub since: u64,
    /// Whether the server has ever sent data on the connection.
    pub was_answered: bool,
    /// The number that stands for the socket in events. The kernel's tables don't give it.
    pub handle: Option<u64>,
}
