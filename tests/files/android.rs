//! Small traces of a phone, each with one thing that an Android engineer asks about.

use serde_json::{Value, json};

use crate::common::report;
use crate::input_cases::case;
use crate::support::*;

const MS: u64 = 1_000_000;

/// Returns the answer about a case, once its summary is seen to have each of `words`.
#[track_caller]
fn why(name: &str, options: &[&str], words: &[&str]) -> Value {
    let args = [&["why"], options].concat();
    let answer = json_of(&case(name), &args);
    let summary = answer["summary"].as_str().unwrap();
    assert!(words.iter().all(|word| summary.contains(word)), "{summary}");
    assert_eq!(json_of(&Scratch::recording_of(&case(name)), &args)["summary"], summary);
    answer
}

#[test]
fn a_late_frame_is_blamed_on_what_came_before_it() {
    let answer = why(
        "late-start.pftrace",
        &["--frames"],
        &["began 200ms late, behind loadSettingsFromJson"],
    );
    let frame = json!({"token": 5, "late_start_ns": 200 * MS, "overrun_ns": 187_400_000});
    assert_holds(&answer["findings"][0]["frame"], &frame);
    assert_eq!(
        json_of(&case("gpu-late.pftrace"), &["why", "--frames"])["findings"][0]["frame"]["late_start_ns"],
        0
    );
}

#[test]
fn a_frame_lasts_until_the_gpu_is_done() {
    let answer = why("gpu-late.pftrace", &["--frames"], &["the GPU for 47ms of its 50ms"]);
    assert_eq!(answer["findings"][0]["frame"]["gpu_ns"], 47 * MS);
    why("gpu-bound.txt", &["--frames"], &["5 of 5 frames", "the GPU for 40ms"]);
}

#[test]
fn a_little_core_sets_a_slow_frame_apart_from_the_good_ones() {
    let words = ["1 of 6 frames", "CPU 0, a little core, at 300 MHz", "4.0ms on CPU 7 at 2.8 GHz"];
    let answer = why("little-core.txt", &["--frames"], &words);
    assert!(!answer["summary"].as_str().unwrap().contains("adbd"));
    let cpus = json!([{"cluster": "0-3", "khz": 300_000, "ns": 29_610_000}]);
    assert_holds(&answer["findings"][1]["causes"][0]["cpus"], &cpus);
}

#[test]
fn a_timers_sleep_is_lost_within_a_frame_and_a_workers_wait_for_work_is_not() {
    let answer = why("sleep-in-frame.txt", &["--frames"], &["timer, in obtainView"]);
    assert_holds(&answer["findings"][0]["causes"][0], &json!({"cause": "sleep", "ns": 39_950_000}));
    assert!(number(&answer["findings"][0]["lost_ns"]) >= 40 * MS);
    assert_eq!(why("idle-in-slice.txt", &[], &["No thread waited long"])["findings"], json!([]));
}

#[test]
fn reclaim_and_major_faults_stay_apart_and_a_kill_has_its_reason() {
    why("memory.txt", &["--frames"], &["60ms of reclaim, 40ms of major fault"]);
    let kill = json!([{"name": "com.example.bg", "adj": 900, "reason": "low memory and swap"}]);
    assert_holds(&lasting_report(&case("memory.txt"))["kills"], &kill);
}

#[test]
fn a_binder_call_has_its_method_and_its_slice() {
    let method = "IPackageManager::getInstalledPackages";
    why("binder-name.txt", &["--frames"], &[method]);
    let methods =
        json!([{"method": method, "slice": "Choreographer#doFrame #", "main_thread": true}]);
    let calls = json!([{"main_thread_ns": 77_400_000, "methods": methods}]);
    assert_holds(&lasting_report(&case("binder-name.txt"))["binder"], &calls);
}

#[test]
fn a_start_is_told_by_phase_with_a_family_of_slices_as_one() {
    let words =
        ["422ms of it in bindApplication", "396ms in VerifyClass", "fully drawn 900ms after"];
    let start = &why("cold-after.txt", &["--starts"], &words)["findings"][0];
    assert_holds(
        &start["slices"][0],
        &json!({"name": "VerifyClass …", "count": 400, "self_ns": 396 * MS}),
    );
    let in_phases: u64 = rows(&start["phases"]).iter().map(|it| number(&it["ns"])).sum();
    assert_eq!(start["duration_ns"], in_phases);
}

