//! A request on a socket and its answer, as one end saw them.

use super::names::NameId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exchange {
    pub side: Side,
    /// At a client, it has the address that was dialled, and no process.
    pub service: Service,
    /// At a TCP server, the client's host. It is in `Labels::hosts`.
    pub client_host: Option<NameId>,
    pub is_unix: bool,
    /// At a client, whether what it awaits is the connection itself.
    pub is_connect: bool,
    /// If not, it is still going, or one end has closed the socket.
    pub is_answered: bool,
    pub pattern: Pattern,
}

/// A listening socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Service {
    /// In `Labels::addresses`.
    pub address: NameId,
    /// It is 0 where the process is unknown.
    pub pid: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// From the last byte of a request that was sent, until the first of its answer has arrived.
    Client,
    /// From the arrival of a request, until the first byte of its answer is sent.
    Server,
    /// As `Client`, on a unix socket that was not seen to connect. Its peer may show that it is a client's.
    Unknown,
}

/// What the socket's other messages say of whether someone was kept waiting. The surest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pattern {
    /// Each request has had one answer, and nothing has come unasked.
    Regular,
    /// It is the first on a connection that was seen to open.
    First,
    /// Too little has been seen, or some messages need no answer.
    Irregular,
    /// It may be slow on purpose: it ended after whole seconds, or the server had already said something.
    LongPoll,
    /// The server kept the request until another client brought news.
    Prompted,
    /// It is the wait for more of an answer, or for the next item of a subscription.
    Continued,
}
