//! `record --repeat`, on a file whose incidents are at known times.

use std::path::Path;
use std::process::Output;
use std::{fs, thread};

use crate::common::{report, stdout};
use crate::disks::Step::{Complete, Issue};
use crate::disks::requests;
use crate::sched_text::*;
use crate::support::*;

/// Reads of 201, 202 and so on ms, which begin at these seconds, and a quick one much later.
fn slow_reads(seconds: &[u64]) -> Scratch {
    reads_of(seconds.iter().copied().zip(201..))
}

/// Each begins at a second, and takes so many milliseconds.
fn reads_of(reads: impl IntoIterator<Item = (u64, u64)>) -> Scratch {
    let reads = reads.into_iter().chain([(999, 1)]);
    let read = |(second, ms)| {
        [(second * 1000, 10, Issue, "R", 8, 8), (second * 1000 + ms, 0, Complete, "R", 8, 8)]
    };
    Scratch::of(&requests(&Vec::from_iter(reads.flat_map(read))))
}

fn repeat(source: &Path, args: &[&str]) -> Output {
    let name = source.with_file_name("hit.pftrace");
    run_on(
        source,
        &[&["record", "--when", "disk>100ms", "-o", name.to_str().unwrap()], args].concat(),
    )
}

/// The milliseconds of the slow reads in each file.
fn saved(source: &Path) -> Vec<Vec<u64>> {
    let files = (1..).map(|n| source.with_file_name(format!("hit-{n}.pftrace")));
    let slow = |file: std::path::PathBuf| {
        let figures = report(&file);
        let lengths =
            rows(&figures["disks"][0]["slowest"]).iter().map(|it| number(&it["ns"]) / 1_000_000);
        lengths.filter(|&ms| ms > 100).collect()
    };
    files.take_while(|file| file.exists()).map(slow).collect()
}

#[test]
fn each_incident_has_its_own_file_and_line_until_the_count_is_reached() {
    let source = slow_reads(&[0, 10, 20, 30]);
    let lines = stdout(repeat(&source, &["--repeat", "3"]));
    assert_eq!(saved(&source), [[201], [202], [203]]);
    assert_eq!(lines.lines().count(), 3);
    assert!(
        lines.lines().nth(1).unwrap().contains("hit-2.pftrace: 00:10.202 disk 8:0 took 202ms"),
        "{lines}"
    );
}

#[test]
fn a_hit_during_a_file_or_its_cooldown_starts_no_file_and_is_not_lost() {
    let source = slow_reads(&[0, 1, 4, 8]);
    stdout(repeat(&source, &["--repeat", "0", "--after", "2s", "--cooldown", "5s"]));
    assert_eq!(saved(&source), [[202, 201], [204, 203]]);
}

#[test]
fn a_later_run_goes_on_counting_and_stops_at_the_total_with_every_file_kept() {
    let source = slow_reads(&[0, 10]);
    stdout(repeat(&source, &["--repeat", "1"]));
    let used = source.with_file_name("hit-1.pftrace").metadata().unwrap().len();
    let total = (used + (64 << 10) + 1).to_string();
    let ended = repeat(&source, &["--repeat", "2", "--max-total", &total]);
    assert!(
        !ended.status.success() && stderr(&ended).contains("raise --max-total"),
        "{}",
        stderr(&ended)
    );
    assert_eq!(saved(&source), [[201], [201]]);
    assert_eq!(fs::read_dir(source.parent().unwrap()).unwrap().count(), 3);
}

#[test]
fn a_trigger_may_name_one_disk() {
    let (source, file) = (slow_reads(&[0]), Scratch::unused());
    for (trigger, fires) in [("disk sdb>100ms", false), ("disk 8:*>100ms", true)] {
        stdout(run_on(&source, &["record", "--when", trigger, "-o", file.to_str().unwrap()]));
        assert_eq!(file.exists(), fires, "{trigger}");
    }
}

