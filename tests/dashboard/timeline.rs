//! The Timeline view: finding a wait and its culprit, zooming, the mouse, rows and marked ranges.

use ratatui::layout::Rect;
use tracetop::internals::event::{MILLISECOND, SECOND};
use tracetop::internals::model::Query;
use tracetop::internals::session::Session;

use crate::common::{in_project, stdout, tracetop};
use crate::driver::{DEMO, Driver, open};
use crate::seeking::followed;

const RULER: usize = 2;

fn line_with<'a>(screen: &'a str, text: &str) -> &'a str {
    screen
        .lines()
        .find(|line| line.contains(text))
        .unwrap_or_else(|| panic!("no {text} in\n{screen}"))
}

/// The time in the status line.
fn cursor(screen: &str) -> &str {
    screen.split_whitespace().find(|word| word.starts_with("00:")).unwrap()
}

#[test]
fn a_long_wait_leads_to_its_culprit_and_esc_retraces_each_step() {
    for session in [Session::play(open(DEMO)).unwrap(), followed(open(DEMO), 8 << 20)] {
        let mut driver = Driver::new(session);
        let whole = driver.press("$80");
        let wait = driver.press("n");
        assert!(wait.contains("RenderThread (216) slept for 692ms"), "{wait}");
        assert!(wait.contains("a lock (mutex) that maps/TileWriter (217) held"), "{wait}");
        let culprit = driver.press("\r");
        assert!(
            culprit.contains("TileWriter (217) was blocked") && culprit.contains("● RenderThread"),
            "{culprit}"
        );
        assert!(driver.press("y").contains("waiting for disk nullb0 (fsync)"));
        assert!(driver.press("e").contains("Events around this moment"));
        assert!(driver.press("\x1b").contains("Why, "));
        for earlier in [culprit, wait, whole] {
            let screen = driver.press("\x1b");
            assert_eq!(cursor(&screen), cursor(&earlier));
            let ruler_and_details =
                |screen: &str| [RULER, 19, 20].map(|at| screen.lines().nth(at).unwrap().to_owned());
            assert_eq!(ruler_and_details(&screen), ruler_and_details(&earlier));
        }
    }
}

#[test]
fn n_and_its_capital_visit_the_same_waits_in_opposite_orders() {
    let mut driver = Driver::at_end(open(DEMO));
    driver.press("80");
    let mut step = |key| line_with(&driver.press(key), " from 00:").to_owned();
    let forwards = ["n"; 4].map(&mut step);
    let backwards = ["N"; 3].map(&mut step);
    assert!(backwards.iter().eq(forwards[..3].iter().rev()), "{forwards:#?} {backwards:#?}");
    assert_ne!(forwards[0], forwards[1]);
}

#[test]
fn a_longest_slice_opens_selected_and_esc_returns_to_its_row() {
    let mut driver = Driver::at_end(open(DEMO));
    let list = driver.press("Tww/DrawFrame\r\r");
    let longest = driver.chosen().pop().unwrap();
    let screen = driver.press("\r");
    assert!(
        line_with(&screen, "in RenderThread (216): DrawFrame 110")
            .starts_with(&format!(" {longest} ")),
        "{screen}"
    );
    let slice = line_with(&screen, "[DrawFrame 110");
    assert!(slice.chars().filter(|&it| it == '·').count() > 10 && slice.contains("·]"), "{screen}");
    assert_eq!(driver.press("\x1b"), list);
}

#[test]
fn it_zooms_from_the_whole_trace_to_a_microsecond_around_the_cursor() {
    let mut driver = Driver::at_end(open(DEMO));
    let whole = driver.press("80lllllllllllllllllllll");
    let first = driver.press("+");
    let closest = driver.press(&"+".repeat(30));
    assert!(closest.contains(" 8ns a column") && cursor(&closest) == cursor(&first), "{closest}");
    let again = driver.press(&"-".repeat(30));
    assert_eq!(again.lines().nth(RULER), whole.lines().nth(RULER));
}

#[test]
fn the_mouse_selects_zooms_and_pans() {
    let mut driver = Driver::at_end(open(DEMO));
    let screen = driver.press("8/RenderThread\r");
    let (row, line) = screen.lines().enumerate().find(|it| it.1.contains("══")).unwrap();
    let column = line.chars().position(|it| it == '═').unwrap() + 1;
    assert!(driver.mouse(0, column, row).contains("RenderThread (216) slept for 692ms"));
    let zoomed = driver.mouse(64, column, row);
    assert!(zoomed.contains("268ms a column") && zoomed.contains("slept for 692ms"), "{zoomed}");
    driver.mouse(64, column, row);
    let place = |screen: &str| line_with(screen, "══").chars().position(|it| it == '═').unwrap();
    let before = place(&driver.mouse(0, column, row));
    assert_eq!(place(&driver.mouse(32, column + 5, row)), before + 5);
}

