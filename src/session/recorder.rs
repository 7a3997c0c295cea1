//! The thread that compresses chunks and writes them, so that a slow disk does not immediately
//! block the sender.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender, bounded};

use super::output::Output;
use crate::event::heap::HeapDump;
use crate::perfetto::encode::{Chunk, FileWriter, Written};
use crate::source::wake_schedule::receive;

const QUEUED_CHUNKS: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Status {
    pub name: String,
    pub written: Written,
    pub is_done: bool,
    pub is_at_size_limit: bool,
    pub error: Option<String>,
}

pub struct Recorder {
    chunks: Option<Sender<Arc<Chunk>>>,
    status: Arc<Mutex<Status>>,
    thread: Option<JoinHandle<()>>,
}

struct Job {
    output: Output,
    max_bytes: Option<u64>,
    first: Vec<Arc<Chunk>>,
    heaps: Vec<Arc<HeapDump>>,
    rest: Receiver<Arc<Chunk>>,
    status: Arc<Mutex<Status>>,
}

impl Recorder {
    /// Writes `first`, then what is sent, then `heaps`.
    pub fn start(
        output: Output,
        max_bytes: Option<u64>,
        first: Vec<Arc<Chunk>>,
        heaps: Vec<Arc<HeapDump>>,
    ) -> Result<Self> {
        let (chunks, rest) = bounded(QUEUED_CHUNKS);
        let status =
            Arc::new(Mutex::new(Status { name: output.name.clone(), ..Status::default() }));
        let job = Job { output, max_bytes, first, heaps, rest, status: status.clone() };
        let thread = thread::Builder::new().name("tracetop-write".into()).spawn(|| job.run())?;
        Ok(Self { chunks: Some(chunks), status, thread: Some(thread) })
    }

    /// Waits if the disk is far behind.
    pub fn send(&self, chunk: Arc<Chunk>) {
        self.chunks.as_ref().inspect(|chunks| drop(chunks.send(chunk)));
    }

    pub fn send_all(&self, chunks: impl IntoIterator<Item = Arc<Chunk>>) {
        chunks.into_iter().for_each(|chunk| self.send(chunk));
    }

    /// Whether a caller that must not wait in `send` should let the disk catch up.
    pub fn is_behind(&self) -> bool {
        self.chunks.as_ref().is_some_and(|chunks| chunks.len() >= QUEUED_CHUNKS / 2)
            && !self.status().is_done
    }

    pub fn is_open(&self) -> bool {
        self.chunks.is_some() && !self.status().is_done
    }

    pub fn status(&self) -> Status {
        self.status.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// No more chunks are coming.
    pub fn close(&mut self) {
        self.chunks = None;
    }

    /// Waits for the file to be complete.
    pub fn finish(&mut self) -> Status {
        self.close();
        self.thread.take().map(JoinHandle::join);
        self.status()
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.finish();
    }
}

impl Job {
    fn run(mut self) {
        let result = self.write();
        let mut status = self.status.lock().unwrap_or_else(PoisonError::into_inner);
        status.is_done = true;
        match result {
            Ok(whole) => status.is_at_size_limit = !whole,
            // The reader has closed the pipe, which is not an error.
            Err(cause) if cause.kind() == ErrorKind::BrokenPipe => {}
            Err(cause) => {
                if self.output.is_ours {
                    let _ = self.output.file.set_len(status.written.bytes);
                }
                let fix = if cause.kind() == ErrorKind::StorageFull {
                    "free some space, or record elsewhere"
                } else {
                    "record elsewhere"
                };
                status.error = Some(format!("cannot write {}: {cause}; {fix}", status.name));
            }
        }
    }

    /// Returns false if the size limit cut it short.
    fn write(&mut self) -> io::Result<bool> {
        let mut writer = FileWriter::new(&self.output, self.max_bytes, !self.heaps.is_empty())?;
        let report =
            |written| self.status.lock().unwrap_or_else(PoisonError::into_inner).written = written;
        let mut whole = true;
        for chunk in
            self.first.drain(..).chain(std::iter::from_fn(|| receive(&self.rest, None).ok()))
        {
            whole = writer.write(&chunk)?;
            report(writer.written);
            if !whole {
                break;
            }
        }
        // Each heap dump gets its own Perfetto packet sequence. Sequence 1 holds everything else.
        for (dump, sequence) in self.heaps.iter().zip(2..) {
            whole = whole && writer.write_heap(dump, sequence)?;
        }
        writer.finish()?;
        report(writer.written);
        Ok(whole)
    }
}
