//! The output of `atrace -z`: its progress, `TRACE:` on a line, and then a zlib stream.

use std::borrow::Cow;

use memchr::memmem;

const MARK: &[u8] = b"TRACE:";
/// The most bytes that may come before the mark. A few warnings and a shell's prompt fit.
const MAX_PROGRESS_BYTES: usize = 16 << 10;

pub struct Stream<'a> {
    /// Stray bytes may follow its end.
    bytes: &'a [u8],
    /// The bytes that terminals have turned each line feed into, as seen at the end of the `TRACE:`
    /// line.
    line_end: &'a [u8],
}

impl<'a> Stream<'a> {
    pub fn find(file: &'a [u8]) -> Option<Self> {
        let mark = memmem::find(&file[..file.len().min(MAX_PROGRESS_BYTES)], MARK)?;
        let rest = &file[mark + MARK.len()..];
        let returns = rest.iter().take(3).take_while(|&&byte| byte == b'\r').count();
        let (line_end, bytes) = rest.split_at_checked(returns + 1)?;
        let bytes = bytes.trim_ascii_start();
        let is_zlib = matches!(bytes, [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..]);
        let follows_text =
            file[..mark].iter().all(|&byte| byte >= b'\t') && line_end.ends_with(b"\n");
        (is_zlib && follows_text).then_some(Self { bytes, line_end })
    }

    /// Returns the stream as atrace wrote it, with its line feeds restored.
    pub fn repaired(&self) -> Cow<'a, [u8]> {
        if self.line_end == b"\n" {
            return self.bytes.into();
        }
        let mut repaired = Vec::with_capacity(self.bytes.len());
        for line in self.bytes.split_inclusive(|&byte| byte == b'\n') {
            match line.strip_suffix(self.line_end) {
                Some(start) => repaired.extend(start.iter().chain(b"\n")),
                None => repaired.extend_from_slice(line),
            }
        }
        repaired.into()
    }
}
