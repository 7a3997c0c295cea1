//! A bounded table of the names that someone else chose for slices or counters.

use std::ops::Index;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::event::text::lossy;

/// Past either limit, new names are stored with their numbers replaced by `#`. Past twice the
/// limit, all new names share one row. The few names that figures depend on are stored up to three
/// times the limit.
const MAX_NAMES: usize = 16_384;
const MAX_NAME_BYTES: usize = 2 << 20;
const OTHERS: &[u8] = b"(other names)";

/// A name's place in its table. Places count from 0, and a name keeps its own until it is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NameId(pub u32);

/// Who writes a name: a driver's group of events, or `user`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceId(usize);

#[derive(Clone)]
pub struct Name {
    pub source: Arc<str>,
    pub text: Arc<str>,
    /// The text with `#` for what looks like a frame number.
    pub folded: Arc<str>,
    /// The first name from the same source that has the same `folded` text.
    pub family: NameId,
}

#[derive(Clone, Default)]
struct Source {
    name: Arc<str>,
    ids: FxHashMap<Arc<[u8]>, NameId>,
    /// By folded text.
    families: FxHashMap<Arc<str>, NameId>,
}

/// Given a name that a full table has no room for, returns the name to store in its place if some
/// figure depends on that.
pub type StandIn = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// Copies share their memory until one of them is changed.
#[derive(Clone, Default)]
pub struct Names {
    names: Arc<Vec<Name>>,
    sources: Arc<Vec<Source>>,
    bytes: usize,
    /// The places of the names that have been removed.
    free: Vec<NameId>,
    /// Whether the table has been full, so that some names may share a row.
    pub has_overflowed: bool,
    pub stand_in: Option<StandIn>,
}

impl Names {
    pub fn count(&self) -> usize {
        self.names.len() - self.free.len()
    }

    /// By place. A free place has an empty text.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|name| &*name.text)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Name> {
        self.names.iter()
    }

    pub fn source(&mut self, name: &str) -> SourceId {
        let known = self.sources.iter().position(|source| &*source.name == name);
        SourceId(known.unwrap_or_else(|| {
            Arc::make_mut(&mut self.sources)
                .push(Source { name: name.into(), ..Source::default() });
            self.sources.len() - 1
        }))
    }

    pub fn id(&mut self, source: SourceId, name: &[u8]) -> NameId {
        self.id_or_kept(source, name, |_| None)
    }

    /// Returns the name's id, and adds the name if it is new. If the table is full, `kept_form`
    /// returns the part of the name that must still be stored, if any.
    pub fn id_or_kept(
        &mut self,
        source: SourceId,
        name: &[u8],
        kept_form: fn(&[u8]) -> Option<&[u8]>,
    ) -> NameId {
        if let Some(id) = self.find(source, name) {
            return id;
        }
        let times_full = (self.count() / MAX_NAMES).max(self.bytes / MAX_NAME_BYTES);
        if times_full == 0 {
            return self.add(source, name);
        }
        self.has_overflowed = true;
        if let Some(kept) = kept_form(name)
            && let Some(id) =
                self.find(source, kept).or_else(|| (times_full < 3).then(|| self.add(source, kept)))
        {
            return id;
        }
        let folded = fold(name);
        let stand_in_for = |name: &[u8]| self.stand_in.as_ref()?(&lossy(name));
        if let Some(text) = stand_in_for(name)
            && (times_full > 1 || stand_in_for(&folded).as_ref() != Some(&text))
        {
            let text = text.as_bytes();
            return self.find(source, text).unwrap_or_else(|| self.add(source, text));
        }
        if let Some(id) = self.find(source, &folded) {
            return id;
        }
        let shared = if times_full == 1 { &folded } else { OTHERS };
        self.find(source, shared).unwrap_or_else(|| self.add(source, shared))
    }

    /// Like `id`, for a table that has only one source.
    pub fn plain_id(&mut self, name: &[u8]) -> NameId {
        let source = self.source("");
        self.id(source, name)
    }

    /// Like `plain_id`, but never adds the name.
    pub fn find_plain(&self, name: &str) -> Option<NameId> {
        self.sources.first()?.ids.get(name.as_bytes()).copied()
    }

    /// The names of a table with only one writer.
    pub fn plain_ids(&self) -> impl Iterator<Item = NameId> {
        self.sources.iter().flat_map(|source| source.ids.values().copied())
    }

    /// Removes some names from a table that has only one source. Their ids will be reused, so
    /// nothing may refer to them any more.
    pub fn remove_plain(&mut self, is_unwanted: impl Fn(NameId) -> bool) {
        let Some(source) = Arc::make_mut(&mut self.sources).first_mut() else { return };
        for (name, id) in source.ids.extract_if(|_, id| is_unwanted(*id)) {
            self.bytes -= name.len();
            let removed = &mut Arc::make_mut(&mut self.names)[id.0 as usize];
            (removed.text, removed.folded) = Default::default();
            self.free.push(id);
        }
        source.families.retain(|_, id| !is_unwanted(*id));
    }

    fn find(&self, source: SourceId, name: &[u8]) -> Option<NameId> {
        self.sources[source.0].ids.get(name).copied()
    }

    fn add(&mut self, source: SourceId, name: &[u8]) -> NameId {
        let id = self.free.pop().unwrap_or(NameId(self.names.len() as u32));
        let source = &mut Arc::make_mut(&mut self.sources)[source.0];
        source.ids.insert(name.into(), id);
        self.bytes += name.len();
        let text = Arc::<str>::from(lossy(name));
        let folded = lossy(&fold(name));
        let folded = if *text == folded { text.clone() } else { folded.into() };
        let family = *source.families.entry(folded.clone()).or_insert(id);
        let name = Name { source: source.name.clone(), text, folded, family };
        let names = Arc::make_mut(&mut self.names);
        match names.get_mut(id.0 as usize) {
            Some(place) => *place = name,
            None => names.push(name),
        }
        id
    }
}

impl Index<NameId> for Names {
    type Output = Name;

    fn index(&self, id: NameId) -> &Name {
        &self.names[id.0 as usize]
    }
}

/// Replaces each number in the name with `#`. A short number that ends a word, as in `gpu0` or
/// `H264`, is kept.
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
