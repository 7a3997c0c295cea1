//! Process memory, against what /proc says.

use crate::support::*;

/// Holds that many mappings, and compares every figure.
fn compare_with_the_kernel(count: u64) {
    let held = Job::start(&format!("workload hold {count}")).when_ready();
    let pid = held.pid();
    let report = run(&format!("tracetop report --json --pid {pid} -- true")).report();
    report.assert_holds(pid, count, 4, &read(format!("/proc/{pid}/smaps_rollup")));
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn the_totals_of_a_still_process_equal_its_rollup() {
    let _guest = Guest::enter();
    compare_with_the_kernel(200);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn all_of_65000_mappings_are_read() {
    let _guest = Guest::enter();
    compare_with_the_kernel(65_000);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn an_unreadable_process_has_no_figures_rather_than_zeros() {
    let _guest = Guest::enter();
    let held = Job::start("workload hold 10").when_ready();
    let ended = run(&format!("{AS_VISITOR} tracetop report --json --pid {} -- true", held.pid()));
    assert_has(&ended.err, &format!("cannot read /proc/{}/smaps; run with sudo", held.pid()));
    let report = ended.report();
    let memory = &report.process(held.pid())["memory"];
    assert!(["pss_kb", "private_dirty_kb", "swap_kb"].iter().all(|key| memory[key].is_null()));
    assert!(numbers(memory, ["size_kb"])[0] > 0);
}
