//! The keys, why a figure may be missing, and the source's messages.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::keys::BINDINGS;
use super::scene::Scene;
use super::theme::{PLAIN, STRONG, WARM};
use super::widgets::panel;
use super::widgets::text::{Pen, take_top, wrap};

/// How far it can be scrolled.
pub const MOST_LINES: usize = 40;
const KEY_WIDTH: usize = 38;

const EXPLANATIONS: [&str; 5] = [
    "A dash is a figure that this source doesn't give; `tracetop doctor` says how to get it. PSS of \
     others' processes needs root, IPC needs hardware counters, and mm_event has no percentiles.",
    "wait: from waking or preemption until running. mem: cycles stalled on memory.",
    "stall: time in faults, reclaim or compaction, counted once. Faults are timed only while the \
     Stalls view is open, or with --faults. Its sources are mm_event (mm), tracepoints (tp), \
     kprobes (kp) and /proc (/p).",
    "growth: of private dirty memory and swap, or of RSS where those can't be read.",
    "On the timeline ▃ ▅ █ are stalls over 4, 16 and 100 ms, and x is lost events.",
];

pub fn draw(buffer: &mut Buffer, area: Rect, scene: &Scene, scrolled: usize) {
    let mut inner = panel::frame(buffer, area, "Help", "↑↓ scroll, esc closes", true);
    let room = usize::from(inner.width);
    let rows = BINDINGS.len().div_ceil((room / KEY_WIDTH).clamp(1, 3));
    let mut lines = Vec::new();
    for row in 0..rows {
        let bindings = BINDINGS.iter().skip(row).step_by(rows);
        let parts = bindings.flat_map(|it| {
            [
                (format!("{:>7}  ", it.label), STRONG),
                (format!("{:1$}", it.long, KEY_WIDTH - 9), PLAIN),
            ]
        });
        lines.push(parts.collect());
    }
    lines.push(Vec::new());
    let notices = scene.snapshot.notices.iter().rev().map(|notice| (&*notice.1, WARM));
    for (text, style) in notices.chain(EXPLANATIONS.map(|text| (text, PLAIN))) {
        lines.extend(wrap(text, room).into_iter().map(|line| vec![(line, style)]));
    }
    for line in lines.iter().skip(scrolled.min(lines.len().saturating_sub(inner.height.into()))) {
        let mut pen = Pen::new(buffer, take_top(&mut inner, 1));
        for (text, style) in line {
            pen.put(text, *style);
        }
    }
}
