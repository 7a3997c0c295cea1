//! Reads one source once, for both its tables and the causes of its time.

use std::collections::BTreeSet;

use super::figure::Figures;
use super::figure::time_tables;
use super::memory::{MemorySums, add_heap};
use super::tables::TableSums;
use super::times::{self, Reach};
use crate::event::cgroup_path::{CgroupPattern, cgroup_name};
use crate::event::rounding::duration;
use crate::event::{Batch, Cursor, Progress, Replay, SideEvent, System};
use crate::heap::Analysis;
use crate::model::{Model, Query, Settings, Snapshot};
use crate::session::LateGaps;
use crate::source::file::Saved;
use crate::why::{Evidence, Kept, NoMatch, Question, series_of};

/// A run is cut into so many equal parts, whose figures show its spread.
const SAMPLES: usize = 8;
const MOST_NAMED_EVENTS: usize = 4;

/// One side of a comparison.
#[derive(Default)]
pub struct Run {
    pub(super) figures: Figures,
    pub(super) seconds: f64,
    system: System,
    cpu_count: usize,
    /// `None` where the source doesn't say what was switched on.
    enabled: Option<BTreeSet<String>>,
    /// What the source has said, and what was wrong with it.
    pub notices: Vec<String>,
}

/// What one reading has gathered.
struct Reading {
    evidence: Evidence,
    tables: TableSums,
    memory: MemorySums,
    last: Snapshot,
    notices: Vec<String>,
}

impl Run {
    /// A run has measured this of each group of threads and each job that it has.
    pub(super) const OWNER: &str = "";

    pub fn read(saved: Saved, question: &Question) -> Result<Self, NoMatch> {
        let mut reading = Reading::of(saved.replay.fork(), saved.duration, question);
        if let Some(again) = LateGaps(reading.evidence.gaps.clone()).announce_all_in(saved.replay) {
            drop(reading);
            reading = Reading::of(again, saved.duration, question);
        }
        let Reading { evidence, tables, memory, last, mut notices } = reading;
        let mut figures = Figures::default();
        let has_time = !evidence.range.is_empty();
        let series = if has_time || *question != Question::Anyone {
            series_of(&evidence, question, SAMPLES)?
        } else {
            Vec::new()
        };
        let reach = Reach {
            has_states: last.has_thread_states() && evidence.has_wakings,
            has_stacks: evidence.labels.stacks.has_callers(),
            has_sockets: !evidence.with_sockets.0.is_empty(),
            has_interrupts: last.traces("/irq_handler_entry"),
            has_slices: !evidence.slices.is_empty(),
            sample_ns: (last.window_ns / SAMPLES as u64).max(1) as f64,
        };
        times::add(&mut figures, &series, &reach, question.is_of_jobs());
        tables.finish(&last, &mut figures);
        memory.finish(&last, &mut figures);
        if let Some(dump) = saved.heaps.last() {
            add_heap(&Analysis::new(dump.clone(), &Progress::default()), &mut figures);
        }
        let has_program = |name: &str| series.iter().any(|it| it.program == name);
        figures.by_key.retain(|key, figure| match question {
            _ if key.table == "threads" || time_tables::has(key.table) => true,
            Question::Frames(_) => key.table == "frames",
            Question::Marker { .. } | Question::Startups(_) | Question::Anrs(_) => {
                ["duration_ns", "max_ns"].contains(&key.measure)
            }
            Question::Cgroup(_) if key.table == "cgroups" => {
                is_cgroup_in_question(&last, question, &figure.row_name)
            }
            Question::Cgroup(_) => has_program(&figure.row_name),
            // These are the whole machine's.
            Question::Processes(_) => {
                !["cgroups", "disks", "interrupts", "latency", "rails"].contains(&key.table)
            }
            _ => true,
        });
        notices.extend(series.iter().filter_map(|it| {
            let so_far = duration(it.unended_ns?);
            Some(format!("{} had not ended after {so_far}, and counts as that long", it.name))
        }));
        if last.unseen_ns > last.window_ns / 20 {
            notices
                .push("part of its time lies in gaps, so its rates and shares are too low".into());
        }
        Ok(Self {
            figures,
            seconds: last.window_ns as f64 / 1e9,
            cpu_count: last.cpus.len(),
            enabled: last.enabled.map(BTreeSet::from_iter),
            system: last.system,
            notices,
        })
    }

