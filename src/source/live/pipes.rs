//! Draining each CPU's `trace_pipe_raw`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, IoSliceMut, Read};
use std::mem;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use nix::libc::O_NONBLOCK;
use nix::unistd::{SysconfVar, sysconf};

use super::tracer::Tracer;
use super::{Tracefs, access};
use crate::event::Batch;
use crate::ftrace::{Symbols, format, tables};
use crate::source::proc::Uname;
use crate::source::ring::{CpuStream, PageDecoder, Route};
use crate::source::sorter::Sorter;

/// One system call reads about this much from a CPU, unless the pages are read straight into a
/// batch.
const BYTES_A_READ: usize = 64 << 10;

struct Pipe {
    /// `None` for a CPU that had no buffer yet.
    file: Option<File>,
    cpu_stream: CpuStream,
    /// The bytes that have been read in this round.
    bytes_read: usize,
}

pub struct Pipes {
    files: Tracefs,
    pub decoder: PageDecoder,
    page_size: usize,
    buffer_bytes: usize,
    pipes: Vec<Pipe>,
    /// The pages that have just been read, unless they went straight into a batch.
    pages: Vec<u8>,
    /// The pipes that may have more in this round. The one that has reached the earliest time is
    /// read next, so that a batch can be cut before the round is over.
    unfinished: BinaryHeap<Reverse<Position>>,
    /// When this round began. Later events wait for the next, or a busy CPU would never end it.
    round_start: u64,
}

/// How far a pipe has been read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    reached: u64,
    pipe: usize,
}

impl Pipes {
    pub fn open(tracer: &Tracer, symbols: Arc<Symbols>) -> Result<Self> {
        let files = tracer.files.clone();
        let read_top = |file| fs::read(tracer.top.path(file)).unwrap_or_default();
        let long = match format::parse_header_page(&read_top("events/header_page")) {
            Ok(header) => header.long,
            Err(_) => Uname::read().long_bytes(),
        };
        let memory_page_size = sysconf(SysconfVar::PAGE_SIZE)?.map(|size| size as usize);
        let page_size = files.subbuf_size().or(memory_page_size);
        let strings = tables::printk_formats(&read_top("printk_formats"));
        let pipe = |cpu| Pipe {
            file: open_pipe(&files, cpu),
            cpu_stream: CpuStream::new(cpu, None),
            bytes_read: 0,
        };
        let pipes: Vec<_> = files.cpus().into_iter().map(pipe).collect();
        let is_any_open = pipes.iter().any(|pipe| pipe.file.is_some());
        ensure!(is_any_open, "no access to trace_pipe_raw; {}", access::more_rights());
        Ok(Self {
            decoder: PageDecoder::new(tracer.formats.clone(), strings, long).with_symbols(symbols),
            page_size: page_size.context("the page size is unknown")?,
            buffer_bytes: tracer.buffer_kb as usize * 1024,
            unfinished: BinaryHeap::with_capacity(pipes.len()),
            round_start: 0,
            pages: Vec::new(),
            files,
            pipes,
        })
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        // A CPU that has never had an event may have no buffer, and then polls as an error.
        self.pipes
            .iter()
            .filter(|pipe| pipe.cpu_stream.reached > 0)
            .filter_map(|pipe| Some(pipe.file.as_ref()?.as_fd()))
    }

    pub fn begin_round(&mut self, now: u64) {
        self.round_start = now;
        for (index, pipe) in self.pipes.iter_mut().enumerate() {
            pipe.bytes_read = 0;
            if pipe.file.is_none() {
                pipe.file = open_pipe(&self.files, pipe.cpu_stream.cpu);
            }
            self.unfinished
                .push(Reverse(Position { reached: pipe.cpu_stream.reached, pipe: index }));
        }
    }

