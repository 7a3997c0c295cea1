//! A real phone's trace, against what Perfetto's trace processor makes of it.

use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::common::{report, stdout};
use crate::input_cases::case;
use crate::support::*;
use crate::tools::{in_corpus, perfetto_sql};

fn pixel() -> PathBuf {
    in_corpus("perfetto-testdata/api32_startup_warm.perfetto-trace")
}

static FIGURES: LazyLock<Value> = LazyLock::new(|| report(&pixel()));

/// These keys of each row, as Perfetto's CSV has them.
fn lines<'a>(rows: impl IntoIterator<Item = &'a Value>, keys: &[&str]) -> Vec<String> {
    let cell = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    let line = |row: &Value| Vec::from_iter(keys.iter().map(|key| cell(&row[key]))).join(",");
    rows.into_iter().map(line).collect()
}

#[track_caller]
fn assert_agree(ours: Vec<String>, sql: &str) {
    assert!(!ours.is_empty());
    assert_same_rows(ours, perfetto_sql(&pixel(), sql));
}

#[test]
#[ignore = "needs the corpus"]
fn the_start_and_the_frames_are_perfettos() {
    assert_eq!(FIGURES["startups"][0]["duration_ns"], 156_515_747);
    assert_agree(
        lines(rows(&FIGURES["startups"]), &["package", "pid", "kind", "start_ns", "duration_ns"]),
        "include perfetto module android.startup.startups;
         select package, pid, s.startup_type, ts, dur from android_startups s join android_startup_processes using (startup_id)",
    );
    assert_agree(
        lines(rows(&FIGURES["frames"]), &["pid", "count", "janky", "app_deadline_missed", "max_ns"]),
        "include perfetto module android.frames.jank_type;
         select pid, count(distinct s.name),
           count(distinct iif(android_is_sf_jank_type(jank_type) or android_is_app_jank_type(jank_type) or jank_type glob '*Dropped Frame*', s.name, null)),
           count(distinct iif(jank_type glob '*App Deadline*', s.name, null)), max(dur)
         from actual_frame_timeline_slice s join process using (upid) group by pid",
    );
}

#[test]
#[ignore = "needs the corpus"]
fn the_binder_calls_are_perfettos() {
    let pairs = rows(&FIGURES["binder"]);
    assert_eq!(pairs.iter().map(|it| number(&it["count"])).sum::<u64>(), 931);
    assert_agree(
        lines(pairs, &["client_pid", "server_pid", "one_way", "count", "total_ns", "max_ns"]),
        "include perfetto module android.binder;
         select client_pid, server_pid, iif(is_sync, 'false', 'true'), count(*), sum(client_dur), max(client_dur)
         from android_binder_txns group by 1, 2, 3",
    );
}

#[test]
#[ignore = "needs the corpus"]
fn each_processs_heap_size_and_resident_memory_are_its_own() {
    let counters = |key: &str, names: &[&str]| {
        let named =
            rows(&FIGURES[key]).iter().filter(|it| names.contains(&it["name"].as_str().unwrap()));
        lines(named, &["name", "pid", "count", "max"])
    };
    assert_agree(
        counters("counters", &["Heap size (KB)"]),
        "select t.name, pid, count(*), cast(max(value) as int) from counter c
         join process_counter_track t on t.id = track_id join process using (upid)
         where t.name = 'Heap size (KB)' group by pid",
    );
    // Perfetto puts its readings of /proc on the same tracks, so the events are picked out by time.
    let theirs = perfetto_sql(
        &pixel(),
        "select t.name, pid, count(*), cast(max(value) as int) from counter c
         join process_counter_track t on t.id = track_id join process using (upid)
         where t.name in ('mem.rss.anon', 'mem.rss.file') and pid in (1858, 2348, 7663, 26290)
         and ts in (select ts from ftrace_event where name = 'rss_stat') group by 1, 2",
    );
    let ours = counters("resident", &["mem.rss.anon", "mem.rss.file"]);
    assert!(theirs.len() >= 4);
    assert_eq!(theirs.iter().find(|row| !ours.contains(row)), None, "{ours:?}");
}

