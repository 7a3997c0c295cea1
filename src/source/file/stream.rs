//! Standard input. Our own recordings are in time order, and play as they arrive; anything else
//! must be read to its end first.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, Result, bail};

use super::{Files, Saved, from_bytes, perfetto, read_rest};
use crate::event::{Batch, Feed, Progress};
use crate::perfetto::compress::MAX_EXPANDED;
use crate::perfetto::decode::{Damage, Decoder, Packet, next_packet};
use crate::source::sorter::Sorter;

pub enum Piped {
    Whole(Saved),
    Arriving(Box<dyn Feed>),
}

/// Waits for the first bytes.
pub fn read_pipe(pipe: File, progress: &Progress) -> Result<Piped> {
    open(pipe, progress).context("cannot read standard input")
}

fn open(pipe: File, progress: &Progress) -> Result<Piped> {
    if pipe.metadata()?.is_file() {
        let open = |files: &mut Files| from_bytes(files.load(&pipe)?, progress);
        return Files::watch("standard input".into(), open).map(Piped::Whole);
    }
    let pipe = BufReader::with_capacity(1 << 16, pipe);
    let decoder = Decoder::default();
    let mut stream = Stream {
        pipe,
        decoder,
        sorter: Sorter::default(),
        unread: Vec::new(),
        offset: 0,
        ended: false,
    };
    // The header packet of our own recordings is a few bytes long, so a longer first packet is from
    // another recorder.
    while stream.unread.len() < 256 && stream.first_packet().is_none() && stream.fill()? {}
    let mut first = Batch::default();
    if let Some(packet) = stream.first_packet().map(<[u8]>::to_vec)
        && let Err(newer @ Damage::Newer(_)) =
            stream.decoder.decode(&packet, Default::default(), &mut first)
    {
        bail!("{newer}; upgrade tracetop");
    }
    if stream.decoder.is_streamable() {
        return Ok(Piped::Arriving(Box::new(stream)));
    }
    from_bytes(read_rest(stream.pipe, stream.unread)?, progress).map(Piped::Whole)
}

struct Stream {
    pipe: BufReader<File>,
    unread: Vec<u8>,
    offset: usize,
    decoder: Decoder,
    sorter: Sorter,
    ended: bool,
}

impl Stream {
    fn first_packet(&self) -> Option<&[u8]> {
        next_packet(&mut &self.unread[..])?.ok()
    }

    /// False at the end of the input.
    fn fill(&mut self) -> io::Result<bool> {
        let arrived = self.pipe.fill_buf()?.len() as u64;
        Ok(self.pipe.by_ref().take(arrived).read_to_end(&mut self.unread)? > 0)
    }

    /// Decodes the next packet. Returns the time that it reaches, or `None` at the end.
    fn read_packet(&mut self) -> Result<Option<u64>, Damage> {
        loop {
            let mut rest = &self.unread[..];
            match next_packet(&mut rest) {
                Some(Ok(packet)) => {
                    let until = Packet::new(packet)?.span()?.map_or(0, |span| span.until());
                    self.decoder.source_bytes = self.offset + packet.len();
                    self.decoder.decode(packet, Default::default(), &mut self.sorter.batch)?;
                    let used = self.unread.len() - rest.len();
                    self.unread.drain(..used);
                    self.offset += used;
                    return Ok(Some(until));
                }
                Some(Err(Damage::CutOff)) | None if self.unread.len() <= 2 * MAX_EXPANDED => {}
                _ => return Err(Damage::Malformed),
            }
            if !self.fill().unwrap_or(false) {
                return if self.unread.is_empty() { Ok(None) } else { Err(Damage::CutOff) };
            }
        }
    }
}

impl Feed for Stream {
    fn next(&mut self, out: &mut Batch) -> bool {
        if self.ended {
            return false;
        }
        let until = loop {
            match self.read_packet() {
                Ok(Some(_)) if self.decoder.is_full(&self.sorter.batch) => break Some(u64::MAX),
                Ok(Some(0)) if !self.sorter.is_worth_cutting() => {}
                Ok(Some(until)) => break Some(until),
                Ok(None) => break None,
                Err(damage) => {
                    self.sorter
                        .batch
                        .side_events
                        .push((0, perfetto::warning(self.offset, &damage)));
                    break None;
                }
            }
        };
        self.sorter.cut(until.unwrap_or(u64::MAX), out);
        self.decoder.infer(out);
        if until.is_none() {
            self.decoder.finish(out.until, out);
            self.ended = true;
        }
        true
    }
}
