//! A little of everything.
//!
//! ```text
//! ┌ CPUs ──────────┐┌ Memory stalls ─┐
//! ┌ GPU counters ──┐┌ Markers ───────┐
//! ┌ Processes ───────────────────────┐
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Focus, cpus, gpu, height_for, stalls};
use crate::ui::scene::Scene;
use crate::ui::widgets::text::{take_left, take_top};
use crate::ui::widgets::{heat_map, table};

pub fn draw(buffer: &mut Buffer, mut area: Rect, scene: &Scene, focus: &Focus) {
    let (snapshot, half, tallest) =
        (&scene.snapshot, area.width / 2, (area.height * 11 / 20).min(19));
    let is_heat_map = snapshot.cpus.len() + 3 > usize::from(tallest);
    let for_cpus = if is_heat_map {
        heat_map::height(snapshot.cpus.len(), half)
    } else {
        height_for(snapshot.cpus.len(), tallest)
    };
    let for_stalls = height_for(snapshot.stalls.len().max(2), (area.height * 2 / 5).min(15));
    let mut top = take_top(&mut area, for_cpus.max(for_stalls).min(tallest));
    let left = take_left(&mut top, half);
    if is_heat_map {
        heat_map::draw(buffer, left, &snapshot.cpus, None);
    } else {
        table::draw(buffer, left, &cpus::sheet(scene), None);
    }
    table::draw(buffer, top, &stalls::brief(scene, top.width), None);

    if area.height >= 9 {
        let (counters, markers) = (gpu::counters(scene), gpu::markers(scene).sorted());
        let rows =
            height_for(counters.rows.len().max(markers.rows.len()), (area.height * 5 / 12).min(10));
        let mut middle = take_top(&mut area, rows);
        match (counters.rows.is_empty(), markers.rows.is_empty()) {
            (true, _) => table::draw(buffer, middle, &markers, None),
            (false, true) => table::draw(buffer, middle, &counters, None),
            (false, false) => {
                table::draw(buffer, take_left(&mut middle, half), &counters, None);
                table::draw(buffer, middle, &markers, None);
            }
        }
    }
    focus.draw(buffer, area);
}
