//! One CPU's saved pages, plain or in compressed chunks.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::ftrace::page::Page;
use crate::ftrace::u32_at;
use crate::perfetto::compress::{self, Codec};
use crate::source::file::Bytes;
use crate::source::ring::CpuStream;

/// The kernel's largest sub-buffer is 128 pages of 64 KiB.
const PAGE_SIZES: Range<usize> = 64..(8 << 20) + 1;

#[derive(Clone)]
pub struct Stream {
    pub cpu_stream: CpuStream,
    /// Which of the file's buffers it belongs to.
    pub buffer: u8,
    /// The file ends before its pages do.
    pub is_cut_off: bool,
    page_size: usize,
    bytes: Bytes,
    unread: Range<usize>,
    chunks: Option<Chunks>,
}

/// The part of a file that holds a CPU's further pages, compressed.
#[derive(Clone)]
struct Chunks {
    codec: Codec,
    file: Bytes,
    unread: Range<usize>,
    /// How many chunks are unread.
    count: u32,
}

struct Chunk {
    data: Range<usize>,
    claimed_size: usize,
}

impl Chunks {
    /// A chunk is its compressed size and its expanded size, then its data.
    fn take_next(&mut self) -> Result<Chunk> {
        let rest = &self.file[self.unread.clone()];
        let data = rest.get(8..).and_then(|data| data.get(..u32_at(rest, 0) as usize));
        let start = self.unread.start + 8;
        self.unread.start = start + data.context("compressed data is cut off")?.len();
        self.count -= 1;
        Ok(Chunk { data: start..self.unread.start, claimed_size: u32_at(rest, 4) as usize })
    }

    fn expand_next(&mut self, room: usize) -> Result<Vec<u8>> {
        const TOO_LARGE: &str = "its chunks expand to far more than a file of this size can hold";
        let Chunk { data, claimed_size } = self.take_next()?;
        ensure!(claimed_size <= room, TOO_LARGE);
        let mut pages = Vec::with_capacity((claimed_size + 64).min(1 << 20));
        compress::expand(self.codec, &self.file[data], &mut pages)?;
        ensure!(pages.len() <= room, TOO_LARGE);
        pages.shrink_to(room);
        Ok(pages)
    }
}

impl Stream {
    /// Returns the memory that a clone takes, which includes the chunk that is currently expanded.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + if self.chunks.is_some() { self.bytes.len() } else { 0 }
    }

    /// With a codec, `place` starts with a count of chunks, and may go on past the last of them.
    pub fn new(
        cpu_stream: CpuStream,
        page_size: usize,
        bytes: Bytes,
        place: Range<usize>,
        codec: Option<Codec>,
    ) -> Result<Self> {
        ensure!(
            PAGE_SIZES.contains(&page_size),
            "it gives {page_size} bytes as its page size, which no kernel has; copy it again"
        );
        let chunks = codec.map(|codec| Chunks {
            codec,
            file: bytes.clone(),
            unread: place.end.min(place.start + 4)..place.end,
            count: u32_at(&bytes[place.clone()], 0),
        });
        let unread = if chunks.is_some() { 0..0 } else { place };
        Ok(Self { cpu_stream, buffer: 0, is_cut_off: false, page_size, bytes, unread, chunks })
    }

    pub fn remaining(&self) -> usize {
        match &self.chunks {
            Some(chunks) if chunks.count == 0 => 0,
            Some(chunks) => chunks.unread.len(),
            None => self.unread.len(),
        }
    }

    /// `room` is the most bytes that this stream may hold in expanded form. After an error, the
    /// stream has no more pages.
    pub fn next_page(&mut self, room: usize) -> Result<Option<&[u8]>> {
        while self.unread.is_empty() {
            let Some(chunks) = self.chunks.as_mut().filter(|chunks| chunks.count > 0) else {
                return Ok(None);
            };
            let pages = chunks.expand_next(room).inspect_err(|_| chunks.count = 0)?;
            self.unread = 0..pages.len();
            self.bytes = Arc::new(pages);
        }
        let start = self.unread.start;
        self.unread.start = self.unread.end.min(start + self.page_size);
        Ok(Some(&self.bytes[start..self.unread.start]))
    }

    /// The times of its first and last pages, where those can be had without expanding it.
    pub fn page_times(&self) -> Option<[u64; 2]> {
        let pages = &self.bytes[self.unread.clone()];
        let last = pages.len().checked_sub(1)? / self.page_size * self.page_size;
        let time = |at: usize| pages[at..].first_chunk().copied().map(u64::from_le_bytes);
        Some([time(0)?, time(last)?])
    }

    /// The times of the events on its first and last pages or chunks. This reads them.
    pub fn outer_times(&self, long: usize, room: usize, mut visit: impl FnMut(u64)) {
        let mut visit_page = |page: &[u8]| {
            let _ =
                Page::new(page, long).and_then(|page| page.events().each(|event| visit(event.ts)));
        };
        let mut stream = self.clone();
        if let Ok(Some(page)) = stream.next_page(room) {
            visit_page(page);
        }
        if let Some(chunks) = &mut stream.chunks {
            while chunks.count > 1 && chunks.take_next().is_ok() {}
        } else {
            let skipped_pages = stream.unread.len().saturating_sub(1) / self.page_size;
            stream.unread.start += skipped_pages * self.page_size;
        }
        while let Ok(Some(page)) = stream.next_page(room) {
            visit_page(page);
        }
    }
}