#[test]
fn a_stalls_cooldown_does_not_hide_a_kill() {
    let source = crate::in_project("tests/data/server.pftrace");
    let name = Scratch::unused();
    let options = ["--when", "disk>18ms", "--when", "oom", "--repeat", "0", "--cooldown", "10min"];
    let lines = stdout(run_on(
        &source,
        &[&["record", "-o", name.to_str().unwrap()], &options[..]].concat(),
    ));
    let lines = Vec::from_iter(lines.lines());
    assert!(
        matches!(lines[..], [stall, kill] if stall.contains("disk") && kill.contains("OOM")),
        "{lines:?}"
    );
}

#[test]
fn a_trigger_on_a_disk_that_is_not_there_says_so() {
    let (source, file) = (crate::in_project("tests/data/server.pftrace"), Scratch::unused());
    let ended = run_on(
        &source,
        &["record", "--when", "disk /dev/nullb0>1ms", "-o", file.to_str().unwrap()],
    );
    assert!(
        stderr(&ended).contains("no disk has matched `disk /dev/nullb0`; did you mean `nullb0`"),
        "{}",
        stderr(&ended)
    );
}

#[test]
fn a_cooldown_hides_a_like_hit_and_not_a_much_worse_one() {
    let source = reads_of([(0, 200), (10, 300), (20, 900), (30, 1000), (40, 3000), (700, 150)]);
    let lines = stdout(repeat(&source, &["--repeat", "0", "--cooldown", "10min"]));
    let hits = lines.lines().map(|line| line.split(' ').nth(5).unwrap());
    assert_eq!(Vec::from_iter(hits), ["200ms", "900ms", "3.0s", "150ms"]);
}

const MS: u64 = 1_000_000;

/// Thread 10 is blocked for each of these spans of milliseconds, and then waits for a CPU for so long.
fn waits(waits: &[(u64, u64, u64)]) -> Scratch {
    let wait = |&(from, until, queued): &(u64, u64, u64)| {
        [
            switch(from * MS, 10, 2, 0),
            waking(until * MS, 0, 10),
            switch((until + queued) * MS, 0, 0, 10),
        ]
    };
    let events = [switch(MS, 0, 0, 10)].into_iter().chain(waits.iter().flat_map(wait));
    trace(&[bundle(0, &Vec::from_iter(events.chain([switch(900_000 * MS, 10, 1, 0)])))])
}

#[test]
fn a_cooldown_does_not_hide_another_kind_and_a_line_names_the_other_kinds_in_its_file() {
    let source =
        waits(&[(1000, 1300, 0), (9000, 9300, 0), (20_000, 20_001, 300), (20_500, 22_000, 0)]);
    let triggers = ["--when", "blocked>100ms", "--when", "runqueue>100ms"];
    let lines =
        stdout(repeat(&source, &[&triggers[..], &["--repeat", "0", "--cooldown", "1h"]].concat()));
    let [first, second] = Vec::from_iter(lines.lines())[..] else { panic!("{lines}") };
    assert!(first.contains("blocked took 300ms") && !first.contains("Also"), "{first}");
    assert!(second.contains("runqueue took 300ms"), "{second}");
    assert!(second.contains("Also in this file: blocked took 1.5s"), "{second}");
}

#[test]
fn a_hit_that_began_in_the_last_file_is_whole_in_its_own() {
    let source = waits(&[(1000, 1200, 0), (2000, 5000, 0)]);
    let ended = repeat(&source, &["--when", "blocked>100ms", "--repeat", "0"]);
    assert!(!stderr(&ended).contains("only its end"), "{}", stderr(&ended));
    let figures = report(&source.with_file_name("hit-2.pftrace"));
    assert_eq!(figures["waits"][1]["max_ns"], 3000 * MS);
}

#[test]
fn more_memory_is_not_advised_for_a_hit_that_outlasts_any_history() {
    let mut events = vec![switch(MS, 0, 0, 10), switch(2 * MS, 10, 2, 0)];
    events.extend((1..60_000).map(|ms| mark((ms + 2) * MS, 0, "C|1|tick|1")));
    events.push(waking(61_000 * MS, 0, 10));
    let packets = Vec::from_iter(events.chunks(500).map(|part| bundle(0, part)));
    let said = stderr(&repeat(&trace(&packets), &["--when", "blocked>59s", "--repeat", "1"]));
    assert!(said.contains("longer than the 30 s") && !said.contains("--flight-size"), "{said}");
}

