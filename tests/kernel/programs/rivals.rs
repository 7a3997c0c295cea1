//! Who else took the disk or the memory.

use super::*;

/// Starts a command in a cgroup of its own. The second of the two must be dropped first.
fn start_backup(command: &str) -> (Undo, Undo) {
    let cgroup = change(
        "mkdir /sys/fs/cgroup/backup.service",
        "until rmdir /sys/fs/cgroup/backup.service; do sleep 0.1; done",
    );
    let running = change(
        &format!(
            "(echo 0 >/sys/fs/cgroup/backup.service/cgroup.procs; exec {command}) >/dev/null 2>&1 &"
        ),
        "while grep -q . /sys/fs/cgroup/backup.service/cgroup.procs; do
           xargs -r kill -KILL </sys/fs/cgroup/backup.service/cgroup.procs; sleep 0.1
         done",
    );
    (running, cgroup)
}

#[track_caller]
fn assert_rival(answer: &Value, cause: &str, process: &str, cgroup: &str) {
    let rival = &largest(answer, cause)["rivals"][0];
    assert_eq!([&rival["process"], &rival["cgroup"]], [process, cgroup], "{answer:#}");
    assert!(rival["share"].as_f64() > Some(0.5), "{answer:#}");
    // A thread that swaps may lose more to waits for a CPU, and then those lead.
    assert_says(
        answer,
        "held_up",
        if cause == "disk" { std::slice::from_ref(&process) } else { &[] },
    );
}

fn start_reader() -> Job {
    Job::start("sh -c 'exec dd if=/dev/nullb0 of=/dev/null iflag=direct bs=512'")
}

fn assert_no_rival(victim: &Job) {
    for answer in answers(&format!("--pid {}", victim.pid())) {
        assert!(all_causes(&answer).all(|row| rows(&row["rivals"]).is_empty()), "{answer:#}");
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn fio_on_the_same_disk_is_its_rival() {
    let _guest = Guest::enter();
    let _disk = slow_disk();
    let victim = start_reader();
    assert_no_rival(&victim);
    let _fio = start_backup(
        "fio --name=backup --filename=/dev/nullb0 --direct=1 --rw=randread --ioengine=libaio --iodepth=8 \
         --numjobs=2 --time_based --runtime=600",
    );
    wait_until("fio has begun", || {
        read("/sys/block/nullb0/inflight").split_whitespace().next().unwrap().len() > 1
    });
    for answer in answers(&format!("--pid {}", victim.pid())) {
        assert_rival(&answer, "disk", "fio", "/backup.service");
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn buffered_writes_count_for_who_dirtied_the_pages() {
    let _guest = Guest::enter();
    let _disk = slow_disk();
    let limits = ["dirty_background_ratio", "dirty_ratio"]
        .map(|it| format!("echo {} >/proc/sys/vm/{it}", read(format!("/proc/sys/vm/{it}"))));
    let _limits = change(
        "echo 2000000 >/proc/sys/vm/dirty_background_bytes; echo 8000000 >/proc/sys/vm/dirty_bytes",
        &limits.join("; "),
    );
    let victim = start_reader();
    let _dd = start_backup(
        "fio --name=backup --filename=/dev/nullb0 --rw=write --bs=256k --invalidate=0 --time_based --runtime=600",
    );
    wait_until("pages are written back", || {
        read("/sys/block/nullb0/stat").split_whitespace().nth(4).unwrap().len() > 2
    });
    for answer in answers(&format!("--pid {}", victim.pid())) {
        assert_rival(&answer, "disk", "fio", "/backup.service");
    }
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_hog_that_causes_swap_is_the_rival_for_memory() {
    let _guest = Guest::enter();
    let _cgroup = tight_cgroup("memory.max", "60M");
    let toucher = |megabytes, pause| {
        format!(
            "import time\nheap = bytearray({megabytes} << 20)\nprint('ready', flush=True)\n\
             while True:\n  for at in range(0, len(heap), 4096): heap[at] = 1\n  time.sleep({pause})\n"
        )
    };
    std::fs::write("shop.py", toucher(24, 2.0)).unwrap();
    std::fs::write("hog.py", toucher(70, 0.0)).unwrap();
    sh("ln -s /usr/bin/python3 hog");
    let victim = start_in_tight_cgroup("python3 shop.py");
    assert_no_rival(&victim);
    let _hog = start_in_tight_cgroup("./hog hog.py");
    for answer in answers(&format!("--pid {}", victim.pid())) {
        assert_rival(&answer, "memory", "hog", "/tight");
    }
}
