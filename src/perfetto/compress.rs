//! Deflate and zstd, with a bound on what they may expand to.

use std::io::{self, Read, Write};

use flate2::write::ZlibEncoder;
use flate2::{Compression, bufread};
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
        Codec::Zlib => bufread::ZlibDecoder::new(compressed).take(limit).read_to_end(out),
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

/// A zlib compressor that reuses its tables from one packet to the next.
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
    use proptest::prelude::*;

    use super::*;

    fn inflated(compressed: &[u8]) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        expand(Codec::Zlib, compressed, &mut out).ok().map(|()| out)
    }

    proptest! {
        #[test]
        fn zlib_gives_back_what_was_compressed_or_else_an_error(
            pieces in prop::collection::vec((prop::collection::vec(any::<u8>(), 1..40), 1..50usize), 1..20),
            level in 0..10u32,
            place: prop::sample::Index,
        ) {
            let bytes = Vec::from_iter(pieces.iter().flat_map(|(piece, times)| piece.repeat(*times)));
            let mut compressed = Vec::new();
            bufread::ZlibEncoder::new(&bytes[..], Compression::new(level)).read_to_end(&mut compressed).unwrap();
            prop_assert_eq!(&inflated(&compressed).unwrap(), &bytes);

            let at = place.index(compressed.len());
            prop_assert_eq!(inflated(&compressed[..at]), None);
            // Some bits are only padding.
            compressed[at] ^= 0x10;
            prop_assert!(inflated(&compressed).is_none_or(|out| out == bytes));
        }
    }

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
