//! A bounded table of figures, keyed by a source and a name that someone else chose.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::event::text::lossy;

/// Past these, names are kept with their numbers folded; past twice these, they share one row.
pub const MAX_NAMES: usize = 16_384;
const MAX_NAME_BYTES: usize = 2 << 20;
const OTHERS: &[u8] = b"(other names)";

type Ids = FxHashMap<Box<[u8]>, u32>;

#[derive(Clone)]
pub struct Entry<T> {
    pub source: Arc<str>,
    pub name: Arc<str>,
    /// The name with `#` for what looks like a frame number.
    pub folded: Arc<str>,
    pub figures: T,
}

#[derive(Clone, Default)]
pub struct Names<T> {
    pub entries: Vec<Entry<T>>,
    /// Whether some name has had to give up its own row.
    pub overflowed: bool,
    sources: Vec<(Arc<str>, Ids)>,
    bytes: usize,
}

impl<T: Default> Names<T> {
    pub fn source(&mut self, name: &str) -> usize {
        self.sources.iter().position(|source| &*source.0 == name).unwrap_or_else(|| {
            self.sources.push((name.into(), FxHashMap::default()));
            self.sources.len() - 1
        })
    }

    pub fn id(&mut self, source: usize, name: &[u8]) -> usize {
        let fill = (self.entries.len() / MAX_NAMES).max(self.bytes / MAX_NAME_BYTES);
        if let Some(id) = self.find_or_add(source, name, fill < 1) {
            return id;
        }
        self.overflowed = true;
        let folded = self.find_or_add(source, &fold(name), fill < 2);
        folded.or_else(|| self.find_or_add(source, OTHERS, true)).unwrap_or(0)
    }

    fn find_or_add(&mut self, source: usize, name: &[u8], has_room: bool) -> Option<usize> {
        let (source, ids) = &mut self.sources[source];
        if let Some(&id) = ids.get(name) {
            return Some(id as usize);
        }
        has_room.then(|| ids.insert(name.into(), self.entries.len() as u32))?;
        self.bytes += name.len();
        let (text, folded) = (Arc::<str>::from(lossy(name)), lossy(&fold(name)));
        let folded = if *text == folded { text.clone() } else { folded.into() };
        self.entries.push(Entry {
            source: source.clone(),
            name: text,
            folded,
            figures: T::default(),
        });
        Some(self.entries.len() - 1)
    }
}

/// A short number that ends a word, as in `gpu0` or `H264`, is part of the name.
fn fold(name: &[u8]) -> Vec<u8> {
    let mut folded = Vec::<u8>::with_capacity(name.len());
    for run in name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let in_word =
            folded.last().is_some_and(u8::is_ascii_alphabetic) && !folded.ends_with(b"rame");
        let is_number = run[0].is_ascii_digit() && (!in_word || run.len() > 3);
        folded.extend_from_slice(if is_number { b"#" } else { run });
    }
    folded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frame_numbers_fold_and_other_digits_stay() {
        let folded = ["doFrame 7", "Frame12", "gpu0 job_99", "vsync123456"]
            .map(|name| lossy(&fold(name.as_bytes())));
        assert_eq!(folded, ["doFrame #", "Frame#", "gpu0 job_#", "vsync#"]);
    }
}
