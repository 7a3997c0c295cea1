//! What a recording needs so that Perfetto reads the events of a text trace rightly.

use super::proto::system_info::Utsname;
use super::proto::{SystemInfo, TracePacket};
use super::switch_states::SWITCH_FORMAT;
use crate::ftrace::Schema;

/// The field that holds the part of an event's text that gave no other fields.
pub const UNREAD_TEXT: &str = "text";
/// The group of a driver's marker, since the text does not say whose it is.
pub const SOME_DRIVER: &str = "driver";
/// The letters of a switch's state in a text are turned into the bits of Linux 4.14 and later. Perfetto
/// takes the bits for Linux 4.4's unless it is given a later release, and text has none.
pub const STAND_IN_RELEASE: &str = "4.14.0 (for thread states only; the true release is unknown)";

/// The event, as `group/name`, whose message may carry this one. Empty if none may.
pub fn message_name(schema: &Schema) -> String {
    match &schema.fields[..] {
        // Perfetto would take each field that it lacks for 0.
        [field] if field.name == UNREAD_TEXT => String::new(),
        // Every driver's is shown alike.
        _ if schema.group == SOME_DRIVER => "mali/tracing_mark_write".into(),
        _ => schema.full_name(),
    }
}

/// What must come before the events with this `print fmt`.
pub fn release_for(print_fmt: &str) -> Option<TracePacket> {
    (print_fmt == *SWITCH_FORMAT).then(|| {
        let (sysname, release) = (Some("Linux".into()), Some(STAND_IN_RELEASE.into()));
        let utsname = Some(Utsname { sysname, release, machine: None });
        let system_info = Some(SystemInfo { utsname, ..SystemInfo::default() });
        TracePacket { system_info, ..TracePacket::default() }
    })
}
