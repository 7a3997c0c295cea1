//! The first line: the source, the time, and how healthy the trace is.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use crate::columns::units;
use crate::event::text::counted;
use crate::session::Mode;
use crate::ui::theme::{COOL, FAINT, GOOD, HOT, PLAIN, STRONG, WARM};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::text::{LineWriter, width};

const GAP: u16 = 2;

struct Part {
    text: String,
    style: Style,
    /// Where there is no room, the highest ranks are left out first.
    rank: u8,
}

/// `notes` counts the notices and warnings that help has.
pub fn draw(buffer: &mut Buffer, area: Rect, state: &ViewState, ts: u64, notes: usize) {
    let mut parts = parts(state, ts, usize::from(area.width * 2 / 5));
    if notes > 0 {
        let text = format!("{} (?)", counted(notes as u64, "note"));
        parts.push(Part { text, style: WARM, rank: 2 });
    }
    let length = |parts: &[Part]| -> usize {
        parts.iter().map(|part| width(&part.text) + usize::from(GAP)).sum()
    };
    while length(&parts) > usize::from(area.width) + 1 {
        let highest = parts.iter().map(|part| part.rank).max().unwrap_or(0);
        if highest == 0 {
            break;
        }
        parts.retain(|part| part.rank < highest);
    }
    let mut line = LineWriter::new(buffer, area);
    line.skip(u16::from(area.width > 20));
    for part in parts {
        line.write(&part.text, part.style).skip(GAP);
    }
}

fn parts(state: &ViewState, ts: u64, longest_name: usize) -> Vec<Part> {
    let snapshot = &state.snapshot;
    let mut parts = Vec::new();
    let mut add = |text: String, style, rank| parts.push(Part { text, style, rank });

    add("tracetop".into(), STRONG, 3);
    let source = source_name(state);
    if !source.is_empty() {
        let cut = if source.chars().count() > longest_name { "…" } else { "" };
        add(format!("{source:.longest_name$}{cut}"), PLAIN, 4);
    }
    if state.playhead.has_time() {
        let (text, style) = position(state, ts);
        add(text, style, 0);
    }
    if !snapshot.events.is_empty() {
        let rate = units::or_unknown(snapshot.per_second(snapshot.event_count()), units::number);
        add(format!("{rate} ev/s"), PLAIN, 5);
        let or_more = if snapshot.lost_is_floor { "+" } else { "" };
        let style = if snapshot.lost > 0 { HOT } else { PLAIN };
        add(format!("lost {}{or_more}", units::count(snapshot.lost)), style, 1);
    }
    let bad = snapshot.skipped.bad_pages.saturating_add(snapshot.skipped.bad_records);
    if bad > 0 {
        add(format!("bad {}", units::count(bad)), HOT, 2);
    }
    if let Some(own) = state.own_usage {
        add(format!("self {} {}", units::percent(own.cpu_share), units::kb(own.rss_kb)), FAINT, 6);
    }
    if let Some(share_loaded) = state.playhead.loading {
        add(format!("loading {:.0}%", share_loaded * 100.0), WARM, 2);
    }
    if let Some(recording) = &state.recording {
        add(format!("● REC {}", units::bytes(recording.written.bytes)), HOT, 1);
    }
    parts
}

/// The file's name, or else the machine's name and kernel.
fn source_name(state: &ViewState) -> String {
    if let Some(name) = &state.source_name {
        return name.clone();
    }
    let system = &state.snapshot.system;
    let host = system.host.trim_start_matches("(none)");
    let version = system.release.split(['-', '+']).next().unwrap_or_default();
    format!("{host:.24} {version}").trim().to_owned()
}

fn position(state: &ViewState, ts: u64) -> (String, Style) {
    let playhead = &state.playhead;
    if let Some(range) = &state.marked {
        let [from, to] = [range.start, range.end.min(playhead.until).max(range.start)]
            .map(|ts| units::clock(state.since_start(ts), 3));
        let word = if state.snapshot.is_of_range { "MARKED" } else { "SUMMING" };
        return (format!("{word} {from} to {to}"), WARM.bold());
    }
    let mode = match playhead.mode {
        Mode::Ended if ts.saturating_add(1) < playhead.until => Mode::Paused,
        mode => mode,
    };
    let (word, style) = match mode {
        Mode::Live => ("LIVE".into(), GOOD.bold()),
        Mode::Playing(1.0) => ("REPLAY".into(), COOL.bold()),
        Mode::Playing(speed) => (format!("REPLAY {speed}x"), COOL.bold()),
        Mode::Paused => ("PAUSED".into(), WARM.bold()),
        Mode::Ended => ("END".into(), STRONG),
    };
    let decimals = match mode {
        Mode::Paused => 3,
        _ if playhead.is_live => 0,
        _ => 1,
    };
    let time = units::clock(state.since_start(ts), decimals);
    (format!("{word} {time}"), style)
}
