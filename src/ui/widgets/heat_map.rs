//! Many CPUs at a glance: one cell each, its height and colour showing how busy it is.
//!
//! ```text
//!   0 ▁▂▁▁█▁▃▁ ▁▁▁▂▇▁▁▁
//!  16 ▁▁▁▅▁▁▁▁ ▂▁▁▁▁▁█▁
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::text::{Pen, take_top};
use super::{level_symbol, panel};
use crate::model::CpuRow;
use crate::report::units;
use crate::ui::theme::{self, COOL, FAINT};

const GROUP: usize = 8;
const LABEL: usize = 4;

/// Cells on a line: a power of two, so that the labels are round.
fn per_line(room: u16) -> usize {
    let groups = (usize::from(room).saturating_sub(LABEL) + 1) / (GROUP + 1);
    let tight = usize::from(room).saturating_sub(LABEL) / GROUP;
    GROUP << if tight <= 4 { tight } else { groups }.max(1).ilog2()
}

/// Of a panel that shows each CPU.
pub fn height(cpus: usize, width: u16) -> u16 {
    cpus.div_ceil(per_line(width.saturating_sub(4))).max(2) as u16 + 2
}

pub fn draw(buffer: &mut Buffer, area: Rect, cpus: &[CpuRow], chosen: Option<u16>) {
    let (busy, observed) = cpus.iter().fold((0.0, 0.0), |sums, cpu| {
        (sums.0 + cpu.load.busy_ns as f64, sums.1 + cpu.load.observed_ns as f64)
    });
    let cells = per_line(area.width.saturating_sub(4));
    let per_cell =
        cpus.len().div_ceil(cells * usize::from(area.height.max(3) - 2)).next_power_of_two();
    let title = format!(
        "{} CPUs, {} busy",
        cpus.len(),
        units::or_unknown((observed > 0.0).then(|| busy / observed), units::percent)
    );
    let footer =
        if per_cell > 1 { format!("the busiest of each {per_cell}") } else { String::new() };
    let mut inner = panel::frame(buffer, area, &title, &footer, false);
    let is_spaced = usize::from(inner.width) >= LABEL + cells + cells / GROUP - 1;
    for line in cpus.chunks(cells * per_cell) {
        let mut pen = Pen::new(buffer, take_top(&mut inner, 1));
        pen.put(&format!("{:<LABEL$}", line[0].cpu), FAINT);
        for (index, cell) in line.chunks(per_cell).enumerate() {
            let share = cell.iter().filter_map(|cpu| cpu.load.busy_share()).reduce(f64::max);
            let (symbol, style) = share.map_or(("·", FAINT), |share| {
                (level_symbol(share as f32), theme::for_load(share, COOL))
            });
            pen.skip(u16::from(is_spaced && index > 0 && index % GROUP == 0));
            pen.symbol(
                symbol,
                if cell.iter().any(|cpu| Some(cpu.cpu) == chosen) {
                    style.reversed()
                } else {
                    style
                },
            );
        }
    }
}
