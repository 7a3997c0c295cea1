//! A real JVM's dump of tests/data/Leak.java.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::graphs::{analyse, class_rows, path_to_biggest};
use crate::hprof::read;
use crate::tools::run;

/// The dump, and the JVM's own table of counts and sizes.
fn dump_with(option: &str) -> (Vec<u8>, String) {
    let folder = tempfile::tempdir().unwrap();
    let (classes, file) = (folder.path(), folder.path().join("leak.hprof"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/Leak.java");
    run(Command::new("javac").arg("-d").arg(classes).arg(source));
    let mut java = Command::new("java");
    java.args([option, "-Xmx256m", "-cp"]).arg(classes).arg("Leak");
    let mut java = java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(java.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "ready"));
    let pid = java.id().to_string();
    run(Command::new("jcmd").args([&pid, "GC.heap_dump"]).arg(&file));
    let histogram = run(Command::new("jcmd").args([&pid, "GC.class_histogram"]));
    // Waiting closes its input, which ends it.
    java.wait().unwrap();
    (std::fs::read(file).unwrap(), histogram)
}

#[test]
#[ignore = "needs a JDK"]
fn the_planted_leak_leads_and_its_path_names_the_field() {
    for option in ["-XX:+UseCompressedOops", "-XX:-UseCompressedOops"] {
        let (file, histogram) = dump_with(option);
        let analysis = analyse(read(&file).unwrap());
        assert_eq!(analysis.dump().warnings, [""; 0]);

        // The classes that retain most are exactly those from the static field to the buffers.
        let rows = class_rows(&analysis);
        let mut leaders: Vec<_> = rows[..6].iter().map(|row| row.0).collect();
        leaders.sort_unstable();
        let holders = ["java.lang.Class<Leak>", "java.lang.Object[]", "java.util.ArrayList"];
        assert_eq!(leaders, [["Leak$Registry", "Leak$Session", "byte[]"], holders].concat());
        let biggest = analysis.object(analysis.children(None)[0]);
        assert_eq!(biggest.class_name, "java.lang.Class<Leak>");

        let path = path_to_biggest(&analysis, "Leak$Session");
        assert_eq!(
            path[path.len() - 4..path.len() - 1],
            [
                "Leak.REGISTRY: Leak$Registry",
                "Leak$Registry.neverClosed: java.util.ArrayList",
                "java.util.ArrayList.elementData: java.lang.Object[]",
            ]
        );

        let &(name, count, bytes, retained) =
            rows.iter().find(|it| it.0 == "Leak$Session").unwrap();
        let line = histogram.lines().find(|line| line.ends_with(name)).unwrap();
        let by_jvm: Vec<u64> = line.split_whitespace().filter_map(|it| it.parse().ok()).collect();
        assert_eq!(by_jvm, [count, bytes], "{option}");
        assert_eq!(retained, bytes + 200 * 100_016);
    }
}
