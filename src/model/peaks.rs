//! The points of a sparkline. However many ticks share a point, it keeps their highest value.

use std::ops::Range;

const MOST_POINTS: u64 = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Peak {
    pub highest: f64,
    /// The last value, which a counter keeps until it is set again.
    pub last: f64,
}

impl Peak {
    pub fn flat(value: f64) -> Self {
        Self { highest: value, last: value }
    }

    fn then(earlier: Option<Self>, later: Option<Self>) -> Option<Self> {
        let Some((earlier, later)) = earlier.zip(later) else { return later.or(earlier) };
        Some(Self { highest: earlier.highest.max(later.highest), last: later.last })
    }
}

/// Points double in width as more ticks are added.
#[derive(Clone, Debug)]
pub struct Peaks {
    first_tick: u64,
    ticks_a_point: u64,
    pub points: Vec<Option<Peak>>,
}

impl Peaks {
    pub fn over(ticks: Range<u64>) -> Self {
        let mut peaks = Self { first_tick: ticks.start, ticks_a_point: 1, points: Vec::new() };
        peaks.extend_to(ticks.end);
        peaks
    }

    pub fn extend_to(&mut self, end_tick: u64) {
        let ticks = end_tick.saturating_sub(self.first_tick);
        while ticks.div_ceil(self.ticks_a_point) > MOST_POINTS {
            let merge = |pair: &[Option<Peak>]| Peak::then(pair[0], pair[pair.len() - 1]);
            self.points = self.points.chunks(2).map(merge).collect();
            self.ticks_a_point *= 2;
        }
        let count = ticks.div_ceil(self.ticks_a_point) as usize;
        self.points.resize(self.points.len().max(count), None);
    }

    /// Ticks that lie outside it are left out.
    pub fn add(&mut self, ticks: Range<u64>, peak: Peak) {
        let first = ticks.start.saturating_sub(self.first_tick) / self.ticks_a_point;
        let end = ticks.end.saturating_sub(self.first_tick).div_ceil(self.ticks_a_point);
        let count = if ticks.is_empty() { 0 } else { end - first };
        for point in self.points.iter_mut().skip(first as usize).take(count as usize) {
            *point = Peak::then(*point, Some(peak));
        }
    }

    /// Each point that has a value, with its ticks.
    pub fn iter(&self) -> impl Iterator<Item = (Range<u64>, Peak)> {
        (0..).zip(&self.points).filter_map(|(index, point)| {
            let start = self.first_tick + index * self.ticks_a_point;
            Some((start..start + self.ticks_a_point, (*point)?))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spike_keeps_its_height_and_its_place_among_many_ticks() {
        let mut peaks = Peaks::over(0..0);
        for tick in 0..10_000 {
            peaks.extend_to(tick + 1);
            peaks.add(tick..tick + 1, Peak::flat(if tick == 4321 { 9.0 } else { 1.0 }));
        }
        let spikes = Vec::from_iter(peaks.iter().filter(|(_, peak)| peak.highest == 9.0));
        assert!(matches!(&spikes[..], [(ticks, _)] if ticks.contains(&4321)), "{spikes:?}");
        assert!(peaks.points.len() <= MOST_POINTS as usize);
    }
}
