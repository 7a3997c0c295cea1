//! Random ranges of real traces: the spans drawn and the figures reported, against Perfetto's
//! slices clipped to the same range.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use tracetop::internals::event::ThreadState;
use tracetop::internals::timeline::{TrackKey, What};

use crate::common::in_project;
use crate::ranges::{overlap, report_of, thread_times};
use crate::schedule::saved;
use crate::support::{number, rows};
use crate::timeline::{TINY, Trace};
use crate::tools::{in_corpus, perfetto_sql};

const RANGES: usize = 12;

/// A sleep that no waking ends is one whose waking came early, which Perfetto loses. It gives no
/// length to a state that it finds to have been wrong.
const ROWS: &str = "
    with states as (select *, lead(state) over (partition by utid order by ts) as next from thread_state)
    select printf('%d %d %d cpu_ns %d', tid, ts, dur, cpu) from sched join thread using (utid) where tid != 0
    union all select printf('%d %d %d runnable_ns -', tid, ts, dur) from states join thread using (utid)
        where tid != 0 and (dur >= 0 or next is null)
        and (state in ('R', 'R+') or state in ('S', 'D', 'I') and next = 'Running')
    union all select printf('%d %d %d slice %s', tid, ts, dur, hex(slice.name)) from slice
        join thread_track on track_id = thread_track.id join thread using (utid)
        where dur > 0 and category is null";

struct Row {
    tid: i32,
    time: Range<u64>,
    kind: String,
    /// A CPU, or a name in hexadecimal.
    value: String,
}

fn perfettos_rows(source: &Path, end: u64) -> Vec<Row> {
    let row = |line: &String| {
        let words = Vec::from_iter(line.split(' '));
        let start: u64 = words[1].parse().unwrap();
        // What never ends has a length of -1.
        let time = start..words[2].parse::<u64>().map_or(end, |ns| start + ns);
        Row { tid: words[0].parse().unwrap(), time, kind: words[3].into(), value: words[4].into() }
    };
    perfetto_sql(source, ROWS).iter().map(row).collect()
}

/// We name a fence's wait for its timeline.
fn hex(text: &str) -> String {
    let text = if text.starts_with("wait for ") && text.ends_with("timeline") {
        "dma_fence_wait"
    } else {
        text
    };
    text.bytes().map(|byte| format!("{byte:02X}")).collect()
}

/// Returns how many rows were compared.
fn compare(source: &Path) -> usize {
    let trace = Trace::new(saved(&std::fs::read(source).unwrap()), TINY);
    let (start, end) = (trace.session.playhead().start, trace.session.playhead().until);
    let theirs = perfettos_rows(source, end);
    // Perfetto drops each CPU's first switch, and ends each CPU's last turn with its last event.
    let (tenth, mut runner, mut compared) = ((end - start) / 10, TestRunner::deterministic(), 0);
    let offsets = (tenth..6 * tenth, prop_oneof![1..tenth / 100, 1..3 * tenth]);
    for _ in 0..RANGES {
        let (from, length) = offsets.new_tree(&mut runner).unwrap().current();
        let range = start + from..start + from + length;
        let line = |tid: i32, time: &Range<u64>, kind: &str, value: &str| {
            format!(
                "{tid} {:?} {kind} {value}",
                time.start.max(range.start)..time.end.min(range.end)
            )
        };
        let within = Vec::from_iter(theirs.iter().filter(|it| overlap(&it.time, &range) > 0));
        let wanted = BTreeSet::from_iter(
            within.iter().map(|it| line(it.tid, &it.time, &it.kind, &it.value)),
        );

        let spans = trace.spans(&range);
        let summary = trace.summary.lock();
        let drawn = spans.iter().filter(|it| it.1.ns() > 0).filter_map(|(key, span)| {
            match (*key, span.what) {
                (TrackKey::Cpu(cpu), What::TimeSlice { tid }) => {
                    Some(line(tid, &span.time(), "cpu_ns", &cpu.to_string()))
                }
                (TrackKey::Thread(id), What::State { state: ThreadState::Runnable, .. }) => {
                    Some(line(id.tid, &span.time(), "runnable_ns", "-"))
                }
                (TrackKey::Slices(id, _), What::Slice(name)) if span.is_whole => Some(line(
                    id.tid,
                    &span.time(),
                    "slice",
                    &hex(&summary.labels.slices[name].text),
                )),
                _ => None,
            }
        });
        let drawn = BTreeSet::from_iter(drawn);
        let differences = Vec::from_iter(
            drawn.symmetric_difference(&wanted).take(9).map(|it| (drawn.contains(it), it)),
        );
        assert_eq!(differences, [], "in {range:?}; true means only ours");

        let figures = report_of(source, &(from..from + length));
        let (mut times, mut slices_ns) = (BTreeMap::new(), BTreeMap::<&str, u64>::new());
        for row in &within {
            match ["cpu_ns", "runnable_ns"].into_iter().find(|key| *key == row.kind) {
                Some(key) => {
                    *times.entry((row.tid as u64, key)).or_default() += overlap(&row.time, &range)
                }
                None => *slices_ns.entry(&row.value).or_default() += overlap(&row.time, &range),
            }
        }
        assert_eq!(thread_times(&figures, &["cpu_ns", "runnable_ns"]), times, "in {range:?}");
        // Names that differ only by a number share a row of ours, so those are left out.
        for (name, ns) in slices_ns
            .iter()
            .filter(|(name, _)| !name.as_bytes().chunks(2).any(|it| it[0] == b'3' && it[1] <= b'9'))
        {
            let markers = rows(&figures["markers"]).iter();
            let named = markers.filter(|it| hex(it["name"].as_str().unwrap()) == *name);
            assert_eq!(
                named.map(|it| number(&it["total_ns"])).sum::<u64>(),
                *ns,
                "{name} in {range:?}"
            );
        }
        compared += within.len();
    }
    println!("{compared} rows agree");
    compared
}

#[test]
#[ignore = "needs node"]
fn ranges_of_a_trace_from_perfettos_recorder_agree() {
    assert!(compare(&in_project("tests/data/perfetto-v56.pftrace")) > 500);
}

#[test]
#[ignore = "needs TRACETOP_CORPUS and node"]
fn ranges_of_the_pixel_6a_trace_agree() {
    assert!(compare(&in_corpus("perfetto-testdata/api32_startup_warm.perfetto-trace")) > 10_000);
}
