//! `record --when` and the size limits: the hit is always in the file.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::process::Output;
use std::time::Duration;

use serde_json::{Value, json};
use tracetop::internals::perfetto::decode::{Packet, next_packet};
use tracetop::internals::perfetto::encode::{Chunk, FileWriter};
use tracetop::internals::session::{Mode, Session};

use crate::common::{report, stdout};
use crate::inputs::pipeline::open;
use crate::inputs::synthetic::Trace;
use crate::sched_text::*;
use crate::support::*;
use crate::tools::perfetto_sql;

const MS: u64 = 1_000_000;
const HIT_START: u64 = 4_500 * MS;

fn record(source: &Path, file: &Path, args: &[&str]) -> Output {
    run_on(source, &[&["record", "--force", "-o", file.to_str().unwrap()], args].concat())
}

/// Bits that don't compress.
fn noise(n: u64) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(n)
}

/// Six seconds of two threads taking turns on CPU 0, and on CPU 1 a stall of this length.
fn busy_with_a_stall(stall_ns: u64, is_reclaim: bool) -> Scratch {
    let mut trace = Trace::default();
    let [switch, waking, begin, end] = [
        "sched/sched_switch/format",
        "sched/sched_waking/format",
        "vmscan/mm_vmscan_direct_reclaim_begin/format",
        "vmscan/mm_vmscan_direct_reclaim_end/format",
    ]
    .map(|layout| trace.layout(layout));
    let payloads = [(5, 6), (6, 5)].map(|(prev, next)| {
        trace.payload(switch, prev, &json!({"prev_pid": prev, "next_pid": next}))
    });
    for n in 0..60_000_u64 {
        let jitter = noise(n) >> 48;
        trace.record(0, 1000 * MS + n * 100_000 + jitter, &payloads[n as usize % 2]);
    }
    trace.event(switch, (1, 1000 * MS, 0), json!({"next_pid": 7, "next_comm": "victim"}));
    if is_reclaim {
        trace.event(begin, (1, HIT_START, 7), json!({}));
        trace.event(end, (1, HIT_START + stall_ns, 7), json!({}));
    } else {
        trace.event(switch, (1, HIT_START, 7), json!({"prev_pid": 7, "prev_state": 2}));
        trace.event(waking, (1, HIT_START + stall_ns, 0), json!({"pid": 7}));
    }
    Scratch::of(&trace)
}

#[test]
fn history_gives_way_to_the_hit() {
    let (source, file) = (busy_with_a_stall(60 * MS, true), Scratch::unused());
    for (size, bytes) in [("60K", 60 << 10), ("12K", 12 << 10)] {
        record(&source, &file, &["--when", "reclaim>50ms", "--max-size", size]);
        let written = file.metadata().unwrap().len();
        assert!((bytes * 3 / 4..=bytes).contains(&written), "{written} of {size}");

        let figures = report(&file);
        assert_holds(
            &figures["latency"],
            &json!([{"max_ns": 60 * MS, "worst": [{"comm": "victim"}]}]),
        );
        assert_holds(&figures, &json!({"gaps": [], "hit": {"what": "reclaim", "tid": 7}}));
        let start = number(&figures["start_ns"]);
        assert!(start < HIT_START && start + number(&figures["duration_ns"]) > HIT_START + 60 * MS);
    }
}

#[test]
fn a_hit_too_long_for_the_file_is_kept_alone() {
    let file = Scratch::unused();
    for (is_reclaim, when) in [(true, "reclaim>1s"), (false, "blocked>1s")] {
        let source = busy_with_a_stall(2000 * MS, is_reclaim);
        let output = record(&source, &file, &["--when", when, "--max-size", "8K"]);
        assert!(stderr(&output).contains("only the hit was kept"), "{output:?}");
        let figures = report(&file);
        let hit =
            json!({"thread": "victim", "start_ns": HIT_START, "end_ns": HIT_START + 2000 * MS});
        assert_holds(&figures["hit"], &hit);
        assert_eq!(thread(&figures, 7)["stall_ns"], json!(is_reclaim.then_some(2000 * MS)));
    }
}

