//! Perfetto's own tools, as neighbours and as judges.

use std::fs;

use nix::sys::signal::Signal;

use super::{Job, Report, read, stage, tracefs, wait_until};

/// Leaves a recording for `on_host`, with queries that each give a number and the right answers.
/// The trace processor is too slow to run in the guest.
pub fn expect_in_perfetto(name: &str, file: &str, answers: &[(&str, u64)]) {
    let path = stage().join("for-perfetto").join(name);
    fs::write(path.with_extension("pftrace"), fs::read(file).unwrap()).unwrap();
    fs::write(path.with_extension("json"), serde_json::to_string(answers).unwrap()).unwrap();
}

/// The sum of the counts in mm_event's `min_flt` records.
pub const MINOR_FAULTS_SQL: &str = "select cast(sum(value) as int) from counter \
    join process_counter_track track on track.id = track_id where name = 'mem.mm.min_flt.count'";

/// Perfetto's recorder, tracing mm_event in the top-level buffer.
pub struct PerfettoRecorder {
    client: Job,
    _daemons: [Job; 2],
}

impl PerfettoRecorder {
    pub fn start() -> Self {
        const CONFIG: &str = r#"buffers { size_kb: 1024 } data_sources { config {
            name: "linux.ftrace"
            ftrace_config { buffer_size_kb: 512 ftrace_events: "mm_event/mm_event_record" } } }"#;
        let start = |command| {
            let sockets =
                "PERFETTO_PRODUCER_SOCK_NAME=producer PERFETTO_CONSUMER_SOCK_NAME=consumer";
            Job::start(&format!("env {sockets} {command}"))
        };
        fs::write("config", CONFIG).unwrap();
        let service = start("traced");
        wait_until("traced listens", || {
            ["producer", "consumer"].map(fs::exists).iter().flatten().all(|&is| is)
        });
        let daemons = [start("traced_probes"), service];
        let client = start("perfetto --txt -c config -o perfetto.pftrace");
        wait_until("Perfetto traces", || {
            read(tracefs("set_event")) == "mm_event:mm_event_record"
                && read(tracefs("buffer_size_kb")).starts_with("51")
                && read(tracefs("tracing_on")) == "1"
        });
        Self { client, _daemons: daemons }
    }

    pub fn finish(self) -> Report {
        self.client.end_with(Signal::SIGTERM).succeeded();
        wait_until("Perfetto lets go", || read(tracefs("set_event")).is_empty());
        Report::of_file("perfetto.pftrace")
    }
}
