//! Waits for a page of a file that a FUSE server provides.
//!
//! The stack of such a wait often has no function of FUSE's, because the request has been sent by then
//! and the file system's own functions end in tail calls. But it is the server that ends the wait.

use rustc_hash::FxHashSet;

use super::cause::{By, Cause, Verdict};
use super::evidence::{Evidence, Span, Thread};
use super::own_requests::outstanding_on;
use crate::track::reason::Kind;

/// Fills in [`Thread::serves_fuse`].
pub fn find_fuse_servers(evidence: &mut Evidence) {
    let awaits_request =
        |span: &Span| evidence.reason_of(span).is_some_and(|it| it.kind == Kind::FuseServer);
    let readers = evidence.threads.iter().filter(|it| it.spans.iter().any(awaits_request));
    let servers = FxHashSet::from_iter(readers.map(|it| it.process));
    for thread in &mut evidence.threads {
        thread.serves_fuse = servers.contains(&thread.process);
    }
}

/// The server's own threads also wake each other, over the pages of the files that it keeps on a disk.
pub fn is_ended_by_fuse_server(evidence: &Evidence, thread: &Thread, wait: &Span) -> bool {
    let waker = wait.waking_thread().map(|waker| evidence.thread(waker));
    waker.is_some_and(|waker| waker.serves_fuse && waker.process != thread.process)
}

/// With passthrough no server ends the wait, as the thread reads the backing file's disk itself.
pub fn judge_fuse(evidence: &Evidence, thread: &Thread, wait: &Span) -> Verdict {
    match wait.waking_thread().filter(|&waker| !evidence.thread(waker).is_kernel_worker()) {
        Some(server) => Verdict::new(Cause::Peer, "FUSE").by(Some(By::Thread(server))),
        None => Verdict::new(Cause::Disk, "FUSE").by(outstanding_on(thread, wait).map(By::Disk)),
    }
}
