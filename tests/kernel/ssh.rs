//! Through a real sshd, on the guest's loopback.

use std::{env, fs};

use nix::sys::signal::Signal;

use crate::support::*;

const SSH: &str = "ssh -F none -i key -p 2222 -o KexAlgorithms=curve25519-sha256 \
    -o StrictHostKeyChecking=no -o UserKnownHostsFile=known -o LogLevel=error remote@127.0.0.1";

fn start_sshd() -> Job {
    sh("mkdir -p /run/sshd; ssh-keygen -q -t ed25519 -N '' -f key");
    let here = env::current_dir().unwrap();
    let here = here.display();
    let config = format!(
        "ListenAddress 127.0.0.1:2222\nHostKey {here}/key\nAuthorizedKeysFile {here}/key.pub\n\
        StrictModes no\nPidFile none\nSetEnv PATH=/run/bin\n"
    );
    fs::write("config", config).unwrap();
    let mut sshd = Job::start("/usr/sbin/sshd -D -e -f config");
    sshd.wait_for("Server listening");
    sshd
}

fn wait_until_tracetop_has_gone() {
    let is_tracetop = |pid: &String| {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        stat.contains("(tracetop) ") && !stat.contains(") Z ")
    };
    wait_until("the remote tracetop has gone", || !names_in("/proc").iter().any(is_tracetop));
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_cut_connection_leaves_a_whole_recording_and_nothing_else() {
    let _guest = Guest::enter();
    let _sshd = start_sshd();
    let mut pty = on_terminal(&format!("exec {SSH} -t \"cd $PWD; tracetop --faults\""));
    let file = start_recording(&mut pty);
    fire("mm 0 5 1 1; mm 0 6 1 1");
    pty.signal(Signal::SIGKILL);
    wait_until_tracetop_has_gone();
    assert_complete(&file, 2);
    expect_in_perfetto("cut-connection", &file, &[(MINOR_FAULTS_SQL, 11)]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_piped_recording_is_a_remote_dashboard_with_keys() {
    let _guest = Guest::enter();
    let _sshd = start_sshd();
    let mut pty = on_terminal(&format!("{SSH} tracetop record -o - | tracetop -"));
    fire("mali B 1 0 far_away; mali E 1 0");
    for (keys, answer) in [("4w", "far_away"), ("6", "Events by rate"), ("?", "choose a view")] {
        pty.send(keys);
        pty.wait_for(answer);
    }
    quit(pty);
    wait_until_tracetop_has_gone();
}
