//! Seeded changes to good inputs.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Overwrites, insertions and deletions, leaning to the bytes that make extreme counts and ids.
pub fn mutated(original: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), 0..13u8, Just(0xff)];
    let edit = (any::<Index>(), vec(byte, 0..5), prop::option::weighted(0.2, 0..5usize));
    vec(edit, 0..5).prop_map(move |edits| {
        let mut bytes = original.clone();
        for (at, new, removed) in edits {
            let start = at.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + removed.unwrap_or(new.len())), new);
        }
        bytes
    })
}
