//! Seeking, in a file and in the history of a live run, against a plain count of the events.

use std::time::Duration;

use tracetop::internals::event::SECOND;
use tracetop::internals::model::{Query, Window};
use tracetop::internals::session::{Mode, Session};
use tracetop::internals::source::file::Saved;

use crate::driver::{DEMO, Driver, PRESSURE, open};
use crate::support::{Machine, batches};

const ALL: Query = Query { window: Window::All, ..Query::REPORT };

fn times(saved: &Saved) -> Vec<u64> {
    batches(&*saved.replay)
        .iter()
        .flat_map(|batch| &batch.records)
        .map(|record| record.ts)
        .collect()
}

fn count_at(session: &mut Session, ts: u64) -> usize {
    session.seek(ts).unwrap();
    while session.update(Duration::ZERO) {}
    session.snapshot(&ALL).event_count() as usize
}

/// As if it had arrived live.
pub fn followed(saved: Saved, flight_bytes: usize) -> Session {
    let session = Session::stream(saved.replay, flight_bytes).unwrap();
    while session.playhead().mode != Mode::Ended {
        std::thread::yield_now();
    }
    session
}

#[test]
fn a_seek_in_either_direction_shows_exactly_what_came_before() {
    // Long enough to leave checkpoints.
    let saved = Machine { cpus: 4, processes: 40, switches: 60_000, gap_ns: 50_000 }.saved();
    let (times, mut session) = (times(&saved), Session::play(saved).unwrap());
    for index in [times.len() - 1, 5, 430_000, 210_000, 210_001, 0] {
        assert_eq!(
            count_at(&mut session, times[index]),
            times.partition_point(|&ts| ts <= times[index])
        );
    }
}

#[test]
fn a_file_plays_in_its_own_time_and_at_other_speeds() {
    let mut driver = Driver::new(Session::play(open(PRESSURE)).unwrap());
    driver.pass(Duration::from_secs(2));
    assert!(driver.screen().contains("REPLAY 00:02.0"));
    driver.press("+");
    driver.pass(Duration::from_secs(2));
    assert!(driver.press(" ").contains("PAUSED 00:06.000"));
    driver.pass(Duration::from_secs(2));
    assert!(driver.press("hhl").contains("PAUSED 00:05.000"));
    assert!(driver.press("$").contains("END 00:21.3"));
    assert!(driver.press(" ").contains("REPLAY 2x 00:00.0"));
}

#[test]
fn a_worst_stall_opens_in_the_timeline_then_its_explanation_then_the_event_that_ended_it() {
    for session in [Session::play(open(PRESSURE)).unwrap(), followed(open(PRESSURE), 8 << 20)] {
        let mut driver = Driver::new(session);
        driver.press("$3ww/compaction\r\r");
        let stall = driver.chosen();
        let screen = driver.press("\r");
        let selected = format!("kcompactd0 ({}) spent {} in compaction", stall[1], stall[4]);
        assert!(screen.contains(&selected), "{screen}");
        let screen = driver.press("y");
        assert!(
            screen.contains(&format!("kcompactd0 ({}) lost {}", stall[1], stall[4])),
            "{screen}"
        );
        assert!(screen.contains("waiting for memory (compaction)"), "{screen}");
        let screen = driver.press("e");
        assert!(screen.contains(&format!("PAUSED {}", stall[0])), "{stall:?}\n{screen}");
        assert!(screen.contains("Events around this moment"), "{screen}");
        assert!(
            screen.contains(&format!("compaction/mm_compaction_end in kcompactd0-{}", stall[1])),
            "{screen}"
        );
    }
}

#[test]
fn a_process_page_keeps_its_process_in_live_history() {
    let mut driver = Driver::new(followed(open(DEMO), 8 << 20));
    assert!(driver.press("5/maps\r\r").contains("maps, pid 213"));
    let screen = driver.press("hhh");
    assert!(screen.contains("PAUSED") && screen.contains("maps, pid 213"), "{screen}");
}

#[test]
fn live_history_holds_the_last_30_seconds_or_what_fits() {
    let machine = Machine { cpus: 2, processes: 10, switches: 25_000, gap_ns: 2_000_000 };
    let times = times(&machine.saved());
    let mut session = followed(machine.saved(), 8 << 20);
    let timeline = session.playhead();
    assert!((30..40).contains(&((timeline.until - timeline.from) / SECOND)), "{timeline:?}");
    let ts = timeline.until - 5 * SECOND;
    assert_eq!(
        count_at(&mut session, ts),
        times.iter().filter(|&&time| (timeline.from..=ts).contains(&time)).count()
    );
    assert!(session.seek(timeline.from - 1).unwrap_err().to_string().contains("older than"));

    let small = followed(machine.saved(), 100_000).playhead();
    assert!(small.until - small.from < 15 * SECOND, "{small:?}");
}
