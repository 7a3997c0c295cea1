//! Figures by key, in a table that evicts the least recently used half when it is full.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::window::{Merge, Span, Windowed};

#[derive(Clone)]
pub struct Recent<K, V, const MOST: usize> {
    /// Each entry has the value that `uses` had when the entry was last used.
    entries: FxHashMap<K, (u64, Windowed<V>)>,
    uses: u64,
    pub has_dropped: bool,
}

impl<K, V, const MOST: usize> Default for Recent<K, V, MOST> {
    fn default() -> Self {
        Self { entries: FxHashMap::default(), uses: 0, has_dropped: false }
    }
}

impl<K: Eq + Hash, V: Merge, const MOST: usize> Recent<K, V, MOST> {
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn entry(&mut self, key: K) -> &mut Windowed<V> {
        if self.entries.len() == MOST && !self.entries.contains_key(&key) {
            let mut uses = Vec::from_iter(self.entries.values().map(|(last_use, _)| *last_use));
            let median = *uses.select_nth_unstable(MOST / 2).1;
            self.entries.retain(|_, (last_use, _)| *last_use > median);
            self.has_dropped = true;
        }
        self.uses += 1;
        let (last_use, figures) = self.entries.entry(key).or_default();
        *last_use = self.uses;
        figures
    }

    pub fn sums(&self, span: &Span) -> impl Iterator<Item = (&K, V)> {
        self.entries.iter().map(|(key, (_, figures))| (key, figures.sum(span)))
    }
}
