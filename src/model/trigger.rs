//! A condition such as `reclaim>50ms`.

use std::str::FromStr;

use wildmatch::WildMatch;

use crate::event::text::parse_duration;
use crate::event::{Hit, Killer, nanos};

/// A glob for the name of a stall or a slice.
#[derive(Clone, Debug)]
pub struct NamePattern(WildMatch);

impl NamePattern {
    pub fn new(glob: &str) -> Self {
        Self(WildMatch::new(glob))
    }

    /// Android writes names such as `Choreographer#doFrame 123`. The class and the number may be
    /// left out.
    pub fn covers(&self, name: &str) -> bool {
        let method = name.split_once('#').map(|(_, method)| method);
        let mut forms = [name].into_iter().chain(method);
        forms.any(|name| self.0.matches(name) || self.0.matches(Self::without_last_number(name)))
    }

    /// A full table of names has `#` in place of each number.
    pub fn without_last_number(name: &str) -> &str {
        match name.rsplit_once(' ') {
            Some((start, last_word)) if last_word == "#" || last_word.parse::<i64>().is_ok() => {
                start
            }
            _ => name,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Trigger {
    /// The part of the trigger that names what to watch, such as `reclaim`.
    pub subject: String,
    pattern: NamePattern,
    /// `None` for a kill or an ANR, which has no length.
    pub over_ns: Option<u64>,
}

impl Trigger {
    pub(super) const DISK: &str = "disk";
    /// A stretch of work with no sleep in it.
    pub const RUNNING: &str = "running";
    /// From a request's arrival on a socket to the first byte of its answer.
    pub const RESPONSE: &str = "response";

    pub fn is_of_disks(&self) -> bool {
        self.subject.split(' ').next() == Some(Self::DISK)
    }

    /// Returns whether the trigger covers this disk. `disk` covers every disk, and `disk sda`
    /// covers only `sda`. An NVMe namespace covers all its paths.
    pub fn covers_disk(&self, disk: &str) -> bool {
        let covers = |name: &str| self.covers(&format!("{} {name}", Self::DISK));
        self.subject == Self::DISK
            || self.is_of_disks()
                && (covers(disk) || nvme_namespace(disk).is_some_and(|it| covers(&it)))
    }

    pub fn is_anr(&self) -> bool {
        self.over_ns.is_none() && self.subject == Hit::ANR
    }

    /// Returns whether the trigger covers a kill. `oom` also covers the daemons that kill in place
    /// of the kernel.
    pub fn covers_kill(&self, by: Killer) -> bool {
        let is_oom = by.is_oom() && self.subject == Killer::Oom.name();
        self.over_ns.is_none() && (is_oom || self.subject == by.name())
    }

    pub fn covers(&self, name: &str) -> bool {
        self.pattern.covers(name)
    }
}

/// A namespace that can have several paths, such as `nvme0n1`, does its I/O on a hidden disk for each
/// controller, such as `nvme0c2n1`.
fn nvme_namespace(path: &str) -> Option<String> {
    let (subsystem, rest) = path.strip_prefix("nvme")?.split_once('c')?;
    Some(format!("nvme{subsystem}n{}", rest.split_once('n')?.1))
}

impl FromStr for Trigger {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.trim();
        if word == Hit::ANR || Killer::named(word).is_some() {
            return Ok(Self {
                subject: word.into(),
                pattern: NamePattern::new(word),
                over_ns: None,
            });
        }
        let parts = text.rsplit_once('>').filter(|(subject, _)| !subject.trim().is_empty());
        let (subject, limit) =
            parts.ok_or("write it as 'reclaim>50ms', with the quotes, or as oom or anr")?;
        let subject = match subject.trim() {
            "runq" | "run_queue" | "run-queue" | "runqueue_wait" => "runqueue",
            other => other,
        };
        let over_ns = Some(nanos(parse_duration(limit)?));
        Ok(Self { subject: subject.into(), pattern: NamePattern::new(subject), over_ns })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_known_by_its_method_with_or_without_its_number() {
        let covers = |text: &str, name| text.parse::<Trigger>().unwrap().covers(name);
        for text in ["doFrame*>1s", "doFrame>1s", "Choreographer#doFrame>1s", "*doFrame*>1s"] {
            assert!(covers(text, "Choreographer#doFrame 123"), "{text}");
            assert!(covers(text, "Choreographer#doFrame"), "{text}");
            assert!(covers(text, "Choreographer#doFrame #"), "{text}");
        }
        assert!(!covers("doFrame>1s", "Choreographer#doFrame - resynced to 5 in 2.0ms"));
        assert!(!covers("reclaim>1s", "memcg_reclaim"));
    }
}
