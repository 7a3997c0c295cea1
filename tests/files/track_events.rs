//! Track events against a naive count of the same steps, and against Perfetto on a trace from Chromium.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::process::Command;

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};
use tracetop::internals::event::Batch;
use tracetop::internals::track::Trackers;
use tracetop::internals::why::Gatherer;

use crate::common::{in_project, report};
use crate::input_cases::case;
use crate::inputs::track_events::{Act, NAMES, PID, Step, THREADS, trace_of};
use crate::mutation::seeded;
use crate::schedule::saved;
use crate::support::*;
use crate::tools::{perfetto_sql, run};

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let act = prop_oneof![
        4 => (0..NAMES.len(), any::<bool>()).prop_map(|(name, interns)| Act::Begin(name, interns)),
        4 => Just(Act::End),
        1 => any::<u16>().prop_map(Act::Count),
        1 => Just(Act::Clear),
    ];
    vec((0..THREADS, 1..3_000_000_u64, act), 1..80)
}

/// Returns the count, total and self time of each name's finished slices.
fn naive_sums(steps: &[Step]) -> BTreeMap<String, [u64; 3]> {
    let mut open: [Vec<(usize, u64, u64)>; THREADS] = Default::default();
    let (mut sums, mut now) = (BTreeMap::<String, [u64; 3]>::new(), 0);
    for &(thread, micros, act) in steps {
        now += micros * 1000;
        if let Act::Begin(name, _) = act {
            open[thread].push((name, now, 0));
        } else if let Act::End = act
            && let Some((name, start, within)) = open[thread].pop()
        {
            let [count, total, own] = sums.entry(NAMES[name].into()).or_default();
            (*count, *total, *own) =
                (*count + 1, *total + now - start, *own + now - start - within);
            open[thread].last_mut().into_iter().for_each(|parent| parent.2 += now - start);
        }
    }
    sums
}

fn sums_in(figures: &Value) -> BTreeMap<String, [u64; 3]> {
    let finished = rows(&figures["markers"]).iter().filter(|it| it["count"] != 0);
    let sums = |row: &Value| ["count", "total_ns", "self_ns"].map(|key| number(&row[key]));
    finished.map(|row| (row["name"].as_str().unwrap().into(), sums(row))).collect()
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn slices_and_counters_are_the_steps_and_survive_record(steps in steps(), by_thread: bool) {
        let steps = [&[(0, 1, Act::Count(1))], &steps[..]].concat();
        let file = Scratch::holding(trace_of(&steps, by_thread));
        let counts = steps.iter().filter_map(|it| if let Act::Count(value) = it.2 { Some(value) } else { None });
        let counter = json!([{
            "name": "queue", "pid": PID, "count": counts.clone().count(), "max": counts.clone().max(), "last": counts.clone().next_back(),
        }]);
        for figures in [report(&file), report(&Scratch::recording_of(&file))] {
            prop_assert_eq!(sums_in(&figures), naive_sums(&steps));
            assert_holds(&figures["counters"], &counter);
        }
    }
}

#[test]
fn a_file_of_track_events_alone_has_its_slice() {
    let wanted = json!([{"name": "HomeScreen", "count": 1, "total_ns": 3_000_000_000_u64}]);
    assert_holds(&report(&case("track-events.pftrace"))["markers"], &wanted);
}

#[test]
fn older_slices_with_one_id_are_told_apart_by_category_and_may_end_after_all_else() {
    use crate::packets::{field, int};
    let event = |ms: i64, name: &str, phase: u8, rest: Vec<u8>| {
        let legacy = [int(2, phase.into()), rest].concat();
        let event = [field(22, name.as_bytes()), field(23, name.as_bytes()), field(6, &legacy)];
        let packet = [int(8, (1000 + ms) * 1_000_000), int(10, 2), field(11, &event.concat())];
        field(1, &packet.concat())
    };
    let packets = [
        event(0, "short", b'b', int(6, 77)),
        event(1, "long", b'b', int(6, 77)),
        event(2, "short", b'e', int(6, 77)),
        event(900, "long", b'e', int(6, 77)),
        event(901, "whole", b'X', int(3, 500_000)),
    ];
    let sums = sums_in(&report(&Scratch::holding(packets.concat())));
    let lengths = Vec::from_iter(sums.iter().map(|(name, sums)| (&**name, sums[1] / 1_000_000)));
    assert_eq!(lengths, [("long", 899), ("short", 2), ("whole", 500)]);
}