#[test]
fn rows_fold_pin_and_stay_out_of_the_way() {
    let mut driver = Driver::at_end(open(DEMO));
    driver.area = Rect::new(0, 0, 120, 150);
    let screen = driver.press("8");
    assert!(screen.contains("cpu 3") && !screen.contains("oom_reaper"), "{screen}");
    assert!(driver.press("a").contains("oom_reaper"));
    assert!(!driver.press("ao").contains("cpu 3"));
    assert!(driver.press("o").contains("cpu 3"));
    let filtered = driver.press("jP/tilew\r");
    assert!(filtered.contains("● cpu 0") && filtered.contains("TileWriter 217"), "{filtered}");
    assert!(!filtered.contains("cpu 1") && !filtered.contains("RenderThread"), "{filtered}");
}

#[test]
fn a_gap_shows_at_any_zoom_and_is_not_idle_time() {
    let mut driver = Driver::at_end(open("tests/data/captures/overrun-6.12"));
    let screen = driver.press("8");
    let marks = screen.lines().find(|line| line.starts_with("      ")).unwrap();
    assert!(
        marks.contains('╳')
            && screen.lines().any(|line| line.contains(" cpu ") && line.contains('╳')),
        "{screen}"
    );
}

#[test]
fn a_marked_range_gives_the_figures_of_from_and_to() {
    for mut session in [Session::play(open(DEMO)).unwrap(), followed(open(DEMO), 8 << 20)] {
        let start = session.playhead().start;
        session.mark(start + 8 * SECOND..start + 9300 * MILLISECOND).unwrap();
        while session.update(Default::default()) {}
        let source = in_project(DEMO);
        let args = ["report", source.to_str().unwrap(), "--json", "--from", "8", "--to", "9.3"];
        let report: serde_json::Value = serde_json::from_str(&stdout(tracetop(args))).unwrap();
        let snapshot = session.snapshot(&Query { processes: true, ..Query::default() });
        assert_eq!(report["events"]["total"], snapshot.event_count());
        for process in report["processes"].as_array().unwrap().iter().filter(|it| it["cpu_ns"] != 0)
        {
            let row = snapshot.processes.iter().find(|row| process["pid"] == row.pid).unwrap();
            assert_eq!(process["cpu_ns"], row.activity.cpu_ns);
            assert_eq!(process["blocked_ns"], row.activity.states.blocked_ns);
        }
    }
}

#[test]
fn every_table_and_why_follow_the_mark_until_it_is_cleared() {
    let mut driver = Driver::at_end(open(DEMO));
    driver.press("80nmm");
    for (key, title) in [
        ("2", "CPUs, marked 692ms"),
        ("3", "stalls, marked 692ms"),
        ("4", "markers, marked 692ms"),
        ("6", "rate, marked 692ms"),
        ("5", "Processes, marked 692ms"),
    ] {
        let screen = driver.press(key);
        assert!(screen.contains(title) && screen.contains("MARKED 00:08.5"), "{screen}");
    }
    assert!(driver.press("/maps\ry").contains("RenderThread (216) lost 692ms of 692ms"));
    assert!(driver.press("5w").contains("Processes, all 9.2s"));
}

#[test]
fn a_slice_is_found_by_name_and_the_cursor_goes_to_its_edges() {
    let mut driver = Driver::at_end(open(DEMO));
    assert!(driver.press("8/drawframe").contains("Enter goes to the longest slice"));
    assert!(
        driver.press("\r").contains("1.0s from 00:19.225 in RenderThread (216): DrawFrame 110")
    );
    assert_eq!(cursor(&driver.press("[")), "00:19.225");
    assert!(cursor(&driver.press("]")).starts_with("00:20.2"));
}

#[test]
fn the_chain_ends_at_a_disk() {
    let mut driver = Driver::at_end(open(DEMO));
    assert!(driver.press("80n\r\r").contains("the chain ends here, at disk nullb0"));
}

#[test]
fn the_sum_of_the_cpus_counts_those_that_are_idle_on_screen() {
    let machine =
        crate::support::Machine { cpus: 32, processes: 64, switches: 20, gap_ns: 10_000_000 };
    let screen = Driver::at_end(machine.saved()).press("8++++++");
    assert!(
        screen.contains("▸ 32 CPUs") && screen.contains(" 32 CPUs, in this column"),
        "{screen}"
    );
}

#[test]
fn slices_look_unseen_where_events_were_lost() {
    let screen =
        Driver::at_end(open("tests/data/faults/recorder-loss.pftrace")).press("8/render\r");
    assert!(line_with(&screen, " slices ").contains('╳'), "{screen}");
}
