//! The Overview gives its room to what has something to show.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use tracetop::internals::event::{Batch, Feed, ProcessSample, Replay, SECOND, SideEvent, TaskInfo};
use tracetop::internals::perfetto::encode::{Chunk, FileWriter};
use tracetop::internals::session::Session;
use tracetop::internals::smaps::Usage;
use tracetop::internals::source::file;
use tracetop::internals::ui::{App, Labels};

use crate::driver::{DEMO, Driver, PRESSURE, open};
use crate::support::Machine;

#[test]
fn findings_and_all_four_subjects_fit_a_small_screen() {
    let screen = Driver::at_end(open(DEMO)).screen();
    for text in ["▸ RenderThread 216 lost", "┌ CPUs", "┌ Memory stalls", "┌ GPU markers", " RSS "]
    {
        assert!(screen.contains(text), "no {text} in\n{screen}");
    }
}

#[test]
fn a_server_has_no_line_about_gpus() {
    let machine = Machine { cpus: 2, processes: 40, switches: 200, gap_ns: 1_000_000 };
    let screen = Driver::at_end(machine.saved()).screen();
    assert_eq!(screen.matches('┌').count(), 2, "{screen}");
    assert!(screen.contains(" Memory stalls  ") && !screen.contains("GPU"), "{screen}");
}

#[test]
fn a_tracetop_is_never_the_one_that_grows_fastest() {
    for (name, fastest) in [("tracetop", "shop"), ("cache", "cache")] {
        let task = |(tid, name): (i32, &str)| TaskInfo {
            tid,
            tgid: Some(tid),
            name: Some(name.into()),
            ..TaskInfo::default()
        };
        let mut events =
            vec![(SECOND, SideEvent::Tasks([(5, name), (6, "shop")].map(task).into()))];
        for second in 1..10 {
            let sample = |(pid, kb): (i32, u64)| ProcessSample {
                pid,
                cpu_ns: Some(1),
                memory: Usage { rss: Some(kb * second), ..Usage::default() },
            };
            let samples = [(5, 50_000), (6, 5_000)].map(sample);
            events.push((second * SECOND, SideEvent::Processes(samples.into())));
        }
        let mut bytes = Vec::new();
        let chunk =
            Chunk { start: SECOND, until: 9 * SECOND, ..Chunk::of_side_events(&events, None) };
        FileWriter::new(&mut bytes, None, false).unwrap().write(&chunk).unwrap();
        let saved = file::from_bytes(Arc::new(bytes), &Default::default()).unwrap();
        let screen = Driver::at_end(saved).press("5");
        assert!(
            screen
                .lines()
                .any(|it| it.contains("growing fastest") && it.contains(&format!(": {fastest} "))),
            "{screen}"
        );
    }
}

#[test]
fn one_cursor_runs_through_the_findings_and_the_processes() {
    let mut driver = Driver::at_end(open(DEMO));
    assert_eq!(driver.chosen()[..2], ["▸", "TileWriter"]);
    driver.press("jj");
    assert_eq!(driver.chosen()[1], "indexer");
    assert!(driver.press("\r").contains("indexer, pid 215"));
    driver.press("\x1bk");
    assert_eq!(driver.chosen()[..2], ["▸", "RenderThread"]);
}

#[test]
fn a_sparkline_covers_the_window() {
    let mut driver = Driver::at_end(open(PRESSURE));
    let mut sparkline = |keys| {
        let screen = driver.press(keys);
        let row = screen.lines().find(|line| line.starts_with("│   0 ")).unwrap().to_owned();
        String::from_iter(row.chars().filter(|it| ('▁'..='▇').contains(it)))
    };
    let [ten_seconds, all] = ["2", "ww"].map(&mut sparkline);
    assert!(
        ten_seconds != all && ten_seconds.chars().count() == all.chars().count(),
        "{ten_seconds} {all}"
    );
}

