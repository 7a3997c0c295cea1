//! A gzip file, which is any number of members and whatever was added after the last.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;

use super::budget::Packed;

pub fn is_gzip(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x1f, 0x8b])
}

/// Reads the members one after another. As `gzip` does, it stops at bytes that start no member.
pub struct Members<'a> {
    packed: &'a Packed<'a>,
    /// `None` after the last.
    member: Option<GzDecoder<&'a Packed<'a>>>,
}

impl<'a> Members<'a> {
    pub fn new(packed: &'a Packed<'a>) -> Self {
        Self { packed, member: Some(GzDecoder::new(packed)) }
    }

    /// Tells of any bytes other than padding after the last member, as they may be a damaged one.
    pub fn warning(&self) -> Option<String> {
        let stray_bytes = self.packed.rest().len();
        (self.member.is_none() && stray_bytes > 0).then(|| {
            format!(
                "{stray_bytes} bytes after its compressed data are not gzip's, and were not read; \
                 copy it again if the trace ends early"
            )
        })
    }
}

impl Read for Members<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.member {
            let len = member.read(out)?;
            if len > 0 || out.is_empty() {
                return Ok(len);
            }
            let is_padding = |byte: &&u8| **byte == 0 || byte.is_ascii_whitespace();
            self.packed.consume(self.packed.rest().iter().take_while(is_padding).count());
            self.member = is_gzip(self.packed.rest()).then(|| GzDecoder::new(self.packed));
        }
        Ok(0)
    }
}
