//! Times the timeline from a key to its finished frame at 160 by 48, at every zoom: pans and zooms
//! in 5 million events, and jumps in 1 GB. `cargo bench --bench timeline -- small` leaves those out.
//! `-- forks` times a trace of many short processes, from its opening to its end in the timeline.

mod support;

use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use support::long_recording;
use terminput::Event;
use tracetop::internals::session::Session;
use tracetop::internals::source::file;
use tracetop::internals::ui::{App, Labels};

const SCREEN: Rect = Rect::new(0, 0, 160, 48);
const TRIES: usize = 20;

struct Dashboard(App);

/// From a key to its first frame, which may be rough, and to its exact one.
#[derive(Clone, Copy)]
struct Times {
    first: Duration,
    exact: Duration,
}

impl Dashboard {
    /// Presses keys for as long as the file is being indexed.
    fn open(path: &Path) -> Self {
        let start = Instant::now();
        let session = Session::play(file::open(path, &Default::default()).unwrap()).unwrap();
        let mut dashboard = Self(App::new(session, Labels::default()));
        dashboard.send("8");
        dashboard.send("+");
        let mut times = Vec::new();
        for key in ["+", "L", "-", "H", "-", "+"].iter().cycle() {
            times.push(dashboard.send(key));
            if !dashboard.frame().contains("loading") {
                break;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        println!("indexed after {:.1?}; meanwhile a key takes {}", start.elapsed(), spread(times));
        dashboard
    }

    fn frame(&mut self) -> String {
        self.0.refresh(Duration::ZERO);
        let mut buffer = Buffer::empty(SCREEN);
        self.0.draw(&mut buffer);
        buffer.content[..4 * usize::from(SCREEN.width)].iter().map(|cell| cell.symbol()).collect()
    }

    fn send(&mut self, input: &str) -> Times {
        let start = Instant::now();
        self.0.handle(&Event::parse_from(input.as_bytes()).unwrap().unwrap(), SCREEN);
        let mut frame = self.frame();
        let first = start.elapsed();
        while frame.contains("refining") {
            std::thread::sleep(Duration::from_millis(5));
            frame = self.frame();
        }
        Times { first, exact: start.elapsed() }
    }

    fn click_on_minimap(&mut self, turn: usize) -> Times {
        self.send(&format!("\x1b[<0;{};{}M", 10 + turn * 37 % 140, SCREEN.height - 1))
    }

    /// Zooms in from the whole trace, and does something several times at each step.
    fn at_every_zoom(&mut self, what: &str, mut act: impl FnMut(&mut Self, usize) -> Times) {
        for _ in 0..40 {
            self.send("-");
        }
        self.click_on_minimap(2);
        let mut all = Vec::new();
        let mut last_scale = String::new();
        loop {
            let frame = self.frame();
            let scale =
                frame.split(" a column").next().unwrap().rsplit(' ').next().unwrap().to_owned();
            if scale == last_scale {
                break println!("{what} at any zoom: {}", spread(all));
            }
            let times = Vec::from_iter((0..TRIES).map(|turn| act(self, turn)));
            println!("{scale:>8} a column: {}", spread(times.clone()));
            all.extend(times);
            all.push(self.send("+"));
            last_scale = scale;
        }
    }
}

fn spread(times: Vec<Times>) -> String {
    let mut exact = Vec::from_iter(times.iter().map(|it| it.exact));
    exact.sort_unstable();
    let [median, p99, worst] =
        [50, 99, 100].map(|percent| exact[(exact.len() - 1) * percent / 100]);
    let first = times.iter().map(|it| it.first).max().unwrap();
    format!("{median:.1?} median, {p99:.1?} p99, {worst:.1?} worst; first frame within {first:.1?}")
}

fn print_memory() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    println!("{}", status.lines().find(|line| line.starts_with("RssAnon")).unwrap());
}

/// A shell starts one child after another, and each runs for a moment and exits.
fn time_forks(count: u32) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut out = BufWriter::new(file.as_file());
    let switch = |(prev, from): (&str, u32), state, (next, to): (&str, u32)| {
        format!(
            "sched_switch: prev_comm={prev} prev_pid={from} prev_prio=120 prev_state={state} ==> \
             next_comm={next} next_pid={to} next_prio=120"
        )
    };
    for number in 0..count {
        let (shell, child @ (_, pid)) = (("sh", 9), ("true", 100 + number));
        let events = [
            (shell, format!("task_newtask: pid={pid} comm=sh clone_flags=1200000 oom_score_adj=0")),
            (shell, switch(shell, "S", child)),
            (child, format!("sched_process_exit: comm=true pid={pid} prio=120")),
            (child, "sched_waking: comm=sh pid=9 prio=120 target_cpu=000".into()),
            (child, switch(child, "Z", shell)),
        ];
        for (step, ((comm, tid), text)) in (5 * number..).zip(events) {
            let seconds = 100.0 + f64::from(step) / 10_000.0;
            writeln!(out, "{comm}-{tid} [000] d..2 {seconds:.6}: {text}").unwrap();
        }
    }
    drop(out);
    let start = Instant::now();
    Dashboard::open(file.path()).send("$");
    println!("{count} forks: {:.2?}", start.elapsed());
    print_memory();
}

fn main() {
    if std::env::args().any(|word| word == "forks") {
        return [30_000, 300_000].into_iter().for_each(time_forks);
    }
    let (small, _) = long_recording(|written| written.events >= 5_000_000);
    let mut dashboard = Dashboard::open(small.path());
    dashboard.at_every_zoom("a pan or zoom", |it, turn| {
        it.send(if turn < TRIES / 2 { "L" } else { "H" })
    });
    print_memory();
    drop(dashboard);

    if !std::env::args().any(|word| word == "small") {
        let (large, _) = long_recording(|written| written.bytes >= 1_000_000_000);
        let mut dashboard = Dashboard::open(large.path());
        dashboard.at_every_zoom("a jump", Dashboard::click_on_minimap);
        print_memory();
    }
}