#[test]
#[ignore = "needs the corpus"]
fn markers_have_perfettos_processes_and_self_times() {
    let mut ours = Vec::new();
    for marker in rows(&FIGURES["markers"]) {
        let name = marker["name"].as_str().unwrap();
        if ["traversal", "draw", "animation", "activityResume", "setTransactionState"]
            .contains(&name)
        {
            let processes =
                lines(rows(&marker["processes"]), &["pid", "count", "total_ns", "self_ns"]);
            ours.extend(processes.iter().map(|line| format!("{name},{line}")));
        }
    }
    // Perfetto also nests binder's own slices, which are no markers.
    assert_agree(
        ours,
        "select s.name, pid, count(*), sum(dur), sum(dur - (select ifnull(sum(c.dur), 0) from slice c
           where c.parent_id = s.id and c.name not glob 'binder *')) own
         from slice s join thread_track t on t.id = track_id join thread using (utid) join process using (upid)
         where dur >= 0 and s.name in ('traversal', 'draw', 'animation', 'activityResume', 'setTransactionState')
         group by 1, 2",
    );
}

#[test]
#[ignore = "needs the corpus"]
fn the_time_at_each_frequency_is_perfettos() {
    let cpus = rows(&FIGURES["cpus"]);
    assert_eq!(lines(cpus, &["cluster"]), ["0-3", "0-3", "0-3", "0-3", "4-5", "4-5", "6-7", "6-7"]);
    let steps = |cpu: &Value| {
        let steps = lines(rows(&cpu["frequencies"]), &["khz", "ns"]);
        Vec::from_iter(steps.iter().map(|step| format!("{},{step}", cpu["cpu"])))
    };
    let end = number(&FIGURES["start_ns"]) + number(&FIGURES["duration_ns"]);
    assert_agree(
        cpus.iter().flat_map(steps).collect(),
        &format!(
            "select cpu, khz, sum(ns) from (select cpu, cast(value as int) khz,
               lead(ts, 1, {end}) over (partition by cpu order by ts) - ts ns
             from counter c join cpu_counter_track t on t.id = track_id where t.name = 'cpufreq')
             group by 1, 2 having sum(ns) > 0"
        ),
    );
}

#[test]
#[ignore = "needs the corpus"]
fn every_thread_and_field_that_perfetto_names_has_a_name() {
    let threads = rows(&FIGURES["processes"]).iter().flat_map(|it| rows(&it["threads"]));
    let ours = lines(threads.filter(|it| it["name"] != ""), &["tid"]);
    let theirs =
        perfetto_sql(&pixel(), "select tid from thread where name is not null and tid > 0");
    assert_eq!(theirs.iter().find(|tid| !ours.contains(tid)), None);
    assert!(!stdout(run_on(&pixel(), &["events"])).contains("field#"));
}

#[test]
#[ignore = "needs the corpus"]
fn why_explains_the_janky_frames_two_threads_and_the_start() {
    let frame = json_of(&pixel(), &["why", "--frames"]);
    let mut parts = lines(rows(&frame["findings"]), &["tid", "marker"]);
    parts.sort();
    assert_eq!(
        parts,
        ["2380,Choreographer#doFrame 191058", "2380,the late start", "2385,DrawFrames 191058"]
    );
    let start = json_of(&pixel(), &["why", "--starts"]);
    assert_holds(&start["findings"], &json!([{"tid": 7663, "duration_ns": 156_515_747}]));
    let sleep = format!(
        "sleep,{}",
        perfetto_sql(&pixel(), "select max(dur) from slice where name = 'sleep'")[0]
    );
    assert_eq!(lines(rows(&start["findings"][0]["slices"]), &["name", "self_ns"])[0], sleep);
}

