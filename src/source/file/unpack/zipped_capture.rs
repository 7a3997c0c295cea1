//! A capture folder in a zip archive.

use anyhow::Result;

use super::budget::{Budget, Extent};
use super::zip::Zip;
use crate::source::file::capture::{self, Folder};
use crate::source::file::{Bytes, Saved};

/// An archive with more capture folders than this is refused anyway, for holding several sources.
const MAX_FOLDERS: usize = 32;

/// What the names in each capture folder start with.
pub fn folders<'a>(zip: &'a Zip) -> Vec<&'a str> {
    let folders = zip.names().filter_map(|name| name.strip_suffix("events/header_page"));
    let has_pages = |folder: &&str| {
        let mut names = zip.names().filter_map(|name| name.strip_prefix(*folder));
        names.any(|name| name.starts_with("per_cpu/") && name.ends_with("/trace_pipe_raw"))
    };
    folders.take(MAX_FOLDERS).filter(has_pages).collect()
}

pub fn open(zip: &Zip, folder: &str, budget: &mut Budget) -> Result<Saved> {
    let saved = capture::read(&mut Zipped { zip, folder, budget, size: 0 });
    // Errors in optional files are ignored, so the budget is checked again in case such a file
    // exceeded it.
    budget.check()?;
    saved
}

struct Zipped<'a, 'b> {
    zip: &'a Zip<'a>,
    folder: &'a str,
    budget: &'a mut Budget<'b>,
    size: usize,
}

impl Zipped<'_, '_> {
    /// For each name that begins with `start` and ends with `end`, returns the part between the
    /// two.
    fn between(&self, start: &str, end: &str) -> Vec<&str> {
        let names = self.zip.names().filter_map(|name| name.strip_prefix(self.folder));
        names.filter_map(|name| name.strip_prefix(start)?.strip_suffix(end)).collect()
    }

    fn expand(&mut self, name: &str) -> Result<Bytes> {
        self.budget.check()?;
        self.zip.expand(&format!("{}{name}", self.folder), Extent::All, self.budget)
    }
}

impl Folder for Zipped<'_, '_> {
    fn text(&mut self, name: &str) -> Result<Vec<u8>> {
        let bytes = self.expand(name)?;
        Ok(bytes[..bytes.len().min(capture::MAX_TEXT_FILE_BYTES as usize)].to_vec())
    }

    fn events(&self) -> Vec<String> {
        self.between("events/", "/format").into_iter().map(String::from).collect()
    }

    fn cpu_folders(&self) -> Vec<String> {
        self.between("per_cpu/", "/trace_pipe_raw").into_iter().map(String::from).collect()
    }

    fn pages(&mut self, name: &str) -> Result<Option<Bytes>> {
        let bytes = self.expand(name)?;
        self.size = self.size.saturating_add(bytes.len());
        Ok(Some(bytes))
    }

    fn size(&self) -> usize {
        self.size
    }
}
