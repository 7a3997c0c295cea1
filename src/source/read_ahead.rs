//! Reads a file on a second thread, so that decoding it and using its events take a core each.

use std::thread::{self, JoinHandle};
use std::{mem, panic};

use crossbeam_channel::{Receiver, Sender, bounded};

use crate::event::{Batch, Feed, Replay};

/// How many batches the thread may be ahead by.
const DEPTH: usize = 3;
/// Several batches of this size would take too much memory. So after one such batch the thread
/// stops, and the caller's thread reads the rest.
const LARGE_BATCH_BYTES: usize = 8 << 20;

/// The replay runs ahead of the consumer of its batches. So whatever the consumer needs to know
/// about the replay, such as its progress, is noted just after each batch is read. The note is
/// delivered with that batch.
pub struct ReadAhead<Note> {
    /// The note of the batch that was returned last.
    pub note: Note,
    /// This is `None` while the second thread owns the reader.
    reader: Option<Reader<Note>>,
    thread: Option<Thread<Note>>,
}

type TakeNote<Note> = Box<dyn FnMut(&Batch, &dyn Replay) -> Note + Send>;

struct Reader<Note> {
    replay: Box<dyn Replay>,
    take_note: TakeNote<Note>,
}

/// Dropping it ends the thread.
struct Thread<Note> {
    filled: Receiver<(Batch, Note)>,
    emptied: Sender<Batch>,
    handle: JoinHandle<Option<Reader<Note>>>,
}

impl ReadAhead<f64> {
    /// Reads ahead, and notes with each batch the fraction of the file that has been read.
    pub fn new(replay: Box<dyn Replay>) -> Self {
        Self::noting(replay, Box::new(|_, replay| replay.fraction()))
    }
}

impl<Note: Default + Send + 'static> ReadAhead<Note> {
    /// With one core, or if no thread can be started, it reads each batch when it is asked for.
    pub fn noting(replay: Box<dyn Replay>, take_note: TakeNote<Note>) -> Self {
        let reader = Some(Reader { replay, take_note });
        let mut ahead = Self { note: Note::default(), reader, thread: None };
        if thread::available_parallelism().is_ok_and(|cores| cores.get() > 1) {
            ahead.start_thread();
        }
        ahead
    }

    fn start_thread(&mut self) {
        let (give_reader, given_reader) = bounded::<Option<Reader<Note>>>(1);
        let ((to_fill, filled), (emptied, empty)) = (bounded(DEPTH), bounded(DEPTH));
        let work = move || Some(given_reader.recv().ok()??.fill(&empty, &to_fill));
        if let Ok(handle) = thread::Builder::new().name("tracetop-read".into()).spawn(work) {
            (0..DEPTH).for_each(|_| _ = emptied.send(Batch::default()));
            _ = give_reader.send(self.reader.take());
            self.thread = Some(Thread { filled, emptied, handle });
        }
    }
}

impl<Note> Reader<Note> {
    fn read(&mut self, out: &mut Batch) -> Option<Note> {
        self.replay.next(out).then(|| (self.take_note)(out, &*self.replay))
    }

    fn fill(mut self, empty: &Receiver<Batch>, filled: &Sender<(Batch, Note)>) -> Self {
        for mut batch in empty {
            let Some(note) = self.read(&mut batch) else { break };
            let is_large = batch.bytes() > LARGE_BATCH_BYTES;
            if filled.send((batch, note)).is_err() || is_large {
                break;
            }
        }
        self
    }
}

impl<Note: Send> Feed for ReadAhead<Note> {
    fn next(&mut self, out: &mut Batch) -> bool {
        if let Some(Thread { filled, emptied, .. }) = &self.thread
            && let Ok((batch, note)) = filled.recv()
        {
            _ = emptied.send(mem::replace(out, batch));
            self.note = note;
            return true;
        }
        if let Some(Thread { handle, .. }) = self.thread.take() {
            // A panic must not pass for the end of the file.
            self.reader = handle.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
        }
        let note = self.reader.as_mut().and_then(|reader| reader.read(out));
        note.map(|note| self.note = note).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Twenty batches, each of which reaches its own number.
    #[derive(Clone, Default)]
    struct Counting {
        given: u64,
        large_at: u64,
        panics_at: u64,
    }

    impl Feed for Counting {
        fn next(&mut self, out: &mut Batch) -> bool {
            self.given += 1;
            assert_ne!(self.given, self.panics_at, "a bug in a reader");
            out.clear();
            out.until = self.given;
            if self.given == self.large_at {
                out.payloads.push(&vec![0; LARGE_BATCH_BYTES + 1]);
            }
            self.given <= 20
        }
    }

    impl Replay for Counting {
        fn fork(&self) -> Box<dyn Replay> {
            Box::new(self.clone())
        }

        fn fraction(&self) -> f64 {
            self.given as f64
        }

        fn weight(&self) -> usize {
            0
        }
    }

    /// Each batch's number and note, and whether a thread read it.
    fn read_with_thread(replay: Counting) -> Vec<(u64, f64, bool)> {
        let (mut ahead, mut batch) = (ReadAhead::new(Box::new(replay)), Batch::default());
        if ahead.thread.is_none() {
            ahead.start_thread();
        }
        let next =
            || ahead.next(&mut batch).then(|| (batch.until, ahead.note, ahead.thread.is_some()));
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn batches_keep_their_order_and_notes_and_a_large_one_ends_the_thread() {
        let expected = Vec::from_iter((1..=20).map(|number| (number, number as f64, number <= 9)));
        assert_eq!(read_with_thread(Counting { large_at: 9, ..Counting::default() }), expected);
    }

    #[test]
    #[should_panic(expected = "a bug in a reader")]
    fn a_panic_is_not_taken_for_the_end() {
        read_with_thread(Counting { panics_at: 9, ..Counting::default() });
    }
}
