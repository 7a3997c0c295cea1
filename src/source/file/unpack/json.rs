//! Chrome's JSON trace format, as `systrace --json` writes it. The kernel's text is one string in it.

use std::fmt;

use anyhow::{Context, Result, anyhow};
use memchr::memmem;
use serde::de::{self, IgnoredAny, Visitor};
use serde::{Deserialize, Deserializer};

use crate::source::file::format::START_BYTES;
use crate::source::file::spool::Spool;
use crate::source::file::{Bytes, guess};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    system_trace_events: Option<KernelText>,
    /// These are only counted, which takes no memory.
    #[serde(default)]
    trace_events: Vec<IgnoredAny>,
}

struct KernelText(Result<Bytes>);

pub fn is_chrome_trace(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(START_BYTES as usize)];
    let has_key = |key: &str| memmem::find(start, key.as_bytes()).is_some();
    guess::is_json(start) && (has_key(r#""traceEvents""#) || has_key(r#""systemTraceEvents""#))
}

/// Returns the kernel's text, and a warning if the file holds other events too.
pub fn kernel_text(file: &[u8]) -> Result<(Bytes, Option<String>)> {
    let from_brace = &file[memchr::memchr2(b'{', b'[', file).unwrap_or(0)..];
    let document = Document::deserialize(&mut serde_json::Deserializer::from_slice(from_brace));
    let Document { system_trace_events, trace_events } = document.map_err(|cause| {
        anyhow!("it is JSON that cannot be read as a trace ({cause}); copy it again")
    })?;
    let KernelText(text) = system_trace_events.context(
        "it is JSON; tracetop reads only the kernel's text in `systemTraceEvents`, and this has \
         none, so open it in Perfetto",
    )?;
    let count = trace_events.len();
    let warning = (count > 0).then(|| {
        format!(
            "{count} of its `traceEvents` were not read; open the trace in Perfetto to see them"
        )
    });
    Ok((text?, warning))
}

/// The string is read as bytes, because the kernel's text need not be UTF-8.
impl<'de> Deserialize<'de> for KernelText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(KernelTextVisitor)
    }
}

struct KernelTextVisitor;

impl Visitor<'_> for KernelTextVisitor {
    type Value = KernelText;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the kernel's text")
    }

    fn visit_bytes<E: de::Error>(self, text: &[u8]) -> Result<KernelText, E> {
        let mut spool = Spool::default();
        Ok(KernelText(spool.add(text).and_then(|()| spool.finish())))
    }
}
