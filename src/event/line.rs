//! An event as text: its fields as `name=value`, or what its `print fmt` makes of them.

use std::cell::OnceCell;
use std::io::Write;
use std::ops::Index;
use std::sync::Arc;

use super::text::{lossy, printable, push_int, push_list, push_printable};
use crate::ftrace::print_fmt::TaskStates;
use crate::ftrace::render::{Budget, Template};
use crate::ftrace::{Field, Kind, Schema, Value};

/// The `LineFormat` of each schema.
#[derive(Default)]
pub struct LineFormats {
    formats: Vec<LineFormat>,
    budget: Budget,
}

impl LineFormats {
    /// Takes in the schemas that are new.
    pub fn update(&mut self, schemas: &[Arc<Schema>]) {
        for schema in schemas.iter().skip(self.formats.len()) {
            let mut format = LineFormat::new(schema);
            if !self.budget.admits(schema) {
                format.template = OnceCell::from(None);
            }
            self.formats.push(format);
        }
    }
}

impl Index<u16> for LineFormats {
    type Output = LineFormat;

    fn index(&self, schema: u16) -> &LineFormat {
        &self.formats[usize::from(schema)]
    }
}

/// What is the same for every event of one schema.
pub struct LineFormat {
    /// `group/name`.
    pub name: String,
    /// The text ` name=` for each field, with its leading space.
    labels: Vec<Box<[u8]>>,
    /// Which field is `prev_state`, and what it means.
    states: Option<(usize, TaskStates)>,
    /// Compiled when it is first needed.
    template: OnceCell<Option<Template>>,
}

impl LineFormat {
    fn new(schema: &Schema) -> Self {
        let label = |field: &Field| format!(" {}=", printable(&field.name)).into_bytes().into();
        let state =
            schema.fields.iter().position(|field| field.name == "prev_state" && field.is_int());
        Self {
            name: printable(&schema.full_name()).into(),
            labels: schema.fields.iter().map(label).collect(),
            states: state.map(|index| (index, TaskStates::new(&schema.print_fmt))),
            template: OnceCell::new(),
        }
    }

    /// Adds the rendered text, which may hold any bytes, or the fields if it cannot be rendered.
    pub fn push_text(&self, out: &mut Vec<u8>, schema: &Schema, payload: &[u8]) {
        let template = self.template.get_or_init(|| Template::compile(schema));
        if !template.as_ref().is_some_and(|template| template.render(schema, payload, out)) {
            let start = out.len();
            self.push_fields(out, schema, payload);
            // The first field needs no space before it.
            out.drain(start..out.len().min(start + 1));
        }
    }

    /// Adds the same text on one line, as valid UTF-8 with no control characters.
    pub fn push_text_line(&self, out: &mut Vec<u8>, schema: &Schema, payload: &[u8]) {
        let start = out.len();
        self.push_text(out, schema, payload);
        if !out[start..].iter().all(|byte| (b' '..=b'~').contains(byte)) {
            // Formats lay out stacks and columns with tabs.
            let text = lossy(&out.split_off(start)).replace("\n\t", " ").replace('\t', " ");
            out.extend_from_slice(printable(text.trim_start_matches(' ')).as_bytes());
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
                    Value::Texts(texts) => {
                        out.push(b'{');
                        for (index, text) in texts.iter().enumerate() {
                            out.extend_from_slice(if index > 0 { b",\"" } else { b"\"" });
                            push_printable(out, text);
                            out.push(b'"');
                        }
                        out.push(b'}');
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
