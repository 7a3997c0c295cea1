//! Any `FtraceEvent` as a payload: eight bytes for each field, eight for a waking's flags, then the
//! text that the fields point to.
//!
//! One message serves every layout of an event, and the fields that are present tell which it was.
//! So each set of fields gets a schema of its own.

use std::ops::Range;
use std::sync::Arc;

use prost::Message;
use rustc_hash::FxHashMap;

use super::bundle::repeated;
use super::full_event::FullEvent;
use crate::event::text::lossy;
use crate::event::{Batch, Record, Schemas};
use crate::ftrace::format::{MAX_FIELDS, MAX_NAME_BYTES};
use crate::ftrace::{Field, Kind, Place, Schema, Symbol, Symbols};
use crate::perfetto::layout::{UNNAMED_FIELD, group_of};
use crate::perfetto::number;
use crate::perfetto::proto::Layout;
use crate::perfetto::proto::layout::{Field as LayoutField, Kind as LayoutKind};
use crate::perfetto::wire::{self, Malformed, Wire};

const MAX_SCHEMAS: usize = 16_384;
/// The memory limit for schemas and layouts together. Each schema has its own copy of strings that
/// the trace gave only once.
const MAX_SCHEMA_BYTES: usize = 32 << 20;

#[derive(Clone, Default)]
pub struct Events {
    pub schemas: Schemas,
    schema_bytes: usize,
    /// The trace's descriptions of its events, by event number.
    layouts: FxHashMap<u32, Arc<Layout>>,
    /// Shared with every fork and every schema, because the name of an address never changes.
    pub symbols: Arc<Symbols>,
    by_signature: FxHashMap<Vec<u8>, u16>,
    /// These two describe the event that is being decoded.
    signature: Vec<u8>,
    values: Vec<Value>,
    tail: Vec<u8>,
}

/// A field's value, kept so that its event is parsed only once.
#[derive(Clone)]
enum Value {
    Int(u64),
    /// Where the bytes are in the event's message.
    Bytes(Range<usize>),
}

/// A field of either form. The older generic form has names, and all others have numbers.
struct Raw<'a> {
    number: u32,
    name: &'a [u8],
    value: Wire<'a>,
}

impl Events {
    pub fn describe(&mut self, mut layout: Layout) {
        if !layout.symbols.is_empty() {
            for symbol in &layout.symbols {
                let name = symbol.name().into();
                self.symbols.add(Symbol { start: symbol.start(), size: symbol.size(), name });
            }
            return;
        }
        // Perfetto's recorder may describe an event again in every bundle.
        if self.layouts.get(&layout.number()).is_some_and(|old| **old == layout) {
            return;
        }
        self.schema_bytes += layout.encoded_len() + layout.fields.len() * size_of::<LayoutField>();
        if self.is_full() || self.layouts.len() == MAX_SCHEMAS {
            return;
        }
        layout.fields.truncate(MAX_FIELDS);
        if let Some(old) = self.layouts.get(&layout.number()) {
            let unmentioned =
                |field: &&LayoutField| layout.fields.iter().all(|f| f.number != field.number);
            if (&old.group, &old.name) == (&layout.group, &layout.name) {
                let kept = old.fields.iter().filter(unmentioned);
                layout.fields.extend(kept.cloned().collect::<Vec<_>>());
            } else {
                // Recordings that were joined end to end number their events differently.
                self.by_signature.clear();
            }
        }
        layout.fields.truncate(MAX_FIELDS);
        self.layouts.insert(layout.number(), Arc::new(layout));
    }

    fn is_full(&self) -> bool {
        self.schemas.len() >= MAX_SCHEMAS || self.schema_bytes >= MAX_SCHEMA_BYTES
    }

    fn layout(&self, event: u32) -> Arc<Layout> {
        self.layouts.get(&event).cloned().unwrap_or_else(|| Arc::new(Layout::built_in(event)))
    }

    pub fn empty_schema(&self, event: u32) -> Schema {
        empty_schema(&self.layout(event))
    }

