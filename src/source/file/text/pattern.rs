//! Reads an event's fields back out of its text, and lays them out as a payload.
//!
//! A pattern is the text with a hole for each field, as `{name}` for an `int` or `{name:TYPE}`.

use super::numbers::hexadecimal;
use super::values::{Number, Values, split_word};
use crate::ftrace::{Comm, Field, Kind, Place};

/// Every payload starts with this many bytes that are the caller's.
pub const HEAD_BYTES: usize = 16;
const COMM_BYTES: usize = 16;
/// A name can contain the text that should follow it, so several places are tried as its end. This
/// limits the tries for one event.
const MAX_TRIES: u32 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Hole {
    Number(Number),
    /// A thread's name.
    Comm,
    Text,
    /// Text with no space in it.
    Word,
    /// `{_}`: text that only repeats a field, or that kernels differ in and nothing needs.
    Skipped,
}

impl Hole {
    fn of_type(name: &'static str) -> Self {
        let int = |bytes, signed| Number::Int { bytes, signed };
        Self::Number(match name {
            "comm" => return Self::Comm,
            "text" => return Self::Text,
            "word" => return Self::Word,
            "" => int(4, true),
            "u32" => int(4, false),
            "i64" => int(8, true),
            "u64" => int(8, false),
            "clone" => Number::CloneFlags,
            "pointer" => Number::Pointer,
            "device" => Number::Device,
            "letter" => Number::Letter,
            "state" => Number::State,
            "function" => Number::Function,
            names => Number::Named(names),
        })
    }

    fn field(self, name: &str, offset: usize) -> Option<Field> {
        let (size, signed, place, kind) = match self {
            Self::Skipped => return None,
            Self::Comm => (COMM_BYTES as u32, false, Place::Fixed, Kind::Text),
            Self::Text | Self::Word => (8, false, Place::Span, Kind::Text),
            Self::Number(number) => {
                let (size, signed, kind) = match number {
                    Number::Int { bytes, signed } => (bytes.into(), signed, Kind::Int),
                    Number::CloneFlags => (8, false, Kind::Int),
                    Number::Pointer | Number::Function => (8, false, Kind::Address),
                    Number::Device => (4, false, Kind::Int),
                    Number::Letter => (1, false, Kind::Char),
                    Number::State => (8, true, Kind::Int),
                    Number::Named(_) => (4, true, Kind::Int),
                };
                (size, signed, Place::Fixed, kind)
            }
        };
        Some(Field { name: name.into(), offset: offset as u32, size, signed, place, kind })
    }
}

#[derive(Clone)]
struct Step {
    hole: Hole,
    offset: usize,
    /// The text up to the next hole.
    then: Vec<u8>,
}

#[derive(Clone)]
pub struct Pattern {
    /// The text before the first hole.
    start: Vec<u8>,
    steps: Vec<Step>,
    pub fields: Vec<Field>,
    /// Whether this pattern was made by [`Self::raw`].
    pub is_raw: bool,
    /// The size of a payload's fixed part, which comes before the text that its fields point to.
    fixed_bytes: usize,
}

impl Pattern {
    pub fn new(pattern: &'static str) -> Self {
        let mut pieces = pattern.split('{');
        let start = pieces.next().unwrap_or_default().into();
        let (mut steps, mut fields, mut offset) = (Vec::new(), Vec::new(), HEAD_BYTES);
        for (inside, then) in pieces.filter_map(|piece| piece.split_once('}')) {
            let (name, kind) = inside.split_once(':').unwrap_or((inside, ""));
            let hole = if name == "_" { Hole::Skipped } else { Hole::of_type(kind) };
            steps.push(Step { hole, offset, then: then.into() });
            if let Some(field) = hole.field(name, offset) {
                offset += field.size.max(8) as usize;
                fields.push(field);
            }
        }
        Self { start, steps, fields, is_raw: false, fixed_bytes: offset }
    }

    /// The same fields as `trace-cmd report -R` shows them, if the kernel has them in this order.
    pub fn raw(&self) -> Self {
        let mut raw = Self { is_raw: true, ..self.clone() };
        raw.steps.retain(|step| step.hole != Hole::Skipped);
        let mut labels = self.fields.iter().map(|field| format!(" {}=", field.name).into_bytes());
        raw.start = labels.next().unwrap_or_default().trim_ascii_start().into();
        raw.steps.iter_mut().for_each(|step| step.then = labels.next().unwrap_or_default());
        raw
    }