#[test]
fn a_files_line_names_the_kills_within_it() {
    let source = crate::in_project("tests/data/cases/oom-group.pftrace");
    let name = Scratch::unused();
    let line_for = |trigger| {
        let options = ["--when", trigger, "--repeat", "1", "--after", "1min"];
        stdout(run_on(&source, &[&["record", "-o", name.to_str().unwrap()], &options[..]].concat()))
    };
    for line in ["oom", "memcg_reclaim>1us"].map(line_for) {
        for victim in ["worker (194)", "sleep (195)", "sleep (196)"] {
            assert_eq!(line.matches(&format!("OOM killer chose {victim}")).count(), 1, "{line}");
        }
    }
}

#[test]
fn keep_newest_removes_only_the_series_oldest_incidents_and_stays_within_the_total() {
    let source = slow_reads(&Vec::from_iter((0..95).map(|n| n * 10)));
    let beside = |name: &str| source.with_file_name(name);
    stdout(repeat(&source, &["--repeat", "1"]));
    let incident = fs::read(beside("hit-1.pftrace")).unwrap();
    let recording = fs::read(&*Scratch::recording_of(&source)).unwrap();
    let others: [(&str, &[u8]); 5] = [
        ("hit-2.pftrace", &recording),
        ("hit-3.pftrace", b"notes"),
        ("hit-01.pftrace", &incident),
        ("hit-1.pftrace.saved", &incident),
        ("other-1.pftrace", &incident),
    ];
    others.iter().for_each(|(name, contents)| fs::write(beside(name), contents).unwrap());
    std::os::unix::fs::symlink("other-1.pftrace", beside("hit-4.pftrace")).unwrap();

    let total = (64 << 10) + recording.len() as u64 + 100;
    let options = ["--repeat", "0", "--keep-newest", "--max-total", &total.to_string()];
    let lines = [(); 2].map(|()| stdout(repeat(&source, &options))).concat();
    assert_eq!(lines.lines().count(), 190);
    let size = |n: u64| Some(beside(&format!("hit-{n}.pftrace")).symlink_metadata().ok()?.len());
    let kept = Vec::from_iter((5..=200).filter(|&n| size(n).is_some()));
    assert!(kept[0] > 5 && kept.iter().copied().eq(kept[0]..=194) && size(1).is_none(), "{kept:?}");
    let used: u64 = (1..=200).filter_map(size).sum();
    assert!(used <= total && used + 2 * size(194).unwrap() > total, "{used} of {total}");
    for (name, contents) in others {
        assert_eq!(fs::read(beside(name)).unwrap(), contents, "{name}");
    }
    assert!(beside("hit-4.pftrace").is_symlink());
}

#[test]
fn two_runs_on_one_name_take_the_next_free_number() {
    let source = slow_reads(&Vec::from_iter((0..40).map(|n| n * 10)));
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| stdout(repeat(&source, &["--repeat", "0", "--force"])));
        }
    });
    let mut lengths = saved(&source).concat();
    lengths.sort_unstable();
    assert_eq!(lengths, Vec::from_iter((201..241).flat_map(|ms| [ms, ms])));
}

#[test]
fn a_wait_for_a_cpu_that_many_threads_had_is_summed_up_whole() {
    let mut events = vec![switch(MS, 0, 0, 100), waking(MS + 1, 100, 10)];
    events.extend((100..116).map(|tid| switch((tid as u64 - 99) * 20 * MS, tid, 1, tid + 1)));
    events.push(switch(345 * MS, 116, 1, 10));
    let options = ["--when", "runqueue>100ms", "--repeat", "1"];
    let line = stdout(repeat(&trace(&[bundle(0, &events)]), &options));
    assert!(
        line.contains("it was waiting for a CPU (7.3% of that because of t116 (116))"),
        "{line}"
    );
}

