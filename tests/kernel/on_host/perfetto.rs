//! Perfetto's trace processor on the recordings that the guest has left.

use std::fs;
use std::process::Command;

use crate::common::{in_project, stdout};
use crate::support::*;

const ERRORS_SQL: &str =
    "select group_concat(name) from stats where severity != 'info' and value > 0";

#[test]
#[ignore = "needs tests/kernel/run"]
fn perfetto_loads_the_recordings_and_agrees() {
    let files =
        fs::read_dir(stage().join("for-perfetto")).unwrap().map(|entry| entry.unwrap().path());
    let traces: Vec<_> = files.filter(|path| path.extension().unwrap() == "pftrace").collect();
    assert!(!traces.is_empty());
    for trace in traces {
        let answers: Vec<(String, u64)> =
            serde_json::from_str(&read(trace.with_extension("json"))).unwrap();
        let columns: String = answers.iter().map(|(query, _)| format!(", ({query})")).collect();
        let query = format!("select ifnull(({ERRORS_SQL}), 'no errors'){columns}");
        let mut processor = Command::new(in_project("tests/lab/perfetto-sql"));
        let csv = stdout(processor.arg(&trace).arg(&query).output().unwrap());
        let expected: String = answers.iter().map(|(_, answer)| format!(",{answer}")).collect();
        let row = csv.lines().last().unwrap().replace('"', "");
        assert_eq!(row, format!("no errors{expected}"), "{}: {query}", trace.display());
    }
}
