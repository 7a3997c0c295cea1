//! Other people's files and programs, which the tests compare ours with.

use std::path::{Path, PathBuf};
use std::process::Command;

pub const FAULTS: &str = "select name, value from stats where severity != 'info' and value > 0";

pub fn in_corpus(path: &str) -> PathBuf {
    let corpus = std::env::var_os("TRACETOP_CORPUS").expect("TRACETOP_CORPUS names the corpus");
    Path::new(&corpus).join(path)
}

/// Every file under a folder, sorted.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = folder.read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    entries.sort();
    let files = |path: PathBuf| if path.is_dir() { files_under(&path) } else { vec![path] };
    entries.into_iter().flat_map(files).collect()
}

/// Standard output, of a run that must succeed.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// The rows that Perfetto's trace processor gives, as sorted lines of CSV.
pub fn perfetto_sql(trace: &Path, sql: &str) -> Vec<String> {
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/perfetto-sql");
    let csv = run(Command::new(program).arg(trace).arg(sql));
    let mut rows: Vec<_> = csv.lines().skip(1).map(String::from).collect();
    rows.sort();
    rows
}
