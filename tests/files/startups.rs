//! App launches, in the markers of each release of Android.

use serde_json::{Value, json};

use crate::sched_text::*;
use crate::support::*;
use crate::tools::perfetto_sql;

const MS: u64 = 1_000_000;
const INTENT: &str = "MetricsLogger:launchObserverNotifyIntentStarted";
const FINISHED: &str = "MetricsLogger:launchObserverNotifyActivityLaunchFinished";

/// Each is a thread and its marker, 1 ms after the last. A bare name is a slice of that thread.
/// Process 2 is `system_server`, 5 is `com.shop` and 7 is `com.mail`.
fn phone(script: &[(i32, &str)]) -> Scratch {
    let mut events = Vec::new();
    for (ms, &(tid, text)) in (100..).zip(script) {
        match text.contains('|') {
            true => events.push(mark(ms * MS, tid, text)),
            false => events.extend([
                mark(ms * MS, tid, &format!("B|{tid}|{text}")),
                mark(ms * MS + 10, tid, &format!("E|{tid}")),
            ]),
        }
    }
    let names = [(2, "system_server"), (5, "com.shop"), (7, "com.mail")];
    let processes =
        names.map(|(pid, name)| format!("processes {{ pid: {pid} cmdline: '{name}' }}"));
    let threads = "threads { tid: 6 tgid: 5 name: 'RenderThread' }";
    let tree = format!(
        "packet {{ timestamp: {} process_tree {{ {} {threads} }} }}",
        99 * MS,
        processes.join(" ")
    );
    trace(&[tree, bundle(0, &events)])
}

fn start(package: &str, pid: Option<i32>, kind: Option<&str>, from: u64, ms: u64) -> Value {
    json!({"package": package, "pid": pid, "kind": kind, "start_ns": from * MS, "duration_ns": ms * MS})
}

fn cases() -> Vec<(Scratch, Vec<Value>)> {
    let android_13 = phone(&[
        (2, "S|2|launchingActivity#1|0"),
        (2, INTENT),
        (2, "S|2|launching: com.shop|9"),
        (5, "bindApplication"),
        (5, "activityStart"),
        (7, "activityResume"),
        (5, "activityResume"),
        (2, "F|2|launchingActivity#1|0"),
        (2, "I|2|launchingActivity#1:completed:com.shop"),
        (2, "F|2|launching: com.shop|9"),
        (2, FINISHED),
        (2, "S|2|launchingActivity#2|0"),
        (7, "activityResume"),
        (2, "I|2|launchingActivity#2:completed-warm:com.mail"),
        (2, "F|2|launchingActivity#2|0"),
        (2, "S|2|launchingActivity#3|0"),
        (2, "F|2|launchingActivity#3|0"),
        (2, "I|2|launchingActivity#3:failed"),
        (2, "S|2|launchingActivity#4|0"),
        (7, "activityResume"),
        (2, "F|2|launchingActivity#4|0"),
        (2, "I|2|launchingActivity#4:completed:com.other"),
    ]);
    let android_10 = phone(&[
        (2, INTENT),
        (2, "S|2|launching: com.shop|0"),
        (5, "activityStart"),
        (5, "activityResume"),
        (2, "F|2|launching: com.shop|0"),
        (2, FINISHED),
        // This one is cancelled.
        (2, INTENT),
        (2, "S|2|launching: com.mail|0"),
        (2, "F|2|launching: com.mail|0"),
        (2, INTENT),
    ]);
    let android_9 = phone(&[
        (2, "S|2|launching: com.mail|0"),
        (7, "activityStart"),
        (7, "activityResume"),
        (2, "F|2|launching: com.mail|0"),
        (5, "activityResume"),
        (5, "B|5|Choreographer#doFrame"),
        (6, "B|5|DrawFrame"),
        (5, "E|5"),
        (6, "E|5"),
    ]);
    let of_13 = vec![
        start("com.shop", Some(5), Some("cold"), 100, 7),
        start("com.mail", Some(7), Some("warm"), 111, 3),
        start("com.other", None, None, 118, 2),
    ];
    let of_9 = vec![
        start("com.mail", Some(7), Some("warm"), 100, 3),
        start("com.shop", Some(5), Some("hot"), 104, 4),
    ];
    vec![
        (android_13, of_13),
        (android_10, vec![start("com.shop", Some(5), Some("warm"), 100, 4)]),
        (android_9, of_9),
    ]
}

#[test]
fn each_releases_launches_are_found_once() {
    for (source, wanted) in cases() {
        assert_holds(&lasting_report(&source)["startups"], &json!(wanted));
    }
}

#[test]
fn a_range_has_the_launches_that_begin_in_it_whole() {
    let (source, wanted) = cases().remove(0);
    let figures = json_of(&source, &["report", "--from", "10ms", "--to", "13ms"]);
    assert_holds(&figures["startups"], &json!([wanted[1]]));
}

#[test]
#[ignore = "needs Perfetto"]
fn perfetto_finds_the_same_launches() {
    let sql = "include perfetto module android.startup.startups;
               select ts, dur, package, startup_type from android_startups";
    for (source, wanted) in cases() {
        let line = |it: &Value| {
            let [package, kind] =
                ["package", "kind"].map(|key| it[key].as_str().unwrap_or_default());
            format!("{},{},{package},{kind}", it["start_ns"], it["duration_ns"])
        };
        assert_eq!(perfetto_sql(&source, sql), Vec::from_iter(wanted.iter().map(line)));
    }
}

#[test]
fn a_numbered_launch_outlasts_a_loss_and_goes_to_the_process_of_its_own_name() {
    let tree = "packet { timestamp: 1 process_tree {
        processes { pid: 5 cmdline: 'com.shop' } processes { pid: 7 cmdline: 'com.shop.beta' } } }";
    let loss = "packet { timestamp: 20 tracetop { loss { cpu: 1 events: 1 until: 25 } } }";
    let events = [
        mark(10, 2, "S|2|launchingActivity#1|0"),
        mark(30, 5, "B|5|activityResume"),
        mark(40, 7, "B|7|activityResume"),
        mark(90, 2, "F|2|launchingActivity#1|0"),
        mark(91, 2, "I|2|launchingActivity#1:completed:com.shop"),
    ];
    let figures = lasting_report(&trace(&[tree.into(), loss.into(), bundle(0, &events)]));
    assert_holds(&figures["startups"], &json!([{"pid": 5, "kind": null, "duration_ns": 80}]));
}

#[test]
fn a_report_of_being_fully_drawn_is_of_the_launch_that_it_lies_in() {
    let launch = [
        (2, "S|2|launching: com.shop|0"),
        (5, "activityStart"),
        (5, "reportFullyDrawn() for com.shop/.Main"),
        (5, "activityResume"),
        (2, "F|2|launching: com.shop|0"),
    ];
    let figures = lasting_report(&phone(&[launch, launch].concat()));
    let wanted = json!({"fully_drawn_ns": 2 * MS});
    assert_holds(&figures["startups"], &json!([wanted, wanted]));
}