#[test]
fn no_slice_spans_lost_packets() {
    let trace = |lost: bool| {
        let event = |ms: u64, fields: &str, lost: bool| {
            format!(
                "packet {{ trusted_packet_sequence_id: 2 timestamp: {} previous_packet_dropped: {lost}
                   track_event {{ track_uuid: 1 {fields} }} }}",
                ms * 1_000_000
            )
        };
        let packets = [
            "packet { track_descriptor { uuid: 1 thread { pid: 7 tid: 7 } } }".into(),
            event(1000, "type: 1 name: 'load'", false),
            event(9000, "type: 2", lost),
            event(9001, "type: 1 name: 'draw'", false),
            event(9002, "type: 2", false),
        ];
        report(&Scratch::holding(from_text(&packets.concat())))
    };
    assert_eq!(Vec::from_iter(sums_in(&trace(false)).into_keys()), ["draw", "load"]);
    assert_eq!(Vec::from_iter(sums_in(&trace(true)).into_keys()), ["draw"]);
    assert!(warns(&trace(true), "lost") && !warns(&trace(false), "lost"));
}

/// Returns a line for each thread and name, with the count and the total of the slices that ended.
fn slices_by_thread(trace: &[u8]) -> Vec<String> {
    let mut gatherer = Gatherer::new(Trackers::new(100_000), 0..u64::MAX);
    let (mut replay, mut batch) = (saved(trace).replay, Batch::default());
    while replay.next(&mut batch) && gatherer.add(&batch) {}
    let evidence = gatherer.finish();
    // Chromium counts whole microseconds. Converting them to the boot clock adds a few nanoseconds.
    let micros = |time: &Range<u64>| (time.end - time.start + 500) / 1000;
    let mut sums = BTreeMap::<_, [u64; 2]>::new();
    for slice in evidence.slices.iter().filter(|it| it.is_whole && micros(&it.time) > 0) {
        let name = evidence.labels.slices[slice.name].text.bytes().map(|it| format!("{it:02X}"));
        let sum = sums
            .entry((evidence.thread(slice.thread).id.tid, String::from_iter(name)))
            .or_default();
        *sum = [sum[0] + 1, sum[1] + micros(&slice.time)];
    }
    sums.iter().map(|((tid, name), [count, ns])| format!("{tid},{name},{count},{ns}")).collect()
}

#[test]
#[ignore = "needs Chromium and Perfetto's trace processor"]
fn chromiums_slices_are_perfettos_by_name_and_thread() {
    let trace = Scratch::unused();
    run(Command::new(in_project("tests/lab/chromium-trace")).arg(&*trace).arg("3"));
    let theirs = perfetto_sql(
        &trace,
        "select tid, hex(s.name), count(*), sum((dur + 500) / 1000) from slice s join thread_track t on t.id = track_id
         join thread using (utid) where dur >= 500 and t.type in ('thread_execution', 'thread_track_event') group by 1, 2",
    );
    assert!(theirs.len() > 100, "{theirs:?}");
    let ours = slices_by_thread(&fs::read(&*trace).unwrap());
    let split = |rows: &[String]| {
        BTreeMap::from_iter(rows.iter().map(|row| {
            let (counted, total) = row.rsplit_once(',').unwrap();
            (counted.to_owned(), total.parse::<u64>().unwrap())
        }))
    };
    let [our_totals, their_totals] = [split(&ours), split(&theirs)];
    assert_same_rows(our_totals.keys().cloned().collect(), their_totals.keys().cloned().collect());
    // A snapshot reads its clocks one after the other, so two snapshots disagree by a microsecond or so.
    // The length of a slice that spans one depends on which of them converts each end.
    for (row, micros) in our_totals {
        assert!(
            micros.abs_diff(their_totals[&row]) <= 10,
            "{row}: {micros} {}",
            their_totals[&row]
        );
    }
    assert_same_rows(slices_by_thread(&fs::read(&*Scratch::recording_of(&trace)).unwrap()), ours);
}
