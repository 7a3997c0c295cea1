//! Lets a wait that lacks some evidence borrow it from similar waits, where those leave little doubt.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// At least this share of the similar waits must have the same meaning.
const LEAST_AGREEMENT: f64 = 0.9;

/// Each item is one wait: what makes waits similar, what its evidence means, and that evidence. For each kind
/// of wait that was seen `least_count` times and nearly always meant the same, this returns the first such evidence.
pub fn agreed_examples<Kind: Eq + Hash, Meaning: Eq + Hash, Example>(
    waits: impl Iterator<Item = (Kind, Meaning, Example)>,
    least_count: u64,
) -> FxHashMap<Kind, Example> {
    let mut counts = FxHashMap::<Kind, FxHashMap<Meaning, (u64, Example)>>::default();
    for (kind, meaning, example) in waits {
        counts.entry(kind).or_default().entry(meaning).or_insert((0, example)).0 += 1;
    }
    let agreed = |(kind, meanings): (Kind, FxHashMap<Meaning, (u64, Example)>)| {
        let all: u64 = meanings.values().map(|(count, _)| count).sum();
        let (_, example) = meanings
            .into_values()
            .find(|(count, _)| *count as f64 >= all as f64 * LEAST_AGREEMENT)?;
        (all >= least_count).then_some((kind, example))
    };
    counts.into_iter().filter_map(agreed).collect()
}
