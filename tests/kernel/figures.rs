//! The figures of a live report, against values that are known beforehand or counted by the kernel.

use std::fs;
use std::sync::Arc;

use tracetop::internals::event::{Batch, Record};
use tracetop::internals::ftrace::format;
use tracetop::internals::model::{Model, Query, Settings};

use crate::support::*;

const KNOWN_VALUES: &str = r#"
fire() { echo "$*" >/proc/vendor_events; }
fire mm 0 10 3 40; fire mm 0 30 7 25; fire mm 4 2 5000 9000; fire mm 11 1 8 8
fire mali B $$ 0 outer; fire mali B $$ 0 inner; fire mali E $$ 0; fire mali E $$ 0
fire mali B $$ 0 inner; fire mali E $$ 0; fire mali E $$ 0
fire mali C $$ 62 gpu_util; fire mali C $$ -5 gpu_util; fire mali C $$ 17 gpu_util
fire ctrs 999 999 999 999; fire ctrs 4000000000 3000 200 10; fire ctrs 4000000000 500 40 1
"#;

#[test]
#[ignore = "needs tests/kernel/run"]
fn vendor_events_give_exactly_the_values_fired() {
    let _guest = Guest::enter();
    fs::write("fire", KNOWN_VALUES).unwrap();
    let report = run("tracetop report --json -- taskset -c 1 sh fire").report();

    let stalls = |kind| numbers(report.latency("mm_event", kind), ["count", "total_ns", "max_ns"]);
    assert_eq!(stalls("min_flt"), [40, 240_000, 40_000]);
    assert_eq!(stalls("reclaim"), [2, 10_000_000, 9_000_000]);
    assert_eq!(stalls("type_11"), [1, 8_000, 8_000]);
    let reclaim = report.latency("mm_event", "reclaim");
    assert!(reclaim["p99_ns"].is_null());
    assert_eq!(reclaim["processes"][0]["name"], "sh");

    let slices = ["outer", "inner"].map(|name| &report.named("markers", "mali", name)["count"]);
    assert_eq!(slices, [1, 2]);
    assert_eq!(report["unmatched_ends"], 1);
    let load = report.named("counters", "mali", "gpu_util");
    assert_eq!(["count", "last", "min", "max"].map(|key| &load[key]), [3, 17, -5, 62]);

    // The first record is left out. None fires unless the vendor's switch was turned on.
    let counts =
        numbers(&report["cpus"][1], ["cycles", "instructions", "stall_cycles", "l3_misses"]);
    assert_eq!(counts, [8_000_000_000, 3500, 240, 11]);
    assert!(report["cpus"][0]["cycles"].is_null());
    assert_eq!(numbers(&report["events"], ["lost", "bad_pages", "bad_records"]), [0; 3]);
    assert_eq!(rows(&report["warnings"]).len(), 0, "{}", report["warnings"]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn timed_faults_agree_with_getrusage_and_spare_another_kprobe() {
    let _guest = Guest::enter();
    let _theirs = change(
        "echo 'p:theirs/open do_sys_openat2' >>kprobe_events",
        "echo -:theirs/open >>kprobe_events",
    );
    let ended = run("tracetop report --json --faults -- workload faults 8000");
    let (printed, report) = (ended.err.clone(), ended.report());
    report.assert_faults_agree("min_flt", &printed);
    report.assert_faults_agree("maj_flt", &printed);
    assert_eq!(read(tracefs("kprobe_events")), "p:theirs/open do_sys_openat2");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn cgroup_reclaim_is_paired_as_in_the_kernels_own_text() {
    let _guest = Guest::enter();
    let _group = change(
        "mkdir /sys/fs/cgroup/small; echo 8M >/sys/fs/cgroup/small/memory.max",
        "rmdir /sys/fs/cgroup/small",
    );
    let _witness = change(
        "mkdir instances/witness; echo 'vmscan:mm_vmscan_memcg_reclaim_end' >instances/witness/set_event",
        "rmdir instances/witness",
    );
    let squeezed = "echo 0 >/sys/fs/cgroup/small/cgroup.procs; exec workload faults 4000";
    let report = run(&format!("tracetop report --json -- sh -c '{squeezed}'")).report();
    let ends = read(tracefs("instances/witness/trace")).matches("memcg_reclaim_end").count() as u64;
    let row = report.latency("tracepoint", "memcg_reclaim");
    let [count, total, max] = numbers(row, ["count", "total_ns", "max_ns"]);
    assert!(ends > 0 && count == ends, "{count} pairs, and {ends} ends in the text");
    assert!(0 < max && max <= total && total < numbers(&report, ["duration_ns"])[0]);
    assert_eq!(row["processes"][0]["name"], "workload");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn in_a_flood_received_plus_lost_is_what_was_sent() {
    let _guest = Guest::enter();
    let job = Job::trace(&format!("tracetop report --json --buffer-kb 64 {ONLY_VENDOR}"));
    // Loss is certain while it is stopped. The rest races with the reader, from both CPUs.
    job.while_stopped(|| fire("flood 40000"));
    sh("for cpu in 0 1; do taskset -c $cpu echo flood 200000 >/proc/vendor_events & done; wait");
    let report = job.finish().report();
    let [received, lost] = numbers(&report["events"], ["total", "lost"]);
    println!("{received} received, {lost} lost");
    assert!(received > 0 && lost > 0);
    assert_eq!(received + lost, 440_000);
    assert_eq!(report["events"]["lost_is_floor"], false);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_kernels_fence_waits_are_timed() {
    let _guest = Guest::enter();
    let job = Job::trace("tracetop report --json");
    (0..3).for_each(|_| fire("fence 40"));
    let report = job.finish().report();
    let [count, total] =
        numbers(report.named("markers", "dma_fence", "wait for test"), ["count", "total_ns"]);
    // A timeout never comes more than one tick early.
    assert!(count == 3 && total >= 3 * 30_000_000, "{count} waits took {total} ns");
}

/// The guest has no GPU to run a job, so blank records stand in for its three stages.
#[test]
#[ignore = "needs tests/kernel/run"]
fn the_drm_schedulers_events_are_switched_on_and_their_formats_bind() {
    let _guest = Guest::enter();
    sh("modprobe -d $KERNEL gpu-sched");
    let job = Job::trace("tracetop report");
    let (mut batch, mut schemas) = (Batch::default(), Vec::new());
    for (schema, name) in (0..).zip(["drm_sched_job", "drm_run_job", "drm_sched_process_job"]) {
        let file = |file| read(in_instance(&format!("events/gpu_scheduler/{name}/{file}")));
        assert_eq!(file("enable"), "1");
        let layout = format::parse("gpu_scheduler", file("format").as_bytes()).unwrap();
        let (ts, len) = (1000 << schema, layout.min_len());
        let offset = batch.payloads.push(&vec![0; len as usize]);
        batch.records.push(Record { ts, offset, len, tid: 1, cpu: 0, schema });
        schemas.push(Arc::new(layout));
    }
    job.finish().succeeded();
    (batch.schemas, batch.until) = (Arc::new(schemas), 5000);
    let mut model = Model::new(Settings::REPORT);
    model.add(&batch);
    let slices = model.snapshot(&Query::REPORT).markers.slices;
    let mut times: Vec<_> =
        slices.iter().map(|row| (&*row.name, row.slices.tally.total_ns)).collect();
    times.sort();
    assert_eq!(times, [("job queued", 1000), ("job running", 2000)]);
}
