//! Finds the one source among a zip archive's files.

use anyhow::{Result, anyhow, bail};

use super::budget::{Budget, Extent};
use super::zip::Zip;
use super::{Inside, Unpacked, Wrapper, unpack_member, zipped_capture};
use crate::event::text::printable;
use crate::perfetto::decode::{Damage, Packet, next_packet};
use crate::perfetto::number::{DEFLATED, ZSTD};
use crate::source::file::format::Format;
use crate::source::file::guess::RECORD_ON_PHONE;
use crate::source::file::text::{self, Form};

/// Of an archive's sources, an error names this many.
const MAX_NAMED: usize = 20;

pub enum Choice<'a> {
    /// What the names of the folder's files start with.
    Capture(&'a str),
    File(&'a str),
    /// A file that had to be unpacked to tell what it is.
    Unpacked(&'a str, Unpacked),
}

pub fn choose<'a>(zip: &'a Zip, depth: usize, budget: &mut Budget) -> Result<Choice<'a>> {
    let folders = zipped_capture::folders(zip);
    let mut found = Vec::from_iter(folders.iter().map(|&folder| Choice::Capture(folder)));
    let mut first_failure = None;
    for name in zip.names().filter(|name| !folders.iter().any(|folder| name.starts_with(folder))) {
        match examine(zip, name, depth, budget) {
            // With several, only their names are needed.
            Ok(Some(_)) if !found.is_empty() => found.push(Choice::File(name)),
            Ok(choice) => found.extend(choice),
            Err(cause) => {
                let failure = cause.context(format!("in {}", printable(name)));
                if budget.check().is_err() {
                    return Err(failure);
                }
                first_failure.get_or_insert(failure);
            }
        }
    }
    if found.len() > 1 {
        bail!(several(&found));
    }
    let nothing = || {
        if zip.names().any(|name| name == "main_entry.txt" || name.starts_with("bugreport-")) {
            return anyhow!("it is a bug report with no trace in it; {RECORD_ON_PHONE}");
        }
        anyhow!(
            "it is a zip archive with no trace or dump in it; see what it holds with `unzip -l`"
        )
    };
    found.pop().ok_or_else(|| first_failure.unwrap_or_else(nothing))
}

/// `None` if the file is no source.
fn examine<'a>(
    zip: &Zip,
    name: &'a str,
    depth: usize,
    budget: &mut Budget,
) -> Result<Option<Choice<'a>>> {
    let start = zip.expand(name, Extent::Start, budget)?;
    if Wrapper::of(&start).is_none() && Format::of(&start) != Some(Format::Text(Form::Html)) {
        return Ok(is_source(&start).then_some(Choice::File(name)));
    }
    let unpacked = unpack_member(zip, name, depth, budget)?;
    let is_wanted = match &unpacked.inside {
        Inside::File(page) if Format::of(page) == Some(Format::Text(Form::Html)) => {
            text::is_page_with_trace(page)
        }
        Inside::File(bytes) => is_source(bytes),
        Inside::Opened(_) => true,
    };
    Ok(is_wanted.then_some(Choice::Unpacked(name, unpacked)))
}

fn is_source(start: &[u8]) -> bool {
    Format::of(start).is_some_and(|format| format != Format::Perfetto || is_surely_perfetto(start))
}

/// A bug report has many other protobuf files, and some start as a trace does. A trace has nothing
/// but packets, and they name their writer or are compressed.
fn is_surely_perfetto(mut start: &[u8]) -> bool {
    let mut has_sign = false;
    while let Some(packet) = next_packet(&mut start) {
        match packet.map(Packet::new) {
            Ok(Ok(packet)) => {
                let is_compressed = matches!(packet.data, Some((DEFLATED | ZSTD, _)));
                has_sign |= packet.sequence != 0 || packet.extension.is_some() || is_compressed;
            }
            Err(Damage::CutOff) => break,
            _ => return false,
        }
    }
    has_sign
}

fn several(found: &[Choice]) -> String {
    let name = |choice: &Choice| {
        let (Choice::Capture(name) | Choice::File(name) | Choice::Unpacked(name, _)) = choice;
        printable(name).into_owned()
    };
    let mut names = Vec::from_iter(found.iter().take(MAX_NAMED).map(name)).join(", ");
    if found.len() > MAX_NAMED {
        names += " and more";
    }
    format!(
        "it holds {} traces or dumps: {names}; take one out with `unzip FILE NAME`",
        found.len()
    )
}