#[test]
fn an_anr_leads_and_its_slice_is_explained_though_it_never_ends() {
    for name in ["anr-busy.pftrace", "anr-busy.txt"] {
        why(name, &[], &["ANR: com.example.app", "parseJson had not ended"]);
        why(name, &["--marker", "parseJson"], &["parseJson took 5.9s"]);
        let anr = json!([{"pid": 200, "name": "com.example.app", "subject": "Input dispatching timed out"}]);
        assert_holds(&lasting_report(&case(name))["anrs"], &anr);
    }
    why("anr-monitor.txt", &[], &["ANR: com.example.app", "DbWorker (202) held", "rebuildIndex"]);
    assert_eq!(report(&case("late-start.pftrace"))["anrs"], json!([]));
}

#[test]
fn when_anr_records_an_anr_and_not_a_late_frame() {
    let is_recorded = |name| {
        let file = Scratch::unused();
        run_on(&case(name), &["record", "--when", "anr", "-o", file.to_str().unwrap()]);
        file.exists() && !rows(&report(&file)["anrs"]).is_empty()
    };
    assert!(is_recorded("anr-busy.txt") && !is_recorded("late-start.pftrace"));
}

#[test]
fn rails_idle_states_suspends_and_clocks_are_summed() {
    let rail = json!([{"subsystem": "GPU", "mean_mw": 500.0, "energy_uj": 1_000_000}]);
    assert_holds(&lasting_report(&case("power-rail.pftrace"))["rails"], &rail);
    let wanted = json!({
        "cpus": [{"idle_states": [{"state": 0, "ns": 100 * MS}, {"state": 1, "ns": 899 * MS}]}],
        "suspends": {"count": 1, "total_ns": 8000 * MS, "reasons": [{"name": "rtc_alarm"}]},
        "clocks": [{"name": "devfreq_mif", "last": 421_000}],
    });
    assert_holds(&lasting_report(&case("power.txt")), &wanted);
}

#[test]
fn a_deep_suspend_lasts_until_the_clock_has_caught_up() {
    let steps = [
        (101, "machine_suspend[3] begin"),
        (101, "machine_suspend[3] end"),
        (101, "syscore_resume[0] begin"),
        (109, "syscore_resume[0] end"),
    ];
    let lines = steps.map(|(second, step)| {
        format!("init-1 [000] .... {second}.000000: suspend_resume: {step}\n")
    });
    let figures = lasting_report(&Scratch::holding(format!("# tracer: nop\n{}", lines.concat())));
    assert_holds(&figures["suspends"], &json!({"count": 1, "total_ns": 8000 * MS}));
}

#[test]
fn a_process_takes_its_name_from_its_layer() {
    assert_eq!(report(&case("layer-name.pftrace"))["frames"][0]["name"], "com.example.app");
}

#[test]
fn pid_narrows_every_table() {
    let of = |process| json_of(&case("binder-name.txt"), &["report", "--pid", process]);
    let (app, server) = (of("200"), of("100"));
    assert_holds(&app, &json!({"frames": [{"pid": 200}], "processes": [{"pid": 200}]}));
    assert_holds(&server, &json!({"frames": [], "processes": [{"pid": 100}]}));
    let has_frame_marker = |figures: &Value| figures["markers"].to_string().contains("doFrame");
    assert!(has_frame_marker(&app) && !has_frame_marker(&server));
}

#[test]
fn other_android_files_are_refused_as_what_they_are() {
    let files = [
        (
            "Applications Memory Usage (in Kilobytes):\n** MEMINFO in pid 7 [shop] **\n",
            "dumpsys meminfo",
        ),
        (
            " virtual                     shared\n    size      RSS      PSS    clean object\n",
            "showmap",
        ),
        ("*version\n3\nclock=dual\n", "an ART method trace"),
        ("====\n== dumpstate: 2026-01-01 10:00:00\n", "a bug report, which has no trace"),
    ];
    for (text, words) in files {
        let output = run_on(&Scratch::holding(text), &["report"]);
        assert!(output.status.code() == Some(1) && stderr(&output).contains(words), "{output:?}");
    }
}