    /// Reads until there is enough for a batch of that size, and returns the time that all CPUs have
    /// reached. Returns `None` when the round is over. With no route, every event becomes a record.
    pub fn drain(
        &mut self,
        sorter: &mut Sorter,
        mut route: Option<Route>,
        batch_bytes: usize,
    ) -> Option<u64> {
        while let Some(Reverse(earliest)) = self.unfinished.pop() {
            let bytes = sorter.batch.payloads.used() + sorter.batch.rows.bytes();
            let is_encoding = matches!(route, Some(Route::Encoder(_)));
            if (is_encoding || sorter.is_worth_cutting()) && bytes >= batch_bytes {
                self.unfinished.push(Reverse(earliest));
                return Some(earliest.reached);
            }
            let may_have_more = self.read_pages(earliest.pipe, route.as_mut(), &mut sorter.batch);
            let reached = self.pipes[earliest.pipe].cpu_stream.reached;
            if may_have_more && reached < self.round_start {
                self.unfinished.push(Reverse(Position { reached, ..earliest }));
            }
        }
        self.decoder.report_skipped(&mut sorter.batch);
        None
    }

    /// Returns whether the pipe may have more.
    fn read_pages(&mut self, index: usize, mut route: Option<&mut Route>, out: &mut Batch) -> bool {
        let Self { pipes, pages, decoder, files, page_size, .. } = self;
        let Pipe { file: Some(file), cpu_stream, bytes_read } = &mut pipes[index] else {
            return false;
        };
        let read = if route.is_some() {
            // The kernel gives one whole page for each buffer of the list, until it has no more.
            pages.resize(BYTES_A_READ.next_multiple_of(*page_size), 0);
            file.read_vectored(&mut Vec::from_iter(
                pages.chunks_mut(*page_size).map(IoSliceMut::new),
            ))
        } else {
            file.read(out.payloads.spare(*page_size))
        };
        let len = match read {
            Err(cause) if cause.kind() == ErrorKind::Interrupted => return true,
            // An empty buffer and an offline CPU give various errors, or nothing.
            Ok(0) | Err(_) => return false,
            Ok(len) => len,
        };
        for start in (0..len).step_by(*page_size) {
            let page = match route {
                Some(_) => &pages[start..len.min(start + *page_size)],
                None => &*out.payloads.spare(len),
            };
            if decoder.lacks_count(page) {
                cpu_stream.lost_in_stats = files.lost_events(cpu_stream.cpu);
            }
            let used = match &mut route {
                Some(route) => decoder.read_page(
                    cpu_stream,
                    &pages[start..len.min(start + *page_size)],
                    route,
                    out,
                ),
                None => decoder.decode(cpu_stream, len, out),
            };
            *bytes_read += used.max(*page_size / 16);
        }
        true
    }

    /// Adapts to a buffer that someone else has emptied or resized. Returns whether its page size
    /// has changed. If it has, the pages that were just read may have been misread.
    pub fn follow_buffer(&mut self) -> bool {
        for Pipe { cpu_stream, .. } in &mut self.pipes {
            // Emptying it starts the kernel's count of losses afresh.
            if self.files.lost_events(cpu_stream.cpu) == Some(0) {
                let reached = cpu_stream.reached;
                *cpu_stream = CpuStream::new(cpu_stream.cpu, None);
                cpu_stream.reached = reached;
            }
        }
        if let Some(kb) = self.files.size_kb() {
            self.buffer_bytes = kb as usize * 1024;
        }
        let page_size = self.files.subbuf_size().unwrap_or(self.page_size);
        mem::replace(&mut self.page_size, page_size) != page_size
    }

    /// Forgets how far each pipe has been read, since those times may be of another clock.
    pub fn rewind(&mut self, ts: u64) {
        let started = self.pipes.iter_mut().filter(|pipe| pipe.cpu_stream.reached > 0);
        started.for_each(|pipe| pipe.cpu_stream.reached = ts);
    }

    /// How full the fullest buffer was in this round, from 0 to 1.
    pub fn fill(&self) -> f64 {
        let most_bytes = self.pipes.iter().map(|pipe| pipe.bytes_read).max().unwrap_or(0);
        most_bytes as f64 / self.buffer_bytes as f64
    }

    /// Reports the losses that no page has told of.
    pub fn finish(&mut self, ts: u64, out: &mut Batch) {
        for Pipe { cpu_stream, .. } in &mut self.pipes {
            cpu_stream.lost_in_stats = self.files.lost_events(cpu_stream.cpu);
            cpu_stream.finish(ts, out);
        }
    }
}

fn open_pipe(files: &Tracefs, cpu: u16) -> Option<File> {
    let path = files.path(&format!("per_cpu/cpu{cpu}/trace_pipe_raw"));
    OpenOptions::new().read(true).custom_flags(O_NONBLOCK).open(path).ok()
}
