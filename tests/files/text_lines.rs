//! What single lines of a text trace mean.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use tracetop::internals::ftrace::Value as FieldValue;

use crate::common::{report, stdout};
use crate::inputs::pipeline::{each_batch, open};
use crate::inputs::text::{KERNEL_TEXT, REPORT_TEXT};
use crate::mutation::seeded;
use crate::support::*;

fn trace_of<'a>(bodies: impl IntoIterator<Item = &'a str>) -> Scratch {
    let line = |(at, body)| format!("            task-7       [000] ..... 1.{at:06}: {body}\n");
    Scratch::holding(String::from_iter((1..).zip(bodies).map(line)))
}

#[test]
fn fields_have_the_names_and_values_that_the_kernel_stores() {
    #[rustfmt::skip]
    let cases = [
        ("binder_transaction: transaction=9 dest_node=8 dest_proc=7 dest_thread=0 reply=0 flags=0x11 code=0x1f",
         "binder/binder_transaction",
         json!({"debug_id": 9, "target_node": 8, "to_proc": 7, "to_thread": 0, "reply": 0, "flags": 17, "code": 31})),
        ("binder_transaction_received: transaction=9", "binder/binder_transaction_received", json!({"debug_id": 9})),
        ("binder_return: cmd=0x7211 BR_FAILED_REPLY", "binder/binder_return", json!({"cmd": 0x7211})),
        ("rss_stat: mm_id=4000000000 curr=0 member=2 size=8589934592B", "kmem/rss_stat",
         json!({"mm_id": 4_000_000_000u32, "curr": 0, "member": 2, "size": 1u64 << 33})),
        ("rss_stat: member=1 size=4096B", "kmem/rss_stat", json!({"member": 1, "size": 4096})),
        ("rss_stat: member=1 size=4096 curr=0 new=2 mm_id=3", "kmem/rss_stat",
         json!({"mm_id": 3, "curr": 0, "member": 1, "size": 4096, "text": "new=2"})),
        ("oom_score_adj_update: comm=a b oom_score_adj=-17 pid=5", "oom/oom_score_adj_update",
         json!({"pid": 5, "comm": "a b", "oom_score_adj": -17})),
        ("cpu_frequency_limits: min=300000 max=1800000 cpu_id=4", "power/cpu_frequency_limits",
         json!({"min_freq": 300_000, "max_freq": 1_800_000, "cpu_id": 4})),
        ("cpu_idle: state=4294967295 cpu_id=1", "power/cpu_idle", json!({"state": u32::MAX, "cpu_id": 1})),
        ("clock_set_rate: gpu_util state=55 cpu_id=2", "power/clock_set_rate",
         json!({"name": "gpu_util", "state": 55, "cpu_id": 2})),
        ("suspend_resume: machine_suspend[3] begin", "power/suspend_resume",
         json!({"action": "machine_suspend", "val": 3, "start": 1})),
        ("thermal_temperature: thermal_zone=big core id=1 temp_prev=-500 temp=41000", "thermal/thermal_temperature",
         json!({"thermal_zone": "big core", "id": 1, "temp_prev": -500, "temp": 41000})),
        ("cdev_update: type=cpufreq-0 target=3", "thermal/cdev_update", json!({"type": "cpufreq-0", "target": 3})),
        ("gpu_mem_total: gpu_id=0 pid=7 size=4096", "gpu_mem/gpu_mem_total", json!({"gpu_id": 0, "pid": 7, "size": 4096})),
        ("dma_heap_stat: inode=5 len=-4096B total_allocated=8192B", "dmabuf_heap/dma_heap_stat",
         json!({"inode": 5, "len": -4096, "total_allocated": 8192})),
        ("lowmemory_kill: a (1) b (42), page cache 10kB (limit 20kB), free -30Kb", "lowmemorykiller/lowmemory_kill",
         json!({"comm": "a (1) b", "pid": 42, "pagecache_size": 10, "pagecache_limit": 20, "free": -30})),
        ("mark_victim: pid=5 comm=x total-vm=9kB anon-rss=8kB file-rss:7kB shmem-rss:6kB uid=0 pgtables=4kB oom_score_adj=-3",
         "oom/mark_victim",
         json!({"pid": 5, "comm": "x", "total_vm": 9, "anon_rss": 8, "file_rss": 7, "shmem_rss": 6, "uid": 0,
                "pgtables": 4, "oom_score_adj": -3})),
        ("task_rename: pid=5 oldcomm=a\nb newcomm= oom_score_adj=0", "task/task_rename",
         json!({"pid": 5, "oldcomm": "a\nb", "newcomm": "", "oom_score_adj": 0})),
        ("sched_wakeup: comm=a pid=5 prio=120 success=1 target_cpu=002 state=W|m", "sched/sched_wakeup",
         json!({"comm": "a", "pid": 5, "prio": 120, "success": 1, "target_cpu": 2, "text": "state=W|m"})),
        ("tracing_mark_write.llvm.123: B|7|ends in|0", "ftrace/print", json!({"buf": "B|7|ends in|0\n"})),
        ("sched_migrate_task: comm=a pid=5", "sched/sched_migrate_task", json!({"text": "comm=a pid=5"})),
        ("vfs_read <-ksys_read", "ftrace/function", json!({"text": "vfs_read <-ksys_read"})),
        ("acme: one\n two", "generic/acme", json!({"text": "one\n two"})),
    ];
    let file = trace_of(cases.iter().map(|case| case.0));
    for found in [events(&file), events(&Scratch::recording_of(&file))] {
        assert_eq!(found.len(), cases.len());
        for (event, (_, name, fields)) in found.iter().zip(&cases) {
            assert_eq!((&event["event"], &event["fields"]), (&json!(name), fields));
        }
    }
    assert_holds(&report(&file), &json!({"events": {"bad_records": 0}}));
}

