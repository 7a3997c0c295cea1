//! Expands compressed data, within limits on how far.

use std::cell::Cell;
use std::io::{self, BufRead, ErrorKind, Read};

use anyhow::{Result, anyhow, ensure};

use super::is_worth_reading;
use crate::event::Progress;
use crate::source::file::Bytes;
use crate::source::file::format::START_BYTES;
use crate::source::file::spool::Spool;

/// Traces shrink 5 to 30 times, and deflate can reach 1,000.
const MAX_RATIO: u64 = 200;
/// What any file may expand to, whatever its size.
const ALLOWANCE: u64 = 64 << 20;
const MAX_BYTES: u64 = 4 << 30;
const CHUNK_BYTES: u64 = 256 << 10;

/// Compressed bytes that tell how many of them a decoder has taken.
pub struct Packed<'a> {
    bytes: &'a [u8],
    taken: Cell<usize>,
}

impl<'a> Packed<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, taken: Cell::new(0) }
    }

    /// Returns the bytes that have not been taken yet.
    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.taken.get()..]
    }
}

impl Read for &Packed<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.rest().read(out)?;
        self.consume(len);
        Ok(len)
    }
}

impl BufRead for &Packed<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.rest())
    }

    fn consume(&mut self, len: usize) {
        self.taken.set(self.taken.get() + len);
    }
}

pub struct Expanded {
    pub bytes: Bytes,
    /// The compressed data ends too early.
    pub is_cut_off: bool,
}

/// How much to expand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// Enough to tell what it is.
    Start,
    /// All, unless its start shows that it is nothing that we read.
    Source,
    All,
}

/// The limit on expanded bytes. All the layers and members of a file share one budget, so that
/// nesting archives cannot get around it.
pub struct Budget<'a> {
    most: u64,
    used: u64,
    progress: &'a Progress,
}

impl<'a> Budget<'a> {
    pub fn new(file_bytes: usize, progress: &'a Progress) -> Self {
        Self { most: limit_for(file_bytes), used: 0, progress }
    }

    /// Fails once a limit has been passed.
    pub fn check(&self) -> Result<()> {
        const FIX: &str = "if you trust it, unpack it yourself first";
        ensure!(
            self.used <= MAX_BYTES,
            "it expands past the limit of {} GiB; {FIX}",
            MAX_BYTES >> 30
        );
        ensure!(
            self.used <= self.most,
            "it expands past the limit of {} MiB plus {MAX_RATIO} times its size; {FIX}",
            ALLOWANCE >> 20
        );
        Ok(())
    }

    /// `decoder` reads from `packed`.
    pub fn expand(
        &mut self,
        packed: &Packed,
        decoder: &mut dyn Read,
        extent: Extent,
    ) -> Result<Expanded> {
        let (mut spool, mut chunk) = (Spool::default(), Vec::new());
        loop {
            let is_start = spool.len == 0;
            let wanted = if is_start { START_BYTES } else { CHUNK_BYTES };
            chunk.clear();
            let is_cut_off = match decoder.take(wanted).read_to_end(&mut chunk) {
                Ok(_) => false,
                Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => true,
                Err(_) => return Err(anyhow!("its compressed data is damaged; copy it again")),
            };
            spool.add(&chunk)?;
            self.charge(chunk.len() as u64, spool.len, packed)?;
            let is_enough = match extent {
                Extent::Start => true,
                Extent::Source => is_start && !is_worth_reading(&chunk),
                Extent::All => false,
            };
            if is_enough || is_cut_off || (chunk.len() as u64) < wanted {
                return Ok(Expanded { bytes: spool.finish()?, is_cut_off });
            }
        }
    }

    /// Counts expanded bytes. The ratio is checked against the input that has been read so far, so
    /// that a large file is refused as early as a small one.
    fn charge(&mut self, bytes: u64, of_this_stream: u64, packed: &Packed) -> Result<()> {
        self.progress.set(packed.taken.get(), packed.bytes.len());
        self.used += bytes;
        if of_this_stream > limit_for(packed.taken.get()) {
            self.most = 0;
        }
        self.check()
    }
}

fn limit_for(packed_bytes: usize) -> u64 {
    (packed_bytes as u64).saturating_mul(MAX_RATIO).saturating_add(ALLOWANCE)
}
