//! Makes a record of each event's lines, and a schema for each form of event that is met.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::body::{self, Body};
use super::columns::{self, EventLine, MAX_LINE_BYTES};
use super::known;
use super::pairs::Pairs;
use super::pattern::{HEAD_BYTES, Pattern, put_span};
use super::survey::Dialect;
use super::values::{Values, split_word};
use crate::event::sched::{BLOCKED_REASON, BLOCKED_REASON_FORMAT};
use crate::event::text::lossy;
use crate::event::{Batch, Record, Schemas, SideEvent};
use crate::ftrace::{Field, Kind, Place, Schema};
use crate::perfetto::from_text::UNREAD_TEXT;
use crate::perfetto::switch_states::SWITCH_FORMAT;

/// The most distinct event names. A kernel has about 2,000 tracepoints, and each `trace_printk`
/// looks like another.
const MAX_NAMES: usize = 8192;
/// How many lines a known event may take, as it does when a thread's name holds a line feed.
const MAX_JOINED_LINES: usize = 4;

// The head of a payload.
const FLAGS_AT: usize = 0;
const BUFFER_AT: usize = 1;
const CPU_AT: usize = 2;
/// The span of the text that no pattern has read, of a marker, or of a stack.
const REST_AT: usize = 8;

/// Returns the buffer and the CPU that a record is from. The record's own `cpu` field is 0 until it
/// has been sorted.
pub fn buffer_and_cpu(payload: &[u8]) -> (u8, u16) {
    (payload[BUFFER_AT], u16::from_le_bytes([payload[CPU_AT], payload[CPU_AT + 1]]))
}

/// What is known about the events that have one name.
struct Named {
    group: &'static str,
    name: String,
    patterns: Vec<Pattern>,
    /// Where its forms start in [`Events::forms`]: two for each pattern, as there may be more text
    /// after it or none, and then one for text that fits no pattern.
    first_form: usize,
}

#[derive(Clone)]
pub struct Events {
    dialect: Arc<Dialect>,
    values: Values,
    by_name: Arc<FxHashMap<Box<[u8]>, Arc<Named>>>,
    /// The schema of each form that has been met.
    forms: Vec<Option<u16>>,
    marker_schema: Option<u16>,
    stack_schema: Option<u16>,
    pub schemas: Schemas,
    payload: Vec<u8>,
    /// The warnings for the user that have not been sent yet.
    warnings: Vec<String>,
}

/// An event that is in [`Events::payload`].
struct Read {
    schema: u16,
    /// How many of the lines that follow were part of it.
    more_lines: usize,
}

