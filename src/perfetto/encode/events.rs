//! One event as one `FtraceEvent`, driven by its layout.

use std::sync::Arc;

use prost::Message;

use crate::event::Record;
use crate::event::sched::SchedLayout;
use crate::event::text::{lossy, push_list};
use crate::ftrace::render::Template;
use crate::ftrace::{Kind, Schema, Value};
use crate::perfetto::number;
use crate::perfetto::proto::{GenericEvent, Layout, generic_event};
use crate::perfetto::wire::{put_bytes, put_head, put_int};

/// How the events of one schema are written.
pub struct Plan {
    pub layout: Layout,
    pub sched: SchedLayout,
    schema: Arc<Schema>,
    too_wide: bool,
    /// The `char` arrays that hold bytes, such as a MAC address. They are written whole, even if
    /// they contain a NUL.
    byte_fields: Vec<usize>,
    /// The offset of `common_flags`, if the flags are written.
    flags_offset: Option<u32>,
}

impl Plan {
    pub fn new(schema: &Arc<Schema>, index: usize) -> Self {
        let layout = Layout::for_schema(schema, index);
        let too_wide = layout.is_too_wide();
        let keeps_flags = number::EVENTS_WITH_FLAGS.contains(&layout.number());
        let flags_offset = schema.flags_offset.filter(|_| keeps_flags);
        let mut byte_fields = Template::compile(schema).map_or(Vec::new(), |it| it.byte_fields());
        byte_fields.retain(|&index| schema.fields[index].kind == Kind::Text);
        Self {
            sched: SchedLayout::bind(schema),
            schema: schema.clone(),
            too_wide,
            byte_fields,
            flags_offset,
            layout,
        }
    }

    #[inline(never)]
    pub fn put(&self, out: &mut Vec<u8>, record: &Record, payload: &[u8], scratch: &mut Vec<u8>) {
        // The fields are encoded before the header, because the header holds their length.
        scratch.clear();
        let number = if self.too_wide {
            self.in_old_form(payload).encode_raw(scratch);
            number::OLD_GENERIC
        } else {
            self.put_fields(scratch, payload);
            self.layout.number()
        };
        let fields = scratch.len();
        put_int(scratch, number::EVENT_TIMESTAMP, record.ts);
        put_int(scratch, number::EVENT_TID, (record.tid as u32).into());
        if let Some(offset) = self.flags_offset
            && let Some(&flags @ 1..) = payload.get(offset as usize)
        {
            put_int(scratch, number::EVENT_OWN_FLAGS, flags.into());
        }
        put_head(scratch, number, fields);
        put_head(out, number::BUNDLE_EVENT, scratch.len());
        out.extend_from_slice(&scratch[fields..]);
        out.extend_from_slice(&scratch[..fields]);
    }

    fn put_fields(&self, out: &mut Vec<u8>, payload: &[u8]) {
        for (index, (field, target)) in
            self.schema.fields.iter().zip(&self.layout.fields).enumerate()
        {
            match self.schema.value(field, payload) {
                Value::Text(_) if self.byte_fields.contains(&index) => {
                    put_bytes(out, target.number(), field.bytes(payload))
                }
                Value::Int(value) => put_int(out, target.number(), value as u64),
                Value::Text(text) => put_bytes(out, target.number(), &text),
                Value::Texts(texts) => put_bytes(out, target.number(), &json_list(&texts)),
                list @ Value::List { .. } => {
                    let text = out.len();
                    push_list(out, &list, *b"{}");
                    let head = out.len();
                    put_head(out, target.number(), head - text);
                    out[text..].rotate_left(head - text);
                }
            }
        }
    }

    fn in_old_form(&self, payload: &[u8]) -> GenericEvent {
        let fields = self.schema.fields.iter().map(|field| {
            let name = Some(field.name.clone().into_bytes());
            let mut named = generic_event::Field { name, ..Default::default() };
            match self.schema.value(field, payload) {
                Value::Int(value) if field.signed => named.int_value = Some(value as i64),
                Value::Int(value) => named.uint_value = Some(value as u64),
                Value::Text(text) => named.str_value = Some(text.into_owned()),
                Value::Texts(texts) => named.str_value = Some(json_list(&texts)),
                list => push_list(named.str_value.insert(Vec::new()), &list, *b"{}"),
            }
            named
        });
        GenericEvent { event_name: Some(self.schema.name.clone().into()), field: fields.collect() }
    }
}

fn json_list(texts: &[&[u8]]) -> Vec<u8> {
    serde_json::Value::from_iter(texts.iter().map(|text| lossy(text))).to_string().into_bytes()
}