    pub fn add_schema(&mut self, mut schema: Schema) -> u16 {
        schema.symbols = self.symbols.clone();
        self.schema_bytes += schema.print_fmt.len() + schema.fields.len() * size_of::<Field>();
        let names = schema.fields.iter_mut().map(|field| &mut field.name);
        for name in names.chain([&mut schema.group, &mut schema.name]) {
            self.schema_bytes += name.len();
            let kept = name.char_indices().find(|(at, c)| at + c.len_utf8() > MAX_NAME_BYTES);
            name.truncate(kept.map_or(name.len(), |(at, _)| at));
        }
        Arc::make_mut(&mut self.schemas).push(Arc::new(schema));
        (self.schemas.len() - 1) as u16
    }

    /// Returns false for an event that exceeds our limits.
    pub fn decode(&mut self, full: &FullEvent, out: &mut Batch) -> Result<bool, Malformed> {
        let &FullEvent { record, flags, number: event, body } = full;
        let Some(schema) = self.schema_for(event, body)? else { return Ok(false) };

        let Schema { fields, flags_offset, .. } = &*self.schemas[usize::from(schema)];
        let slots_len = (fields.len() + usize::from(flags_offset.is_some())) * 8;
        let slots = out.payloads.spare(slots_len);
        if let Some(offset) = *flags_offset {
            slots[offset as usize..].copy_from_slice(&u64::from(flags).to_le_bytes());
        }
        self.tail.clear();
        for (value, field) in self.values.iter().zip(fields) {
            let start = self.tail.len();
            let bits = match value {
                &Value::Int(bits) => bits,
                Value::Bytes(place) => {
                    let text = &body[place.clone()];
                    match field.kind {
                        Kind::List(width) => {
                            let bytes =
                                |item: u64| item.to_le_bytes().into_iter().take(width.into());
                            self.tail.extend(list_items(text).flat_map(bytes))
                        }
                        Kind::TextList => self
                            .tail
                            .extend(text_items(text).iter().flat_map(|it| it.bytes().chain([0]))),
                        _ => self.tail.extend_from_slice(text),
                    }
                    (slots.len() + start) as u64 | ((self.tail.len() - start) as u64) << 32
                }
            };
            slots[field.offset as usize..][..8].copy_from_slice(&bits.to_le_bytes());
        }
        let offset = out.payloads.commit(slots_len);
        out.payloads.push(&self.tail);
        out.records.push(Record {
            offset,
            len: out.payloads.used() as u32 - offset,
            schema,
            ..record
        });
        Ok(true)
    }

    /// Also fills in `values`.
    fn schema_for(&mut self, event: u32, body: &[u8]) -> Result<Option<u16>, Malformed> {
        let old_name = || repeated(body, 1).next().transpose().map(Option::unwrap_or_default);
        let name = if event == number::OLD_GENERIC { old_name()? } else { &[] };
        self.signature.clear();
        self.values.clear();
        wire::put_bytes(&mut self.signature, event, name);
        for (index, raw) in raw_fields(event, body).enumerate() {
            let Raw { number, name, value } = raw?;
            wire::put_varint(
                &mut self.signature,
                u64::from(number) << 1 | u64::from(matches!(value, Wire::Int(_))),
            );
            self.values.push(match value {
                Wire::Int(bits) => Value::Int(bits),
                Wire::Bytes([]) => Value::Bytes(0..0),
                Wire::Bytes(text) => {
                    let start = text.as_ptr().addr() - body.as_ptr().addr();
                    Value::Bytes(start..start + text.len())
                }
            });
            if event == number::OLD_GENERIC {
                wire::put_bytes(&mut self.signature, 1, name);
            }
            if index == MAX_FIELDS {
                return Ok(None);
            }
        }
        if let Some(&known) = self.by_signature.get(&self.signature) {
            return Ok(Some(known));
        }
        if self.is_full() {
            return Ok(None);
        }
        let layout =
            if event == number::OLD_GENERIC { self.layout_named(name) } else { self.layout(event) };
        let mut schema = empty_schema(&layout);
        for (raw, offset) in raw_fields(event, body).zip((0..).step_by(8)) {
            schema.fields.push(field(&raw?, offset, &layout));
        }
        if number::EVENTS_WITH_FLAGS.contains(&event) {
            schema.flags_offset = Some(schema.fields.len() as u32 * 8);
        }
        let added = self.add_schema(schema);
        self.by_signature.insert(self.signature.clone(), added);
        Ok(Some(added))
    }