impl Events {
    pub fn new(dialect: Dialect) -> Self {
        Self {
            values: Values::new(&dialect),
            dialect: Arc::new(dialect),
            by_name: Arc::default(),
            forms: Vec::new(),
            marker_schema: None,
            stack_schema: None,
            schemas: Schemas::default(),
            payload: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// `more` are the lines up to the next event. Returns how many lines could not be read.
    pub fn add(&mut self, event: &EventLine, ts: u64, more: &[&[u8]], out: &mut Batch) -> usize {
        self.payload.clear();
        self.payload.resize(HEAD_BYTES, 0);
        let Some(Read { schema, more_lines }) = self.read(event, more) else {
            return 1 + more.len();
        };
        self.payload[FLAGS_AT] = event.interrupt_flags();
        self.payload[CPU_AT..][..2].copy_from_slice(&(event.cpu as u16).to_le_bytes());
        if let Some(index) = self.dialect.instances.iter().position(|it| **it == *event.instance())
        {
            self.payload[BUFFER_AT] = index as u8 + 1;
        }
        let (offset, len) = (out.payloads.push(&self.payload), self.payload.len() as u32);
        out.records.push(Record { ts, offset, len, tid: event.tid, cpu: 0, schema });
        more.len() - more_lines
    }

    /// Tells whether the file was cut off within this line, which is its last and has no line end.
    ///
    /// The start of an event's text can fit a pattern by chance, as an older kernel's form or the raw
    /// form does. So a form that the trace has not used before must not look like part of another.
    pub fn is_cut_short(&self, event: &EventLine) -> bool {
        let Some(Body::Named { name, text }) = Body::parse(event.body, self.dialect.is_report)
        else {
            return false;
        };
        let mut trial = self.clone();
        let Some(named) = trial.named(name).filter(|named| !named.patterns.is_empty()) else {
            return false;
        };
        trial.payload.resize(HEAD_BYTES, 0);
        let Some(schema) = trial.read_fields(&named, text).map(usize::from) else { return true };
        if schema < self.schemas.len() {
            return false;
        }
        let fields =
            trial.schemas[schema].fields.iter().filter(|it| it.name != UNREAD_TEXT).count();
        let forms = trial.forms[named.first_form..].chunks(2);
        named.patterns.iter().zip(forms).any(|(pattern, schemas)| {
            let is_in_use = schemas.iter().any(Option::is_some);
            (is_in_use && pattern.fields.len() > fields)
                || pattern.lacks_only_its_ending(text, &self.values)
        })
    }

    /// Gives the batch the schemas and warnings that its events have brought.
    pub fn finish(&mut self, out: &mut Batch) {
        out.schemas = self.schemas.clone();
        out.side_events.extend(self.warnings.drain(..).map(|text| (0, SideEvent::Notice(text))));
    }

    pub fn weight(&self) -> usize {
        size_of_val(&self.forms[..]) + self.payload.len()
    }

    fn read(&mut self, event: &EventLine, more: &[&[u8]]) -> Option<Read> {
        match Body::parse(event.body, self.dialect.is_report)? {
            Body::Marker(text)
                if body::has_driver_form(text)
                    && self.dialect.driver_threads.contains(&event.tid) =>
            {
                self.read_named(b"tracing_mark_write", text, &[])
            }
            Body::Marker(text) => Some(self.read_marker(text)),
            Body::KernelStack => Some(self.read_stack(event.body, more)),
            Body::SystemCall { name, is_entry, text } => {
                let start: &[u8] = if is_entry { b"sys_enter_" } else { b"sys_exit_" };
                self.read_named(&[start, name].concat(), text, more)
            }
            Body::Named { name, text } => self.read_named(name, text, more),
        }
    }

    fn read_marker(&mut self, text: &[u8]) -> Read {
        // The kernel ends each marker with a line feed.
        put_span(&mut self.payload, REST_AT, text);
        self.payload.push(b'\n');
        self.payload[REST_AT + 4..][..4].copy_from_slice(&(text.len() as u32 + 1).to_le_bytes());
        let schema = self.marker_schema.unwrap_or_else(|| {
            self.add_schema("ftrace", "print", vec![rest_field("buf", Kind::Text)], "")
        });
        self.marker_schema = Some(schema);
        Read { schema, more_lines: 0 }
    }

    /// trace-cmd may put the first frame on the event's own line.
    fn read_stack(&mut self, body: &[u8], more: &[&[u8]]) -> Read {
        let first = body.strip_prefix(b"kernel_stack:").and_then(frame);
        let later = Vec::from_iter(more.iter().map_while(|line| frame(line)));
        let numbers = first.iter().chain(&later).map(|name| self.values.function(name));
        let list = Vec::from_iter(numbers.flat_map(u64::to_le_bytes));
        put_span(&mut self.payload, REST_AT, &list);
        let schema = self.stack_schema.unwrap_or_else(|| {
            let fields = vec![rest_field("caller", Kind::List(8))];
            self.add_schema("ftrace", "kernel_stack", fields, r#""%ps", REC->caller[0]"#)
        });
        self.stack_schema = Some(schema);
        Read { schema, more_lines: later.len() }
    }

    fn read_named(&mut self, name: &[u8], text: &[u8], more: &[&[u8]]) -> Option<Read> {
        let named = self.named(name)?;
        if let Some(schema) = self.read_fields(&named, text) {
            return Some(Read { schema, more_lines: 0 });
        }
        if named.patterns.is_empty() {
            return Some(self.keep_text(&named, text, more));
        }
        for more_lines in 1..=more.len().min(MAX_JOINED_LINES) {
            if let Some(schema) = self.read_fields(&named, &join(text, &more[..more_lines])) {
                return Some(Read { schema, more_lines });
            }
        }
        // Every kernel prints the scheduler's events alike, so one that fits no pattern is damaged.
        (named.group != "sched").then(|| self.keep_text(&named, text, &[]))
    }

    fn read_fields(&mut self, named: &Named, text: &[u8]) -> Option<u16> {
        let fitting = named.patterns.iter().enumerate().find_map(|(index, pattern)| {
            Some((index, pattern.read(text, &self.values, &mut self.payload)?))
        });
        if let Some((index, [])) = fitting {
            return Some(self.finish_fields(named, index, &[]));
        }
        // What is left over may be fields that are out of their usual order.
        let fields_read = fitting.map_or(0, |(index, _)| named.patterns[index].fields.len());
        let reordered = self.read_in_any_order(named, text, fields_read + 1);
        reordered.or_else(|| fitting.map(|(index, rest)| self.finish_fields(named, index, rest)))
    }

    /// Leaves the payload alone unless it succeeds.
    fn read_in_any_order(
        &mut self,
        named: &Named,
        text: &[u8],
        least_fields: usize,
    ) -> Option<u16> {
        let is_wanted = |(_, it): &(_, &Pattern)| it.is_raw && it.fields.len() >= least_fields;
        let mut patterns = named.patterns.iter().enumerate().filter(is_wanted).peekable();
        patterns.peek()?;
        let (pairs, mut payload) = (Pairs::split(text)?, vec![0; HEAD_BYTES]);
        let (index, others) = patterns.find_map(|(index, pattern)| {
            let [wanted, others] = pairs.arranged(&pattern.fields)?;
            pattern.read(&wanted, &self.values, &mut payload)?.is_empty().then_some((index, others))
        })?;
        self.payload = payload;
        Some(self.finish_fields(named, index, &others))
    }

    /// Completes the payload of an event that fits the pattern with this index. Returns the event's
    /// schema.
    fn finish_fields(&mut self, named: &Named, index: usize, rest: &[u8]) -> u16 {
        put_span(&mut self.payload, REST_AT, rest);
        let pattern = &named.patterns[index];
        let form = named.first_form + 2 * index + usize::from(!rest.is_empty());
        if let Some(schema) = self.forms[form] {
            return schema;
        }
        let mut fields = pattern.fields.clone();
        fields.extend((!rest.is_empty()).then(|| rest_field(UNREAD_TEXT, Kind::Text)));
        let print_fmt = match &*named.name {
            BLOCKED_REASON => BLOCKED_REASON_FORMAT,
            // `trace-cmd report -R` gives the kernel's own bits, which may be the older ones.
            "sched_switch" if self.dialect.has_new_state_bits || !pattern.is_raw => &SWITCH_FORMAT,
            _ => "",
        };
        let schema = self.add_schema(named.group, &named.name, fields, print_fmt);
        self.forms[form] = Some(schema);
        schema
    }

    /// Stores an event's text unparsed. The text continues over the indented lines that follow,
    /// unless those are damaged events.
    fn keep_text(&mut self, named: &Named, text: &[u8], more: &[&[u8]]) -> Read {
        let mut room = MAX_LINE_BYTES;
        let goes_on = |line: &&&[u8]| {
            room = room.saturating_sub(line.len());
            let is_indented = matches!(line, [b' ' | b'\t', ..] | [b'=', b'>', ..]);
            room > 0 && is_indented && !columns::starts_like_an_event(line)
        };
        let more_lines = more.iter().take_while(goes_on).count();
        self.payload.truncate(HEAD_BYTES);
        match more_lines {
            0 => put_span(&mut self.payload, REST_AT, text),
            _ => put_span(&mut self.payload, REST_AT, &join(text, &more[..more_lines])),
        }
        let form = named.first_form + 2 * named.patterns.len();
        let schema = self.forms[form].unwrap_or_else(|| self.add_text_schema(named));
        self.forms[form] = Some(schema);
        Read { schema, more_lines }
    }

    #[cold]
    fn add_text_schema(&mut self, named: &Named) -> u16 {
        let Named { group, name, patterns, .. } = named;
        if !patterns.is_empty() {
            self.warnings.push(format!(
                "some {name} events have text of an unknown form, so their fields were not read; \
                 record them as a Perfetto trace or a trace.dat"
            ));
        }
        let print_fmt = format!(r#""%s", REC->{UNREAD_TEXT}"#);
        self.add_schema(group, name, vec![rest_field(UNREAD_TEXT, Kind::Text)], &print_fmt)
    }

    /// Looks up an event name, and adds it if it is new. Returns `None` once there are too many
    /// names.
    fn named(&mut self, name: &[u8]) -> Option<Arc<Named>> {
        if let Some(named) = self.by_name.get(name) {
            return Some(named.clone());
        }
        if self.by_name.len() == MAX_NAMES {
            return None;
        }
        let (group, patterns) = known::look_up(&lossy(name));
        let first_form = self.forms.len();
        self.forms.resize(first_form + 2 * patterns.len() + 1, None);
        let named = Arc::new(Named { group, name: lossy(name), patterns, first_form });
        Arc::make_mut(&mut self.by_name).insert(name.into(), named.clone());
        Some(named)
    }

    #[cold]
    fn add_schema(&mut self, group: &str, name: &str, fields: Vec<Field>, print_fmt: &str) -> u16 {
        Arc::make_mut(&mut self.schemas).push(Arc::new(Schema {
            group: group.into(),
            name: name.into(),
            fields,
            flags_offset: self.dialect.has_flags.then_some(FLAGS_AT as u32),
            print_fmt: print_fmt.into(),
            symbols: self.values.symbols.clone(),
            ..Schema::default()
        }));
        (self.schemas.len() - 1) as u16
    }
}

fn rest_field(name: &str, kind: Kind) -> Field {
    let offset = REST_AT as u32;
    Field { name: name.into(), offset, size: 8, signed: false, place: Place::Span, kind }
}

/// The function on a line of a stack.
fn frame(line: &[u8]) -> Option<&[u8]> {
    Some(split_word(line.trim_ascii_start().strip_prefix(b"=>")?.trim_ascii_start()).0)
}

fn join(text: &[u8], more: &[&[u8]]) -> Vec<u8> {
    [&[text], more].concat().join(&b'\n')
}
