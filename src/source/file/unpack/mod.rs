//! Takes a source out of whatever it was packed in.

mod atrace;
mod budget;
mod choice;
mod gzip;
mod json;
mod utf16;
mod zip;
mod zipped_capture;

use anyhow::{Context, Result, ensure};
use flate2::read::ZlibDecoder;

use self::budget::{Budget, Expanded, Extent, Packed};
use self::choice::Choice;
use self::zip::Zip;
use super::format::Format;
use super::{Bytes, Saved};
use crate::event::Progress;
use crate::event::text::printable;

/// A bug report's `atrace -z` output, zipped again to be sent and then gzipped by a server, has
/// four layers.
const MAX_LAYERS: usize = 4;

#[derive(Clone, Copy)]
enum Wrapper {
    Gzip,
    Zip,
    Atrace,
    Utf16,
    Json,
}

impl Wrapper {
    fn of(start: &[u8]) -> Option<Self> {
        if gzip::is_gzip(start) {
            Some(Self::Gzip)
        } else if zip::is_zip(start) {
            Some(Self::Zip)
        } else if utf16::is_utf16(start) {
            Some(Self::Utf16)
        } else if json::is_chrome_trace(start) {
            Some(Self::Json)
        } else {
            atrace::Stream::find(start).map(|_| Self::Atrace)
        }
    }
}

/// Whether what starts like this may be a source, or hold one.
pub fn is_worth_reading(start: &[u8]) -> bool {
    Wrapper::of(start).is_some() || Format::of(start).is_some()
}

pub enum Inside {
    File(Bytes),
    /// A capture folder, which is opened while its archive is at hand.
    Opened(Saved),
}

pub struct Unpacked {
    pub inside: Inside,
    /// The wrappers that the source was in, outermost first. Error messages name them.
    pub places: Vec<String>,
    pub is_cut_off: bool,
    /// Warnings about any other contents of the wrappers, which were not read.
    pub warnings: Vec<String>,
}

impl Unpacked {
    fn bare(inside: Inside) -> Self {
        Self { inside, places: Vec::new(), is_cut_off: false, warnings: Vec::new() }
    }
}

pub fn unpack(bytes: Bytes, progress: &Progress) -> Result<Unpacked> {
    let mut budget = Budget::new(bytes.len(), progress);
    unpack_layers(bytes, 0, &mut budget)
}

/// `depth` layers have been taken off already.
fn unpack_layers(bytes: Bytes, depth: usize, budget: &mut Budget) -> Result<Unpacked> {
    let Some(wrapper) = Wrapper::of(&bytes) else {
        return Ok(Unpacked::bare(Inside::File(bytes)));
    };
    ensure!(depth < MAX_LAYERS, "it is packed more than {MAX_LAYERS} times over; unpack it first");
    let whole = |bytes| Expanded { bytes, is_cut_off: false };
    let mut warning = None;
    let (place, expanded) = match wrapper {
        Wrapper::Gzip => {
            let packed = Packed::new(&bytes);
            let mut members = gzip::Members::new(&packed);
            let expanded = budget.expand(&packed, &mut members, Extent::Source)?;
            warning = members.warning();
            ("inside the gzip".to_owned(), expanded)
        }
        Wrapper::Atrace => {
            let stream = atrace::Stream::find(&bytes).map(|it| it.repaired()).unwrap_or_default();
            let packed = Packed::new(&stream);
            let expanded =
                budget.expand(&packed, &mut ZlibDecoder::new(&packed), Extent::Source)?;
            ("after `TRACE:`".to_owned(), expanded)
        }
        Wrapper::Utf16 => {
            let text = utf16::to_utf8(&bytes)?;
            // A conversion to UTF-16 corrupts binary data, so only the text formats can be intact.
            let is_intact = match Wrapper::of(&text) {
                Some(inner) => matches!(inner, Wrapper::Json),
                None => matches!(Format::of(&text), Some(Format::Text(_) | Format::Smaps)),
            };
            ensure!(
                is_intact,
                "it seems to be UTF-16 text, as PowerShell's `>` writes; save it on the device and \
                 fetch it with `adb pull`"
            );
            ("as UTF-16".to_owned(), whole(text))
        }
        Wrapper::Json => {
            let text;
            (text, warning) = json::kernel_text(&bytes)?;
            ("in the JSON's `systemTraceEvents`".to_owned(), whole(text))
        }
        Wrapper::Zip => {
            let zip = Zip::new(&bytes)?;
            let (name, unpacked) = match choice::choose(&zip, depth, budget)? {
                Choice::Capture(folder) => {
                    (folder, zipped_capture::open(&zip, folder, budget).map(opened))
                }
                Choice::File(name) => (name, unpack_member(&zip, name, depth, budget)),
                Choice::Unpacked(name, unpacked) => (name, Ok(unpacked)),
            };
            return within(
                format!("in {}", printable(if name.is_empty() { "the zip" } else { name })),
                unpacked,
            );
        }
    };
    let is_lost = expanded.is_cut_off && !is_worth_reading(&expanded.bytes);
    ensure!(!is_lost, "its compressed data is cut off; copy it again");
    let mut unpacked = within(place, unpack_layers(expanded.bytes, depth + 1, budget))?;
    unpacked.is_cut_off |= expanded.is_cut_off;
    unpacked.warnings.extend(warning);
    Ok(unpacked)
}

fn unpack_member(zip: &Zip, name: &str, depth: usize, budget: &mut Budget) -> Result<Unpacked> {
    unpack_layers(zip.expand(name, Extent::Source, budget)?, depth + 1, budget)
}

fn opened(saved: Saved) -> Unpacked {
    Unpacked::bare(Inside::Opened(saved))
}

fn within(place: String, unpacked: Result<Unpacked>) -> Result<Unpacked> {
    let mut unpacked = unpacked.with_context(|| place.clone())?;
    unpacked.places.insert(0, place);
    Ok(unpacked)
}