/// Plays a file, says that it has, and then stays live until the test ends.
struct StaysLive {
    replay: Box<dyn Replay>,
    done: Sender<()>,
    end: Receiver<()>,
}

impl Feed for StaysLive {
    fn next(&mut self, out: &mut Batch) -> bool {
        self.replay.next(out) || self.done.send(()).is_ok() && self.end.recv().is_ok()
    }
}

#[test]
fn a_busy_machine_names_its_culprit_in_the_first_frame() {
    let switch = |turn: u32| {
        let [from, to] = [turn, turn + 1].map(|turn| 7 + turn % 2);
        format!(
            "hog-{from} [000] d..2 {:.6}: sched_switch: prev_comm=hog prev_pid={from} prev_prio=120 \
             prev_state=R ==> next_comm=hog next_pid={to} next_prio=120\n",
            100.0 + f64::from(turn) / 50_000.0
        )
    };
    let trace = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&trace, String::from_iter((0..60_001).map(switch))).unwrap();
    let ((done, has_played), (_end, end)) = (channel(), channel());
    let feed = StaysLive { replay: open(trace.path().to_str().unwrap()).replay, done, end };
    let session = Session::stream(Box::new(feed), 8 << 20).unwrap();
    has_played.recv().unwrap();

    let screen = Driver::new(session).screen();
    let wanted = "hog 7 (and 1 like it) lost 600ms waiting for a CPU that hog had";
    assert!(screen.contains(wanted), "{screen}");
}

#[test]
fn a_live_machine_shows_a_wait_that_was_spent_asleep() {
    // Outside a slice, the same sleep may be a wait for work.
    for (marker, wanted) in [("B|10|work", "▸ ui 10 lost 5.0s"), ("C|10|jobs|0", "No thread lost")]
    {
        let switch = |(prev, from), (next, to)| {
            format!(
                "sched_switch: prev_comm={prev} prev_pid={from} prev_prio=120 prev_state=S ==> \
                 next_comm={next} next_pid={to} next_prio=120"
            )
        };
        let (idle, ui, peer) = (("swapper/0", 0), ("ui", 10), ("peer", 11));
        let events = [
            (idle, "100.0000", switch(idle, ui)),
            (ui, "100.0001", format!("tracing_mark_write: {marker}")),
            (ui, "100.0010", switch(ui, peer)),
            (peer, "105.0010", "sched_waking: comm=ui pid=10 prio=120 target_cpu=000".into()),
            (peer, "105.0011", switch(peer, ui)),
            (ui, "105.0030", "tracing_mark_write: E|10".into()),
            (ui, "105.0040", switch(ui, idle)),
        ];
        let line = |((name, tid), at, event)| format!("{name}-{tid} [000] d..2. {at}00: {event}\n");
        let trace = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&trace, events.map(line).concat()).unwrap();
        let ((done, has_played), (_end, end)) = (channel(), channel());
        let feed = StaysLive { replay: open(trace.path().to_str().unwrap()).replay, done, end };
        let session = Session::stream(Box::new(feed), 8 << 20).unwrap();
        has_played.recv().unwrap();

        let screen = Driver::new(session).screen();
        assert!(screen.contains(wanted), "{screen}");
    }
}

#[test]
fn a_notice_leaves_the_screen_and_help_keeps_it() {
    let labels = Labels { notice: Some("mind the gap".into()), ..Labels::default() };
    let mut driver = Driver::new(Session::play(open(DEMO)).unwrap());
    driver.app = App::new(Session::open(open(DEMO)).unwrap(), labels);
    driver.pass(Duration::ZERO);
    assert!(driver.screen().contains("mind the gap") && driver.screen().contains("END 00:24"));
    (0..10).for_each(|_| driver.pass(Duration::from_secs(1)));
    assert!(!driver.screen().contains("mind the gap") && driver.screen().contains("1 note (?)"));
    assert!(driver.press("?").contains("mind the gap"));
}
