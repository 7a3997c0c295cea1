//! Each CPU, and who ran on the chosen one.
//!
//! ```text
//! ┌ heat map, if the CPUs don't all fit ┐
//! ┌ CPUs ───────────────────────────────┐
//! ┌ Threads on CPU 2 ───────────────────┐
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Focus, height_for};
use crate::model::CpuRow;
use crate::ui::page::Target;
use crate::ui::scene::Scene;
use crate::ui::sheet::{Cell, Column, Kind, Row, Sheet, Unit, cells, graphic, number, text};
use crate::ui::widgets::text::take_top;
use crate::ui::widgets::{heat_map, table};

const CPUS: &[Column] = &[
    number("cpu", Unit::Id, 0),
    graphic("", Kind::Spark, 8, 1),
    number("busy", Unit::Load, 0),
    number("cs/s", Unit::Count, 2),
    number("wake/s", Unit::Count, 9),
    number("wait", Unit::Stall, 6),
    number("p99", Unit::Stall, 5),
    number("max", Unit::Stall, 7),
    number("GHz", Unit::Ratio, 4),
    number("IPC", Unit::Ratio, 3),
    number("mem", Unit::Share, 10),
    number("cyc/s", Unit::Count, 13),
    number("ins/s", Unit::Count, 14),
    number("L3/s", Unit::Count, 12),
    number("ev/s", Unit::Count, 11),
    number("lost", Unit::Lost, 8),
];

const THREADS: &[Column] = &[
    number("tid", Unit::Id, 1),
    number("pid", Unit::Id, 4),
    text("name", 15, 1, 0),
    number("here", Unit::Load, 0),
    number("time", Unit::Time, 2),
    number("cycles", Unit::Count, 6),
    number("instr", Unit::Count, 7),
    number("IPC", Unit::Ratio, 3),
    number("mem", Unit::Share, 5),
    number("L3 miss", Unit::Count, 8),
];

pub fn sheet(scene: &Scene) -> Sheet<'_> {
    let snapshot = &scene.snapshot;
    let (switches, wakeups, events) =
        (snapshot.traces("/sched_switch"), snapshot.traces_wakeups(), !scene.is_proc_only());
    let rate = |count: Option<u64>| snapshot.per_second(count?);
    let rows =
        snapshot.cpus.iter().map(|CpuRow { cpu, load, history, waits, hardware, khz, .. }| {
            let cells = cells![
                u64::from(*cpu),
                Cell::Spark(history.into(), true),
                load.busy_share(),
                rate(switches.then_some(load.switches)),
                rate(wakeups.then_some(load.wakeups)),
                waits.percentile(50),
                waits.percentile(99),
                waits.percentile(100),
                khz.map(|khz| f64::from(khz) / 1e6),
                hardware.ipc(),
                hardware.stall_share(),
                rate(hardware.cycles),
                rate(hardware.instructions),
                rate(hardware.l3_misses),
                rate(events.then_some(load.events)),
                events.then_some(load.lost),
            ];
            Row::new(cpu, cells).opening(Target::Cpu(*cpu))
        });
    Sheet::new(format!("CPUs, {}", scene.period()), CPUS, rows)
        .sorted_by("cpu")
        .or_because("This source says nothing of CPUs.")
}

fn threads<'a>(scene: &'a Scene, cpu: &'a CpuRow) -> Sheet<'a> {
    let rows = cpu.top_threads.iter().map(|thread| {
        let (share, counts) =
            (thread.cpu_ns as f64 / scene.snapshot.window_ns.max(1) as f64, &thread.hardware);
        let who = cells![
            Cell::id(Some(thread.tid)),
            Cell::id(thread.pid),
            &*thread.name,
            Some(share),
            thread.cpu_ns
        ];
        let work = cells![
            counts.cycles,
            counts.instructions,
            counts.ipc(),
            counts.stall_share(),
            counts.l3_misses
        ];
        Row::new(thread.tid, [who, work].concat())
    });
    let has_counters = cpu.top_threads.iter().any(|thread| thread.hardware.cycles.is_some());
    let sheet = Sheet::new(
        format!("Threads on CPU {}", cpu.cpu),
        if has_counters { THREADS } else { &THREADS[..5] },
        rows,
    );
    let footer = if has_counters { "counters are the thread's on all CPUs" } else { "" };
    sheet
        .with_footer(footer)
        .or_because(scene.why_no("running threads", scene.snapshot.traces("/sched_switch")))
}

pub fn draw(buffer: &mut Buffer, mut area: Rect, scene: &Scene, focus: &Focus) {
    let cpus = &scene.snapshot.cpus;
    let chosen = cpus.iter().find(|row| focus.list.target == Target::Cpu(row.cpu));
    if cpus.len() + 3 > usize::from(area.height * 2 / 3) {
        let rows = heat_map::height(cpus.len(), area.width).min(area.height / 3);
        heat_map::draw(buffer, take_top(&mut area, rows), cpus, chosen.map(|row| row.cpu));
    }
    let Some(chosen) = chosen else { return focus.draw(buffer, area) };
    let rows = height_for(cpus.len(), area.height * 2 / 3);
    focus.draw(buffer, take_top(&mut area, rows));
    table::draw(buffer, area, &threads(scene, chosen), None);
}
