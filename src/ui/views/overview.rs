//! What went wrong, and a little of everything. The panels share the lines by what they have to show.
//!
//! ```text
//!  ▸ up to three findings
//!  the last OOM kill, and pressure
//! ┌ CPUs ──────────┐┌ Memory stalls ─┐
//! ┌ GPU counters ──┐┌ GPU markers ───┐   programs' slices, where there is room
//! ┌ Processes ───────────────────────┐
//! ```

use std::time::Duration;

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use terminput::MouseEvent;

use super::findings::{Findings, Item};
use super::{cpus, markers, processes, stalls};
use crate::columns::{self, Heading, units};
use crate::diff::time_tables;
use crate::model::{Query, Writer};
use crate::session::Session;
use crate::subjects::frames::Frames;
use crate::subjects::kills::{self, Kills};
use crate::ui::keys::{Key, KeyHint};
use crate::ui::route::{Route, Subject};
use crate::ui::table_data::TableData;
use crate::ui::table_view::{self, Action, List, OpenPage, TableView, Tables, wheel_rows};
use crate::ui::theme::{self, FAINT, HOT, PLAIN, STRONG};
use crate::ui::view::{Context, Fetched, Needs, Outcome, View};
use crate::ui::view_state::ViewState;
use crate::ui::widgets::layout::{take_left, take_top};
use crate::ui::widgets::text::LineWriter;
use crate::ui::widgets::{heat_map, table};

/// The height of a panel with one row.
const LEAST_PANEL_HEIGHT: u16 = table::TRIM_LINES + 1;
/// A small machine's CPUs are worth this height, however few lines there are.
const HEIGHT_OF_FOUR_CPUS: u16 = table::TRIM_LINES + 4;
const LEAST_PANEL_WIDTH: u16 = 40;
const TALLEST_MARKER_PANEL: u16 = 15;
const LEAST_HEIGHT_FOR_FINDINGS: u16 = 15;

/// One cursor runs through the findings, and on into the list of processes.
pub struct Overview {
    findings: Findings,
    /// `None` once the user has moved into the list.
    cursor: Option<usize>,
    has_room_for_findings: bool,
    panels: Tables<Panels>,
}

impl Overview {
    pub fn new(session: &Session) -> Self {
        let panels = Tables::new(Panels { has_cursor: true });
        Self {
            findings: Findings::new(session),
            cursor: Some(0),
            has_room_for_findings: true,
            panels,
        }
    }

    fn shown(&self) -> &[Item] {
        if self.has_room_for_findings { &self.findings.items } else { &[] }
    }

    fn finding_at_cursor(&self) -> Option<usize> {
        Some(self.cursor?.min(self.shown().len().checked_sub(1)?))
    }

    /// Returns whether the move began or ended among the findings. If it did, the list of processes
    /// must not handle the move.
    fn move_by(&mut self, rows: isize) -> bool {
        let count = self.shown().len();
        match self.finding_at_cursor() {
            Some(at) => {
                self.cursor = Some(at.saturating_add_signed(rows)).filter(|&next| next < count);
                self.cursor.is_some() || rows == 1
            }
            None if rows < 0 && self.panels.table().cursor() == 0 && count > 0 => {
                self.cursor = Some((count - 1).saturating_add_signed(rows + 1));
                true
            }
            None => {
                self.cursor = None;
                false
            }
        }
    }
}

