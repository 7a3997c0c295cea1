//! The real binary on a pseudo-terminal.

use std::process::Command;

use nix::sys::signal::Signal;

use crate::common::pty::Pty;
use crate::common::{TRACETOP, in_project};
use crate::support::Machine;

/// With nothing in its environment, as over adb.
fn tracetop(args: &[&str]) -> Command {
    let mut command = Command::new(TRACETOP);
    command.args(args).env_clear().current_dir(in_project(""));
    command
}

fn demo(command: &mut Command) -> Pty {
    let mut pty = Pty::spawn(command, 80, 24);
    pty.wait_for("q quit");
    pty
}

fn quit(mut pty: Pty) -> String {
    pty.send("q");
    assert!(pty.wait_for_exit().success());
    assert!(pty.is_restored());
    String::from_utf8(pty.output.clone()).unwrap()
}

/// The numbers in every code that sets a style.
fn styles(output: &str) -> Vec<u32> {
    let codes = output.split("\x1b[").filter_map(|code| {
        code.split_once(char::is_alphabetic).filter(|it| code[it.0.len()..].starts_with('m'))
    });
    codes.flat_map(|code| code.0.split(';')).filter_map(|number| number.parse().ok()).collect()
}

#[test]
fn it_is_driven_by_keys_and_puts_the_terminal_back() {
    let mut pty = demo(&mut tracetop(&["demo"]));
    assert!(!pty.is_restored());
    pty.wait_for("demo recording");
    pty.wait_for("3 Stalls");
    for (keys, text) in [
        ("2\x1b[B", "Threads on CPU 1"),
        ("j", "Threads on CPU 2"),
        ("\x1bOA", "Threads on CPU 1"),
        ("\t", "Suffered most"),
        ("\x1b[Z", "Threads on CPU"),
        ("?", "redraw"),
        ("\x1b", "Threads on CPU"),
    ] {
        pty.send(keys);
        pty.wait_for(text);
    }
    let styles = styles(&quit(pty));
    assert!(styles.contains(&36) && styles.iter().all(|&style| style < 38), "more than 16 colours");
}

#[test]
fn signals_and_ctrl_c_put_it_back_too() {
    for signal in [Some(Signal::SIGTERM), Some(Signal::SIGINT), Some(Signal::SIGHUP), None] {
        let mut pty = demo(&mut tracetop(&["demo"]));
        match signal {
            Some(signal) => pty.signal(signal),
            None => pty.send("\x03"),
        }
        assert!(pty.wait_for_exit().success() && pty.is_restored(), "{signal:?}");
    }
}

#[test]
fn it_ends_when_the_terminal_goes_even_under_nohup() {
    let mut under_nohup = Command::new("sh");
    under_nohup.args(["-c", "trap '' HUP; exec \"$0\" demo", TRACETOP]).env_remove("TERM");
    for mut command in [tracetop(&["demo"]), under_nohup] {
        let mut pty = demo(&mut command);
        pty.send(" ");
        pty.wait_for("PAUSED");
        pty.hang_up();
        assert!(pty.wait_for_exit().success());
    }
}

#[test]
fn no_size_means_80_by_24() {
    let mut pty = Pty::spawn(&mut tracetop(&["demo"]), 0, 0);
    let screen = pty.wait_for("q quit");
    assert_eq!(
        (screen.lines().count(), screen.lines().map(|line| line.chars().count()).max()),
        (24, Some(80))
    );
    quit(pty);
}

#[test]
fn it_follows_a_resize_from_one_cell_up() {
    let mut pty = Pty::spawn(&mut tracetop(&["demo"]), 1, 1);
    pty.wait_for("…");
    pty.resize(132, 50);
    pty.wait_until("the keys on the last line", |pty| {
        pty.screen().rows(0, 132).nth(49).unwrap().contains("q quit")
    });
    assert!(pty.screen().rows(131, 1).any(|edge| edge == "┘"));
    quit(pty);
}

#[test]
fn ascii_by_flag_and_by_locale() {
    for command in [
        &mut tracetop(&["demo", "--ascii"]),
        tracetop(&["demo"]).env("LANG", "en_US.UTF-8").env("LC_ALL", "C"),
    ] {
        let mut pty = demo(command);
        pty.send("3");
        assert!(pty.wait_for("Suffered most").contains("+---"));
        assert!(quit(pty).is_ascii());
    }
    assert!(quit(demo(tracetop(&["demo"]).env("LANG", "de_DE.utf8"))).contains('┌'));
}

