//! The columns that come before an event's own text.
//!
//! ```text
//! [INSTANCE:] NAME-TID [(TGID)] [CPU] [FLAGS] SECONDS: BODY     the kernel, and trace-cmd
//! [INSTANCE:] NAME-TID CPUFLAGS SECONDS: BODY                   the latency format of either
//! ```

use super::numbers::{self, decimal};
use crate::event::{MICROSECOND, SECOND};

/// The kernel stops an event's text at 8 KiB.
pub const MAX_LINE_BYTES: usize = 64 << 10;
/// Names are padded to this, or to half of it in the latency format.
const NAME_WIDTH: usize = 16;
/// Room for an instance's name and a thread's, which systrace may replace with a package's.
const MAX_NAMES_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventLine<'a> {
    /// The text before the tid: the thread's name, with its padding and any instance's name.
    names: &'a [u8],
    name_width: usize,
    pub tid: i32,
    /// What is between the brackets, or nothing.
    tgid: &'a [u8],
    /// The survey refuses a text in which this is past our limit.
    pub cpu: u64,
    /// Empty where there is no such column.
    pub flags: &'a [u8],
    /// This is `None` if the trace's clock counts something other than time.
    pub ts: Option<u64>,
    pub body: &'a [u8],
}

impl<'a> EventLine<'a> {
    /// Parses an event's line. A thread's name can hold any character, so it is taken to end at the
    /// first dash after which all the columns follow.
    #[inline]
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        if line.len() > MAX_LINE_BYTES || line.starts_with(b"#") {
            return None;
        }
        if line.get(NAME_WIDTH) == Some(&b'-')
            && let Some(event) = Self::with_dash_at(line, NAME_WIDTH)
        {
            return Some(event);
        }
        let mut dashes = memchr::memchr_iter(b'-', &line[..line.len().min(MAX_NAMES_BYTES)]);
        dashes.find_map(|dash| Self::with_dash_at(line, dash))
    }

    #[inline(always)]
    fn with_dash_at(line: &'a [u8], dash: usize) -> Option<Self> {
        let (tid, rest) = decimal(&line[dash + 1..])?;
        let rest = skip_spaces(rest);
        let (tgid, rest) = match rest.strip_prefix(b"(") {
            Some(inside) => {
                let len = inside.iter().take(12).position(|&byte| byte == b')')?;
                (&inside[..len], skip_spaces(&inside[len + 1..]))
            }
            None => (&[][..], rest),
        };
        let (cpu, name_width, rest) = match rest.strip_prefix(b"[") {
            Some(inside) => {
                let (cpu, rest) = decimal(inside)?;
                (cpu, NAME_WIDTH, skip_spaces(rest.strip_prefix(b"]")?))
            }
            None => {
                let (cpu, rest) = decimal(rest).filter(|(_, rest)| !rest.starts_with(b" "))?;
                (cpu, NAME_WIDTH / 2, rest)
            }
        };
        let (flags, rest) = match rest.first()?.is_ascii_digit() {
            true => (&[][..], rest),
            false => rest.split_at(rest.iter().take(10).position(u8::is_ascii_whitespace)?),
        };
        let (ts, rest) = time(skip_spaces(rest))?;
        Some(Self {
            names: &line[..dash],
            name_width,
            tid: tid.try_into().ok()?,
            tgid,
            cpu,
            flags,
            ts,
            body: skip_spaces(rest.strip_prefix(b":")?),
        })
    }

    /// Empty for the top-level buffer.
    #[inline]
    pub fn instance(&self) -> &'a [u8] {
        let before_name = &self.names[..self.names.len().saturating_sub(self.name_width)];
        match before_name.ends_with(b" ") {
            true => before_name.trim_ascii().strip_suffix(b":").unwrap_or_default(),
            false => &[],
        }
    }

    /// `None` where the writer of the text did not know it.
    pub fn thread_name(&self) -> Option<&'a [u8]> {
        let name = match self.instance() {
            [] => self.names,
            _ => &self.names[self.names.len() - self.name_width..],
        };
        let name = name.trim_ascii_start();
        (!matches!(name, b"" | b"<...>" | b"<unknown>")).then_some(name)
    }

    pub fn tgid(&self) -> Option<i32> {
        numbers::id(self.tgid.trim_ascii()).filter(|&tgid| tgid > 0)
    }

    /// Returns the bits of `common_flags` for interrupt context and for interrupts being disabled.
    /// The latter bit shows that a waking has its flags. The letters are matched at any position,
    /// because kernels differ in where they print them.
    pub fn interrupt_flags(&self) -> u8 {
        let bits = |letter: &u8| match letter {
            b'd' | b'D' => 0x01,
            b'h' => 0x08,
            b's' => 0x10,
            b'H' => 0x08 | 0x10,
            b'z' => 0x40,
            b'Z' => 0x40 | 0x08,
            _ => 0,
        };
        self.flags.iter().fold(0, |flags, letter| flags | bits(letter))
    }
}

/// Whether a line starts as an event's does, whatever became of the rest.
pub fn starts_like_an_event(line: &[u8]) -> bool {
    matches!(line.get(NAME_WIDTH..), Some([b'-', b'0'..=b'9', ..]))
}

#[inline(always)]
fn skip_spaces(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] = text {
        text = rest;
    }
    text
}

#[inline(always)]
fn time(text: &[u8]) -> Option<(Option<u64>, &[u8])> {
    const NS_OF_LAST_DIGIT: [u64; 9] =
        [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
    let (whole, rest) = decimal(text)?;
    let (ns, rest) = match rest {
        [b'.', digits @ ..] => {
            let (fraction, rest) = decimal(digits)?;
            let unit = NS_OF_LAST_DIGIT.get(digits.len() - rest.len() - 1)?;
            (whole.checked_mul(SECOND)?.checked_add(fraction * unit)?, rest)
        }
        // The kernel's latency format has one more character after `us`, which marks the delay.
        [b'u', b's', _, rest @ ..] => (whole.checked_mul(MICROSECOND)?, rest),
        _ => return Some((None, rest)),
    };
    i64::try_from(ns).is_ok().then_some((Some(ns), rest))
}
