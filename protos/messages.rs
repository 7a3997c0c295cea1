//! Reads the table of events and their messages out of `ftrace_events.proto`. Shared by the build
//! script and the `add-event` tool.

use protox::prost_reflect::{DescriptorPool, Kind};

pub struct Message {
    /// `group/name`.
    pub event: String,
    pub number: u32,
    pub entry_name: String,
    pub type_name: String,
    pub fields: Vec<MessageField>,
}

pub struct MessageField {
    pub name: String,
    pub number: u32,
    pub text: bool,
    pub signed: bool,
}

pub fn read(source: &str) -> Result<Vec<Message>, Box<dyn std::error::Error>> {
    let file = protox::file::File::from_source("ftrace_events.proto", source)?;
    let file = file.file_descriptor_proto();
    let locations = &file.source_code_info.as_ref().ok_or("no comments")?.location;
    let mut pool = DescriptorPool::new();
    pool.add_file_descriptor_proto(file.clone())?;
    let events = pool.get_message_by_name("tracetop.FtraceEvent").ok_or("no FtraceEvent")?;

    let mut messages = Vec::new();
    for entry in events.fields() {
        let Kind::Message(message) = entry.kind() else { continue };
        let location = locations.iter().find(|location| location.path == entry.path());
        let event = location.map(|l| l.leading_comments().trim()).filter(|e| e.contains('/'));
        let fields = message.fields().map(|field| MessageField {
            name: field.name().to_owned(),
            number: field.number(),
            text: field.kind() == Kind::String,
            signed: matches!(field.kind(), Kind::Int32 | Kind::Int64),
        });
        messages.push(Message {
            event: event.ok_or(format!("{} has no `// group/name`", entry.name()))?.to_owned(),
            number: entry.number(),
            entry_name: entry.name().to_owned(),
            type_name: message.name().to_owned(),
            fields: fields.collect(),
        });
    }
    Ok(messages)
}
