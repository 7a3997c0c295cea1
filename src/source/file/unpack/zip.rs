//! A zip archive's members.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, ZipArchive, ZipArchiveEntryWayfinder, ZipSliceArchive};

use super::budget::{Budget, Extent, Packed};
use crate::event::text::lossy;
use crate::source::file::Bytes;

/// An Android bug report has a few thousand, and a copy of tracefs about 20,000.
const MAX_MEMBERS: usize = 100_000;
const DAMAGED: &str = "it is a zip archive that is cut off or damaged; copy it again";

pub fn is_zip(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"PK\x05\x06")
}

#[derive(Clone, Copy)]
struct Member {
    place: ZipArchiveEntryWayfinder,
    method: CompressionMethod,
    is_encrypted: bool,
}

pub struct Zip<'a> {
    archive: ZipSliceArchive<&'a [u8]>,
    members: BTreeMap<String, Member>,
}

impl<'a> Zip<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        // The directory is found from the end, which padding may have moved far from it.
        let locator = ZipArchive::with_max_search_space(bytes.len() as u64);
        let archive = locator.locate_in_slice(bytes).ok().context(DAMAGED)?;
        let mut members = BTreeMap::new();
        for (index, entry) in archive.entries().enumerate() {
            ensure!(
                index < MAX_MEMBERS,
                "it has more than {MAX_MEMBERS} files; unzip the trace first"
            );
            let entry = entry.ok().context(DAMAGED)?;
            let member = Member {
                place: entry.wayfinder(),
                method: entry.compression_method(),
                is_encrypted: entry.flags().is_encrypted(),
            };
            if !entry.is_dir() {
                members.insert(lossy(entry.file_path().as_bytes()), member);
            }
        }
        Ok(Self { archive, members })
    }

    /// In order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(String::as_str)
    }

    pub fn expand(&self, name: &str, extent: Extent, budget: &mut Budget) -> Result<Bytes> {
        let member = self.members.get(name).context("there is no such file")?;
        ensure!(!member.is_encrypted, "it is encrypted; unpack it with `unzip` first");
        let entry = self.archive.get_entry(member.place).ok().context(DAMAGED)?;
        let packed = Packed::new(entry.data());
        let decoder: Box<dyn Read> = match member.method {
            CompressionMethod::STORE => Box::new(&packed),
            CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(&packed)),
            other => bail!("it is compressed by method {other}; unpack it with `7z x` first"),
        };
        let expanded = budget.expand(&packed, &mut entry.verifying_reader(decoder), extent)?;
        ensure!(!expanded.is_cut_off, DAMAGED);
        Ok(expanded.bytes)
    }
}