    fn layout_named(&self, name: &[u8]) -> Arc<Layout> {
        let name = lossy(name);
        let ours =
            self.layouts.values().find(|layout| layout.name() == name && layout.is_too_wide());
        let group = Some(group_of(&name).to_owned());
        ours.cloned()
            .unwrap_or_else(|| Arc::new(Layout { group, name: Some(name), ..Layout::default() }))
    }
}

fn empty_schema(layout: &Layout) -> Schema {
    Schema {
        group: layout.group().to_owned(),
        name: layout.name().to_owned(),
        print_fmt: layout.print_fmt().to_owned(),
        long: layout.long_size.filter(|size| matches!(size, 4 | 8)).map(|size| size as u8),
        ..Schema::default()
    }
}

fn field(raw: &Raw, offset: u32, layout: &Layout) -> Field {
    /// The older generic form's `int_value`.
    const SIGNED_VALUE: u32 = 4;
    let named = !raw.name.is_empty();
    let described = layout.fields.iter().find(|field| match named {
        true => field.name().as_bytes() == raw.name,
        false => field.number() == raw.number,
    });
    let name = match described {
        Some(field) => lossy(&field.name().as_bytes()[..field.name().len().min(MAX_NAME_BYTES)]),
        None if named => lossy(raw.name),
        None => format!("{UNNAMED_FIELD}{}", raw.number),
    };
    // An integer is stored in eight bytes. Only the low bytes are read, so that it keeps its
    // original type.
    let size = described.and_then(|field| field.size).filter(|size| matches!(size, 1 | 2 | 4));
    let size = size.unwrap_or(8);
    let (place, kind) = match (raw.value, described.map(LayoutField::kind)) {
        (Wire::Bytes(_), Some(LayoutKind::List)) => (Place::Span, Kind::List(size as u8)),
        (Wire::Bytes(_), Some(LayoutKind::TextList)) => (Place::Span, Kind::TextList),
        (Wire::Bytes(_), _) => (Place::Span, Kind::Text),
        (_, Some(LayoutKind::Address)) => (Place::Fixed, Kind::Address),
        (_, Some(LayoutKind::Char)) => (Place::Fixed, Kind::Char),
        _ => (Place::Fixed, Kind::Int),
    };
    let signed = described.map_or(named && raw.number == SIGNED_VALUE, LayoutField::signed);
    let size = if place == Place::Span { 8 } else { size };
    Field { name, offset, size, signed, place, kind }
}

fn raw_fields(event: u32, body: &[u8]) -> impl Iterator<Item = Result<Raw<'_>, Malformed>> {
    let mut fields = wire::fields(body);
    std::iter::from_fn(
        #[inline(always)]
        move || loop {
            break Some(match fields.next()? {
                Ok((number, value)) if event != number::OLD_GENERIC => {
                    Ok(Raw { number, name: &[], value })
                }
                Ok((2, Wire::Bytes(named))) => old_form_field(named),
                Ok(_) => continue,
                Err(malformed) => Err(malformed),
            });
        },
    )
}

fn old_form_field(bytes: &[u8]) -> Result<Raw<'_>, Malformed> {
    let mut raw = Raw { number: 0, name: &[], value: Wire::Bytes(&[]) };
    for field in wire::fields(bytes) {
        match field? {
            (1, Wire::Bytes(name)) => raw.name = name,
            (number, value) => (raw.number, raw.value) = (number, value),
        }
    }
    Ok(raw)
}

fn list_items(text: &[u8]) -> impl Iterator<Item = u64> {
    let items = text.split(|byte| b"{,}".contains(byte));
    items.filter_map(|item| Some(str::from_utf8(item).ok()?.parse::<i128>().ok()? as u64))
}

/// Parses a JSON list of strings. Its size is limited because each string takes more memory than
/// its text. A real kernel's list is far below the limit.
fn text_items(json: &[u8]) -> Vec<String> {
    const MAX_JSON_BYTES: usize = 1 << 20;
    serde_json::from_slice(&json[..json.len().min(MAX_JSON_BYTES)]).unwrap_or_default()
}