impl View for Overview {
    fn name(&self) -> &'static str {
        self.panels.name()
    }

    fn about(&self) -> &'static str {
        self.panels.about()
    }

    fn needs(&self, state: &ViewState) -> Needs {
        self.panels.needs(state)
    }

    fn fetch(&mut self, session: &mut Session, state: &ViewState, elapsed: Duration) -> Fetched {
        self.panels.fetch(session, state, elapsed);
        self.findings.fetch(session, state, elapsed)
    }

    fn draw(&mut self, buffer: &mut Buffer, mut area: Rect, state: &ViewState) {
        self.has_room_for_findings = area.height >= LEAST_HEIGHT_FOR_FINDINGS;
        if self.has_room_for_findings {
            self.findings.draw(buffer, &mut area, self.finding_at_cursor());
        }
        self.panels.view.has_cursor = self.finding_at_cursor().is_none();
        self.panels.draw(buffer, area, state);
    }

    fn key_hints(&self, state: &ViewState) -> Vec<KeyHint> {
        let mut hints = self.panels.key_hints(state);
        if self.finding_at_cursor().is_some() {
            for (hint, offered) in
                hints.iter_mut().zip(table_view::KEYS.hints(|it| it == Action::Open))
            {
                hint.in_bar = offered.in_bar.or(hint.in_bar);
            }
        }
        hints
    }

    fn handle_key(&mut self, key: Key, context: &mut Context) -> Result<Outcome> {
        let action = table_view::KEYS.action(key).filter(|_| self.typed_filter().is_none());
        match (action, self.finding_at_cursor()) {
            (Some(Action::Move(rows)), _) if self.move_by(rows) => return Ok(Outcome::Handled),
            (Some(Action::Open), Some(at)) => {
                return Ok(Outcome::Go(Route::Timeline(self.shown()[at].in_timeline)));
            }
            (Some(Action::Filter | Action::Sort(_) | Action::Reverse), _) => self.cursor = None,
            _ => {}
        }
        self.panels.handle_key(key, context)
    }

    fn handle_mouse(&mut self, mouse: &MouseEvent, context: &mut Context) -> Outcome {
        match wheel_rows(mouse) {
            Some(rows) if self.move_by(rows.signum()) => Outcome::Handled,
            _ => self.panels.handle_mouse(mouse, context),
        }
    }

    fn can_go_back(&self) -> bool {
        self.panels.can_go_back()
    }

    fn go_back(&mut self) -> Outcome {
        let outcome = self.panels.go_back();
        self.cursor = Some(0);
        outcome
    }

    fn follow(&mut self, _route: Route, _context: &mut Context) -> Result<bool> {
        Ok(false)
    }

    fn subject(&self, state: &ViewState) -> Option<Subject> {
        let of_finding = self.finding_at_cursor().map(|at| self.shown()[at].to_explain);
        of_finding.or_else(|| self.panels.subject(state))
    }

    fn leave(&mut self) {
        self.panels.leave();
    }

    fn typed_filter(&self) -> Option<&str> {
        self.panels.typed_filter()
    }

    fn headings(&self) -> &[Heading] {
        self.panels.headings()
    }
}

struct Panels {
    has_cursor: bool,
}

impl TableView for Panels {
    type Page = ();

    const NAME: &'static str = "Overview";
    const ABOUT: &'static str = "What went wrong, and a little of everything";
    const COMPARED: &'static [&'static str] =
        &[time_tables::CAUSES, time_tables::FUNCTIONS, "processes"];
    const LISTS: &'static [()] = &[()];

    fn needs(&self, _page: &OpenPage<()>, state: &ViewState) -> Needs {
        let threads = state.shows_threads;
        let query = Query { processes: true, threads, markers: true, ..Query::of::<Frames>() };
        Needs { query, ..Needs::default() }
    }

    fn table<'a>(&self, _page: &(), state: &'a ViewState) -> TableData<'a> {
        // Here a process's memory comes first, and its waits get whatever room is left.
        let mut columns = columns::processes::processes(&state.snapshot);
        for title in ["runnable", "blocked", "split"] {
            columns.titled(title).rank(9);
        }
        processes::process_table(state, "Processes", columns, |process| state.lists(process))
    }

    fn draw(&self, buffer: &mut Buffer, mut area: Rect, list: &List<()>, state: &ViewState) {
        draw_last_kill(buffer, &mut area, state);
        draw_pressure(buffer, &mut area, state);
        let markers = marker_panels(state, area.width);
        let panels_below = 1 + u16::from(!markers.is_empty());
        let fair_share = (area.height / (1 + panels_below) + 1).max(HEIGHT_OF_FOUR_CPUS);
        let stalls = stalls::memory_summary(state, area.width - area.width / 2);
        let stalls_line = u16::from(stalls.rows.is_empty());
        let spare = area.height.saturating_sub(panels_below * LEAST_PANEL_HEIGHT + stalls_line);
        draw_cpus_and_stalls(
            buffer,
            &mut area,
            fair_share.min(spare).max(LEAST_PANEL_HEIGHT),
            &stalls,
            state,
        );
        if let Some(rows) = markers.iter().map(|it| it.rows.len()).max()
            && area.height >= 2 * LEAST_PANEL_HEIGHT
        {
            let for_processes = table::height_for(list.data.rows.len(), area.height.div_ceil(2));
            let height =
                table::height_for(rows, (area.height - for_processes).min(TALLEST_MARKER_PANEL));
            draw_side_by_side(buffer, take_top(&mut area, height), &markers);
        }
        table::draw(buffer, area, &list.data, self.has_cursor.then_some(list.cursor));
    }
}

