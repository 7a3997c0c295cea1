//! The files that tracetop makes, when it has more rights than the people around it.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::support::*;

#[test]
#[ignore = "needs tests/kernel/run"]
fn under_sudo_a_recording_belongs_to_the_user_alone() {
    let _guest = Guest::enter();
    sh(&format!("umask 0; {AS_VISITOR} sudo /run/bin/tracetop record -o file -- true"));
    let file = fs::metadata("file").unwrap();
    assert_eq!((file.uid(), file.gid(), file.mode() & 0o777), (VISITOR, VISITOR, 0o600));
    assert!(run(&format!("{AS_VISITOR} tracetop report file --json")).report().count(SWITCH) > 0);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn links_and_existing_files_are_not_written_through() {
    let _guest = Guest::enter();
    sh("echo precious >target; ln target hard");
    sh(&format!(
        "{AS_VISITOR} sh -c 'ln -s target link; ln -s absent dangling; ln -s /dev/null device'"
    ));
    for name in ["link", "dangling", "device"] {
        run(&format!("tracetop record --force -o {name} -- true")).failed_saying("symbolic link");
    }
    run("tracetop record -o target -- true").failed_saying("add --force");
    sh("tracetop record --force -o hard -- true");
    assert_eq!(read("target"), "precious");
    assert_eq!(names_in("."), ["dangling", "device", "hard", "link", "target"]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn an_output_that_cannot_work_is_refused_before_waiting_for_a_trigger() {
    let _guest = Guest::enter();
    let record = "tracetop record --when 'reclaim>1s' --force -o";
    sh("mkdir locked; touch locked/file");
    run(&format!("{AS_VISITOR} {record} locked/file -- true"))
        .failed_saying("cannot write locked/file");
    run(&format!("{record} - -- true >/dev/ptmx")).failed_saying("a recording is not text");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_planted_undo_journal_is_neither_followed_nor_obeyed() {
    let guest = Guest::enter();
    let names = "tracetop-0-top-level.undo tracetop-0-counters.undo";
    let planted = Undo(format!("cd /run; rm -f {names}; cd /dev/shm; rm -f {names}"));
    sh("echo precious >target; chmod 600 target");
    sh(&format!("for name in {names}; do ln -s $PWD/target /run/$name; done"));
    let order = format!("{}\tbuffer_percent\t7\n", read("/proc/sys/kernel/random/boot_id"));
    fs::write("order", order).unwrap();
    sh(&format!("{AS_VISITOR} install -m 600 order /dev/shm/tracetop-0-top-level.undo"));

    assert!(run("tracetop report --json --top-level -- true").report().count(SWITCH) > 0);
    assert_eq!(read("target"), "precious");
    drop(planted);
    guest.assert_unchanged();
}