#[test]
#[ignore = "needs the corpus"]
fn late_starts_and_overruns_are_perfettos() {
    for source in [pixel(), case("late-start.pftrace"), case("gpu-late.pftrace")] {
        let theirs = perfetto_sql(
            &source,
            "select pid, a.name, min(a.ts) - min(e.ts), max(a.ts + a.dur) - max(e.ts + e.dur)
             from actual_frame_timeline_slice a join expected_frame_timeline_slice e using (upid, name)
             join process using (upid) where a.dur > 0 group by 1, 2",
        );
        let figures = report(&source);
        let of_app = |app: &Value| {
            let frames = lines(rows(&app["worst"]), &["token", "late_start_ns", "overrun_ns"]);
            Vec::from_iter(frames.iter().map(|frame| format!("{},{frame}", app["pid"])))
        };
        let ours = Vec::from_iter(rows(&figures["frames"]).iter().flat_map(of_app));
        assert!(!ours.is_empty());
        assert_eq!(ours.iter().find(|row| !theirs.contains(row)), None, "{theirs:?}");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn anrs_are_perfettos() {
    let sql = "include perfetto module android.anrs; select ts, pid, process_name, subject from android_anrs";
    for source in [case("anr-busy.pftrace"), pixel()] {
        let ours = lines(rows(&report(&source)["anrs"]), &["ts", "pid", "name", "subject"]);
        assert_eq!(ours.is_empty(), source == pixel());
        assert_same_rows(ours, perfetto_sql(&source, sql));
    }
}

#[test]
#[ignore = "needs the corpus"]
fn the_time_in_each_idle_state_is_perfettos() {
    let states = |cpu: &Value| {
        let states = lines(rows(&cpu["idle_states"]), &["state", "ns"]);
        Vec::from_iter(states.iter().map(|state| format!("{},{state}", cpu["cpu"])))
    };
    let end = number(&FIGURES["start_ns"]) + number(&FIGURES["duration_ns"]);
    assert_agree(
        rows(&FIGURES["cpus"]).iter().flat_map(states).collect(),
        &format!(
            "select cpu, state, sum(ns) from (select cpu, cast(value as int) state,
               lead(ts, 1, {end}) over (partition by cpu order by ts) - ts ns
             from counter c join cpu_counter_track t on t.id = track_id where t.name = 'cpuidle')
             where state != 4294967295 group by 1, 2"
        ),
    );
}

#[test]
#[ignore = "needs the corpus"]
fn rails_and_suspends_are_perfettos() {
    let camera = in_corpus("power/pixel7_camera_1.perfetto-trace");
    let ours = lines(rows(&lasting_report(&camera)["rails"]), &["energy_uj"]);
    assert!(ours.contains(&"7098132".into()));
    let sql = "select cast(max(value) - min(value) as int) from counter c join counter_track t on t.id = track_id
               where t.name glob 'power.*' group by t.id";
    assert_same_rows(ours, perfetto_sql(&camera, sql));

    let watch = in_corpus("power/watch_24h.pftrace.gz");
    let sql = "select count(*), sum(dur) from slice s join track t on t.id = track_id
               where t.name = 'Suspend/Resume Minimal' and dur > 0";
    assert_same_rows(
        lines([&report(&watch)["suspends"]], &["count", "total_ns"]),
        perfetto_sql(&watch, sql),
    );
}

/// Perfetto's breakdown names the innermost thing that it knows of, so the two meet only in these sums.
#[test]
#[ignore = "needs the corpus"]
fn a_starts_phases_agree_with_perfettos_breakdown() {
    let start = &json_of(&pixel(), &["why", "--starts"])["findings"][0];
    let breakdown = |condition: &str| {
        let sql = format!(
            "include perfetto module android.startup.startup_breakdowns;
             select sum(dur) from android_startup_opinionated_breakdown where {condition}"
        );
        perfetto_sql(&pixel(), &sql)[0].parse::<u64>().unwrap()
    };
    assert_eq!(
        rows(&start["phases"]).iter().map(|it| number(&it["ns"])).sum::<u64>(),
        breakdown("true")
    );
    for (name, reason) in
        [("activityStart", "activity_start"), ("activityResume", "activity_resume")]
    {
        let phase = rows(&start["phases"]).iter().find(|it| it["name"] == name).unwrap();
        let (from, ns) = (number(&phase["start_ns"]), number(&phase["ns"]));
        let within = format!("ts >= {from} and ts < {}", from + ns);
        assert_eq!(breakdown(&within), ns, "{name}");
        assert_eq!(
            breakdown(&format!("reason = '{reason}' and {within}")),
            breakdown(&format!("reason = '{reason}'"))
        );
    }
}
