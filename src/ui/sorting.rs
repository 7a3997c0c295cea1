//! Puts the rows of a table in order. Equal rows keep theirs.

use crate::columns::SortKey;

/// A packed key holds the row's index in this many low bits, and the number to sort by in the other
/// bits.
const PLACE_BITS: u32 = 32;

/// Returns the indices of the keys, in the order in which their rows are shown.
pub fn order_of(keys: &[SortKey], is_ascending: bool) -> Vec<u32> {
    order_of_numbers(keys, is_ascending).unwrap_or_else(|| order_of_any(keys, is_ascending))
}

fn order_of_any(keys: &[SortKey], is_ascending: bool) -> Vec<u32> {
    let mut places = Vec::from_iter(0..keys.len() as u32);
    places.sort_by(|&one, &other| {
        let order = keys[one as usize].cmp(&keys[other as usize]);
        if is_ascending { order } else { order.reverse() }
    });
    places
}

/// A fast path that sorts plain integers, which compare without a branch. Returns `None` if a key
/// is text or is too large to pack.
fn order_of_numbers(keys: &[SortKey], is_ascending: bool) -> Option<Vec<u32>> {
    const LIMIT: i128 = i128::MAX >> PLACE_BITS;
    let mut packed = Vec::with_capacity(keys.len());
    for (place, key) in (0..).zip(keys) {
        let number = match *key {
            SortKey::Missing => -LIMIT,
            SortKey::Number(number) if -LIMIT < number && number < LIMIT => number,
            _ => return None,
        };
        let height = if is_ascending { LIMIT + number } else { LIMIT - number };
        packed.push((height as u128) << PLACE_BITS | place);
    }
    packed.sort_unstable();
    Some(packed.into_iter().map(|key| key as u32).collect())
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn numbers_are_ordered_as_any_keys_are(
            numbers in vec(proptest::option::of(prop_oneof![-3..3i128, -(1i128 << 94)..1 << 94]), 0..50),
            is_ascending: bool,
        ) {
            let keys = numbers.into_iter().map(|it| it.map_or(SortKey::Missing, SortKey::Number));
            let keys = Vec::from_iter(keys);
            let general = order_of_any(&keys, is_ascending);
            prop_assert_eq!(order_of_numbers(&keys, is_ascending), Some(general));
        }
    }

    #[test]
    fn keys_that_cannot_be_packed_are_ordered_too() {
        let huge = [i128::MAX, i128::MIN, 0].map(SortKey::Number);
        assert_eq!(order_of(&huge, true), [1, 2, 0]);
        let names = ["a", "b", "a"].map(|name| SortKey::Text(name.into()));
        assert_eq!(order_of(&names, false), [1, 0, 2]);
    }
}