#[test]
fn no_color_leaves_bold_and_reverse() {
    let styles = styles(&quit(demo(tracetop(&["demo"]).env("NO_COLOR", "1"))));
    assert!(styles.contains(&7) && styles.iter().all(|&style| style < 30), "{styles:?}");
}

#[test]
fn a_dumb_terminal_gets_a_report() {
    let mut pty = Pty::spawn(tracetop(&["demo"]).env("TERM", "dumb"), 200, 400);
    assert!(pty.wait_for_exit().success());
    assert!(pty.screen().contents().contains("Memory stalls"));
}

#[test]
fn ctrl_l_draws_everything_again() {
    let mut pty = demo(&mut tracetop(&["tests/data/leak-after.hprof"]));
    pty.wait_for("retained");
    pty.output.clear();
    pty.send("\x0c");
    let has = |pty: &Pty, text: &str| String::from_utf8_lossy(&pty.output).contains(text);
    pty.wait_until("a whole frame", |pty| {
        has(pty, "\x1b[2J") && has(pty, "Overview") && has(pty, "retained")
    });
    quit(pty);
}

#[test]
fn ctrl_z_gives_the_shell_its_terminal_and_fg_takes_it_back() {
    let mut shell = Command::new("sh");
    shell.args(["-mc", "\"$0\" demo; echo stopped; read line; fg", TRACETOP]).env_remove("TERM");
    let mut pty = demo(&mut shell);
    pty.send("\x1a");
    pty.wait_for("stopped");
    assert!(pty.is_restored());
    pty.send("\n");
    pty.wait_for("q quit");
    pty.send("4");
    pty.wait_for("fence_wait");
    quit(pty);
}

#[test]
fn the_mouse_picks_tabs_and_scrolls() {
    let mut pty = demo(&mut tracetop(&["demo"]));
    pty.wait_for("2 CPUs");
    let column = pty.screen().rows(0, 80).nth(1).unwrap().find("CPUs").unwrap() + 1;
    pty.send(&format!("\x1b[<0;{column};2M\x1b[<0;{column};2m"));
    pty.wait_for("Threads on CPU 0");
    pty.send("\x1b[<65;10;10M");
    pty.wait_for("Threads on CPU 3");
    quit(pty);
}

#[test]
fn keys_work_while_the_trace_comes_through_a_pipe() {
    let mut pipeline = Command::new("sh");
    let script = "\"$0\" record tests/data/captures/edges-6.1 -o - 2>/dev/null | \"$0\" -";
    let mut pty = demo(
        pipeline.args(["-c", script, TRACETOP]).env_remove("TERM").current_dir(in_project("")),
    );
    pty.send("4");
    pty.wait_for("kbase_jd_submit");
    quit(pty);
}

/// This machine's /proc, with tracefs left alone.
#[test]
fn a_name_with_escape_codes_or_wide_letters_stays_text_and_in_its_column() {
    let folder = tempfile::tempdir().unwrap();
    let mut named = ["zq\x1b]0;hi\x07\u{9b}5m", "zq日本語"].map(|name| {
        std::os::unix::fs::symlink("/bin/sh", folder.path().join(name)).unwrap();
        Command::new(folder.path().join(name)).stdin(std::process::Stdio::piped()).spawn().unwrap()
    });
    let mut pty = Pty::spawn(&mut tracetop(&["--no-trace"]), 240, 24);
    pty.wait_for("q quit");
    pty.send("5/zq\r");
    pty.wait_for("matching `zq`");
    pty.wait_for(r"zq\u{1b}]0;hi\u{7}\u{9b}5m");
    pty.wait_for("zq日本語");
    pty.wait_until("a straight border", |pty| {
        pty.screen().rows(239, 1).skip(3).take(18).all(|edge| edge == "│")
    });
    let output = quit(pty);
    assert!(!output.contains("\x1b]") && !output.contains(['\x07', '\u{9b}']));
    named.iter_mut().for_each(|shell| assert!(shell.wait().unwrap().success()));
}