    /// Returns a warning for each way in which the two were not made alike.
    pub(super) fn differences_from(&self, after: &Self) -> Vec<String> {
        let facts = |run: &Self| {
            let cpus =
                Some(run.cpu_count).filter(|&count| count > 0).map(|count| format!("{count} CPUs"));
            [
                run.system.host.clone(),
                run.system.release.clone(),
                run.system.machine.clone(),
                cpus.unwrap_or_default(),
            ]
        };
        let pairs = facts(self).into_iter().zip(facts(after));
        let differing =
            pairs.filter(|(one, other)| one != other && !one.is_empty() && !other.is_empty());
        let machines = Vec::from_iter(differing.map(|(one, other)| format!("{one} and {other}")));
        let of_machines =
            (!machines.is_empty()).then(|| format!("the machines differ: {}", machines.join("; ")));

        let of_events = self
            .enabled
            .as_ref()
            .zip(after.enabled.as_ref())
            .filter(|(one, other)| one != other)
            .map(|(one, other)| {
                let names = Vec::from_iter(one.symmetric_difference(other).map(String::as_str));
                let more = if names.len() > MOST_NAMED_EVENTS { " and others" } else { "" };
                format!(
                    "the events differ: only one run traced {}{more}",
                    names[..names.len().min(MOST_NAMED_EVENTS)].join(", ")
                )
            });
        of_machines.into_iter().chain(of_events).collect()
    }
}

/// Returns whether the cgroup with this name is among those in question.
fn is_cgroup_in_question(last: &Snapshot, question: &Question, name: &str) -> bool {
    let Question::Cgroup(glob) = question else { return false };
    let pattern = CgroupPattern::new(glob);
    last.cgroups.iter().any(|row| cgroup_name(&row.path) == name && pattern.covers(&row.path))
}

impl Reading {
    fn of(mut replay: Box<dyn Replay>, duration: u64, question: &Question) -> Self {
        let processes = match question {
            Question::Processes(words) | Question::Frames(words) => &words[..],
            _ => &[],
        };
        let query = Query { exact: false, threads: false, frequencies: false, ..Query::REPORT };
        let mut model = Model::new(Settings::REPORT);
        let mut kept = Kept::new(model.trackers(), 0..u64::MAX);
        let (mut tables, mut memory, mut notices) =
            (TableSums::default(), MemorySums::default(), Vec::new());
        let mut sample = |model: &mut Model| {
            let snapshot = model.snapshot_of(&query, processes);
            tables.add(&snapshot);
            memory.add(&snapshot);
            snapshot
        };
        let (mut batch, mut taken) = (Batch::default(), 1);
        let needs_tables = matches!(question, Question::Frames(_)) || !question.is_of_jobs();
        replay.allow_rows();
        while !kept.is_full() && replay.next(&mut batch) {
            kept.add_side_events(&batch);
            let said = batch.side_events.iter().filter_map(|(_, event)| {
                if let SideEvent::Notice(text) = event { Some(text) } else { None }
            });
            notices.extend(said.take(16_usize.saturating_sub(notices.len())).cloned());
            let mut cursor = Cursor::default();
            let start = Some(model.start())
                .filter(|&start| start > 0)
                .or(batch.start())
                .filter(|_| duration > 0 && needs_tables);
            while let Some(edge) =
                start.map(|start| start.saturating_add(duration / SAMPLES as u64 * taken))
                && taken < SAMPLES as u64
                && edge <= batch.until
            {
                model.add_and_share(&batch, &mut cursor, edge, &mut kept);
                sample(&mut model);
                taken += 1;
            }
            model.add_and_share(&batch, &mut cursor, u64::MAX, &mut kept);
        }
        notices.extend(
            kept.is_full().then(|| {
                "it has too many events to hold, so only its first part is compared".into()
            }),
        );
        let last = sample(&mut model);
        model.trackers().unfinished(&mut kept);
        Self { evidence: kept.into_evidence(model.trackers()), tables, memory, last, notices }
    }
}