#[test]
fn the_smallest_flight_recorder_keeps_a_short_hit_and_says_so_of_a_long_one() {
    let file = Scratch::unused();
    let args = ["--when", "reclaim>50ms", "--flight-size", "32K", "--after", "0s"];
    record(&busy_with_a_stall(60 * MS, true), &file, &args);
    assert_eq!(report(&file)["latency"][0]["max_ns"], 60 * MS);
    record(&busy_with_a_stall(2400 * MS, true), &file, &args);
    let figures = report(&file);
    assert!(figures["hit"]["start_ns"] == HIT_START && warns(&figures, "raise --flight-size"));
}

#[test]
fn a_size_too_small_to_work_is_a_usage_error() {
    let (source, file) = (capture("edges-6.1"), Scratch::unused());
    for option in ["--max-size", "--flight-size"] {
        let output = record(&source, &file, &["--when", "reclaim>50ms", option, "1K"]);
        assert!(output.status.code() == Some(2) && stderr(&output).contains("K or more"));
    }
}

#[test]
fn a_small_file_holds_the_events_that_fit() {
    let (source, file) = (busy_with_a_stall(MS, true), Scratch::unused());
    record(&source, &file, &["--max-size", "10K"]);
    assert!((9 << 10..=10 << 10).contains(&file.metadata().unwrap().len()));
    let kept = events(&file);
    assert!(kept.len() > 1000 && events(&source).starts_with(&kept));
}

#[test]
fn a_recording_opens_paused_at_its_hit() {
    let (source, file) = (busy_with_a_stall(60 * MS, true), Scratch::unused());
    record(&source, &file, &["--when", "reclaim>50ms"]);
    let mut session = Session::play(open(&std::fs::read(&*file).unwrap()).unwrap()).unwrap();
    while session.update(Duration::from_secs(1)) {}
    let playhead = session.playhead();
    assert_eq!((playhead.mode, playhead.position), (Mode::Paused, HIT_START + 60 * MS));
}

#[test]
#[ignore = "needs node"]
fn perfetto_shows_the_hit_as_an_instant() {
    let (source, file) = (busy_with_a_stall(60 * MS, true), Scratch::unused());
    record(&source, &file, &["--when", "reclaim>50ms", "--max-size", "60K"]);
    let sql = "select ts from slice where name = 'reclaim' and dur = 0";
    assert_eq!(perfetto_sql(&file, sql), [(HIT_START + 60 * MS).to_string()]);
}

/// Each of three processes in turn draws a slow frame. The first is the recorder itself.
fn three_slow_frames() -> Scratch {
    let frame = |pid: u64| {
        let mark = |ts, text| {
            format!("event {{ timestamp: {ts} pid: {} print {{ buf: '{text}' }} }}", pid + 1)
        };
        mark(pid * MS, format!("B|{pid}|Choreographer#doFrame {pid}"))
            + &mark((pid + 40) * MS, "E".into())
    };
    let about = "packet { system_info { own_pid: 100 } }
        packet { process_tree { processes { pid: 300 cmdline: 'com.example.shop' } } }";
    trace(&[about.into(), bundle(0, &[100, 200, 300].map(frame))])
}

#[test]
fn our_own_threads_never_fire_a_trigger_and_a_pid_narrows_it() {
    let (source, file) = (three_slow_frames(), Scratch::unused());
    let hit = |args: &[&str]| {
        record(&source, &file, &[&["--when", "doFrame*>32ms"], args].concat());
        report(&file)["hit"]["tid"].clone()
    };
    let hits = [hit(&[]), hit(&["--pid", "300"]), hit(&["--pid", "com.example.shop"])];
    assert_eq!(hits, [201, 301, 301].map(Value::from));
}

/// Thread 11 of process 10 waits 500 ms for a CPU that thread 20 has.
fn starved(priority: u32, name: &str, about: &str) -> Scratch {
    let run = |ts| {
        let next = format!("next_comm: '{name}' next_pid: 11 next_prio: {priority}");
        event(ts, 20, &format!("sched_switch {{ prev_pid: 20 prev_state: 1 {next} }}"))
    };
    trace(&[
        format!("packet {{ timestamp: 1 system_info {{ own_pid: 100 }} }} {about}"),
        "packet { timestamp: 1 process_tree { threads { tid: 11 tgid: 10 } } }".into(),
        bundle(
            0,
            &[
                switch(MS, 0, 0, 20),
                waking(2 * MS, 20, 11),
                run(502 * MS),
                switch(503 * MS, 11, 1, 0),
            ],
        ),
    ])
}

