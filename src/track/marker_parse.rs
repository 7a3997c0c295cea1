//! Reads one marker out of an event: a driver's fields, or the text that a program wrote.

use crate::ftrace::{Field, Kind, Schema};

#[derive(Debug, PartialEq, Eq)]
pub enum Mark<'a> {
    Begin(&'a [u8]),
    End,
    Counter(&'a [u8], i64),
    Instant(&'a [u8]),
    AsyncBegin(&'a [u8], AsyncKey<'a>),
    AsyncEnd(AsyncKey<'a>),
}

/// What joins the two ends of an asynchronous slice within one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AsyncKey<'a> {
    /// The name of the slice's track if it is on one, and otherwise the slice's own name.
    pub name: &'a [u8],
    pub cookie: i64,
    pub is_on_track: bool,
}

#[derive(Clone)]
pub enum MarkFields {
    Text(Field),
    Driver { name: Field, pid: Option<Field>, value: Option<Field>, phase: Phase },
}

#[derive(Clone)]
pub enum Phase {
    /// `B`, `E`, `C` or `I`.
    Letter(Field),
    /// 1 begins, 2 ends and 4 is a counter.
    Flag(Field),
    Begins(Field),
}

impl MarkFields {
    pub fn bind(schema: &Schema) -> Option<Self> {
        match (&*schema.group, &*schema.name) {
            ("ftrace", "print") => return schema.text(&["buf"]).map(Self::Text),
            ("systrace", "0") | (_, "tracing_mark_write" | "panel_write_generic") => {}
            _ => return None,
        }
        // Perfetto's recorder leaves out a field that it has no place for.
        let absent = Field {
            name: String::new(),
            offset: 0,
            size: 0,
            signed: false,
            place: crate::ftrace::Place::Fixed,
            kind: Kind::Text,
        };
        let letter = schema.int(&["type", "trace_type"]).map(Phase::Letter);
        let phase = letter
            .or(schema.int(&["flag"]).map(Phase::Flag))
            .or(schema.int(&["trace_begin"]).map(Phase::Begins))?;
        let name = schema.text(&["name", "trace_name", "func_name"]).unwrap_or(absent);
        Some(Self::Driver { name, pid: schema.int(&["pid"]), value: schema.int(&["value"]), phase })
    }

    /// Returns the marker, and the process that it names.
    pub fn read<'a>(&self, payload: &'a [u8]) -> Option<(Mark<'a>, Option<i32>)> {
        let (name, pid, value, phase) = match self {
            Self::Text(text) => return parse(text.text(payload)),
            Self::Driver { name, pid, value, phase } => (name.text(payload), pid, value, phase),
        };
        let letter = match phase {
            Phase::Letter(field) => field.bits(payload) as u8,
            Phase::Flag(field) => *b"BEC".get(field.bits(payload).trailing_zeros() as usize)?,
            Phase::Begins(field) => {
                if field.bits(payload) != 0 {
                    b'B'
                } else {
                    b'E'
                }
            }
        };
        let mark = match letter {
            b'B' => Mark::Begin(name),
            b'E' => Mark::End,
            b'C' => Mark::Counter(name, value.as_ref()?.bits(payload) as i64),
            b'I' => Mark::Instant(name),
            _ => return None,
        };
        Some((mark, pid.as_ref().map(|pid| pid.bits(payload) as i32).filter(|&pid| pid > 0)))
    }
}

/// Parses a marker in atrace's text format, with the process that it names. Returns `None` for any
/// other text.
fn parse(mut text: &[u8]) -> Option<(Mark<'_>, Option<i32>)> {
    while let [rest @ .., b'\n' | b'\r'] = text {
        text = rest;
    }
    let process = |pid: i64| i32::try_from(pid).ok().filter(|&pid| pid > 0);
    let (letter, rest) = match text {
        [b'E'] => return Some((Mark::End, None)),
        [b'E', b'|', rest @ ..] => {
            return Some((Mark::End, number(first_field(rest)).and_then(process)));
        }
        [letter, b'|', rest @ ..] => (letter, rest),
        _ => return None,
    };
    let (pid, rest) = split_first(rest)?;
    let pid = process(number(pid)?);
    let key = |name, cookie| AsyncKey { name, cookie, is_on_track: matches!(letter, b'G' | b'H') };
    let mark = match letter {
        b'B' => Mark::Begin(without_harmony_fields(rest)),
        b'I' => Mark::Instant(first_field(rest)),
        b'N' => Mark::Instant(first_field(split_first(rest)?.1)),
        b'C' => name_and_number(rest).map(|(name, value)| Mark::Counter(name, value))?,
        b'S' => {
            name_and_number(rest).map(|(name, cookie)| Mark::AsyncBegin(name, key(name, cookie)))?
        }
        b'F' => name_and_number(rest).map(|(name, cookie)| Mark::AsyncEnd(key(name, cookie)))?,
        b'G' => {
            let (track, rest) = split_first(rest)?;
            let (name, cookie) = name_and_number(rest)?;
            Mark::AsyncBegin(name, key(track, cookie))
        }
        b'H' => {
            // Older releases of Android repeat the slice's name before the cookie.
            let (track, rest) = split_first(rest)?;
            let after_name = name_and_number(rest).map(|(_, cookie)| cookie);
            let cookie = match (number(first_field(rest)), split_first(rest)) {
                (Some(first), Some((_, later))) => number(first_field(later)).unwrap_or(first),
                (first, _) => first.or(after_name)?,
            };
            Mark::AsyncEnd(key(track, cookie))
        }
        _ => return None,
    };
    Some((mark, pid))
}

/// OpenHarmony starts every name with this.
const HARMONY_PREFIX: &[u8] = b"H:";

/// Parses `NAME|NUMBER`. The name may contain `|`, and more fields may follow the number, such as a
/// category. So the number is the first numeric field after the first `|`.
fn name_and_number(text: &[u8]) -> Option<(&[u8], i64)> {
    let split_at = |at: usize| Some((&text[..at], number(first_field(&text[at + 1..]))?));
    // Older releases of OpenHarmony put a space before the number.
    let at_space = || {
        split_at(memchr::memrchr(b' ', text.strip_prefix(HARMONY_PREFIX)?)? + HARMONY_PREFIX.len())
    };
    memchr::memchr_iter(b'|', text).find_map(split_at).or_else(at_space)
}

/// OpenHarmony follows a slice's name with its level and tags, such as `|M62`, and any arguments.
/// For any other writer, a bar is part of the name.
fn without_harmony_fields(text: &[u8]) -> &[u8] {
    if !text.starts_with(HARMONY_PREFIX) {
        return text;
    }
    let is_level = |&at: &usize| match first_field(&text[at + 1..]) {
        [b'D' | b'I' | b'C' | b'M', tags @ ..] => {
            tags.len() >= 2 && tags.iter().all(u8::is_ascii_digit)
        }
        _ => false,
    };
    memchr::memchr_iter(b'|', text).find(is_level).map_or(text, |at| &text[..at])
}

fn first_field(text: &[u8]) -> &[u8] {
    split_first(text).map_or(text, |(first, _)| first)
}

fn split_first(text: &[u8]) -> Option<(&[u8], &[u8])> {
    text.iter().position(|&byte| byte == b'|').map(|at| (&text[..at], &text[at + 1..]))
}

pub fn number(text: &[u8]) -> Option<i64> {
    str::from_utf8(text.trim_ascii()).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::{Mark::*, *};

    #[test]
    fn every_form_of_atrace_text() {
        let named = |name| AsyncKey { name, cookie: 7, is_on_track: false };
        let on_track = AsyncKey { is_on_track: true, ..named(b"track") };
        for (text, mark) in [
            ("B|1|a|b\n", Some(Begin(b"a|b"))),
            ("E\n", Some(End)),
            ("E|1|anything", Some(End)),
            ("C|1|queued|-3", Some(Counter(b"queued", -3))),
            ("C|1|queued|3|gfx", Some(Counter(b"queued", 3))),
            ("C|1|a|b|3", Some(Counter(b"a|b", 3))),
            ("C|1|a|b|3|gfx", Some(Counter(b"a|b", 3))),
            ("C|1|H:a b 3", Some(Counter(b"H:a b", 3))),
            ("B|1|H:a|b|M62|key=value", Some(Begin(b"H:a|b"))),
            ("B|1|a|M62", Some(Begin(b"a|M62"))),
            ("S|1|a|b|7", Some(AsyncBegin(b"a|b", named(b"a|b")))),
            ("S|1|H:a|7|M62||8", Some(AsyncBegin(b"H:a", named(b"H:a")))),
            ("S|1|H:a 7", Some(AsyncBegin(b"H:a", named(b"H:a")))),
            ("F|1|a|7", Some(AsyncEnd(named(b"a")))),
            ("F|1|5|7|M62", Some(AsyncEnd(named(b"5")))),
            ("G|1|track|a|7", Some(AsyncBegin(b"a", on_track))),
            ("G|1|track|5|7|more", Some(AsyncBegin(b"5", on_track))),
            ("H|1|track|7", Some(AsyncEnd(on_track))),
            ("H|1|track|7|more|8", Some(AsyncEnd(on_track))),
            ("H|1|track|a|7", Some(AsyncEnd(on_track))),
            ("H|1|track|5|7|more", Some(AsyncEnd(on_track))),
            ("I|1|a|more", Some(Instant(b"a"))),
            ("N|1|track|a|more", Some(Instant(b"a"))),
            ("N|1|track|a", Some(Instant(b"a"))),
            ("Everything is fine", None),
            ("B|me|a", None),
            ("C|1|a|many", None),
        ] {
            assert_eq!(parse(text.as_bytes()).map(|(mark, _)| mark), mark, "{text}");
        }
    }
}
