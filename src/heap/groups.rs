//! Many lists of numbers in two flat arrays.

use std::ops::Range;

#[derive(Debug)]
pub struct Groups {
    /// Where each key's list starts, and then where the last ends.
    starts: Vec<u32>,
    values: Vec<u32>,
}

impl Groups {
    /// Groups `(key, value)` pairs, whose keys are below `keys`, keeping their order.
    pub fn new(keys: usize, pairs: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        // Each key is counted at index `key + 2`. After the prefix sum, the entry at `key + 1` is
        // the write cursor of that key's list. When the list is full, that entry has become the
        // start of the next list.
        let mut starts = vec![0u32; keys + 2];
        pairs.clone().for_each(|(key, _)| starts[key as usize + 2] += 1);
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut values = vec![0; total as usize];
        pairs.for_each(|(key, value)| {
            let cursor = &mut starts[key as usize + 1];
            values[*cursor as usize] = value;
            *cursor += 1;
        });
        starts.pop();
        Self { starts, values }
    }

    /// Sorts each list by descending weight. Values of equal weight are in ascending order.
    pub fn sort_each(&mut self, weight: impl Fn(u32) -> u64) {
        // The key is one integer, because that is compared without a branch and a pair is not.
        let sort_key = |&value: &u32| u128::from(!weight(value)) << 32 | u128::from(value);
        let mut keyed = Vec::new();
        for ends in self.starts.windows(2).filter(|ends| ends[1] - ends[0] > 1) {
            let values = &mut self.values[ends[0] as usize..ends[1] as usize];
            keyed.extend(values.iter().map(sort_key));
            keyed.sort_unstable();
            values.iter_mut().zip(keyed.drain(..)).for_each(|(value, key)| *value = key as u32);
        }
    }

    pub fn get(&self, key: u32) -> &[u32] {
        self.of_all(key..key + 1)
    }

    /// The lists of these keys, one after another.
    pub fn of_all(&self, keys: Range<u32>) -> &[u32] {
        let [start, end] = [keys.start, keys.end].map(|key| self.starts[key as usize] as usize);
        &self.values[start..end]
    }
}
