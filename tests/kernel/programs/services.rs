//! The table of services, against load generators that time the same answers.

use super::*;

/// Returns the row of one port, and what the command printed.
fn service_under(port: u16, command: &str) -> (Value, String) {
    let ended = run(&format!("tracetop report --json --sockets -- {command}"));
    let printed = ended.err.clone();
    let report = ended.report().0;
    let row = find(&report["services"], |it| {
        it["address"].as_str().unwrap().ends_with(&format!(":{port}")) && it["count"] != 0
    });
    (row.clone(), printed)
}

/// Returns the word that follows some others.
#[track_caller]
fn word_after<'a>(text: &'a str, start: &str) -> &'a str {
    text.split_once(start)
        .and_then(|it| it.1.split_whitespace().next())
        .unwrap_or_else(|| panic!("{text}"))
}

#[track_caller]
fn assert_agrees(ours_ns: u64, their_ms: &str, row: &Value) {
    let ratio = ours_ns as f64 / 1e6 / their_ms.parse::<f64>().unwrap();
    println!("{ours_ns} ns against {their_ms} ms");
    assert!((0.9..=1.1).contains(&ratio), "{their_ms} ms, but {row:#}");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn response_times_agree_with_wrk_and_meet_a_trigger() {
    let _guest = Guest::enter();
    let staged = Staged::new("go", "sick");
    sh("pkill curl");
    let (row, printed) = service_under(8081, "wrk -t1 -c3 -d4s --latency http://127.0.0.1:8081/");
    assert_agrees(
        numbers(&row, ["p50_ns"])[0],
        word_after(&printed, " 50%").trim_end_matches("ms"),
        &row,
    );
    assert_eq!([&row["name"], &row["clients"][0]["name"]], ["go-server", "wrk"], "{row:#}");
    assert_eq!(row["pid"], staged.pid("victim"));

    let wait = |clients| {
        let load = format!("wrk -t1 -c{clients} -d3s http://127.0.0.1:8081/");
        run(&format!("tracetop record -o hit.pftrace --force --when 'response>500ms' -- {load}"))
            .succeeded()
            .err
    };
    assert_has(&wait(10), "hit: response took");
    assert_has(&sh("tracetop why hit.pftrace --pid go-server"), "Answers at 127.0.0.1:8081 take");
    despite_pauses(300, || {
        let said = wait(1);
        assert!(!said.contains("hit:"), "{said}");
    });
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn response_times_agree_with_pgbench_over_tcp_and_a_unix_socket() {
    let _guest = Guest::enter();
    let _staged = Staged::new("database", "well");
    std::fs::write("slow.sql", "select pg_sleep(0.2);").unwrap();
    let pgbench = "/usr/lib/postgresql/15/bin/pgbench -n -l -c2 -t10 -f slow.sql -U shop postgres";
    // The third figure in each line of its log is a transaction's time in microseconds.
    let median_ms = || {
        let log = sh("cat pgbench_log.*; rm pgbench_log.*");
        let mut times = Vec::from_iter(
            log.lines().map(|it| it.split(' ').nth(2).unwrap().parse::<u64>().unwrap()),
        );
        times.sort_unstable();
        (times[times.len() / 2] as f64 / 1e3).to_string()
    };
    let (row, _) = service_under(5432, &format!("{pgbench} -h 127.0.0.1"));
    assert_agrees(numbers(&row, ["p50_ns"])[0], &median_ms(), &row);

    let report = run(&format!("tracetop report --json --sockets -- {pgbench} -h $PWD")).report().0;
    let row =
        find(&report["services"], |it| it["address"].as_str().unwrap().ends_with(".s.PGSQL.5432"));
    assert_agrees(numbers(row, ["p50_ns"])[0], &median_ms(), row);
}

/// Starts a program that has a connection to itself on port 8083, as `client` and `server`.
fn connected_then(script: &str) -> Job {
    let start = "import os, socket, sys, time
listener = socket.create_server(('127.0.0.1', 8083))
def connect():
  client = socket.create_connection(('127.0.0.1', 8083))
  server = listener.accept()[0]
  client.send(b'request'); server.recv(99)
  return client, server
def wait_for(name):
  print('ready', flush=True)
  while not os.path.exists(name): time.sleep(0.1)
";
    sh("modprobe -d $KERNEL tcp_diag");
    std::fs::write("both.py", format!("{start}{script}\nsys.stdin.read()\n")).unwrap();
    Job::start("python3 both.py").when_ready()
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_request_from_before_the_run_is_pending_only_until_it_is_answered() {
    let _guest = Guest::enter();
    let mut both = connected_then(
        "client, server = connect(); wait_for('answer'); server.send(b'ok'); print('answered', flush=True)",
    );
    let pending = |report: Report| {
        find(&report["services"], |it| it["address"] == "127.0.0.1:8083")["pending"].clone()
    };
    assert_eq!(pending(run("tracetop report --json --sockets -d 1s").report()), 1);
    // Its client is not waiting, as a client on another host would not be seen to.
    let answer = run("tracetop why --json -d 2s").report().0;
    assert_ne!(answer["verdict"], "calm", "{answer:#}");

    let recorder = Job::trace("tracetop record -o answered.pftrace --sockets");
    wait_until("it has listed the sockets", || {
        std::fs::metadata("answered.pftrace").is_ok_and(|it| it.len() > 0)
    });
    sh("touch answer");
    both.wait_for("answered");
    recorder.finish().succeeded();
    assert_eq!(pending(Report::of_file("answered.pftrace")), 0);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_goodbye_on_an_idle_connection_is_no_slow_answer_and_a_late_result_is() {
    let _guest = Guest::enter();
    let hits = |ending: &str| {
        let _both = connected_then(&format!(
            "print('ready', flush=True)
while True:
  client, server = connect(); server.send(b'ok'); time.sleep(1.5); server.send(b'more'); {ending}"
        ));
        let said =
            run("tracetop record -o hit.pftrace --force --when 'response>1s' --after 0 -d 6s");
        said.succeeded().err.contains("hit:")
    };
    despite_pauses(30, || assert!(!hits("server.close()")));
    despite_pauses(30, || assert!(hits("time.sleep(0.3); server.close()")));
}
