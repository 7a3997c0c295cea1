//! JSON that is also safe to print. JSON itself lets DEL, C1 controls and bidi overrides through.

use std::io::{self, BufWriter, Write};

use serde::Serialize;

use crate::event::text::is_unsafe;

/// Serde has escaped the ASCII controls in strings, so any newline here is layout.
fn push_escaped(out: &mut Vec<u8>, json: &str) {
    let mut rest = json;
    while let Some((at, c)) = rest.char_indices().find(|&(_, c)| c != '\n' && is_unsafe(c)) {
        let _ = write!(out, "{}\\u{:04x}", &rest[..at], u32::from(c));
        rest = &rest[at + c.len_utf8()..];
    }
    out.extend_from_slice(rest.as_bytes());
}

/// A writer that escapes unsafe characters. It relies on serde never splitting a character between
/// two writes.
struct Escaping<W>(W);

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        if json.iter().all(|&byte| byte <= b'~') {
            self.0.write_all(json)?;
        } else {
            let mut safe = Vec::new();
            push_escaped(&mut safe, &String::from_utf8_lossy(json));
            self.0.write_all(&safe)?;
        }
        Ok(json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn write_pretty(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    let mut out = Escaping(BufWriter::new(out));
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

#[inline]
pub fn push_string(out: &mut Vec<u8>, text: &[u8]) {
    if text.iter().all(|&byte| (b' '..=b'~').contains(&byte) && byte != b'"' && byte != b'\\') {
        [b"\"", text, b"\""].iter().for_each(|part| out.extend_from_slice(part));
    } else {
        push_escaped(out, &serde_json::Value::from(String::from_utf8_lossy(text)).to_string());
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn nothing_raw_gets_through_and_the_text_survives() {
        let (text, mut out) = ("\x1b[2J\x7f\u{9b}\u{202e}\n\"é", Vec::new());
        super::push_string(&mut out, text.as_bytes());
        assert_eq!(str::from_utf8(&out), Ok(r#""\u001b[2J\u007f\u009b\u202e\n\"é""#));
        assert_eq!(serde_json::from_slice::<String>(&out).unwrap(), text);
        let mut pretty = Vec::new();
        super::write_pretty(&mut pretty, &text).unwrap();
        assert_eq!(pretty, [&out[..], b"\n"].concat());
    }
}
