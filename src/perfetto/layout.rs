//! Which message carries an event, and which number each of its fields takes there.

use super::from_text::message_name;
use super::listed::{MessageField, listed_events};
use super::number::FIRST_GENERIC;
use super::proto::generic_event_descriptor::{self as descriptor, Descriptor};
use super::proto::layout::{Field as LayoutField, Kind as LayoutKind};
use super::proto::{GenericEventDescriptor, Layout};
use crate::event::sched::{BLOCKED_REASON, BLOCKED_REASON_FORMAT};
use crate::ftrace::{Field, Kind, Schema};

/// `group/name`, event number and fields of every message in `protos/ftrace_events.proto`.
static MESSAGES: &[(&str, u32, &[MessageField])] =
    include!(concat!(env!("OUT_DIR"), "/messages.rs"));

/// Fields that an event's message lacks are numbered from here, where Perfetto ignores them.
pub const FIRST_EXTRA_FIELD: u32 = 2000;
/// Events with no message are numbered from here, so that they don't clash with the numbers that
/// `add-event` assigns.
pub const FIRST_UNLISTED_EVENT: u32 = 100_000;
/// The field numbers that protobuf allows.
const FIELD_NUMBERS: std::ops::Range<u32> = 1..1 << 29;
/// Perfetto rejects a descriptor with more fields than this.
const MAX_DESCRIBED_FIELDS: usize = 31;
/// A field that has no name in the trace is named with this prefix and its number.
pub const UNNAMED_FIELD: &str = "field#";

// Protobuf's numbers for field types.
const INT64: u32 = 3;
const UINT64: u32 = 4;
const INT32: u32 = 5;
const STRING: u32 = 9;

/// Perfetto makes tracks of these groups' events, but only if they come in its own messages.
const GROUPS_WITH_TRACKS: [&str; 5] = ["dmabuf_heap", "ion", "lowmemorykiller", "power", "thermal"];

/// The number in a name such as `field#3`.
fn own_number(name: &str) -> Option<u32> {
    name.strip_prefix(UNNAMED_FIELD)?.parse().ok().filter(|n| FIELD_NUMBERS.contains(n))
}

fn number_among(known: &[MessageField], field: &Field) -> Option<u32> {
    let fits = |it: &&MessageField| it.0 == field.name && it.2 != field.is_int();
    known.iter().find(fits).map(|it| it.1).or(own_number(&field.name))
}

/// The number and fields of the message that a schema's events are written in, if they have one.
fn message_for(schema: &Schema) -> Option<(u32, Vec<MessageField>)> {
    let full_name = message_name(schema);
    if let Some(&(_, number, fields)) = MESSAGES.iter().find(|(event, ..)| *event == full_name) {
        return Some((number, fields.into()));
    }
    // An event that came from Perfetto's recorder is written back in its original message.
    let is_wanted = schema.print_fmt.is_empty() || GROUPS_WITH_TRACKS.contains(&&*schema.group);
    let listed =
        listed_events().find(|it| full_name.split_once('/') == Some((it.group, it.name)))?;
    let fields = listed.fields();
    let has_all = schema.fields.iter().all(|field| number_among(&fields, field).is_some());
    (is_wanted && has_all).then_some((listed.number, fields))
}

impl Layout {
    /// How to write the events of a source's `index`th schema. Fields stay in the schema's order.
    pub fn for_schema(schema: &Schema, index: usize) -> Self {
        let message = message_for(schema);
        let number = message.as_ref().map(|(number, _)| *number);

        let fields = (0..).zip(&schema.fields).map(|(position, field)| {
            let kind = match field.kind {
                Kind::Int => LayoutKind::Int,
                Kind::Address => LayoutKind::Address,
                Kind::Char => LayoutKind::Char,
                Kind::Text | Kind::TextPointer => LayoutKind::Text,
                Kind::List(_) => LayoutKind::List,
                Kind::TextList => LayoutKind::TextList,
            };
            let size = match field.kind {
                Kind::List(width) => Some(width.into()),
                _ => field.is_int().then_some(field.size),
            };
            let number = match &message {
                Some((_, known)) => {
                    number_among(known, field).unwrap_or(FIRST_EXTRA_FIELD + position)
                }
                None => position + 1,
            };
            LayoutField { size, ..LayoutField::new(number, &field.name, kind, field.signed) }
        });
        let mut layout = Self {
            number: Some(number.unwrap_or(FIRST_UNLISTED_EVENT + index as u32)),
            group: Some(schema.group.clone()),
            name: Some(schema.name.clone()),
            fields: fields.collect(),
            print_fmt: Some(schema.print_fmt.clone()),
            long_size: schema.long.map(u32::from),
            symbols: Vec::new(),
        };
        // If this kernel's event has fields that our message for it lacks, that message can't be
        // described to Perfetto. The event then gets new numbers.
        if layout.is_generic() && layout.fields.iter().any(|f| f.number() >= FIRST_EXTRA_FIELD) {
            layout.number = Some(FIRST_UNLISTED_EVENT + index as u32);
            for (field, number) in layout.fields.iter_mut().zip(1..) {
                field.number = Some(number);
            }
        }
        layout
    }