/// This function and those like it remove the lines that they draw on from the top of `area`.
fn draw_last_kill(buffer: &mut Buffer, area: &mut Rect, state: &ViewState) {
    let kills = state.snapshot.rows::<Kills>();
    let Some(kill) = kills.listed.back() else { return };
    let kind = kills::columns::kind_of(kills);
    let count = match kills.count {
        1 => format!("{kind} kill"),
        count => format!("{count} {kind} kills, the last"),
    };
    let heading = format!("{count} at {}", units::clock(state.since_start(kill.ts), 0));
    let mut line = LineWriter::new(buffer, take_top(area, 1));
    line.skip(1).write(&heading, HOT).skip(2).write(&kills::columns::describe(kill), PLAIN);
}

fn draw_pressure(buffer: &mut Buffer, area: &mut Rect, state: &ViewState) {
    let shares = columns::pressure::shares(&state.snapshot.pressure);
    if shares.is_empty() {
        return;
    }
    let mut line = LineWriter::new(buffer, take_top(area, 1));
    line.skip(1).write("Pressure", STRONG);
    for (share, words) in shares {
        line.skip(2).write(&words, theme::for_pressure(share));
    }
}

fn draw_cpus_and_stalls(
    buffer: &mut Buffer,
    area: &mut Rect,
    tallest: u16,
    stalls: &TableData,
    state: &ViewState,
) {
    let cpus = &state.snapshot.cpus;
    let cpus_width = if stalls.rows.is_empty() { area.width } else { area.width / 2 };
    // CPUs that one table is too short for go into several, or else into a heat map.
    let rows_each =
        cpus.len().div_ceil(cpus.len().div_ceil(usize::from(tallest - table::TRIM_LINES)).max(1));
    let parts = Vec::from_iter(cpus.chunks(rows_each.max(1)));
    let needs_heat_map = parts.len() > usize::from((cpus_width / LEAST_PANEL_WIDTH).max(1));
    let cpus_height = match needs_heat_map {
        _ if cpus.is_empty() => 0,
        true => heat_map::height(cpus.len(), cpus_width),
        false => table::height_for(rows_each, tallest),
    };
    let stalls_height =
        if stalls.rows.is_empty() { 0 } else { table::height_for(stalls.rows.len(), 15) };

    let mut right = take_top(area, cpus_height.max(stalls_height).min(tallest));
    let left = take_left(&mut right, cpus_width);
    if needs_heat_map {
        heat_map::draw(buffer, left, cpus, None);
    } else {
        let tables = parts.into_iter().map(|part| cpus::table_of(state, part));
        draw_side_by_side(buffer, left, &Vec::from_iter(tables));
    }
    if stalls.rows.is_empty() {
        let mut line = LineWriter::new(buffer, take_top(area, 1));
        line.skip(1).write("Memory stalls", STRONG).skip(2).write(&stalls.why_empty, FAINT);
    } else {
        table::draw(buffer, right, stalls, None);
    }
}

/// Returns as many as fit of the panels that have rows. The GPU's come first.
fn marker_panels(state: &ViewState, width: u16) -> Vec<TableData<'_>> {
    let panels = [
        markers::counter_table(state, Writer::Driver),
        markers::marker_summary(state, Writer::Driver),
        markers::marker_summary(state, Writer::Program),
        markers::counter_table(state, Writer::Program),
    ];
    let most = usize::from(width / 60).max(2);
    panels.into_iter().filter(|it| !it.rows.is_empty()).take(most).collect()
}

fn draw_side_by_side(buffer: &mut Buffer, mut area: Rect, tables: &[TableData]) {
    for (drawn, data) in tables.iter().enumerate() {
        let width = area.width / (tables.len() - drawn) as u16;
        table::draw(buffer, take_left(&mut area, width), data, None);
    }
}
