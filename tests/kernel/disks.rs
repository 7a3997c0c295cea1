//! Disks, against the kernel's own counts and fio's latencies.

use serde_json::Value;

use crate::support::*;

/// The reads, writes, bytes and flushes so far, and the requests that were merged into others.
fn kernel_counts() -> [u64; 5] {
    let stat = read("/sys/block/nullb0/stat");
    let field = Vec::from_iter(stat.split_whitespace().map(|word| word.parse::<u64>().unwrap()));
    [field[0], field[4], (field[2] + field[6]) * 512, field[15], field[1] + field[5]]
}

/// Our row, what the kernel counted meanwhile, and fio's own figures.
fn run_fio(options: &str) -> (Value, [u64; 5], Value) {
    let before = kernel_counts();
    let fio = format!(
        "fio --name=job --thread --filename=/dev/nullb0 --direct=1 --output-format=json --output=fio {options}"
    );
    let report = run(&format!("tracetop report --json -- {fio}")).report();
    let after = kernel_counts();
    let disk = find(&report["disks"], |row| row["name"] == "nullb0").clone();
    assert_eq!(disk["device"], read("/sys/block/nullb0/dev"));
    assert_eq!(disk["pending"], 0);
    let fio: Value = serde_json::from_str(&read("fio")).unwrap();
    (disk, std::array::from_fn(|at| after[at] - before[at]), fio["jobs"][0].clone())
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn counts_equal_the_kernels_and_latencies_are_fios() {
    let _guest = Guest::enter();
    let _disk = slow_disk();
    let (disk, kernel, fio) = run_fio("--rw=randread --bs=8k --io_size=1600k");
    assert_eq!(numbers(&disk, ["reads", "writes", "bytes", "flushes"]), kernel[..4]);
    assert_eq!(numbers(&disk["processes"][0], ["reads"]), [200]);
    assert_eq!(disk["processes"][0]["name"], "fio");

    // fio's times also hold the system call and the wait for a CPU.
    let [total_ns, p50_ns, max_ns] =
        numbers(&disk, ["total_ns", "p50_ns", "max_ns"]).map(|ns| ns as f64);
    let theirs = &fio["read"]["clat_ns"];
    let theirs = [&theirs["mean"], &theirs["percentile"]["50.000000"], &theirs["max"]]
        .map(|it| it.as_f64().unwrap());
    let ours = [total_ns / 200.0, p50_ns, max_ns];
    println!("mean, median and longest: {ours:?}, and by fio {theirs:?}");
    assert!((20e6..=theirs[0]).contains(&ours[0]) && ours[2] <= theirs[2]);
    assert!((0.85..1.05).contains(&(ours[1] / theirs[1])));
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn merged_requests_count_once_and_for_whoever_queued_them() {
    let _guest = Guest::enter();
    let _disk = slow_disk();
    write("/sys/block/nullb0/queue/scheduler", "mq-deadline");
    let (disk, kernel, _) = run_fio(
        "--rw=write --bs=4k --io_size=2m --ioengine=libaio --iodepth=32 --iodepth_batch=16",
    );
    assert!(kernel[4] > 0, "nothing was merged");
    assert_eq!(numbers(&disk, ["reads", "writes", "bytes", "flushes"]), kernel[..4]);
    assert_eq!(find(&disk["processes"], |row| row["name"] == "fio")["bytes"], 2 << 20);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn flushes_are_counted_apart() {
    let _guest = Guest::enter();
    let _disk = slow_disk();
    sh("cd /sys/kernel/config/nullb/nullb0; echo 0 >power; echo 16 >cache_size; echo 1 >power");
    let (disk, [_, writes, bytes, flushes, _], _) =
        run_fio("--rw=randwrite --bs=4k --io_size=120k --fsync=1");
    assert!(flushes >= 29);
    // The kernel also counts each fsync as a write of nothing.
    assert_eq!(numbers(&disk, ["writes", "bytes", "flushes"]), [writes - flushes, bytes, flushes]);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_disk_that_hung_before_the_run_is_shown_by_its_counters_and_fires_triggers() {
    let _guest = Guest::enter();
    let _file_system = slow_file_system();
    let _on_a_file = change(
        "modprobe -d $KERNEL loop; truncate -s 1M /run/slow/image; losetup /dev/loop0 /run/slow/image",
        "losetup -d /dev/loop0",
    );
    let frozen = change("fsfreeze -f /run/slow", "fsfreeze -u /run/slow");
    let writer = Job::start("dd if=/dev/zero of=/dev/loop0 count=1 oflag=direct");
    wait_until("the write is in flight", || read("/sys/block/loop0/inflight").ends_with('1'));
    let recording = record_counters("");
    recording.finish().succeeded();
    for (file, trigger) in [("disk", "disk loop0>1s"), ("thread", "blocked>1s")] {
        Job::start(&format!("tracetop record -o {file} --when '{trigger}'")).wait().succeeded();
        assert_eq!(Report::of_file(file)["hit"]["still_going"], true);
    }
    drop(frozen);
    writer.wait().succeeded();

    let report = Report::of_file("file");
    let disk = find(&report["disks"], |row| row["name"] == "loop0");
    assert_eq!(numbers(disk, ["pending", "writes"]), [1, 0]);
    assert!(numbers(disk, ["oldest_pending_ns"])[0] > 0);
}

#[test]
#[ignore = "needs tests/kernel/run"]
fn a_multipath_nvme_disk_has_its_name_and_fires_its_namespaces_trigger() {
    let _guest = Guest::enter();
    // The guest serves the disk to itself over TCP, since Debian's 6.1 has no nvme-loop.
    let _disk = change(
        "modprobe -d $KERNEL -a configfs loop nvmet-tcp nvme-tcp; mount -t configfs none /sys/kernel/config
         truncate -s 8M /run/shelf; cd /sys/kernel/config/nvmet
         mkdir ports/1 subsystems/shelf subsystems/shelf/namespaces/1
         (cd ports/1; echo tcp >addr_trtype; echo ipv4 >addr_adrfam; echo 127.0.0.1 >addr_traddr
          echo 4420 >addr_trsvcid)
         (cd subsystems/shelf; echo 1 >attr_allow_any_host
          printf %s $(losetup -f --show /run/shelf) >namespaces/1/device_path; echo 1 >namespaces/1/enable)
         ln -s $PWD/subsystems/shelf ports/1/subsystems/
         echo transport=tcp,traddr=127.0.0.1,trsvcid=4420,nqn=shelf >/dev/nvme-fabrics",
        "echo 1 >/sys/class/nvme/nvme0/delete_controller; cd /sys/kernel/config/nvmet
         rm ports/1/subsystems/shelf; rmdir ports/1 subsystems/shelf/namespaces/1 subsystems/shelf
         losetup -D; rm /run/shelf; cd /; umount /sys/kernel/config",
    );
    let read = "dd if=/dev/nvme0n1 of=/dev/null bs=4k count=40 iflag=direct";
    wait_until("it can be read", || run(read).code == Some(0));
    let report = run(&format!("tracetop report --json -- {read}")).report();
    assert_eq!(find(&report["disks"], |row| row["name"] == "nvme0c0n1")["reads"], 40);
    for (disk, fires) in [("nvme0n1", true), ("nvme0n2", false)] {
        sh(&format!("tracetop record -o {disk} --when 'disk {disk}>1us' --after 0 -- {read}"));
        assert_eq!(std::fs::exists(disk).unwrap(), fires);
    }
}
