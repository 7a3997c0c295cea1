//! Where batches come from.

use super::batch::Batch;

pub trait Feed: Send {
    /// Replaces `out` with the next batch, reusing its memory. Returns false once there are no more.
    fn next(&mut self, out: &mut Batch) -> bool;
}

/// A feed that can be read again from any point that it has passed through.
pub trait Replay: Feed {
    /// Returns another reader, at the same place.
    fn fork(&self) -> Box<dyn Replay>;
    /// Returns how much has been read, from 0 to 1.
    fn fraction(&self) -> f64;
    /// Returns roughly the bytes that a fork takes.
    fn weight(&self) -> usize;
    /// Says that this reader's batches, and those of its forks, may hold rows from now on. Only a source
    /// that can make rows more quickly than records does so.
    fn allow_rows(&mut self) {}
}

/// Gives `visit` one batch after another, until it returns false or the feed ends.
pub fn read_while(feed: &mut (impl Feed + ?Sized), mut visit: impl FnMut(&mut Batch) -> bool) {
    let mut batch = Batch::default();
    while feed.next(&mut batch) && visit(&mut batch) {}
}

pub fn read_all(feed: &mut (impl Feed + ?Sized), mut visit: impl FnMut(&mut Batch)) {
    read_while(feed, |batch| {
        visit(batch);
        true
    });
}
