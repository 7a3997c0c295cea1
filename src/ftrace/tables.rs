//! Tracefs's small text files. Lines that don't parse are passed over, as the kernel may write
//! a name with a newline in it.

use rustc_hash::FxHashMap;

/// A string is repeated for every event that points to it. A longer one shows as its address.
const MAX_STRING_BYTES: usize = 1024;
/// As many threads as the model holds.
const MAX_THREADS: usize = 250_000;

/// Constant strings by kernel address.
pub type KernelStrings = FxHashMap<u64, Box<[u8]>>;

pub fn printk_formats(text: &[u8]) -> KernelStrings {
    let entry = |line: &str| {
        let (address, quoted) = line.trim().split_once(" : ")?;
        let address = u64::from_str_radix(address.strip_prefix("0x")?, 16).ok()?;
        let text = quoted.strip_prefix('"')?.strip_suffix('"')?;
        // The kernel escapes these three and leaves a backslash as it is.
        let text = text.replace("\\n", "\n").replace("\\t", "\t").replace("\\\"", "\"");
        (text.len() <= MAX_STRING_BYTES).then(|| (address, text.into_bytes().into()))
    };
    String::from_utf8_lossy(text).lines().filter_map(entry).collect()
}

/// The lines of `saved_cmdlines` or `saved_tgids`: a thread id, then the rest.
pub fn by_tid(text: &[u8]) -> Vec<(i32, String)> {
    let entry = |line: &str| {
        let (tid, rest) = line.split_once(' ')?;
        Some((tid.parse().ok()?, rest.trim_end_matches('\r').to_owned()))
    };
    String::from_utf8_lossy(text).lines().filter_map(entry).take(MAX_THREADS).collect()
}

/// Events that a CPU's buffer has lost, from its `stats` file.
pub fn lost_events(stats: &[u8]) -> Option<u64> {
    let overrun = stat(stats, "overrun")?;
    let others = ["commit overrun", "dropped events"].into_iter().filter_map(|k| stat(stats, k));
    Some(others.fold(overrun, u64::saturating_add))
}

pub fn stat(stats: &[u8], key: &str) -> Option<u64> {
    let value = |line: &str| line.strip_prefix(key)?.strip_prefix(':')?.trim().parse().ok();
    String::from_utf8_lossy(stats).lines().find_map(value)
}

/// The choice in brackets, as in `trace_clock`.
pub fn selected(choices: &str) -> Option<&str> {
    Some(choices.split_once('[')?.1.split_once(']')?.0)
}

/// Whether a trace clock counts nanoseconds.
pub fn counts_nanoseconds(clock: &str) -> bool {
    !matches!(clock, "counter" | "uptime" | "x86-tsc" | "ppc-tb")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_read_the_same_with_crlf() {
        let strings = printk_formats(b"0xff : \"a \\\"b\\\"\\n\"\r\n\r\n0xff : \"a \\\"b\\\"\\n\"");
        assert_eq!(&*strings[&255], b"a \"b\"\n");
        assert_eq!(by_tid(b"7 a b) c\r\nrest\n8 x"), [(7, "a b) c".into()), (8, "x".into())]);
        let stats = b"commit overrun: 1\r\noverrun: 20\r\ndropped events: 300";
        assert_eq!(lost_events(stats), Some(321));
    }
}