#[test]
fn every_kernels_letters_give_the_state() {
    let letters = ["R", "R+", "S", "D", "D|K", "D|K|N", "I", "x", "Z", "t"];
    let switch = |state| {
        format!(
            "sched_switch: prev_comm=a prev_pid=7 prev_prio=1 prev_state={state} ==> next_comm=b \
             next_pid=8 next_prio=1"
        )
    };
    let file = trace_of(letters.map(switch).iter().map(String::as_str));
    let shown = stdout(run_on(&file, &["events"]));
    let state =
        |line: &'_ str| line.split("prev_state=").nth(1)?.split(' ').next().map(String::from);
    let states = Vec::from_iter(shown.lines().filter_map(state));
    assert_eq!(states, ["R", "R+", "S", "D", "D", "I", "I", "X", "Z", "t"]);
}

#[test]
fn a_small_trace_has_the_figures_that_its_lines_add_up_to() {
    let file = Scratch::holding(KERNEL_TEXT);
    let figures = lasting_report(&file);
    let wanted = json!({
        "duration_ns": 4_900_000,
        "events": {"total": 19, "lost": 12, "bad_records": 0},
        "gaps": [{"cpu": 1, "reason": "lost_events"}],
        "markers": [
            {"name": "submit", "source": "driver", "total_ns": 20_000},
            {"name": "draw", "source": "user", "total_ns": 3_000_000},
        ],
    });
    assert_holds(&figures, &wanted);
    let threads = rows(&rows(&figures["processes"])[0]["threads"]);
    let thread = |tid: i32| threads.iter().find(|it| it["tid"] == tid).unwrap();
    assert_holds(
        thread(70),
        &json!({"name": "xample.app", "cpu_ns": 2_800_000, "blocked_ns": 2_000_000}),
    );
    assert_holds(thread(71), &json!({"name": "a b-1 [2]"}));
    assert!(stdout(run_on(&file, &["why", "--pid", "70", "--json"])).contains("filemap_read"));
}

#[test]
fn an_event_that_two_instances_hold_counts_once() {
    let figures = lasting_report(&Scratch::holding(REPORT_TEXT));
    let by_name = json!({"sched/sched_switch": 3, "sched/sched_wakeup": 1, "ftrace/print": 2});
    assert_holds(&figures["events"], &json!({"by_name": by_name, "lost": 3, "bad_records": 0}));
    assert_holds(&figures["markers"], &json!([{"name": "load", "total_ns": 100_000}]));
}

