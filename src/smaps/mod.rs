//! A process's mappings: `/proc/PID/smaps` text, and the categories that mappings fall into.

mod category;
mod group;
mod parse;

use std::sync::Arc;

pub use category::categories;
pub use group::{Group, by_category, by_name};
pub use parse::{check_last_mapping, is_smaps, parse, parse_from_kernel};

/// Memory in kB. A figure that the source doesn't give is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub size: Option<u64>,
    pub rss: Option<u64>,
    pub pss: Option<u64>,
    pub private_clean: Option<u64>,
    pub private_dirty: Option<u64>,
    pub shared_clean: Option<u64>,
    pub shared_dirty: Option<u64>,
    /// With shared pages counted in full, as in RSS.
    pub swap: Option<u64>,
    /// With shared pages divided among their users, as in PSS.
    pub swap_pss: Option<u64>,
    /// Huge pages from hugetlbfs, which the kernel leaves out of RSS and PSS.
    pub hugetlb: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    pub start: Option<u64>,
    /// Empty for anonymous memory.
    pub name: Arc<str>,
    /// Read 4, write 2, execute 1 and shared 128, as in Perfetto.
    pub protection: Option<u32>,
    /// More than one where the source merged mappings.
    pub count: u32,
    pub usage: Usage,
}

impl Usage {
    /// Combines the two figure by figure.
    fn zip(self, other: Self, join: fn(Option<u64>, Option<u64>) -> Option<u64>) -> Self {
        Self {
            size: join(self.size, other.size),
            rss: join(self.rss, other.rss),
            pss: join(self.pss, other.pss),
            private_clean: join(self.private_clean, other.private_clean),
            private_dirty: join(self.private_dirty, other.private_dirty),
            shared_clean: join(self.shared_clean, other.shared_clean),
            shared_dirty: join(self.shared_dirty, other.shared_dirty),
            swap: join(self.swap, other.swap),
            swap_pss: join(self.swap_pss, other.swap_pss),
            hugetlb: join(self.hugetlb, other.hugetlb),
        }
    }

    /// Returns how many of the figures the source has given.
    fn figure_count(&self) -> usize {
        let sizes = [self.size, self.rss, self.pss, self.swap, self.swap_pss, self.hugetlb];
        sizes.iter().chain(&self.parts_of_rss()).flatten().count()
    }

    fn parts_of_rss(&self) -> [Option<u64>; 4] {
        [self.private_clean, self.private_dirty, self.shared_clean, self.shared_dirty]
    }

    pub fn plus(self, other: Self) -> Self {
        self.zip(other, sum)
    }

    /// Returns these figures, with each missing one taken from `older`.
    pub fn or(self, older: Self) -> Self {
        self.zip(older, Option::or)
    }

    /// Returns the figures without any part of RSS that is larger than RSS itself. Such a part must
    /// be wrong, which happens because figures are read at different times, or for different
    /// mappings.
    pub fn consistent(self) -> Self {
        let within_rss =
            |part: Option<u64>| part.filter(|&kb| self.rss.is_none_or(|rss| kb <= rss));
        let shared_fits = within_rss(self.shared()).is_some();
        Self {
            pss: within_rss(self.pss),
            private_clean: within_rss(self.private_clean),
            private_dirty: within_rss(self.private_dirty),
            shared_clean: self.shared_clean.filter(|_| shared_fits),
            shared_dirty: self.shared_dirty.filter(|_| shared_fits),
            ..self
        }
    }

    pub fn has_hugetlb(&self) -> bool {
        self.hugetlb.is_some_and(|kb| kb > 0)
    }

    pub fn total(mappings: &[Mapping]) -> Self {
        mappings.iter().fold(Self::default(), |total, mapping| total.plus(mapping.usage))
    }

    pub fn shared(&self) -> Option<u64> {
        sum(self.shared_clean, self.shared_dirty)
    }

    /// RSS from its four parts, which is how the kernel counts it.
    pub fn resident_parts(&self) -> Option<u64> {
        self.parts_of_rss()
            .into_iter()
            .try_fold(0u64, |total, part| Some(total.saturating_add(part?)))
    }

    /// Returns the memory that a leak makes grow: pages that only this process holds and that the
    /// kernel can't drop.
    pub fn held(&self) -> Option<u64> {
        sum(Some(self.private_dirty?), self.swap)
    }

    /// The best measure of a leak that these figures allow.
    pub fn held_or_resident(&self) -> Option<u64> {
        self.held().or(self.rss)
    }
}

fn sum(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.or(b).map(|_| a.unwrap_or(0).saturating_add(b.unwrap_or(0)))
}