    /// The built-in layout for an event number that the trace itself doesn't describe.
    pub fn built_in(number: u32) -> Self {
        let message = MESSAGES.iter().find(|message| message.1 == number);
        let listed = listed_events().find(|event| event.number == number);
        let known = message.map(|it| it.2.to_vec()).or_else(|| Some(listed?.fields()));
        let fields = known.into_iter().flatten().map(|(name, number, text, signed)| {
            let kind = match name {
                _ if text => LayoutKind::Text,
                "ip" | "caller" => LayoutKind::Address,
                _ => LayoutKind::Int,
            };
            LayoutField::new(number, name, kind, signed)
        });
        let unknown = format!("event_{number}");
        let (group, name) = message
            .and_then(|message| message.0.split_once('/'))
            .or(listed.map(|event| (event.group, event.name)))
            .unwrap_or(("perfetto", &unknown));
        Self {
            number: Some(number),
            group: Some(group.to_owned()),
            name: Some(name.to_owned()),
            fields: fields.collect(),
            print_fmt: (name == BLOCKED_REASON).then(|| BLOCKED_REASON_FORMAT.into()),
            ..Self::default()
        }
    }

    pub fn from_descriptor(described: &GenericEventDescriptor) -> Self {
        let descriptor = described.event_descriptor.clone().unwrap_or_default();
        let fields = descriptor.field.iter().map(|field| {
            let kind = if field.r#type() == STRING { LayoutKind::Text } else { LayoutKind::Int };
            let signed = matches!(field.r#type(), INT64 | INT32);
            LayoutField::new(field.number(), field.name(), kind, signed)
        });
        let group = described.group_name.as_deref().unwrap_or_else(|| group_of(descriptor.name()));
        Self {
            number: described.field_id,
            group: Some(group.to_owned()),
            fields: fields.collect(),
            name: descriptor.name,
            ..Self::default()
        }
    }

    fn is_generic(&self) -> bool {
        self.number() >= FIRST_GENERIC
    }

    /// Whether the event must be written in the older generic form, which spells out every field's
    /// name.
    pub fn is_too_wide(&self) -> bool {
        self.is_generic() && self.fields.iter().any(|f| f.number() as usize > MAX_DESCRIBED_FIELDS)
    }

    /// The descriptor that Perfetto needs in order to read an event for which it has no message.
    pub fn descriptor(&self) -> Option<GenericEventDescriptor> {
        let fields = self.fields.iter().map(|field| descriptor::Field {
            name: field.name.clone(),
            number: field.number,
            r#type: Some(match field.kind() {
                LayoutKind::Text | LayoutKind::List | LayoutKind::TextList => STRING,
                _ if field.signed() => INT64,
                _ => UINT64,
            }),
        });
        (self.is_generic() && !self.is_too_wide()).then(|| GenericEventDescriptor {
            field_id: self.number,
            event_descriptor: Some(Descriptor { name: self.name.clone(), field: fields.collect() }),
            group_name: self.group.clone(),
        })
    }
}

impl LayoutField {
    pub fn new(number: u32, name: &str, kind: LayoutKind, signed: bool) -> Self {
        let name = Some(name.to_owned());
        Self {
            number: Some(number),
            name,
            kind: Some(kind as i32),
            signed: Some(signed),
            size: None,
        }
    }
}

/// The group of an event that a trace names without one: `generic` unless only one group fits.
pub fn group_of(name: &str) -> &'static str {
    let with_messages = MESSAGES.iter().filter_map(|message| message.0.split_once('/'));
    let all = with_messages.chain(listed_events().map(|event| (event.group, event.name)));
    let mut groups = all.filter(|event| event.1 == name).map(|event| event.0);
    groups.next().filter(|first| groups.all(|group| group == *first)).unwrap_or("generic")
}
