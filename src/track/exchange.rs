//! A request on a socket and its answer, as one end saw them.

use super::names::NameId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exchange {
    pub side: Side,
    /// At a client, this has the address that was connected to, and no process.
    pub service: Service,
    /// At a TCP server, the client's host, as an id in `Labels::hosts`.
    pub client_host: Option<NameId>,
    pub is_unix: bool,
    /// Whether a client is waiting for the connection to be established, and not for an answer.
    pub is_connect: bool,
    /// If this is false, the request is still pending, or one end has closed the socket.
    pub is_answered: bool,
    pub pattern: Pattern,
}

/// A listening socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Service {
    /// In `Labels::addresses`.
    pub address: NameId,
    /// The listening process, or 0 if that is unknown.
    pub pid: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// From the last byte of a request that was sent, until the first of its answer has arrived.
    Client,
    /// From the arrival of a request, until the first byte of its answer is sent.
    Server,
    /// Timed like `Client`, on a unix socket that was not seen to connect. Its peer may show later
    /// that this is the client's end.
    Unknown,
}

/// What the socket's other messages say about whether the client was really kept waiting. The
/// variants are ordered from the most certain to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pattern {
    /// Each request has had one answer, and nothing has come unasked.
    Regular,
    /// This is the first request on a connection that was seen to open.
    First,
    /// Too little has been seen, or some messages need no answer.
    Irregular,
    /// The answer may be slow on purpose: it came after a whole number of seconds, or the server
    /// had already sent something.
    LongPoll,
    /// The server kept the request until another client brought news.
    Prompted,
    /// The client is waiting for more of an answer, or for the next item of a subscription.
    Continued,
}
