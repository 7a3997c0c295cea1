//! The lines of a text trace that are not events.

use memchr::memmem;

use super::numbers::decimal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remark<'a> {
    /// The first line of the kernel's header, with its tracer's name.
    Tracer(&'a [u8]),
    /// The kernel's header counts these for all CPUs together.
    Counts {
        overwritten: u64,
        cpus: Option<u64>,
    },
    /// The header of `trace-cmd report`.
    Report {
        cpus: u64,
    },
    /// Once the events of any CPU have been overwritten, the kernel marks each CPU's first event
    /// with this line.
    BufferStarted,
    Lost {
        cpu: u64,
        events: Option<u64>,
    },
    /// A blank line, a comment, or a tool's word on its progress.
    Nothing,
}

impl<'a> Remark<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let line = line.trim_ascii();
        if let Some(comment) = line.strip_prefix(b"#") {
            return Some(Self::of_comment(comment.trim_ascii_start()).unwrap_or(Self::Nothing));
        }
        if let Some(count) = line.strip_prefix(b"cpus=") {
            let (cpus, []) = decimal(count)? else { return None };
            return Some(Self::Report { cpus });
        }
        let says_nothing = matches!(line, b"" | b"TRACE:" | b"done")
            || line.starts_with(b"capturing trace...")
            || line.starts_with(b"version = ")
            || (line.starts_with(b"CPU ") && line.ends_with(b" is empty"));
        if says_nothing { Some(Self::Nothing) } else { Self::loss(line) }
    }

    fn of_comment(comment: &'a [u8]) -> Option<Self> {
        if let Some(name) = comment.strip_prefix(b"tracer: ") {
            return Some(Self::Tracer(name));
        }
        if comment.ends_with(b" buffer started ####") {
            return Some(Self::BufferStarted);
        }
        let counts = comment.strip_prefix(b"entries-in-buffer/entries-written: ")?;
        let (kept, rest) = decimal(counts)?;
        let (written, rest) = decimal(rest.strip_prefix(b"/")?)?;
        let cpus = rest.trim_ascii_start().strip_prefix(b"#P:").and_then(decimal);
        let cpus = cpus.map(|(count, _)| count);
        Some(Self::Counts { overwritten: written.saturating_sub(kept), cpus })
    }

    /// `CPU:1 [LOST 5 EVENTS]` or `CPU:1 [5 EVENTS DROPPED]`, with or without the count, and
    /// perhaps after an instance's name.
    fn loss(line: &[u8]) -> Option<Self> {
        let line = line.strip_suffix(b"EVENTS]").or(line.strip_suffix(b"EVENTS DROPPED]"))?;
        let (cpu, rest) = decimal(&line[memmem::rfind(line, b"CPU:")? + b"CPU:".len()..])?;
        let rest = rest.strip_prefix(b" [")?;
        let events = decimal(rest.strip_prefix(b"LOST ").unwrap_or(rest)).map(|(count, _)| count);
        Some(Self::Lost { cpu, events })
    }
}
