//! Perfetto packets whose times are on other clocks than the boot clock.

use serde_json::json;

use crate::common::report;
use crate::input_cases::case;
use crate::inputs::targets::framed;
use crate::inputs::trace_dat::zlib;
use crate::packets::{DEFLATED, field};
use crate::sched_text::*;
use crate::support::*;
use crate::tools::perfetto_sql;

/// A packet of a kind that we read. The times of these are all that the traces below cover.
fn reading(time: &str) -> String {
    format!("packet {{ {time} process_stats {{ processes {{ pid: 5 vm_rss_kb: 1 }} }} }}")
}

fn snapshot(clocks: &[(u32, u64)]) -> String {
    let clock = |(id, ts): &(u32, u64)| format!("clocks {{ clock_id: {id} timestamp: {ts} }} ");
    format!("packet {{ clock_snapshot {{ {} }} }}", String::from_iter(clocks.iter().map(clock)))
}

/// Each trace, and the times of its first and last readings on the boot clock.
fn traces() -> Vec<(Vec<String>, [u64; 2])> {
    let monotonic = |ts: u64| reading(&format!("timestamp: {ts} timestamp_clock_id: 3"));
    let on_sequence =
        |id: u32, rest: &str| reading(&format!("trusted_packet_sequence_id: {id} {rest}"));
    let tie = snapshot(&[(6, 9000), (3, 1000)]);
    let own_clock = |sequence: u32, monotonic: u64| {
        format!(
            "packet {{ trusted_packet_sequence_id: {sequence} sequence_flags: 1
               trace_packet_defaults {{ timestamp_clock_id: 64 }}
               clock_snapshot {{ clocks {{ clock_id: 3 timestamp: {monotonic} }}
                 clocks {{ clock_id: 64 timestamp: 7 is_incremental: true unit_multiplier_ns: 1000 }} }} }}"
        )
    };
    let defaults = "packet { trusted_packet_sequence_id: 2 sequence_flags: 1
        trace_packet_defaults { timestamp_clock_id: 3 } }";
    vec![
        (vec![tie.clone(), monotonic(1100), reading("timestamp: 9500")], [9100, 9500]),
        // The snapshot comes late.
        (vec![monotonic(900), monotonic(1200), tie.clone()], [8900, 9200]),
        // The machine is suspended between two snapshots.
        (
            vec![
                tie.clone(),
                snapshot(&[(6, 50_000), (3, 2000)]),
                monotonic(1900),
                monotonic(2100),
            ],
            [9900, 50_100],
        ),
        // A default holds for its own sequence.
        (
            vec![
                tie.clone(),
                defaults.into(),
                on_sequence(2, "timestamp: 1100"),
                on_sequence(3, "timestamp: 9300"),
            ],
            [9100, 9300],
        ),
        // Each sequence has its own clock 64, which counts microseconds since the packet before.
        (
            vec![
                tie,
                own_clock(2, 2000),
                own_clock(3, 3000),
                on_sequence(2, "timestamp: 1"),
                on_sequence(3, "timestamp: 2"),
                on_sequence(2, "timestamp: 5"),
            ],
            [11_000, 16_000],
        ),
    ]
}

#[test]
fn a_trace_with_two_clocks_lasts_as_long_as_its_packets() {
    assert_eq!(lasting_report(&case("two-clocks.pftrace"))["duration_ns"], 3_000_000_000_u64);
}

#[test]
fn each_time_is_put_on_the_boot_clock() {
    for (packets, [first, last]) in traces() {
        let plain = from_text(&packets.concat());
        for bytes in [framed(&field(DEFLATED, &zlib(&plain))), plain] {
            let figures = lasting_report(&Scratch::holding(bytes));
            assert_holds(
                &figures,
                &json!({"start_ns": first, "duration_ns": last - first, "warnings": []}),
            );
        }
    }
}

#[test]
#[ignore = "needs node"]
fn perfetto_gives_the_same_times() {
    for (packets, [first, last]) in traces() {
        let found = perfetto_sql(&trace(&packets), "select min(ts), max(ts) from counter");
        assert_eq!(found, [format!("{first},{last}")], "{packets:?}");
    }
}

#[test]
fn ftrace_on_the_raw_clock_is_converted_by_a_snapshot() {
    let events = bundle(0, &["ftrace_clock: 4".into(), mark(1100, 7, "I|7|a")]);
    let figures = lasting_report(&trace(&[
        events,
        snapshot(&[(6, 9000), (5, 1000)]),
        reading("timestamp: 9500"),
    ]));
    assert_holds(&figures, &json!({"start_ns": 9100, "duration_ns": 400}));
}

#[test]
fn a_clock_with_no_snapshot_counts_only_if_the_trace_has_no_other() {
    let alone = [100, 400].map(|ts| reading(&format!("timestamp: {ts} timestamp_clock_id: 3")));
    assert_holds(&report(&trace(&alone)), &json!({"duration_ns": 300, "warnings": []}));
    let events = bundle(0, &[mark(9000, 7, "B|7|a"), mark(9500, 7, "E|7")]);
    let figures = report(&trace(&[events, alone.concat()]));
    assert_eq!(figures["duration_ns"], 500);
    assert!(warns(&figures, "the times of 2 packets were not read"));
}