#[test]
fn background_threads_and_other_tracetops_fire_nothing_and_lead_no_finding_unless_named() {
    let idle =
        "packet { timestamp: 1 tracetop { thread_settings { tid: 11 has_idle_policy: true } } }";
    for (source, counts_unasked, counts_if_named) in [
        (starved(138, "worker", ""), true, true),
        (starved(139, "khugepaged", ""), false, true),
        (starved(120, "indexer", idle), false, true),
        (starved(120, "tracetop-read", ""), false, false),
    ] {
        let fires = |args: &[&str]| {
            let file = Scratch::unused();
            record(&source, &file, &[&["--when", "runqueue>100ms"], args].concat());
            file.exists()
        };
        assert_eq!([fires(&[]), fires(&["--pid", "10"])], [counts_unasked, counts_if_named]);
        for source in [&source, &Scratch::recording_of(&source)] {
            assert_eq!(
                rows(&json_of(source, &["why"])["findings"]).len(),
                usize::from(counts_unasked)
            );
            assert_eq!(
                json_of(source, &["why", "--pid", "10"])["findings"][0]["lost_ns"],
                500 * MS
            );
        }
    }
}

#[test]
fn a_background_thread_hides_no_slow_disk_and_leaves_no_calm() {
    let source = Scratch::holding(
        "# tracer: nop
         <idle>-0 (0) [000] d..2 100.000: sched_switch: prev_comm=swapper prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=backup next_pid=10 next_prio=139
         backup-10 (10) [000] .... 100.001: block_rq_issue: 8,0 R 4096 () 8 + 8 [backup]
         backup-10 (10) [000] d..2 100.002: sched_switch: prev_comm=backup prev_pid=10 prev_prio=139 prev_state=D ==> next_comm=swapper next_pid=0 next_prio=120
         <idle>-0 (0) [000] d.h2 102.002: block_rq_complete: 8,0 R () 8 + 8 [0]
         <idle>-0 (0) [000] d.h2 102.002: sched_waking: comm=backup pid=10 prio=139 target_cpu=000
",
    );
    let file = Scratch::unused();
    record(&source, &file, &["--when", "blocked>1s", "--when", "disk>1s"]);
    assert_eq!(report(&file)["hit"]["what"], "disk 8:0");
    let said = stdout(run_on(&source, &["why"]));
    assert!(said.contains("only background threads waited long (1 at nice 19"), "{said}");
    assert!(stdout(run_on(&source, &["metrics", "-o", "-"])).contains("cause=\"disk\"} 2\n"));
}

#[test]
fn a_background_thread_that_never_gets_a_cpu_leads_no_finding() {
    for (priority, findings) in [(120, 2), (139, 0)] {
        let preempted = format!("prev_pid: 11 prev_comm: 'a' prev_prio: {priority} next_pid: 20");
        let woken = format!("pid: 12 comm: 'b' prio: {priority} target_cpu: 0");
        let events = [
            event(MS, 11, &format!("sched_switch {{ {preempted} }}")),
            event(2 * MS, 20, &format!("sched_waking {{ {woken} }}")),
            mark(900 * MS, 20, "C|20|tick|1"),
        ];
        assert_eq!(
            rows(&json_of(&trace(&[bundle(0, &events)]), &["why"])["findings"]).len(),
            findings
        );
    }
}

#[test]
fn a_wait_that_never_ends_fires_when_its_limit_passes() {
    let (source, file) = (crate::in_project("tests/data/cases/hang.txt"), Scratch::unused());
    let said = stderr(&record(&source, &file, &["--when", "blocked>1s"]));
    assert!(said.contains("hit: blocked passed 1.0s in hung-10 and did not end"), "{said}");
    let figures = report(&file);
    let hit = json!({"start_ns": 100_001 * MS, "end_ns": 101_001 * MS, "still_going": true});
    assert_holds(&figures["hit"], &hit);
    assert_eq!(thread(&figures, 10)["blocked_ns"], 4000 * MS);

    // Under a limit that the trace never reaches, nothing fires. One that it only just reaches does.
    for (trigger, fires) in [("blocked>61s", false), ("blocked>59s", true), ("runqueue>1s", false)]
    {
        let file = Scratch::unused();
        record(&source, &file, &["--when", trigger]);
        assert_eq!(file.exists(), fires, "{trigger}");
    }
}

