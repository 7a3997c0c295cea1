//! A set of numbers that takes one bit for each. A set of millions fits in the CPU's cache.

pub struct Bits(Vec<u64>);

impl Bits {
    /// Makes an empty set that can hold the numbers below `end`.
    pub fn new(end: u32) -> Self {
        Self(vec![0; end.div_ceil(64) as usize])
    }

    pub fn contains(&self, number: u32) -> bool {
        self.0[number as usize / 64] >> (number % 64) & 1 == 1
    }

    /// Adds the number, and returns whether it was not in the set before.
    pub fn insert(&mut self, number: u32) -> bool {
        let is_new = !self.contains(number);
        self.0[number as usize / 64] |= 1 << (number % 64);
        is_new
    }
}
