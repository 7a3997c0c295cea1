//! Says what a file that we don't read seems to be, and what to do with it.

const READABLE: &str = "tracetop reads Perfetto traces, trace.dat, ftrace and systrace text, capture \
    folders, smaps and HPROF";

pub const RECORD_ON_PHONE: &str = "record one with `tracetop record --atrace gfx,view,am`, or with System Tracing in the developer options";
const METHOD_TRACE: &str = "open it in Android Studio, or record a system trace with `tracetop record --atrace gfx,view,am`";
const SAVE_SMAPS: &str =
    "it has only sums, so save the mappings with `adb shell su 0 cat /proc/PID/smaps`";

pub fn explain(bytes: &[u8]) -> String {
    let start = &bytes[..bytes.len().min(4096)];
    let has = |text: &str| memchr::memmem::find(start, text.as_bytes()).is_some();
    let (what, fix) = match start.trim_ascii_start() {
        [] => ("empty", "check that whatever made it had finished"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => ("a zstd file", "unpack it with `zstd -d` first"),
        [0xfd, b'7', b'z', ..] => ("an xz file", "unpack it with `unxz` first"),
        [0x7f, b'E', b'L', b'F', ..] => {
            ("a program", "to trace it, run `tracetop report -- PROGRAM`")
        }
        _ if start.starts_with(b"PERFILE2") => ("a perf.data file", "open it with `perf report`"),
        _ if start.get(257..262) == Some(b"ustar") => {
            ("a tar archive", "unpack it with `tar xf` first")
        }
        _ if start.starts_with(b"*version\n") || start.starts_with(b"SLOW") => {
            ("an ART method trace", METHOD_TRACE)
        }
        _ if has("== dumpstate:") => {
            ("the text of a bug report, which has no trace", RECORD_ON_PHONE)
        }
        _ if has("** MEMINFO in pid") || has("Applications Memory Usage") => {
            ("the output of `dumpsys meminfo`", SAVE_SMAPS)
        }
        _ if has("virtual") && has("PSS") && has("object") => {
            ("the output of `showmap`", SAVE_SMAPS)
        }
        _ if has("TRACE:") => ("atrace's output with no trace in it", "record it again"),
        _ if is_json(start) => ("JSON", READABLE),
        _ if is_text(start) && has("packet {") => {
            ("a Perfetto trace in text form", "encode it with `protoc --encode` first")
        }
        _ if is_text(start) => ("plain text", READABLE),
        _ if start.starts_with(b"\r\n") => (
            "a Perfetto trace that a terminal has mangled",
            "fetch it with `adb pull`, `adb exec-out` or `ssh -T`",
        ),
        _ if start.starts_with(b"\n") => {
            ("a Perfetto trace cut off in its first packet", "copy or record it again")
        }
        _ => ("in an unknown format", READABLE),
    };
    format!("it seems to be {what}; {fix}")
}

/// Whether a file starts as a JSON object does, or a list of objects or strings.
pub fn is_json(start: &[u8]) -> bool {
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start);
    let mut marks = start.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (marks.next(), marks.next()),
        (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b'"' | b']'))
    )
}

fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}
