//! Durations in buckets, sixteen to each doubling, so a percentile is within 3.2%.

use super::window::Merge;

const SUB_BITS: u32 = 4;
const SUB_BUCKETS: usize = 1 << SUB_BITS;

/// Holds only the range of buckets in use, because there is a histogram for each CPU and tick.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    first: usize,
    counts: Vec<u64>,
    pub max_ns: u64,
}

#[inline(always)]
fn bucket(ns: u64) -> usize {
    let shift = (ns | SUB_BUCKETS as u64).ilog2() - SUB_BITS;
    (ns >> shift) as usize + shift as usize * SUB_BUCKETS
}

/// A bucket's least value, and its width.
fn bounds(bucket: usize) -> (u64, u64) {
    let shift = (bucket / SUB_BUCKETS).saturating_sub(1);
    (((bucket - shift * SUB_BUCKETS) as u64) << shift, 1 << shift)
}

impl Histogram {
    #[inline(always)]
    pub fn add(&mut self, ns: u64) {
        self.max_ns = self.max_ns.max(ns);
        match self.counts.get_mut(bucket(ns).wrapping_sub(self.first)) {
            Some(count) => *count += 1,
            None => *self.reach(bucket(ns)) += 1,
        }
    }

    #[cold]
    fn reach(&mut self, bucket: usize) -> &mut u64 {
        let doubling = bucket / SUB_BUCKETS * SUB_BUCKETS;
        if self.counts.is_empty() {
            self.first = doubling;
        }
        self.counts.splice(..0, std::iter::repeat_n(0, self.first.saturating_sub(doubling)));
        self.first = self.first.min(doubling);
        self.counts.resize(self.counts.len().max(doubling + SUB_BUCKETS - self.first), 0);
        &mut self.counts[bucket - self.first]
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The least value that `percent` of all values do not exceed.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let count = self.count();
        let (rank, mut seen) = ((count * percent).div_ceil(100).max(1), 0);
        let index = self.counts.iter().position(|count| {
            seen += count;
            seen >= rank
        })?;
        let (least, width) = bounds(self.first + index);
        Some(if rank == count { self.max_ns } else { self.max_ns.min(least + width / 2) })
    }

    /// The count in each doubling, with the least value of that doubling.
    pub fn doublings(&self) -> impl Iterator<Item = (u64, u64)> {
        let starts = (self.first..).step_by(SUB_BUCKETS).map(|bucket| bounds(bucket).0);
        self.counts
            .chunks(SUB_BUCKETS)
            .zip(starts)
            .map(|(counts, least)| (least, counts.iter().sum()))
    }
}

impl Merge for Histogram {
    fn merge(&mut self, later: &Self) {
        if later.counts.is_empty() {
            return;
        }
        for edge in [later.first, later.first + later.counts.len() - 1] {
            if !(self.first..self.first + self.counts.len()).contains(&edge) {
                self.reach(edge);
            }
        }
        let counts = &mut self.counts[later.first - self.first..];
        counts.iter_mut().zip(&later.counts).for_each(|(count, more)| *count += more);
        self.max_ns = self.max_ns.max(later.max_ns);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_close_to_those_of_a_sorted_list() {
        let spread = |n: u64| n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (n % 64);
        let mut values: Vec<_> = (0..5000).map(spread).chain([0, u64::MAX]).collect();
        let mut halves = [Histogram::default(), Histogram::default()];
        values.iter().for_each(|&ns| halves[usize::from(ns % 3 == 0 && ns > 999)].add(ns));
        let [low, mut all] = halves;
        all.merge(&low);
        values.sort_unstable();
        for percent in 1..=100 {
            let exact = values[(values.len() * percent).div_ceil(100) - 1];
            let error = all.percentile(percent as u64).unwrap().abs_diff(exact);
            assert!(error as f64 <= exact as f64 * 0.032, "p{percent}");
        }
        assert_eq!(Histogram::default().percentile(50), None);
    }
}
