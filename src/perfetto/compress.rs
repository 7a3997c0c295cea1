//! Deflate and zstd, with a bound on what they may expand to.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use ruzstd::decoding::StreamingDecoder;

/// The most that one packet or section may expand to.
pub const MAX_EXPANDED: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Zlib,
    Zstd,
}

#[derive(Debug, thiserror::Error)]
pub enum ExpandError {
    #[error("compressed data is corrupt")]
    Corrupt,
    #[error("compressed data expands past the limit of {} MiB", MAX_EXPANDED >> 20)]
    TooLarge,
}

/// Replaces the contents of `out`.
pub fn expand(codec: Codec, compressed: &[u8], out: &mut Vec<u8>) -> Result<(), ExpandError> {
    out.clear();
    let limit = MAX_EXPANDED as u64 + 1;
    match codec {
        Codec::Zlib => super::inflate::inflate(compressed, out, limit as usize),
        Codec::Zstd => expand_zstd(compressed, out, limit),
    }
    .map_err(|_| ExpandError::Corrupt)?;
    if out.len() > MAX_EXPANDED { Err(ExpandError::TooLarge) } else { Ok(()) }
}

/// Reads every frame, since zstd data may have several, and stops at anything else, such as padding.
fn expand_zstd(mut compressed: &[u8], out: &mut Vec<u8>, limit: u64) -> io::Result<usize> {
    const FRAME_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    loop {
        let frame = StreamingDecoder::new(&mut compressed).map_err(io::Error::other)?;
        frame.take(limit - out.len() as u64).read_to_end(out)?;
        if out.len() as u64 == limit || !compressed.starts_with(&FRAME_MAGIC) {
            return Ok(out.len());
        }
    }
}

/// Keeps its tables from one packet to the next.
pub struct Deflater(ZlibEncoder<Vec<u8>>);

impl Default for Deflater {
    fn default() -> Self {
        Self(ZlibEncoder::new(Vec::new(), Compression::fast()))
    }
}

impl Deflater {
    pub fn deflate(&mut self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        self.0.write_all(bytes)?;
        self.0.reset(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expansion_is_bounded() {
        // A zstd frame of blocks that each repeat one byte 128 KiB times.
        let frame = |blocks| {
            let body = [0x02, 0x00, 0x10, 7].repeat(blocks);
            [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x38], &body[..], &[1, 0, 0]].concat()
        };
        let mut out = Vec::new();
        expand(Codec::Zstd, &frame(2), &mut out).unwrap();
        assert_eq!(out, vec![7; 256 << 10]);
        let bomb = expand(Codec::Zstd, &frame(100_000), &mut out);
        assert!(matches!(bomb, Err(ExpandError::TooLarge)));
    }
}