#[test]
fn a_trigger_that_cannot_fire_gets_near_matches() {
    let (source, file) = (three_slow_frames(), Scratch::unused());
    let told = |when| stderr(&record(&source, &file, &["--when", when]));
    assert!(told("reclam>50ms").contains("did you mean `reclaim`"));
    assert!(told("doFrme>32ms").contains("did you mean `Choreographer#doFrame`"));
    for when in ["reclaim>50ms", "doFrame>1s"] {
        assert_eq!(told(when), "tracetop: nothing met the condition, so nothing was saved\n");
    }
}

#[test]
fn no_compressed_packet_passes_perfettos_limit() {
    let digits = |seed: u64| -> String {
        (seed << 20..).take(60_000).map(|n| format!("{:x}", noise(n))).collect()
    };
    let long =
        format!("packet {{ timestamp: 5 tracetop {{ notice: '{}' }} }}", digits(1) + &digits(2));
    let short = digits(3)
        .as_bytes()
        .chunks(50_000)
        .map(|text| {
            let text = str::from_utf8(text).unwrap();
            bundle(0, &[format!("event {{ timestamp: 7 print {{ buf: '{text}' }} }}")])
        })
        .collect::<String>();
    let packets = from_text(&[&*short, &long, &short, &short].concat());
    let mut recording = Vec::new();
    let chunk = Chunk { packets, start: 5, until: 9, ..Chunk::default() };
    FileWriter::new(&mut recording, None, false).unwrap().write(&chunk).unwrap();

    let mut rest = &recording[..];
    let packets = std::iter::from_fn(|| next_packet(&mut rest)).map(Result::unwrap);
    let is_compressed =
        |bytes: &&[u8]| Packet::new(bytes).unwrap().data.is_some_and(|it| it.0 == 50);
    let sizes: Vec<_> = packets.filter(is_compressed).map(<[u8]>::len).collect();
    assert!(sizes.len() > 2 && sizes.iter().all(|&size| size < 512_000), "{sizes:?}");
    let events = 3 * short.matches("event {").count();
    assert_eq!(report(&Scratch::holding(recording))["events"]["total"], events);
}

#[test]
fn a_trigger_on_a_file_knows_all_that_the_file_says() {
    let file = Scratch::unused();
    // Thread 40 may have run on CPU 1, where a switch is missing.
    let waits = [switch(MS, 0, 0, 40), switch(2 * MS, 40, 0, 41), switch(1700 * MS, 41, 1, 40)];
    let other = [switch(MS, 0, 0, 50), switch(1800 * MS, 51, 1, 0)];
    let unseen = trace(&[bundle(0, &waits), bundle(1, &other)]);
    assert!(stderr(&record(&unseen, &file, &["--when", "runqueue>1s"])).contains("nothing met"));

    let list = "packet { timestamp: 1900000000 process_tree { threads { tid: 40 tgid: 39 } } }";
    let listed_late = trace(&[bundle(0, &waits), list.into()]);
    record(&listed_late, &file, &["--when", "runqueue>1s", "--pid", "39"]);
    assert_eq!(report(&file)["hit"]["tid"], 40);
    let mistyped = record(&listed_late, &file, &["--when", "runqueue>1s", "--pid", "t4o"]);
    assert!(stderr(&mistyped).contains("no process has matched `t4o`"));
}

#[test]
fn a_recording_ends_when_after_says() {
    let (source, file) = (three_slow_frames(), Scratch::unused());
    record(&source, &file, &["--when", "doFrame>32ms", "--after", "70ms"]);
    assert_eq!(events(&file).last().unwrap()["ts"], 300 * MS);
}

#[test]
fn a_long_list_of_processes_gives_way_to_the_events() {
    let process = |pid| format!("processes {{ pid: {pid} cmdline: '{:x}' }}", noise(pid));
    let list =
        format!("packet {{ process_tree {{ {} }} }}", (100..1600).map(process).collect::<String>());
    let waits = [switch(MS, 0, 0, 40), switch(2 * MS, 40, 0, 41), switch(90 * MS, 41, 1, 40)];
    let (source, file) = (trace(&[list, bundle(0, &waits)]), Scratch::unused());
    for when in [&[][..], &["--when", "runqueue>50ms"]] {
        record(&source, &file, &[&["--max-size", "10K"], when].concat());
        let figures = report(&file);
        assert!(figures["events"]["total"] == 3 && warns(&figures, "list of processes"));
    }
}
