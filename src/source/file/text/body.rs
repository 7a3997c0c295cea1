//! Tells which event a line holds, from what follows its time.

use memchr::memmem;

use crate::ftrace::format::MAX_NAME_BYTES;

const MARKER: &[u8] = b"tracing_mark_write";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body<'a> {
    /// What a program wrote to `trace_marker`. In the kernel's text it may be a driver's event.
    Marker(&'a [u8]),
    /// Its frames are on the lines that follow.
    KernelStack,
    SystemCall {
        name: &'a [u8],
        is_entry: bool,
        text: &'a [u8],
    },
    Named {
        name: &'a [u8],
        text: &'a [u8],
    },
}

impl<'a> Body<'a> {
    /// trace-cmd, unlike the kernel, gives every event's own name.
    #[inline]
    pub fn parse(body: &'a [u8], is_report: bool) -> Option<Self> {
        let len = body.iter().take(MAX_NAME_BYTES).take_while(|&&byte| is_in_name(byte)).count();
        let (name, rest) = body.split_at(len);
        let (Some(text), 1..) = (rest.strip_prefix(b":"), len) else {
            return Self::without_colon(body, name, rest);
        };
        let text = text.trim_ascii_start();
        // For a marker, the kernel prints the function that wrote it, with any suffix that the
        // compiler added.
        let is_writer = name.starts_with(MARKER) || name == b"0" || name.starts_with(b"0x");
        Some(match name {
            _ if is_writer && !(is_report && is_drivers_event(text)) => Self::Marker(text),
            // Perfetto's name for `systrace/0`.
            b"zero" if text.starts_with(b"flag=") => Self::Named { name: b"0", text },
            b"print" => Self::Marker(without_writer(text)),
            b"kernel_stack"
                if text.is_empty() || text.starts_with(b"<stack") || text.starts_with(b"=>") =>
            {
                Self::KernelStack
            }
            _ => Self::Named { name, text },
        })
    }

    #[cold]
    fn without_colon(body: &'a [u8], name: &'a [u8], rest: &'a [u8]) -> Option<Self> {
        if let Some(name) = name.strip_prefix(b"sys_")
            && (rest.starts_with(b"(") || rest.starts_with(b" -> "))
        {
            return Some(Self::SystemCall { name, is_entry: rest[0] == b'(', text: body });
        }
        match body {
            b"<stack trace>" => Some(Self::KernelStack),
            b"<user stack trace>" => Some(Self::Named { name: b"user_stack", text: body }),
            _ if !name.is_empty() && memmem::find(rest, b" <-").is_some() => {
                Some(Self::Named { name: b"function", text: body })
            }
            _ => None,
        }
    }
}

#[inline(always)]
fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$' | b'+' | b'/' | b'-')
}

/// Whether the text has a driver's four fields, or its raw ones.
fn is_drivers_event(text: &[u8]) -> bool {
    match text {
        [b'B' | b'E' | b'C' | b'I', b'|', rest @ ..] => {
            memchr::memchr_iter(b'|', rest).count() >= 2
        }
        _ => {
            [&b"type="[..], b"trace_type=", b"pid=", b"flag="].iter().any(|it| text.starts_with(it))
        }
    }
}

/// trace-cmd prints `WRITER: TEXT`, or with `-R`, `ip=WRITER buf=TEXT`.
fn without_writer(text: &[u8]) -> &[u8] {
    if text.starts_with(b"ip=")
        && let Some(at) = memmem::find(text, b" buf=")
    {
        return &text[at + b" buf=".len()..];
    }
    let rest = &text[text.iter().take_while(|&&byte| is_in_name(byte)).count()..];
    rest.strip_prefix(b": ").unwrap_or(text)
}

/// Whether a marker has the form of a driver's begin or end, which always has a value of 0.
pub fn has_driver_form(marker: &[u8]) -> bool {
    let [b'B' | b'E', b'|', pid_and_name @ .., b'|', b'0'] = marker else { return false };
    pid_and_name.contains(&b'|')
}

/// systrace adds such a line, which no kernel wrote, to give the viewer its clock.
pub fn is_made_up(ts: u64, body: &[u8]) -> bool {
    ts == 0 && memmem::find(body, b"trace_event_clock_sync").is_some()
}
