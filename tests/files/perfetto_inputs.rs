//! The marker and smaps inputs of Perfetto's own tests, against the outputs that it expects.

use std::fs;

use serde_json::{Value, json};

use crate::perfetto_reads_ours::{COUNTERS, counter_rows};
use crate::support::*;
use crate::tools::{in_corpus, perfetto_sql};

fn read(path: &str) -> String {
    fs::read_to_string(in_corpus("perfetto/diff_tests").join(path)).unwrap()
}

/// Less the fields that our schema lacks.
fn input(path: &str) -> Scratch {
    let is_ours = |line: &&str| {
        !["ppid:", "uid:", "trusted_uid:"].iter().any(|it| line.trim().starts_with(it))
    };
    Scratch::holding(from_text(&read(path).lines().filter(is_ours).collect::<Vec<_>>().join("\n")))
}

fn expected_rows(path: &str) -> Vec<Vec<Value>> {
    let row = |line| serde_json::from_str(&format!("[{line}]")).unwrap();
    read(path).trim().lines().skip(1).map(row).collect()
}

#[test]
#[ignore = "needs TRACETOP_CORPUS"]
fn driver_counters_have_the_expected_values() {
    for (trace, output) in [
        ("kernel_tmw_counter", "inline/kernel_tmw_counter_process_counter_and_track"),
        (
            "inline/kernel_dpu_tmw_counter_process_counter_and_track",
            "inline/kernel_dpu_tmw_counter_process_counter_and_track",
        ),
    ] {
        let figures = lasting_report(&input(&format!("parser/parsing/{trace}.textproto")));
        let (expected, mut seen) = (expected_rows(&format!("parser/parsing/{output}.out")), 0);
        for counter in rows(&figures["counters"]) {
            let own = expected.iter().filter(|row| row[1] == counter["name"]);
            let values: Vec<_> = own.map(|row| row[2].as_f64().unwrap() as i64).collect();
            let (min, max) = (values.iter().min(), values.iter().max());
            assert_holds(
                counter,
                &json!({"count": values.len(), "last": values.last(), "min": min, "max": max}),
            );
            seen += values.len();
        }
        assert_eq!(seen, expected.len());
    }
}

#[test]
#[ignore = "needs TRACETOP_CORPUS and node"]
fn the_inputs_of_its_graphics_metrics_give_its_counters() {
    for name in ["dpu_vote_clock_bw", "g2d_metrics"] {
        let trace = input(&format!("metrics/graphics/{name}.textproto"));
        let ours = counter_rows(&lasting_report(&trace));
        assert!(!ours.is_empty());
        assert_same_rows(ours, perfetto_sql(&trace, COUNTERS));
    }
}

#[test]
#[ignore = "needs TRACETOP_CORPUS"]
fn text_that_is_no_marker_gives_no_slice() {
    let slices = expected_rows("parser/atrace/inline/bad_print_textproto_list_slices.out");
    let wanted: Value =
        slices.iter().map(|row| json!({"total_ns": row[1], "name": row[2]})).collect();
    assert_holds(&lasting_report(&input("parser/atrace/bad_print.textproto"))["markers"], &wanted);
}

#[test]
#[ignore = "needs TRACETOP_CORPUS"]
fn mappings_have_the_expected_sizes() {
    let mut expected = expected_rows("parser/profiling/inline/profiler_smaps.out");
    expected.sort_by_key(|row| std::cmp::Reverse(number(&row[5])));
    let mapping = |row: &Vec<Value>| {
        let keys = ["name", "size_kb", "private_dirty_kb", "swap_kb"];
        Value::from_iter(keys.into_iter().zip(row[3..].to_vec()))
    };
    let mappings: Value = expected.iter().map(mapping).collect();
    let wanted = json!({"name": "system_server", "mappings": mappings});
    let figures = lasting_report(&input("parser/profiling/inline/profiler_smaps.textproto"));
    assert_holds(&figures["processes"][1], &wanted);
}
