//! What a recording needs so that Perfetto reads the events of a text trace rightly.

use super::proto::system_info::Utsname;
use super::proto::{SystemInfo, TracePacket};
use super::switch_states::SWITCH_FORMAT;
use crate::ftrace::Schema;

/// The field that holds the part of an event's text that could not be parsed into other fields.
pub const UNREAD_TEXT: &str = "text";
/// The group that is given to a driver's marker, because the text does not say which driver wrote
/// it.
pub const SOME_DRIVER: &str = "driver";
/// The letters of a switch's state in a text are turned into the bits of Linux 4.14 and later. Perfetto
/// takes the bits for Linux 4.4's unless it is given a later release, and text has none.
pub const STAND_IN_RELEASE: &str = "4.14.0 (for thread states only; the true release is unknown)";

/// The `group/name` of the event whose Perfetto message can carry this schema's events. Empty if no
/// message can.
pub fn message_name(schema: &Schema) -> String {
    match &schema.fields[..] {
        // Perfetto would read each missing field as 0.
        [field] if field.name == UNREAD_TEXT => String::new(),
        // Perfetto shows the markers of every driver in the same way.
        _ if schema.group == SOME_DRIVER => "mali/tracing_mark_write".into(),
        _ => schema.full_name(),
    }
}

/// The packet with a kernel release that must come before events with this `print fmt`, if they
/// need one.
pub fn release_for(print_fmt: &str) -> Option<TracePacket> {
    (print_fmt == *SWITCH_FORMAT).then(|| {
        let (sysname, release) = (Some("Linux".into()), Some(STAND_IN_RELEASE.into()));
        let utsname = Some(Utsname { sysname, release, machine: None });
        let system_info = Some(SystemInfo { utsname, ..SystemInfo::default() });
        TracePacket { system_info, ..TracePacket::default() }
    })
}