    /// Replaces all of `payload` but its head. Returns the text after the last field, which a
    /// vendor or a newer kernel may have added.
    #[inline]
    pub fn read<'a>(
        &self,
        text: &'a [u8],
        values: &Values,
        payload: &mut Vec<u8>,
    ) -> Option<&'a [u8]> {
        let text = strip(text, &self.start)?;
        payload.resize(self.fixed_bytes, 0);
        Reading { values, payload, tries_left: MAX_TRIES }.follow(&self.steps, text)
    }

    /// Whether the text would fit if what follows the last field, such as its unit, were added.
    pub fn lacks_only_its_ending(&self, text: &[u8], values: &Values) -> bool {
        let fits = |text: &[u8]| self.read(text, values, &mut Vec::new()).is_some();
        self.steps.last().is_some_and(|last| !fits(text) && fits(&[text, &last.then].concat()))
    }
}

struct Reading<'a> {
    values: &'a Values,
    payload: &'a mut Vec<u8>,
    tries_left: u32,
}

impl Reading<'_> {
    fn follow<'a>(&mut self, mut steps: &[Step], mut text: &'a [u8]) -> Option<&'a [u8]> {
        while let [step, later @ ..] = steps {
            let rest = match step.hole {
                Hole::Number(number) => {
                    let (bits, rest) = self.values.read(number, text)?;
                    self.payload[step.offset..][..8].copy_from_slice(&bits.to_le_bytes());
                    rest
                }
                Hole::Word => {
                    let (word, rest) = split_word(text);
                    self.put_text(step, word);
                    rest
                }
                _ => return self.follow_text(step, later, text),
            };
            (steps, text) = (later, strip(rest, &step.then)?);
        }
        matches!(text, [] | [b' ' | b',' | b'\t', ..]).then(|| text.trim_ascii())
    }

    /// Takes the shortest text after which the later steps all fit.
    fn follow_text<'a>(&mut self, step: &Step, later: &[Step], text: &'a [u8]) -> Option<&'a [u8]> {
        let Some(&first) = step.then.first() else {
            self.put_text(step, text);
            return Some(&[]);
        };
        let used = self.payload.len();
        for len in (0..text.len()).filter(|&len| text[len] == first) {
            let Some(rest) = strip(&text[len..], &step.then) else { continue };
            self.tries_left = self.tries_left.checked_sub(1)?;
            if let Some(rest) = self.follow(later, rest) {
                self.put_text(step, &text[..len]);
                return Some(rest);
            }
            self.payload.truncate(used);
        }
        None
    }

    fn put_text(&mut self, step: &Step, text: &[u8]) {
        match step.hole {
            Hole::Comm => {
                self.payload[step.offset..][..COMM_BYTES].copy_from_slice(&comm(text).0);
            }
            Hole::Skipped => {}
            _ => put_span(self.payload, step.offset, text),
        }
    }
}

/// `trace-cmd report -R` shows a name that is not plain ASCII as `ARRAY[c3, a9, 00, ...]`.
fn comm(text: &[u8]) -> Comm {
    let list = text.strip_prefix(b"ARRAY[").filter(|_| text.len() > COMM_BYTES);
    let Some(list) = list else { return Comm::new(text) };
    let bytes = list.split(|&byte| byte == b' ').map_while(|item| Some(hexadecimal(item)?.0 as u8));
    Comm::new(&Vec::from_iter(bytes.take_while(|&byte| byte != 0)))
}

/// Adds `bytes` to the payload, and points the [`Place::Span`] at `offset` to them.
pub fn put_span(payload: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    let span = payload.len() as u64 | (bytes.len() as u64) << 32;
    payload[offset..][..8].copy_from_slice(&span.to_le_bytes());
    payload.extend_from_slice(bytes);
}

/// Strips a prefix. The prefixes are a few bytes long, so this loop is faster than a call to musl's
/// `memcmp`.
#[inline(always)]
fn strip<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.iter().zip(prefix).all(|(a, b)| a == b).then_some(rest)
}
