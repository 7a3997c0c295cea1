//! Names and paths are someone else's text: this keeps them from acting on a terminal.

use std::borrow::Cow;
use std::time::Duration;

use crate::ftrace::Value;

/// Controls, and the characters that reorder or break a line.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text with its unsafe characters spelled out, such as `\u{1b}` and `\n`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_unsafe) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_unsafe(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe.into()
}

#[inline]
pub fn push_printable(out: &mut Vec<u8>, text: &[u8]) {
    if text.iter().all(|byte| (b' '..=b'~').contains(byte)) {
        out.extend_from_slice(text);
    } else {
        out.extend_from_slice(printable(&String::from_utf8_lossy(text)).as_bytes());
    }
}

#[inline]
pub fn push_int(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// A list's integers, with commas, between the two `brackets`.
pub fn push_list(out: &mut Vec<u8>, list: &Value, brackets: [u8; 2]) {
    out.push(brackets[0]);
    for (index, item) in list.items().enumerate() {
        out.extend((index > 0).then_some(b','));
        push_int(out, item);
    }
    out.push(brackets[1]);
}

pub fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Parses a duration such as `50ms` or `1h 30m`. A bare number means seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let seconds =
        text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let parsed = seconds.or_else(|| humantime::parse_duration(text.trim()).ok());
    parsed.ok_or_else(|| {
        format!("`{}` is not a length of time such as 50ms, 10s or 2h", printable(text))
    })
}

/// Returns a name without what would differ in another run: `worker` for `worker-12`, and `docker-#.scope`
/// for a container's unit.
pub fn without_numbers(name: &str) -> String {
    const LEAST_ID_DIGITS: usize = 8;
    let mut folded = String::new();
    for run in name.split_inclusive(|it: char| !it.is_ascii_alphanumeric()) {
        let word = run.trim_end_matches(|it: char| !it.is_ascii_alphanumeric());
        let is_id = word.len() >= LEAST_ID_DIGITS && word.bytes().all(|it| it.is_ascii_hexdigit());
        let stem = if is_id { "" } else { word.trim_end_matches(|it: char| it.is_ascii_digit()) };
        folded.extend([stem, if stem.len() < word.len() { "#" } else { "" }, &run[word.len()..]]);
    }
    let trimmed = folded.trim_end_matches(['#', '-', '_', ':', '.', ' ', '/']);
    if trimmed.is_empty() { name.into() } else { trimmed.into() }
}

/// Returns words such as `1 frame` or `2 frames`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_are_spelled_out_and_letters_kept() {
        let shown = super::printable("\x1b[31m\u{9b}\u{202e}\n日本");
        assert_eq!(shown, r"\u{1b}[31m\u{9b}\u{202e}\n日本");
    }
}
