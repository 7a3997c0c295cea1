//! A profile as folded text, or in pprof's format.

use std::collections::BTreeMap;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use rustc_hash::FxHashMap;

use crate::event::UserFrame;
use crate::event::text::printable;
use crate::why::{Cause, Profile, ThreadName};

#[allow(clippy::all, reason = "generated")]
mod pprof {
    include!(concat!(env!("OUT_DIR"), "/pprof.rs"));
}

/// Returns the names of a thread's process and of the thread, with ids for any that the trace lacks.
pub fn names_of(thread: &ThreadName) -> [String; 2] {
    let or_id = |name: &str, id: i32| if name.is_empty() { id.to_string() } else { name.into() };
    [or_id(&thread.process, thread.pid), or_id(&thread.thread, thread.id.tid)]
}

/// Writes a line for each stack and cause: `process;thread;outermost;…;innermost;[cause] NANOSECONDS`.
/// Threads of one name share their lines. A semicolon within a name becomes a colon.
pub fn write_folded(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let mut lines = BTreeMap::<String, u64>::new();
    for thread in &profile.threads {
        let names = names_of(&thread.thread);
        for row in &thread.rows {
            let functions =
                row.stack.iter().flat_map(|it| it.0.iter().rev()).map(|it| &*it.function);
            let functions = functions.chain(row.stack.is_none().then_some(Profile::NO_STACK));
            let mut line = String::new();
            for name in names.iter().map(String::as_str).chain(functions) {
                line += &printable(name).replace(';', ":");
                line.push(';');
            }
            let ns = lines.entry(format!("{line}[{}]", row.cause.name())).or_default();
            *ns = ns.saturating_add(row.ns);
        }
    }
    lines.iter().try_for_each(|(line, ns)| writeln!(out, "{line} {ns}"))
}

#[derive(Default)]
struct Builder {
    message: pprof::Profile,
    strings: FxHashMap<String, i64>,
    locations: FxHashMap<UserFrame, u64>,
    mappings: FxHashMap<i64, u64>,
}

impl Builder {
    /// pprof prints names to a terminal as they are.
    fn string(&mut self, text: &str) -> i64 {
        *self.strings.entry(printable(text).into()).or_insert_with_key(|text| {
            self.message.string_table.push(text.clone());
            self.message.string_table.len() as i64 - 1
        })
    }

    fn location(&mut self, frame: &UserFrame) -> u64 {
        if let Some(&id) = self.locations.get(frame) {
            return id;
        }
        let (name, filename) = (self.string(&frame.function), self.string(&frame.file));
        let pprof::Profile { mapping, function, location, .. } = &mut self.message;
        let mapping_id = *self.mappings.entry(filename).or_insert_with(|| {
            mapping.push(pprof::Mapping {
                id: mapping.len() as u64 + 1,
                filename,
                has_functions: true,
            });
            mapping.len() as u64
        });
        let id = location.len() as u64 + 1;
        function.push(pprof::Function { id, name });
        location.push(pprof::Location {
            id,
            mapping_id,
            line: vec![pprof::Line { function_id: id }],
        });
        self.locations.insert(frame.clone(), id);
        id
    }
}

/// Each sample has three times: all of it, the part spent running, and the part that was lost. Its process,
/// thread and cause are labels.
pub fn write_pprof(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let mut builder = Builder::default();
    builder.string("");
    let unit = builder.string("nanoseconds");
    let kinds =
        ["wall", "cpu", "lost"].map(|name| pprof::ValueType { r#type: builder.string(name), unit });
    let no_stack = [UserFrame::new(Profile::NO_STACK, "".into())];
    let signed = |ns: u64| i64::try_from(ns).unwrap_or(i64::MAX);
    for thread in &profile.threads {
        let [process, name] = names_of(&thread.thread);
        for row in &thread.rows {
            let frames = row.stack.as_ref().map_or(&no_stack[..], |stack| &stack.0);
            let location_id = frames.iter().map(|frame| builder.location(frame)).collect();
            let counts = [true, row.cause == Cause::Running, row.cause.is_lost()];
            let value = counts.map(|counts| if counts { signed(row.ns) } else { 0 }).into();
            let labels = [("process", &*process), ("thread", &name), ("cause", row.cause.name())];
            let label = labels.map(|(key, text)| pprof::Label {
                key: builder.string(key),
                str: builder.string(text),
            });
            builder.message.sample.push(pprof::Sample { location_id, value, label: label.into() });
        }
    }
    let message = pprof::Profile {
        default_sample_type: kinds[0].r#type,
        sample_type: kinds.into(),
        duration_nanos: signed(profile.range.end - profile.range.start),
        ..builder.message
    };
    let mut encoder = GzEncoder::new(out, Compression::default());
    encoder.write_all(&message.encode_to_vec())?;
    encoder.finish().map(drop)
}
