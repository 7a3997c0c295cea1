//! The events that the views need, and the lookup of others by name.

use anyhow::{Result, bail};
use wildmatch::WildMatch;

use super::Tracefs;

pub const COUNTERS_EVENT: &str = "perf_trace_counters/sched_switch_with_ctrs";

/// What we switch on where the kernel has it: a subject, then its events. `a|b` is the first that
/// exists.
pub const WANTED: &[(&str, &[&str])] = &[
    (
        "scheduling",
        &[
            "sched/sched_switch",
            "sched/sched_waking|sched/sched_wakeup",
            "sched/sched_wakeup_new",
            "power/suspend_resume",
        ],
    ),
    ("process lifetimes", &["task/task_newtask", "task/task_rename", "sched/sched_process_exit"]),
    ("CPU frequency", &["power/cpu_frequency"]),
    ("counters per thread", &[COUNTERS_EVENT]),
    ("mm_event", &["mm_event/mm_event_record"]),
    (
        "direct reclaim",
        &["vmscan/mm_vmscan_direct_reclaim_begin", "vmscan/mm_vmscan_direct_reclaim_end"],
    ),
    (
        "cgroup reclaim",
        &["vmscan/mm_vmscan_memcg_reclaim_begin", "vmscan/mm_vmscan_memcg_reclaim_end"],
    ),
    ("compaction", &["compaction/mm_compaction_begin", "compaction/mm_compaction_end"]),
    (
        "driver markers",
        &[
            "mali/tracing_mark_write",
            "dpu/tracing_mark_write",
            "g2d/tracing_mark_write",
            "sde/tracing_mark_write",
            "mdss/tracing_mark_write",
            "samsung/tracing_mark_write",
            "lwis/tracing_mark_write",
            "panel/panel_write_generic",
            "systrace/0",
        ],
    ),
    (
        "GPU load",
        &[
            "power/gpu_frequency|kgsl/gpu_frequency",
            "power/clock_set_rate",
            "power/gpu_work_period",
        ],
    ),
    ("GPU memory", &["gpu_mem/gpu_mem_total"]),
    (
        "GPU jobs",
        &[
            "gpu_scheduler/drm_sched_job_queue|gpu_scheduler/drm_sched_job",
            "gpu_scheduler/drm_sched_job_run|gpu_scheduler/drm_run_job",
            "gpu_scheduler/drm_sched_job_done|gpu_scheduler/drm_sched_process_job",
        ],
    ),
    ("fence waits", &["dma_fence/dma_fence_wait_start", "dma_fence/dma_fence_wait_end"]),
];

/// For each entry of a subject, the alternatives that this kernel has.
pub fn present(tracefs: &Tracefs, entries: &[&'static str]) -> Vec<Vec<&'static str>> {
    let here =
        |entry: &&'static str| entry.split('|').filter(|event| tracefs.has_event(event)).collect();
    entries.iter().map(here).filter(|events: &Vec<_>| !events.is_empty()).collect()
}

pub fn is_wanted(event: &str) -> bool {
    let entries = WANTED.iter().flat_map(|subject| subject.1);
    entries.flat_map(|entry| entry.split('|')).any(|wanted| wanted == event)
}

/// `group/name` with `*` and `?`. Perf's `group:name` and a bare name work too.
pub struct Pattern(WildMatch);

impl Pattern {
    pub fn new(text: &str) -> Self {
        let text = text.replacen(':', "/", 1);
        Self(WildMatch::new(&if text.contains('/') { text } else { format!("*/{text}") }))
    }

    pub fn matches(&self, event: &str) -> bool {
        self.0.matches(event)
    }
}

/// The events that match, or an error that offers near matches.
pub fn select(text: &str, events: &[String]) -> Result<Vec<String>> {
    let pattern = Pattern::new(text);
    let found: Vec<_> = events.iter().filter(|event| pattern.matches(event)).cloned().collect();
    if !found.is_empty() {
        return Ok(found);
    }
    let name = |event: &'_ str| event.rsplit(['/', ':']).next().unwrap_or(event).to_owned();
    let likeness = |event: &str| {
        let whole = strsim::normalized_damerau_levenshtein(text, event);
        let part = strsim::normalized_damerau_levenshtein(&name(text), &name(event));
        whole.max(part).max(if event.contains(&name(text)) { 0.7 } else { 0.0 })
    };
    let mut near: Vec<_> = events.iter().map(|event| (likeness(event), &**event)).collect();
    near.retain(|near| near.0 >= 0.6);
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    let near: Vec<_> = near.iter().take(3).map(|near| near.1).collect();
    if near.is_empty() {
        bail!("no event matches `{text}`; the dashboard's Events view lists them");
    }
    bail!("no event matches `{text}`; did you mean {}?", near.join(" or "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_and_typos_get_near_matches() {
        let events =
            ["irq/softirq_entry", "sched/sched_switch", "sched/sched_waking"].map(String::from);
        assert_eq!(select("sched:*", &events).unwrap(), events[1..]);
        assert_eq!(select("softirq_entry", &events).unwrap(), events[..1]);
        let error = select("sched/shced_swich", &events).unwrap_err().to_string();
        assert!(error.contains("did you mean sched/sched_switch"), "{error}");
    }
}
