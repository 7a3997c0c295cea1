//! What the bits of a switch's `prev_state` mean, in a trace that lacks the kernel's `print fmt`.
//!
//! Each state has a letter and a bit, and the bit above the last of them means that the thread was
//! preempted. Before Linux 4.14 the kernel gave its internal flags, and it kept adding to those.
//!
//! | Linux | 64 | 128 | 256 | 512 | 1024 | 2048 | 4096 |
//! |---|---|---|---|---|---|---|---|
//! | Before 3.9 | Dead | Killable | Waking | Preempted | | | |
//! | From 3.9 | Dead | Killable | Waking | Parked | Preempted | | |
//! | From 4.2 | Dead | Killable | Waking | Parked | No load | Preempted | |
//! | From 4.8 | Dead | Killable | Waking | Parked | No load | New | Preempted |
//! | From 4.14 | Parked | Idle | Preempted | | | | |

use crate::ftrace::Version;

use std::sync::LazyLock;

pub const OLD_DEAD: u64 = 64;
pub const OLD_WAKING: u64 = 256;
pub const OLD_PARKED: u64 = 512;
const OLD_NO_LOAD: u64 = 1024;
const NEW_IDLE: u64 = 128;
const NEW_PREEMPTED: u64 = 256;

/// The `print fmt` of a switch that has the bits of Linux 4.14 and later.
pub static SWITCH_FORMAT: LazyLock<String> = LazyLock::new(|| switch_format("SDTtXZPI"));

/// Some vendors' builds of Linux 4.14 kept the old bits, so that release alone does not tell.
pub fn tells_the_bits(version: Version) -> bool {
    version != Version(4, 14)
}

/// The states that a trace holds, from which its kernel's bits can mostly be told.
#[derive(Clone, Copy, Default)]
pub struct SeenStates {
    /// The bits that have each been a whole state.
    alone: u64,
    /// The bits that have been set beside another.
    combined: u64,
}

impl SeenStates {
    pub fn add(&mut self, state: u64) {
        *(if state.is_power_of_two() { &mut self.alone } else { &mut self.combined }) |= state;
    }

    /// A new kernel sets one bit at a time, and none above that of preemption.
    pub fn are_of_old_kernel(self) -> bool {
        self.alone >= OLD_PARKED || self.combined >= NEW_IDLE
    }

    /// No old kernel sets this bit alone.
    pub fn shows_idle_bit(self) -> bool {
        self.alone & NEW_IDLE != 0
    }

    pub fn are_of_new_kernel(self) -> bool {
        self.shows_idle_bit() || (self.alone & NEW_PREEMPTED != 0 && !self.are_of_old_kernel())
    }

    /// Whether a higher bit shows that the bit for a parked thread is not that of preemption.
    pub fn have_old_parked_bit(self) -> bool {
        self.alone | self.combined >= OLD_NO_LOAD
    }

    /// Returns the `print fmt` of the kernel's switches, unless they read rightly as a new kernel's.
    pub fn old_format(self, version: Option<Version>) -> Option<String> {
        let version = version.filter(|&it| tells_the_bits(it)).or_else(|| self.guess(version))?;
        let letters = [
            (Version(3, 9), "SDTtXZxKW"),
            (Version(4, 2), "SDTtXZxKWP"),
            (Version(4, 8), "SDTtXZxKWPN"),
            (Version(4, 14), "SDTtXZxKWPNn"),
        ];
        letters.into_iter().find(|&(end, _)| version < end).map(|it| switch_format(it.1))
    }

    /// Returns an old release that could have written these states. Where nothing tells a dead
    /// thread from a parked one, that is 4.4, as Perfetto assumes too.
    fn guess(self, named: Option<Version>) -> Option<Version> {
        let may_have_died = named.is_none() && self.alone & OLD_DEAD != 0;
        if self.are_of_new_kernel() || !(self.are_of_old_kernel() || may_have_died) {
            return None;
        }
        Some(match self.alone.checked_ilog2().map(|bit| 1 << bit) {
            Some(OLD_PARKED) if !self.have_old_parked_bit() => Version(3, 4),
            Some(OLD_NO_LOAD) => Version(3, 10),
            _ => Version(4, 4),
        })
    }
}

/// Makes a `print fmt` in which `letters` name the bits, from the lowest up.
fn switch_format(letters: &str) -> String {
    let flag = |(bit, letter): (usize, char)| format!(r#"{{ {}, "{letter}" }}"#, 1 << bit);
    let flags = Vec::from_iter(letters.chars().enumerate().map(flag)).join(", ");
    let preempted = 1 << letters.len();
    let state = format!("REC->prev_state & {}", preempted - 1);
    format!(
        "\"prev_comm=%s prev_pid=%d prev_prio=%d prev_state=%s%s ==> next_comm=%s next_pid=%d \
         next_prio=%d\", REC->prev_comm, REC->prev_pid, REC->prev_prio, {state} ? \
         __print_flags({state}, \"|\", {flags}) : \"R\", REC->prev_state & {preempted} ? \"+\" : \
         \"\", REC->next_comm, REC->next_pid, REC->next_prio"
    )
}
