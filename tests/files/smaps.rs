//! A process's mappings, as text and as packets.

use std::fs;

use serde_json::{Value, json};

use crate::common::report;
use crate::inputs::targets::SMAPS_TEXT;
use crate::support::*;
use crate::tools::in_corpus;

/// The sum of one key's lines.
fn sum(text: &str, key: &str) -> u64 {
    let values = text.lines().filter_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
    values.map(|kb| kb.trim().trim_end_matches(" kB").parse::<u64>().unwrap()).sum()
}

/// Returns the count of mappings and their PSS.
fn assert_sums_however_saved(text: &str) -> (u64, u64) {
    let clean = lasting_report(&Scratch::holding(text));
    let process = &clean["processes"][0];
    let wanted = json!({
        "size_kb": sum(text, "Size"), "rss_kb": sum(text, "Rss"), "pss_kb": sum(text, "Pss"),
        "private_dirty_kb": sum(text, "Private_Dirty"), "swap_kb": sum(text, "Swap"),
        "shared_kb": sum(text, "Shared_Clean") + sum(text, "Shared_Dirty"),
    });
    assert_holds(&process["memory"], &wanted);
    let total = |list, key| rows(&process[list]).iter().map(|row| number(&row[key])).sum::<u64>();
    let totals = (total("mappings", "count"), total("mappings", "pss_kb"));
    assert_eq!((total("categories", "count"), total("categories", "pss_kb")), totals);

    let crlf = text.replace('\n', "\r\n");
    for saved in [&crlf, &format!("\u{feff}{crlf}"), &text.replace('\n', "\r\r\n"), text.trim_end()]
    {
        assert_same(&report(&Scratch::holding(saved)), &clean);
    }
    totals
}

#[test]
fn text_sums_exactly_with_any_line_end() {
    assert_eq!(assert_sums_however_saved(SMAPS_TEXT), (3, 69));
}

#[test]
#[ignore = "needs TRACETOP_CORPUS"]
fn an_android_process_sums_exactly() {
    let read = |name| fs::read_to_string(in_corpus(name)).unwrap();
    assert_eq!(assert_sums_however_saved(&read("libmeminfo/smaps")), (2_760, 108_384));
    assert_sums_however_saved(&read("libmeminfo/smaps_short"));
}

fn process_of(smaps: &str) -> Value {
    let trace = from_text(&format!("packet {{ timestamp: 9 smaps_packet {{ pid: 5 {smaps} }} }}"));
    lasting_report(&Scratch::holding(trace))["processes"][0].take()
}

#[test]
fn the_first_packet_form_leaves_unknown_what_it_lacks() {
    let process = process_of(
        "entries { path: '/a.so' size_kb: 20 private_dirty_kb: 4 swap_kb: 1 }
         entries { path: '/a.so' size_kb: 30 private_dirty_kb: 8 swap_kb: 0 }",
    );
    let memory = json!({
        "size_kb": 50, "private_dirty_kb": 12, "swap_kb": 1, "rss_kb": null, "pss_kb": null,
    });
    assert_holds(&process, &json!({"pid": 5, "memory": memory, "mappings": [{"count": 2}]}));
}

#[test]
fn later_entries_give_rss_by_its_parts() {
    let process = process_of(
        "entries { path: '/a.so' private_dirty_kb: 1 private_clean_resident_kb: 2
            shared_dirty_resident_kb: 4 shared_clean_resident_kb: 8 proportional_resident_kb: 6 }",
    );
    assert_holds(&process["memory"], &json!({"rss_kb": 15, "pss_kb": 6, "shared_kb": 12}));
}

#[test]
fn packed_rows_follow_their_names_or_the_table() {
    let packed =
        |columns| process_of(&format!("packed_entries {{ string_table: ['a', 'b'] {columns} }}"));
    let wanted =
        json!([{"name": "b", "count": 2, "pss_kb": 5}, {"name": "a", "count": 1, "pss_kb": 2}]);
    assert_holds(&packed("name_id: [1, 0, 1] pss_kb: [1, 2, 4]")["mappings"], &wanted);
    assert_holds(&packed("aggregate_count: [1, 2] pss_kb: [2, 5]")["mappings"], &wanted);
}

#[test]
fn a_forked_childs_shares_are_not_shown() {
    let process =
        process_of("recording_type: 2 packed_entries { string_table: 'a' rss_kb: 8 pss_kb: 4 }");
    assert_holds(&process["memory"], &json!({"rss_kb": 8, "pss_kb": null}));
}