#[test]
fn a_file_truncated_while_open_puts_the_terminal_back_and_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let (capture, recording) = (folder.path().join("capture"), folder.path().join("recording"));
    Machine { cpus: 1, processes: 4, switches: 20_000, gap_ns: 500_000 }.write_capture(&capture);
    let converted = tracetop(&["record", "-o"]).args([&recording, &capture]).output().unwrap();
    assert!(converted.status.success());
    let pages = capture.join("per_cpu/cpu0/trace_pipe_raw");
    for (source, file) in [(&recording, &recording), (&capture, &pages)] {
        let mut pty = Pty::spawn(tracetop(&[]).arg(source), 250, 24);
        pty.wait_for("q quit");
        std::fs::write(file, "").unwrap();
        // It finds out when it next reads, which a jump to the other end makes it do.
        let mut ends = ["$", "0"].into_iter().cycle();
        pty.wait_until("it leaves the screen", |pty| {
            pty.send(ends.next().unwrap());
            !pty.screen().alternate_screen()
        });
        assert_eq!(pty.wait_for_exit().code(), Some(1));
        assert!(pty.is_restored());
        pty.wait_for(&format!("{}: it was truncated", source.display()));
    }
}

#[test]
fn a_smaps_file_shows_its_huge_pages() {
    let mut pty = demo(&mut tracetop(&["tests/data/faults/hugetlb.smaps"]));
    let screen = pty.wait_for("huge 64");
    let row = |start| screen.lines().find(|line| line.contains(start)).unwrap();
    assert!(row("category").contains(" huge") && row("Anonymous").contains("64"), "{screen}");
    quit(pty);
}

#[test]
fn a_finding_leads_to_the_timeline_to_the_culprit_and_back() {
    let mut pty =
        demo(&mut tracetop(&["src/cli/demo.pftrace", "--from", "17.3s", "--to", "18.2s"]));
    pty.wait_for("▸ RenderThread 216 lost 774ms waiting for a lock");
    for (key, text) in [
        ("\r", "RenderThread (216) slept for 774ms"),
        ("\r", "TileWriter (217) was blocked"),
        ("\x1b", "RenderThread (216) slept for 774ms"),
        ("\x1b", "CPUs, marked 900ms"),
    ] {
        pty.send(key);
        pty.wait_for(text);
    }
    quit(pty);
}

#[test]
fn s_saves_just_the_marked_range() {
    let (folder, source) = (tempfile::tempdir().unwrap(), in_project("src/cli/demo.pftrace"));
    let mut command = tracetop(&[source.to_str().unwrap(), "--from", "8s", "--to", "9.5s"]);
    let mut pty = demo(command.current_dir(&folder));
    pty.wait_for("MARKED 00:08.000 to 00:09.500");
    pty.send("s");
    pty.wait_for("saved tracetop-");
    quit(pty);
    let saved =
        crate::common::report(&folder.path().read_dir().unwrap().next().unwrap().unwrap().path());
    let start_ns = crate::common::report(&source)["start_ns"].as_u64().unwrap();
    assert_eq!(
        [&saved["start_ns"], &saved["duration_ns"]],
        [start_ns + 8_000_000_000, 1_500_000_000]
    );
}

#[test]
fn the_dashboard_refuses_a_range_past_the_end() {
    let mut pty = Pty::spawn(&mut tracetop(&["src/cli/demo.pftrace", "--from", "1min"]), 120, 24);
    assert_eq!(pty.wait_for_exit().code(), Some(1));
    assert!(pty.screen().contents().contains("and the range starts at 60s"));
}

#[test]
fn a_triggers_hit_opens_in_the_timeline() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("hit.pftrace");
    let file = file.to_str().unwrap();
    let record = ["record", "src/cli/demo.pftrace", "--when", "DrawFrame*>500ms", "-o", file];
    assert!(tracetop(&record).output().unwrap().status.success());
    for key in ["\r", "8"] {
        let mut pty = demo(&mut tracetop(&[file]));
        pty.wait_for("▸ Trigger: DrawFrame 59 took 728ms");
        pty.send(key);
        pty.wait_for("in RenderThread (216): DrawFrame 59");
        quit(pty);
    }
}

#[test]
fn enter_on_a_change_opens_that_programs_causes() {
    let args = ["tests/data/server.pftrace", "--baseline", "tests/data/services.pftrace"];
    let mut pty = demo(&mut tracetop(&args));
    pty.wait_for("Since the baseline");
    pty.send("j");
    pty.wait_for("enter open");
    pty.send("\r");
    pty.wait_for("Why, ");
    quit(pty);
}