#[test]
fn lines_that_cannot_be_read_are_counted() {
    let damaged = [
        "hello",
        "            task-7       [000] ..... 1.0",
        "            task-7       [000] ..... 99999999999999999999.000001: a: b",
        "            task-7       [000] ..... 5.003000: sched_switch: prev_comm=a prev_pid=",
        &"x".repeat(100_000),
    ];
    let text =
        KERNEL_TEXT.replace("CPU:1 [", &format!("{}\n\n# a note\nCPU:1 [", damaged.join("\n")));
    let figures = report(&Scratch::holding(format!("$ cat trace\n{text}")));
    assert_holds(&figures["events"], &json!({"total": 19, "bad_records": damaged.len()}));
}

#[test]
fn a_known_event_in_an_unknown_form_is_kept_with_a_warning() {
    let figures = lasting_report(&trace_of(["cpu_frequency: fast"]));
    assert_holds(
        &figures,
        &json!({"events": {"by_name": {"power/cpu_frequency": 1}}, "cpus": [{"khz": null}]}),
    );
    assert!(warns(&figures, "some cpu_frequency events have text of an unknown form"));
}

#[test]
fn text_with_no_usable_event_is_refused_with_the_cause() {
    for (text, cause) in [
        ("  a-1 [000] ..... 123456: sched_waking: x\n", "does not count nanoseconds"),
        ("# tracer: function_graph\n 0)   1.2 us | f();\n", "the function_graph tracer's text"),
        ("<!DOCTYPE html>\n<p>hello", "an HTML page with no kernel trace"),
    ] {
        let output = run_on(&Scratch::holding(text), &["report"]);
        assert!(output.status.code() == Some(1) && stderr(&output).contains(cause), "{output:?}");
    }
}

/// The columns before an event, in each form that the kernel and trace-cmd have.
fn columns(form: usize, name: &str, tid: i32, cpu: u16, us: u64) -> String {
    let time = format!("{:5}.{:06}", us / 1_000_000, us % 1_000_000);
    match form {
        0 => format!("{name:>16}-{tid:<5} [{cpu:03}] {time}"),
        1 => format!("{name:>16}-{tid:<5} (-----) [{cpu:03}] d..2 {time}"),
        2 => format!("{name:>16}-{tid:<7} ({tid:7}) [{cpu:03}] dNh2. {time}"),
        3 => format!("inst: {name:>16}-{tid:<5} [{cpu:03}] {time}000"),
        4 => format!("{name:>8.8}-{tid:<5} {cpu:3}d..2. {time}"),
        _ => format!("{name:>8.8}-{tid:<7} {cpu:3}d..2. {us:4}us+"),
    }
}

#[test]
fn any_names_come_back_from_any_form_of_line() {
    let pieces =
        vec!["a", " ", "-", "-1", "[2]", ":", ":3", "(", " prev_pid=4", " ==> ", "é", "\x1b"];
    let name = prop::collection::vec(select(pieces), 0..5)
        .prop_map(|pieces| format!("x{}", pieces.concat()));
    let name = name.prop_filter("the kernel keeps 15 bytes", |name| name.len() <= 15);
    let place = (1..4_000_000, 0..512u16, 1..1u64 << 40);
    let cases = (0..6usize, 0..3usize, [name.clone(), name], place);
    proptest!(seeded(1000), |((form, style, [prev, next], (tid, cpu, us)) in cases)| {
        let fields = match style {
            0 => format!("prev_comm={prev} prev_pid={tid} prev_prio=9 prev_state=D ==> next_comm={next} next_pid=5 next_prio=-1"),
            1 => format!("prev_comm={prev} prev_pid={tid} prev_prio=9 prev_state=2 next_comm={next} next_pid=5 next_prio=-1"),
            _ => format!("{prev}:{tid} [9] D ==> {next}:5 [-1]"),
        };
        let line = format!("{}: sched_switch: {fields}", columns(form, &prev, tid, cpu, us));
        let mut found = Vec::new();
        each_batch(&mut open(line.as_bytes()).unwrap(), |batch| {
            for record in &batch.records {
                let event = batch.event(record);
                let values = event.schema.fields.iter().map(|field| match event.schema.value(field, event.payload) {
                    FieldValue::Int(value) => json!(value as i64),
                    _ => json!(str::from_utf8(field.text(event.payload)).unwrap()),
                });
                found.push(json!([record.tid, record.cpu, record.ts, Value::from_iter(values)]));
            }
        });
        prop_assert_eq!(found, [json!([tid, cpu, us * 1000, [prev, tid, 9, 2, next, 5, -1]])], "{}", line);
    });
}
