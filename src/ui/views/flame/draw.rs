//! Draws the tree with callers above their callees. A node's width is its share of the time.

use std::collections::BTreeSet;
use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use rustc_hash::FxHashMap;

use super::tree::{Node, Tree};
use crate::diff::Comparison;
use crate::diff::time_tables;
use crate::ui::theme::{COOL, FAINT, GOOD, HOT, PLAIN, WARM};
use crate::ui::widgets::text::{LineWriter, ending, width};
use crate::why::Cause;

/// A node has the look of a cause that has at least this share of its time.
const LEAST_SHARE: f64 = 0.8;

/// Each has a symbol of its own, so that colour is never the only signal.
const LOOKS: [(&str, &str, Style); 10] = [
    ("running", "█", COOL),
    ("no CPU", "▄", WARM),
    ("lock", "▒", HOT),
    ("answer", "═", HOT),
    ("disk", "░", WARM),
    ("memory", "▪", WARM),
    ("other", "~", PLAIN),
    ("asleep", "▂", PLAIN),
    ("idle", "─", FAINT),
    ("mixed", "·", PLAIN),
];
const MIXED: usize = LOOKS.len() - 1;

const GREW: (&str, &str, Style) = ("more than before", "+", HOT);
const SHRANK: (&str, &str, Style) = ("less", "-", GOOD);

/// By function, how much its share of its threads' time has grown since the baseline.
pub struct Changes<'a>(FxHashMap<&'a str, f64>);

impl<'a> Changes<'a> {
    pub fn new(comparison: &'a Comparison) -> Self {
        let of_functions =
            comparison.changes.iter().rev().filter(|it| it.key.table == time_tables::FUNCTIONS);
        Self(
            of_functions
                .filter_map(|it| Some((it.key.part.as_deref()?, it.difference())))
                .collect(),
        )
    }

    fn of(&self, node: &Node) -> Option<f64> {
        self.0.get(&*node.name).copied()
    }
}

fn look_of(cause: Cause) -> usize {
    match cause {
        Cause::Running => 0,
        Cause::Cpu | Cause::Quota | Cause::Interrupt => 1,
        Cause::Lock => 2,
        Cause::Peer => 3,
        Cause::Disk => 4,
        Cause::Memory | Cause::Gc => 5,
        Cause::Gpu | Cause::Stopped | Cause::Unknown => 6,
        Cause::Sleep => 7,
        Cause::Idle => 8,
    }
}

fn look_of_node(node: &Node) -> usize {
    let main_cause = node.main_cause().filter(|&(_, share)| share >= LEAST_SHARE);
    main_cause.map_or(MIXED, |(cause, _)| look_of(cause))
}

/// A node that is wide enough to be drawn.
pub struct Bar {
    pub node: usize,
    pub depth: usize,
    pub columns: Range<u16>,
}

/// Returns the bars by depth and then from the left. The node that is zoomed to, and those above it, are as
/// wide as the screen.
pub fn bars(tree: &Tree, zoom: usize, width: u16) -> Vec<Bar> {
    let whole = &tree.nodes[zoom];
    let column = |ns: u64| {
        let cells = u128::from(ns.saturating_sub(whole.offset_ns)) * u128::from(width)
            + u128::from(whole.ns / 2);
        (cells / u128::from(whole.ns.max(1))).min(width.into()) as u16
    };
    let bar = |node: usize, columns| Bar { node, depth: tree.nodes[node].depth, columns };
    let mut bars = Vec::from_iter(tree.upwards(zoom).map(|node| bar(node, 0..width)));
    let mut waiting = whole.children.clone();
    while let Some(at) = waiting.pop() {
        let node = &tree.nodes[at];
        let columns = column(node.offset_ns)..column(node.offset_ns.saturating_add(node.ns));
        if !columns.is_empty() {
            bars.push(bar(at, columns));
            waiting.extend(&node.children);
        }
    }
    bars.sort_by_key(|bar| (bar.depth, bar.columns.start));
    bars
}

/// `area` is one line of the screen.
pub fn draw_bar(
    buffer: &mut Buffer,
    area: Rect,
    node: &Node,
    is_chosen: bool,
    is_match: bool,
    changes: Option<&Changes>,
) {
    let (_, fill, style) = LOOKS[look_of_node(node)];
    let (fill, style) = match changes.map(|changes| changes.of(node)) {
        None => (fill, style),
        Some(Some(difference)) if difference > 0.0 => (GREW.1, GREW.2),
        Some(Some(_)) => (SHRANK.1, SHRANK.2),
        Some(None) => (fill, FAINT),
    };
    let name_style = match (is_chosen, is_match) {
        (true, _) => PLAIN.reversed().bold(),
        (_, true) => GOOD.reversed(),
        _ => style,
    };
    let mut line = LineWriter::new(buffer, area);
    if line.room() > 1 {
        line.symbol("│", FAINT);
    }
    if line.room() >= width(&node.name) + 2 {
        line.symbol(fill, style);
    }
    // The end of a name with a path, such as `shop::Catalog::price`, says most.
    let has_path = node.name.contains("::") && !node.name.contains('<');
    match line.room() {
        0..3 if is_chosen || is_match => line.symbol("▸", name_style),
        0..3 => {}
        room if has_path => _ = line.write(&ending(&node.name, room), name_style),
        _ => _ = line.write(&node.name, name_style),
    }
    for _ in 0..line.room() {
        line.symbol(fill, style);
    }
}

/// The legend lists the styles that are on screen, and then a note.
pub fn draw_legend(
    buffer: &mut Buffer,
    area: Rect,
    tree: &Tree,
    bars: &[Bar],
    note: &str,
    has_changes: bool,
) {
    let mut line = LineWriter::new(buffer, area);
    for (name, symbol, style) in [GREW, SHRANK].into_iter().filter(|_| has_changes) {
        line.skip(2).symbol(symbol, style);
        line.skip(1).write(name, FAINT);
    }
    for look in BTreeSet::from_iter(bars.iter().map(|bar| look_of_node(&tree.nodes[bar.node]))) {
        let (name, symbol, style) = LOOKS[look];
        line.skip(2).symbol(symbol, if has_changes { FAINT } else { style });
        line.skip(1).write(name, FAINT);
    }
    line.skip(3).write(note, FAINT);
}
