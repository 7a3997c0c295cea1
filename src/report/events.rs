//! One line an event, as text or JSON.

use std::io::{self, Write};

use super::safe_json::push_string;
use crate::event::line::{LineFormat, LineFormats};
use crate::event::text::{push_int, push_list, push_printable};
use crate::event::{Batch, Event, Item, MICROSECOND, NO_TID, Record, Run, SECOND, ThreadNames};
use crate::ftrace::{Comm, Schema, Value};

/// Small enough to stay in the CPU's cache.
const BUFFER_BYTES: usize = 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventStyle {
    /// Each field as `name=value`.
    Fields,
    /// As the event's `print fmt` renders it.
    Pretty,
    Json,
}

/// The JSON that is the same for every event of one schema.
struct JsonKeys {
    before_fields: Vec<u8>,
    before_each_field: Vec<Vec<u8>>,
}

pub struct EventWriter {
    style: EventStyle,
    /// Events before this time are used only to learn the names of threads.
    first_ts: u64,
    formats: LineFormats,
    /// Indexed by schema.
    json_keys: Vec<JsonKeys>,
    names: ThreadNames,
    buffer: Vec<u8>,
    text: Vec<u8>,
}

impl EventWriter {
    pub fn new(style: EventStyle) -> Self {
        Self {
            style,
            first_ts: 0,
            formats: LineFormats::default(),
            json_keys: Vec::new(),
            names: ThreadNames::default(),
            buffer: Vec::new(),
            text: Vec::new(),
        }
    }

    pub fn starting_at(self, first_ts: u64) -> Self {
        Self { first_ts, ..self }
    }

    pub fn write(&mut self, batch: &Batch, out: &mut dyn Write) -> io::Result<()> {
        self.formats.update(&batch.schemas);
        if self.style == EventStyle::Json {
            let new_schemas = batch.schemas.iter().skip(self.json_keys.len());
            self.json_keys.extend(new_schemas.map(|schema| JsonKeys::new(schema)));
        }
        for item in batch.items() {
            match item {
                Item::SideEvent(_, side_event) => self.names.side_event(side_event),
                Item::Events(Run { records, .. }) => {
                    for event in records.iter().map(|record| batch.event(record)) {
                        let comm = self.names.see(event, &batch.schemas);
                        if event.record.ts >= self.first_ts {
                            self.push_line(event, comm);
                        }
                        if self.buffer.len() >= BUFFER_BYTES {
                            out.write_all(self.buffer.drain(..).as_slice())?;
                        }
                    }
                }
            }
        }
        out.write_all(self.buffer.drain(..).as_slice())
    }

    #[inline]
    fn push_line(&mut self, event: Event, comm: Comm) {
        let Event { record, schema, payload } = event;
        let (format, out) = (&self.formats[record.schema], &mut self.buffer);
        if self.style == EventStyle::Json {
            self.text.clear();
            format.push_text(&mut self.text, schema, payload);
            push_json(out, &self.json_keys[usize::from(record.schema)], event, comm, &self.text);
        } else {
            push_head(out, format, record, comm);
            if self.style == EventStyle::Pretty {
                out.push(b' ');
                format.push_text_line(out, schema, payload);
            } else {
                format.push_fields(out, schema, payload);
            }
        }
        out.push(b'\n');
    }
}

impl JsonKeys {
    fn new(schema: &Schema) -> Self {
        let quoted = |before: &str, text: &str, after: &str| {
            let mut out = Vec::from(before);
            push_string(&mut out, text.as_bytes());
            [out, after.into()].concat()
        };
        let keys = schema
            .fields
            .iter()
            .enumerate()
            .map(|(n, field)| quoted(if n > 0 { "," } else { "" }, &field.name, ":"));
        Self {
            before_fields: quoted(",\"event\":", &schema.full_name(), ",\"fields\":{"),
            before_each_field: keys.collect(),
        }
    }
}

/// Writes the start of an event's line in the layout of the kernel's text trace, with nanoseconds
/// rounded down.
#[inline]
fn push_head(out: &mut Vec<u8>, format: &LineFormat, record: &Record, comm: Comm) {
    const SPACES: &[u8; 16] = b"                ";
    let name = Some(comm.bytes()).filter(|name| !name.is_empty()).unwrap_or(b"<...>");
    out.extend_from_slice(&SPACES[name.len()..]);
    push_printable(out, name);
    out.push(b'-');
    let start = out.len();
    if record.tid == NO_TID {
        out.push(b'?')
    } else {
        push_int(out, record.tid)
    }
    out.resize(out.len().max(start + 7), b' ');
    out.extend_from_slice(b" [");
    push_padded(out, record.cpu.into(), b"000");
    out.extend_from_slice(b"] ");
    push_padded(out, record.ts / SECOND, b"     ");
    out.push(b'.');
    push_padded(out, record.ts % SECOND / MICROSECOND, b"000000");
    out.extend_from_slice(b": ");
    out.extend_from_slice(format.name.as_bytes());
    out.push(b':');
}

#[inline]
fn push_padded(out: &mut Vec<u8>, value: u64, padding: &[u8]) {
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(value).as_bytes();
    out.extend_from_slice(padding.get(digits.len()..).unwrap_or_default());
    out.extend_from_slice(digits);
}

fn push_json(
    out: &mut Vec<u8>,
    keys: &JsonKeys,
    Event { record, schema, payload }: Event,
    comm: Comm,
    text: &[u8],
) {
    out.extend_from_slice(b"{\"ts\":");
    push_int(out, record.ts);
    out.extend_from_slice(b",\"cpu\":");
    push_int(out, record.cpu);
    out.extend_from_slice(b",\"tid\":");
    if record.tid == NO_TID {
        out.extend_from_slice(b"null")
    } else {
        push_int(out, record.tid)
    }
    out.extend_from_slice(b",\"comm\":");
    if comm.bytes().is_empty() {
        out.extend_from_slice(b"null")
    } else {
        push_string(out, comm.bytes())
    }
    out.extend_from_slice(&keys.before_fields);
    for (field, key) in schema.fields.iter().zip(&keys.before_each_field) {
        out.extend_from_slice(key);
        match schema.value(field, payload) {
            Value::Int(value) => push_int(out, value),
            Value::Text(text) => push_string(out, &text),
            Value::Texts(texts) => {
                out.push(b'[');
                for (index, text) in texts.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    push_string(out, text);
                }
                out.push(b']');
            }
            list => push_list(out, &list, *b"[]"),
        }
    }
    out.extend_from_slice(b"},\"text\":");
    push_string(out, text);
    out.push(b'}');
}
