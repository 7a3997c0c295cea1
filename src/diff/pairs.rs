//! Matches the rows of two lists.

use std::collections::BTreeMap;

/// Returns each key that either side has, with its row before and its row after.
pub fn pair_up<K: Ord, Row>(
    sides: [impl IntoIterator<Item = (K, Row)>; 2],
) -> BTreeMap<K, [Option<Row>; 2]> {
    let mut pairs = BTreeMap::<K, [Option<Row>; 2]>::new();
    for (side, rows) in sides.into_iter().enumerate() {
        rows.into_iter().for_each(|(key, row)| pairs.entry(key).or_default()[side] = Some(row));
    }
    pairs
}
