//! One file a view. Each makes its page's list, and lays out the panels around it.

mod cpus;
mod events;
mod gpu;
mod heap;
mod memory;
mod overview;
mod processes;
mod stalls;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::list::List;
use super::page::Page;
use super::scene::Scene;
use super::sheet::Sheet;
use super::widgets::table;

/// A page's list, ready to be drawn wherever its view puts it.
pub struct Focus<'a> {
    pub sheet: Sheet<'a>,
    pub list: &'a List,
}

impl Focus<'_> {
    fn draw(&self, buffer: &mut Buffer, area: Rect) {
        table::draw(buffer, area, &self.sheet, Some(self.list.cursor));
    }
}

pub fn list<'a>(scene: &'a Scene, page: &Page) -> Sheet<'a> {
    match page {
        Page::Overview | Page::Processes => processes::sheet(scene),
        Page::Cpus => cpus::sheet(scene),
        Page::Stalls => stalls::kinds(scene),
        Page::Worst(kind) => stalls::worst(scene, Some(*kind)),
        Page::Markers => gpu::markers(scene),
        Page::Counters => gpu::counters(scene),
        Page::Memory(process, category, name) => {
            memory::sheet(scene, *process, *category, name.as_deref())
        }
        Page::Tail => events::tail(scene),
        Page::Rates => events::rates(scene),
        Page::Tracepoints => events::tracepoints(scene),
        Page::Classes
        | Page::Dominators
        | Page::HeapGrowth
        | Page::Instances(_)
        | Page::Path(_) => heap::sheet(scene, page),
    }
}

pub fn draw(buffer: &mut Buffer, area: Rect, scene: &Scene, mut focus: Focus) {
    let chosen = focus.list;
    if !chosen.filter.is_empty() {
        focus.sheet.title = format!("{}, matching `{}`", focus.sheet.title, chosen.filter);
    }
    // With so little room, the list gets it all.
    if area.height < 12 || area.width < 40 {
        return focus.draw(buffer, area);
    }
    match &chosen.page {
        Page::Overview => overview::draw(buffer, area, scene, &focus),
        Page::Cpus => cpus::draw(buffer, area, scene, &focus),
        Page::Stalls | Page::Worst(_) => stalls::draw(buffer, area, scene, &focus),
        Page::Markers | Page::Counters => gpu::draw(buffer, area, scene, &focus),
        Page::Memory(process, ..) => memory::draw(buffer, area, scene, &focus, *process),
        Page::Tail | Page::Rates => events::draw(buffer, area, scene, &focus),
        Page::Dominators | Page::Instances(_) => heap::draw(buffer, area, scene, &focus),
        _ => focus.draw(buffer, area),
    }
}

/// The height of a panel for this many rows, within bounds.
fn height_for(rows: usize, most: u16) -> u16 {
    (rows.min(1000) as u16 + 3).min(most).max(4)
}
