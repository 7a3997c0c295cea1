//! Numbers as people read them: three figures and a unit, or `-` where there is no number.

use humansize::{BINARY, format_size};

pub use crate::event::rounding::duration;
use crate::event::rounding::{fixed, scaled};
use crate::event::{Hit, MILLISECOND, SECOND};
use crate::heap::Analysis;
use crate::model::{Named, UNKNOWN_PID, Unit};
use crate::session::Status;

pub const UNKNOWN: &str = "-";

pub fn or_unknown<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| UNKNOWN.into(), show)
}

pub fn number(value: f64) -> String {
    scaled(value, &["", "k", "M", "G", "T", "P", "E"])
}

pub fn count(value: u64) -> String {
    number(value as f64)
}

pub fn percent(share: f64) -> String {
    let decimals = usize::from(share > 0.0 && share < 0.0995);
    fixed(share * 100.0, decimals, "%")
}

pub fn ratio(value: f64) -> String {
    if value < 99.0 { fixed(value, 2, "") } else { number(value) }
}

pub fn gigahertz(khz: u32) -> String {
    ratio(f64::from(khz) / 1e6)
}

pub fn bytes(bytes: u64) -> String {
    if bytes == 0 {
        return "0".into();
    }
    let in_its_unit = bytes as f64 / 1024f64.powi(bytes.ilog(1024) as i32);
    format_size(bytes, BINARY.decimal_places(usize::from(in_its_unit < 9.95)))
}

pub fn kb(kb: Option<u64>) -> String {
    or_unknown(kb, |kb| bytes(kb.saturating_mul(1024)))
}

pub fn byte_change(change: i64) -> String {
    match change {
        0 => "0".into(),
        _ => format!("{}{}", if change > 0 { '+' } else { '-' }, bytes(change.unsigned_abs())),
    }
}

pub fn signed_duration(ns: i64) -> String {
    format!("{}{}", if ns < 0 { "-" } else { "" }, duration(ns.unsigned_abs()))
}

/// Minutes and seconds, with `decimals` more digits.
pub fn clock(ns: u64, decimals: usize) -> String {
    let (minutes, seconds) = (ns / SECOND / 60, ns / SECOND % 60);
    let whole = match minutes {
        0..60 => format!("{minutes:02}:{seconds:02}"),
        _ => format!("{}:{:02}:{seconds:02}", minutes / 60, minutes % 60),
    };
    let fraction = format!(".{:09}", ns % SECOND);
    if decimals == 0 { whole } else { whole + &fraction[..=decimals] }
}

/// Formats an offset exactly, in the form that `--from` and `--to` accept.
pub fn offset(ns: u64) -> String {
    let seconds = format!("{}.{:09}", ns / SECOND, ns % SECOND);
    format!("{}s", seconds.trim_end_matches('0').trim_end_matches('.'))
}

pub fn level(unit: Unit, value: i64) -> String {
    match unit {
        Unit::Kilohertz => format!("{} MHz", value / 1000),
        Unit::Bytes => bytes(value.unsigned_abs()),
        Unit::Millidegrees => fixed(value as f64 / 1000.0, 1, " °C"),
        Unit::Microwatts => fixed(value as f64 / 1000.0, 1, " mW"),
        Unit::Millionths => ratio(value as f64 / 1e6),
        Unit::Plain if value.unsigned_abs() < 100_000 => value.to_string(),
        Unit::Plain => number(value as f64),
    }
}

pub fn named(task: &Named) -> String {
    format!("{} {}", task.name, task.id.tid).trim_start().into()
}

/// A saved smaps file and an HPROF dump name no process.
pub fn known_pid(pid: i32) -> Option<i32> {
    (pid > 0 && pid != UNKNOWN_PID).then_some(pid)
}

/// Describes a heap's process and size. The text is meant to follow a word such as "heap".
pub fn heap(analysis: &Analysis) -> String {
    let dump = analysis.dump();
    let whose = known_pid(dump.pid).map_or(String::new(), |pid| format!(" of pid {pid}"));
    let incomplete = if dump.incomplete { ", incomplete" } else { "" };
    let no_roots = if dump.has_roots { "" } else { ", no roots: unreferenced objects stand in" };
    format!(
        "{whose}: {} reachable objects, {}{incomplete}{no_roots}",
        analysis.reachable_objects(),
        bytes(analysis.reachable_bytes())
    )
}

pub fn hit(hit: &Hit) -> String {
    if let Some(killer) = hit.killer() {
        return format!("the {} chose {}-{}", killer.title(), hit.thread, hit.tid);
    }
    if hit.is_anr() {
        return format!("{}-{} was not responding", hit.thread, hit.tid);
    }
    let length = duration(hit.ns());
    let Hit { what, thread, tid, cpu, .. } = hit;
    match (hit.is_still_going, tid) {
        (true, 0) => format!("{what} passed {length} and did not end"),
        (true, _) => format!("{what} passed {length} in {thread}-{tid} and did not end"),
        (false, _) => format!("{what} took {length} in {thread}-{tid} on CPU {cpu}"),
    }
}

/// How much a recording holds.
pub fn recording(status: &Status) -> String {
    let written = &status.written;
    let length = duration(written.until.saturating_sub(written.start) / MILLISECOND * MILLISECOND);
    let limit = if status.is_at_size_limit { ", stopped at the size limit" } else { "" };
    match written.until {
        0 => format!("{}{limit}", bytes(written.bytes)),
        _ => format!(
            "{length}, {} events, {} lost, {}{limit}",
            written.events,
            written.lost,
            bytes(written.bytes)
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_widens_a_figure() {
        let durations = [0, 999, 999_600, 9_960_000, 2_100, 2_000 * SECOND, u64::MAX].map(duration);
        assert_eq!(durations, ["0", "999ns", "1.0ms", "10ms", "2.1µs", "33min", "5.1Mh"]);
        assert_eq!([0.0, 0.25, 38.0, 12_400.0].map(number), ["0", "0.3", "38", "12k"]);
        assert_eq!([0.0, 0.05, 0.5, 1.256].map(ratio), ["0.00", "0.05", "0.50", "1.26"]);
        assert_eq!([1023, 1536, 412 << 20].map(bytes), ["1023 B", "1.5 KiB", "412 MiB"]);
        assert_eq!(clock(3_739_250 * MILLISECOND, 1), "1:02:19.2");
    }
}
