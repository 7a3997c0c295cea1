//! Many CPUs at a glance: one cell each, its height and colour showing how busy it is.
//!
//! ```text
//!   0 ▁▂▁▁█▁▃▁ ▁▁▁▂▇▁▁▁
//!  16 ▁▁▁▅▁▁▁▁ ▂▁▁▁▁▁█▁
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::layout::take_top;
use super::text::LineWriter;
use super::{level_symbol, panel};
use crate::columns::units;
use crate::model::CpuRow;
use crate::ui::theme::{self, COOL, FAINT};

/// Cells come in groups of this many, with a space between groups where there is room.
const GROUP: usize = 8;
const LABEL_WIDTH: usize = 4;
/// The panel's borders and margins.
const TRIM_WIDTH: u16 = 4;

/// The result is a power of two, so that the labels are round numbers.
fn cells_on_a_line(panel_width: u16) -> usize {
    let room = usize::from(panel_width.saturating_sub(TRIM_WIDTH)).saturating_sub(LABEL_WIDTH);
    let unspaced_groups = room / GROUP;
    let spaced_groups = (room + 1) / (GROUP + 1);
    let groups = if unspaced_groups <= 4 { unspaced_groups } else { spaced_groups };
    GROUP << groups.max(1).ilog2()
}

/// The height of a panel that has a cell for each CPU.
pub fn height(cpus: usize, width: u16) -> u16 {
    cpus.div_ceil(cells_on_a_line(width)).max(2) as u16 + 2
}

pub fn draw(buffer: &mut Buffer, area: Rect, cpus: &[CpuRow], selected: Option<u16>) {
    let cells = cells_on_a_line(area.width);
    let lines = usize::from(area.height.max(3) - 2);
    let cpus_per_cell = cpus.len().div_ceil(cells * lines).next_power_of_two();
    let footer = match cpus_per_cell {
        1 => String::new(),
        _ => format!("the busiest of each {cpus_per_cell}"),
    };
    let mut inner = panel::draw(buffer, area, &title(cpus), &footer, false);
    let is_spaced = usize::from(inner.width) >= LABEL_WIDTH + cells + cells / GROUP - 1;
    for line_cpus in cpus.chunks(cells * cpus_per_cell) {
        let mut line = LineWriter::new(buffer, take_top(&mut inner, 1));
        line.write(&format!("{:<LABEL_WIDTH$}", line_cpus[0].cpu), FAINT);
        for (index, cell_cpus) in line_cpus.chunks(cpus_per_cell).enumerate() {
            if is_spaced && index > 0 && index % GROUP == 0 {
                line.skip(1);
            }
            let busiest = cell_cpus.iter().filter_map(|cpu| cpu.load.busy_share()).reduce(f64::max);
            let (symbol, style) = match busiest {
                Some(share) => (level_symbol(share as f32), theme::for_load(share, COOL)),
                None => ("·", FAINT),
            };
            let is_selected = cell_cpus.iter().any(|cpu| Some(cpu.cpu) == selected);
            line.symbol(symbol, if is_selected { style.reversed() } else { style });
        }
    }
}

fn title(cpus: &[CpuRow]) -> String {
    let busy_ns: f64 = cpus.iter().map(|cpu| cpu.load.busy_ns as f64).sum();
    let observed_ns: f64 = cpus.iter().map(|cpu| cpu.load.observed_ns as f64).sum();
    let share = (observed_ns > 0.0).then(|| busy_ns / observed_ns);
    format!("{} CPUs, {} busy", cpus.len(), units::or_unknown(share, units::percent))
}
