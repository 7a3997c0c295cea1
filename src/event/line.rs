//! An event's fields as `name=value` text.

use std::io::Write;

use super::text::{printable, push_int, push_list, push_printable};
use crate::ftrace::print_fmt::TaskStates;
use crate::ftrace::{Field, Kind, Schema, Value};

/// What is the same for every event of one schema.
pub struct LineFormat {
    /// `group/name`.
    pub name: String,
    /// By field, each with the space before it.
    labels: Vec<Box<[u8]>>,
    /// Which field is `prev_state`, and what it means.
    states: Option<(usize, TaskStates)>,
}

impl LineFormat {
    pub fn new(schema: &Schema) -> Self {
        let label = |field: &Field| format!(" {}=", printable(&field.name)).into_bytes().into();
        let state =
            schema.fields.iter().position(|field| field.name == "prev_state" && field.is_int());
        Self {
            name: printable(&schema.full_name()).into(),
            labels: schema.fields.iter().map(label).collect(),
            states: state.map(|index| (index, TaskStates::new(&schema.print_fmt))),
        }
    }

    /// Adds valid UTF-8 with no control characters.
    #[inline]
    pub fn push_fields(&self, out: &mut Vec<u8>, schema: &Schema, payload: &[u8]) {
        for (index, (field, label)) in schema.fields.iter().zip(&self.labels).enumerate() {
            out.extend_from_slice(label);
            if !field.is_int() {
                match schema.value(field, payload) {
                    Value::Text(text) => {
                        push_printable(out, text.strip_suffix(b"\n").unwrap_or(&text))
                    }
                    list => push_list(out, &list, *b"{}"),
                }
                continue;
            }
            let bits = field.bits(payload);
            match (&self.states, field.kind) {
                (Some((at, states)), _) if *at == index => states.write(bits as u32, out),
                (_, Kind::Address) => drop(write!(out, "{bits:#x}")),
                (_, Kind::Char) if bits < 128 && (bits as u8).is_ascii_alphabetic() => {
                    out.push(bits as u8)
                }
                _ if field.signed => push_int(out, bits as i64),
                _ => push_int(out, bits),
            }
        }
    }
}