#[test]
fn a_hung_disk_fires_once_even_in_the_cooldown_of_a_slow_request() {
    let slow = [(0, 10, Issue, "R", 8, 8), (200, 0, Complete, "R", 8, 8)];
    let hung = [(10_000, 10, Issue, "R", 16, 8), (11_000, 10, Issue, "R", 24, 8)];
    let much_later = [(9_000_000, 10, Issue, "W", 32, 8)];
    let source = Scratch::of(&requests(&[&slow[..], &hung, &much_later].concat()));
    let lines = stdout(repeat(&source, &["--repeat", "0", "--cooldown", "1min"]));
    let [first, second] = Vec::from_iter(lines.lines())[..] else { panic!("{lines}") };
    assert!(first.contains("took 200ms"), "{first}");
    assert!(
        second.contains("00:10.100 disk 8:0 passed 100ms") && second.contains("did not end"),
        "{second}"
    );
}

fn lines_for_blocked(source: &Path, options: &[&str]) -> String {
    stdout(repeat(source, &[&["--when", "blocked>1s", "--repeat", "0"], options].concat()))
}

#[test]
fn a_cooldown_holds_for_waits_that_each_outlast_the_time_given_to_end() {
    let source = waits(&Vec::from_iter((0..10).map(|n| (1000 + 12_000 * n, 7000 + 12_000 * n, 0))));
    let lines = lines_for_blocked(&source, &["--cooldown", "10min"]);
    let [first, whole] = Vec::from_iter(lines.lines())[..] else { panic!("{lines}") };
    assert!(first.contains("did not end") && whole.contains("took 6.0s"), "{lines}");
}

#[test]
fn a_hang_within_the_file_of_a_shorter_wait_is_named_in_its_line() {
    let events = [
        switch(MS, 0, 0, 11),
        switch(300 * MS, 11, 2, 10),
        switch(1000 * MS, 10, 2, 0),
        waking(2500 * MS, 0, 10),
        switch(2500 * MS, 0, 0, 10),
        switch(100_000 * MS, 10, 1, 0),
    ];
    let lines = lines_for_blocked(&trace(&[bundle(0, &events)]), &[]);
    assert!(lines.contains("took 1.5s") && lines.contains("t11-11"), "{lines}");
}

#[test]
fn a_wait_that_passed_its_limit_before_events_were_lost_is_a_hit() {
    let hits_with_loss_at = |ms: u64| {
        let before =
            [switch(MS, 0, 0, 10), switch(1000 * MS, 10, 2, 0), mark(ms * MS, 0, "C|1|a|1")];
        let after =
            [waking(4000 * MS, 0, 10), switch(4000 * MS, 0, 0, 10), switch(20_000 * MS, 10, 1, 0)];
        let after = [&["lost_events: true".into()][..], &after].concat();
        lines_for_blocked(&trace(&[bundle(0, &before), bundle(0, &after)]), &[]).lines().count()
    };
    assert_eq!([3600, 1400].map(hits_with_loss_at), [1, 0]);
}

#[test]
fn a_trigger_on_markers_fires_after_other_names_have_filled_the_table() {
    let mut trace = crate::inputs::synthetic::Trace::default();
    let id = trace.layout("ftrace/print/format");
    for n in 0..=33_000_u64 {
        let letters =
            [n % 26, n / 26 % 26, n / 676 % 26, n / 17_576].map(|it| (b'a' + it as u8) as char);
        let (start, ms) = ((1 + 2 * n) * MS, if n == 33_000 { 500 } else { 1 });
        let text = format!("B|5|GET /{}", String::from_iter(letters));
        trace.event(id, (0, start, 5), serde_json::json!({"buf": text}));
        trace.event(id, (0, start + ms * MS, 5), serde_json::json!({"buf": "E|5"}));
    }
    let lines = stdout(repeat(
        &Scratch::of(&trace),
        &["--when", "G*>5s", "--when", "GET*>100ms", "--repeat", "0"],
    ));
    assert!(lines.lines().count() == 1 && lines.contains("took 500ms"), "{lines}");
}
