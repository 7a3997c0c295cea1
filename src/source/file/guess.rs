//! Says what a file that we don't read seems to be, and what to do with it.

const READABLE: &str = "tracetop reads Perfetto traces, trace.dat, ftrace and systrace text, capture \
    folders, smaps and HPROF";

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
