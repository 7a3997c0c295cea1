//! A bar that shows how a thread's or a process's time was split among the states.
//!
//! ```text
//! ████░░▒─────╳╳
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::text::LineWriter;
use crate::model::StateTimes;
use crate::ui::theme::{COOL, FAINT, HOT, PLAIN, WARM};

struct Segment {
    symbol: &'static str,
    name: &'static str,
    style: Style,
    /// Whether the segment gets a cell however short its time is.
    is_always_shown: bool,
}

const SEGMENTS: [Segment; 5] = [
    Segment { symbol: "█", name: "running", style: COOL, is_always_shown: true },
    Segment { symbol: "░", name: "runnable", style: WARM, is_always_shown: true },
    Segment { symbol: "▒", name: "blocked", style: HOT, is_always_shown: true },
    Segment { symbol: "─", name: "asleep", style: FAINT, is_always_shown: false },
    Segment { symbol: "╳", name: "not seen", style: FAINT, is_always_shown: false },
];

pub fn draw(buffer: &mut Buffer, area: Rect, times: &StateTimes) {
    // In reverse video, the shades would swap their meanings.
    buffer.set_style(area, PLAIN.not_reversed());
    let mut line = LineWriter::new(buffer, area);
    for (segment, cells) in SEGMENTS.iter().zip(cell_counts(times, area.width.into())) {
        for _ in 0..cells {
            line.symbol(segment.symbol, segment.style);
        }
    }
}

pub fn draw_legend(buffer: &mut Buffer, area: Rect) {
    let mut line = LineWriter::new(buffer, area);
    for segment in &SEGMENTS {
        line.skip(2).symbol(segment.symbol, segment.style);
        line.skip(1).write(segment.name, FAINT);
    }
}

/// How many cells each of the segments gets.
fn cell_counts(times: &StateTimes, width: usize) -> [usize; 5] {
    let asleep_ns = times.sleeping_ns.saturating_add(times.stopped_ns);
    let lengths =
        [times.running_ns, times.runnable_ns, times.blocked_ns, asleep_ns, times.unknown_ns];
    let total: f64 = lengths.iter().map(|&ns| ns as f64).sum();
    let mut cells = [0; 5];
    if total == 0.0 {
        return cells;
    }
    for (index, segment) in SEGMENTS.iter().enumerate() {
        cells[index] = usize::from(segment.is_always_shown && lengths[index] > 0);
    }
    // Each remaining cell goes to the segment that is furthest short of its fair share.
    let fair_shares = lengths.map(|ns| ns as f64 / total * width as f64);
    for _ in cells.iter().sum::<usize>()..width {
        let shortfall = |index: usize| fair_shares[index] - cells[index] as f64;
        let neediest = (0..cells.len()).max_by(|&a, &b| shortfall(a).total_cmp(&shortfall(b)));
        cells[neediest.unwrap_or(0)] += 1;
    }
    cells
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_follow_the_shares_and_a_short_wait_keeps_one() {
        let none = StateTimes::default();
        let even = StateTimes { running_ns: 30, runnable_ns: 20, unknown_ns: 50, ..none };
        assert_eq!(cell_counts(&even, 10), [3, 2, 0, 0, 5]);
        let brief = StateTimes { blocked_ns: 1, sleeping_ns: u64::MAX, stopped_ns: 5, ..none };
        assert_eq!(cell_counts(&brief, 10), [0, 0, 1, 9, 0]);
        assert_eq!(cell_counts(&none, 10), [0; 5]);
    }
}
