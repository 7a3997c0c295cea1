//! Waits for an answer, and the peer that owes it.

use super::*;

#[track_caller]
fn assert_waits_for_culprit(answer: &Value, staged: &Staged, address: &str) {
    let row = largest(answer, "peer");
    assert_eq!(row["by"]["pid"], staged.pid("culprit"), "{answer:#}");
    assert!(row["address"].as_str().is_some_and(|it| it.ends_with(address)), "{answer:#}");
    assert_says(answer, "held_up", &["waiting for an answer", address]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn nginx_waits_for_its_upstream_which_sleeps() {
    let _guest = Guest::enter();
    let staged = Staged::new("nginx", "sick");
    for answer in staged.about_victim() {
        assert_waits_for_culprit(&answer, &staged, "127.0.0.1:9000");
        assert_says(&answer, "held_up", &["python3 upstream.py", "asleep on its own timer"]);
    }
    assert_has_no_address("why.pftrace", "tcp_send");
    let sends = "select count(*) > 3 from ftrace_event where name = 'tcp_send'";
    expect_in_perfetto("sockets", "why.pftrace", &[(sends, 1)]);
    drop(staged);
    assert_twin_blames_nobody("nginx");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_peer_across_veth_is_a_thread_and_one_out_of_sight_is_an_address() {
    let _guest = Guest::enter();
    let staged = Staged::new("veth", "sick");
    for answer in staged.about_victim() {
        assert_waits_for_culprit(&answer, &staged, "10.7.0.2:9000");
    }
    drop(staged);
    for answer in Staged::new("nat", "sick").about_victim() {
        let by = serde_json::json!({"kind": "address", "name": "10.7.0.9:9000"});
        assert_eq!(largest(&answer, "peer")["by"], by, "{answer:#}");
    }
    assert_twin_blames_nobody("veth");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_slow_network_is_not_blamed_on_the_server() {
    let _guest = Guest::enter();
    for answer in Staged::new("network", "sick").about_victim() {
        let row = largest(&answer, "peer");
        assert!(row["by"]["kind"] == "address" && ns(row) > 2_000_000_000, "{answer:#}");
        assert_says(&answer, "held_up", &["127.0.0.1:9000"]);
    }
    assert_twin_blames_nobody("network");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_command_that_awaits_dns_a_file_lock_or_its_child_is_not_calm() {
    let _guest = Guest::enter();
    let why = |command: &str| run(&format!("tracetop why --json -- {command}")).report().0;
    let silent = "import socket, sys; it = socket.socket(type=socket.SOCK_DGRAM); it.bind(('127.0.0.1', 53)); \
                  print('ready', flush=True); sys.stdin.read()";
    let _server = Job::start(&format!("python3 -c \"{silent}\"")).when_ready();
    let _resolver = change(
        "printf 'nameserver 127.0.0.1\\noptions timeout:2 attempts:1\\n' >/run/resolv.conf
         mount --bind /run/resolv.conf /etc/resolv.conf",
        "umount /etc/resolv.conf",
    );
    assert_says(&why("getent hosts shop.test."), "held_up", &["DNS"]);
    assert!(!summary(&why("getent ahostsv4 127.0.0.1")).contains("DNS"));

    let holder = Job::start("flock --no-fork job.lock workload wait").when_ready();
    let answer = why("flock -w 3 job.lock true");
    assert_eq!(largest(&answer, "lock")["by"]["pid"], holder.pid(), "{answer:#}");

    let answer = why(
        "python3 -c \"import subprocess; subprocess.run(['sleep', '1'], capture_output=True)\"",
    );
    assert_eq!(largest(&answer, "peer")["by"]["name"], "sleep", "{answer:#}");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_wait_that_began_earlier_and_never_ends_has_its_peer() {
    let _guest = Guest::enter();
    let staged = Staged::new("hung-upstream", "sick");
    for answer in staged.about_victim() {
        assert_waits_for_culprit(&answer, &staged, "127.0.0.1:9000");
        assert!(numbers(&answer["responses"], ["owed_ns"])[0] > 3_000_000_000, "{answer:#}");
    }
    drop(staged);
    assert_twin_blames_nobody("hung-upstream");
}

/// Returns the pids of those who lost most of their time to a peer, each with that peer's.
fn waiting_pairs(answer: &Value) -> Vec<[Option<u64>; 2]> {
    let pair = |finding: &Value| {
        let row = rows(&finding["causes"]).iter().find(|row| row["cause"] == "peer")?;
        (ns(row) > numbers(finding, ["lost_ns"])[0] / 2)
            .then(|| [finding["pid"].as_u64(), row["by"]["pid"].as_u64()])
    };
    rows(&answer["findings"]).iter().filter_map(pair).collect()
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn curl_on_a_slow_server_is_found_unprompted() {
    let _guest = Guest::enter();
    let staged = Staged::new("curl", "sick");
    for answer in answers("") {
        assert_eq!(
            waiting_pairs(&answer),
            [["victim", "culprit"].map(|it| Some(staged.pid(it)))],
            "{answer:#}"
        );
        assert_says(&answer, "held_up", &["curl", "127.0.0.1:9000"]);
    }
    // A recording that has no sockets can't call that calm.
    sh("tracetop record -o blind.pftrace -d 1s");
    let blind = run("tracetop why blind.pftrace --json --pid curl").report().0;
    assert_says(&blind, "unclear", &["tracetop why --pid"]);
    drop(staged);
    let _twin = Staged::new("curl", "well");
    assert_all_blame_nobody(|| answers(""));
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_client_of_redis_waits_for_its_keys_command_and_a_long_poll_does_not_count() {
    let _guest = Guest::enter();
    for (name, address) in [("redis", "127.0.0.1:6379"), ("redis-unix", "redis.sock")] {
        let staged = Staged::new(name, "sick");
        for answer in staged.about_victim() {
            assert_waits_for_culprit(&answer, &staged, address);
            assert_says(&answer, "held_up", &["was running"]);
            assert_has(&answer["findings"][0]["chain"][0]["stacks"].to_string(), "keysCommand");
        }
        let unprompted = run("tracetop why --json").report().0;
        assert!(
            waiting_pairs(&unprompted).iter().any(|[_, by]| *by == Some(staged.pid("culprit"))),
            "{unprompted:#}"
        );
    }
    let _twin = Staged::new("redis", "well");
    assert_all_blame_nobody(|| answers(""));
    despite_pauses(100, || {
        for answer in answers("--pid redis-server") {
            assert!(
                answer["verdict"] != "held_up" || summary(&answer).contains("for a CPU"),
                "{answer:#}"
            );
        }
    });
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_worker_that_awaits_jobs_from_redis_is_idle() {
    let _guest = Guest::enter();
    let staged = Staged::new("queue", "well");
    assert_all_blame_nobody(|| staged.about_victim());
    assert_all_blame_nobody(|| answers("--pid redis-server"));
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_postgres_backend_waits_for_the_backend_that_holds_its_row() {
    let _guest = Guest::enter();
    let staged = Staged::new("postgres", "sick");
    for answer in staged.about_victim() {
        assert_eq!(largest(&answer, "lock")["by"]["pid"], staged.pid("culprit"), "{answer:#}");
        assert_says(&answer, "held_up", &["waiting for a lock"]);
    }
    drop(staged);
    assert_twin_blames_nobody("postgres");
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_row_lock_that_is_never_let_go_leaves_an_answer_owed() {
    let _guest = Guest::enter();
    for answer in Staged::new("postgres-hung", "sick").about_victim() {
        assert_says(&answer, "held_up", &["waiting for a lock", "5432 has been owed for"]);
    }
    assert_twin_blames_nobody("postgres-hung");
}
