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
    assert!(!wait(1).contains("hit:"));
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn response_times_agree_with_pgbench_over_tcp_and_a_unix_socket() {
    let _guest = Guest::enter();
    let _staged = Staged::new("database", "well");
    std::fs::write("slow.sql", "select pg_sleep(0.2);").unwrap();
    let pgbench = "/usr/lib/postgresql/15/bin/pgbench -n -c2 -t10 -f slow.sql -U shop postgres";
    let (row, printed) = service_under(5432, &format!("{pgbench} -h 127.0.0.1"));
    assert_agrees(numbers(&row, ["p50_ns"])[0], word_after(&printed, "latency average ="), &row);

    let ended = run(&format!("tracetop report --json --sockets -- {pgbench} -h $PWD"));
    let (printed, report) = (ended.err.clone(), ended.report().0);
    let row =
        find(&report["services"], |it| it["address"].as_str().unwrap().ends_with(".s.PGSQL.5432"));
    assert_agrees(numbers(row, ["p50_ns"])[0], word_after(&printed, "latency average ="), row);
}
