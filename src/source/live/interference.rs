//! Notices when someone else changes our tracing, and turns that into gaps and warnings.
//!
//! The reader looks after it has read events and before it hands them on. So a gap that starts
//! where the last batch ended covers all that a change can have touched.

use std::collections::BTreeSet;
use std::mem;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use super::Tracefs;
use super::shared::Shared;
use super::tracefs::OpenSetting;
use super::tracer::Tracer;
use super::writes::{PID_FILES, Setting, Writes};
use crate::event::{Gap, GapReason, MILLISECOND, SideEvent};
use crate::ftrace::tables;

/// This is a little less than the reader's longest wait, so that even its slowest rounds each
/// include a check.
const ROUTINE_CHECK_EVERY: u64 = 900 * MILLISECOND;
const MAX_NOTICES: usize = 32;
const TAKEN: &str =
    "another tracer took the top-level buffer, so tracing has stopped; start again when it ends";

type SideEvents = Vec<(u64, SideEvent)>;

/// What the result of `look` means for the reader, in order of severity.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    None,
    /// The buffer may have been emptied or resized.
    BufferChanged,
    /// The clock was changed. That empties the buffer, and the events that have just been read may
    /// be on the other clock.
    ClockChanged,
    /// Reading consumes events, so it must stop once another tracer has the top-level buffer.
    Taken,
}

pub struct Interference {
    files: Tracefs,
    writes: Arc<Writes>,
    cpus: Vec<u16>,
    our_clock: &'static str,
    is_top_level: bool,
    /// These two are read at every look. The kernel itself may stop tracing, and a new clock takes
    /// effect well before the write that sets it is reported.
    tracing_on: OpenSetting,
    clock: OpenSetting,
    /// `set_event`, which shows an event that we don't watch being switched on, and its last text.
    event_list: OpenSetting,
    listed_events: Option<String>,

    /// The settings that, at the last look, were hiding events on all CPUs.
    lasting: BTreeSet<Setting>,
    is_kept_to_pids: bool,
    masked_cpus: Vec<u16>,
    limits_read_at: u64,
    routine_check_at: u64,
    /// The switches may have changed since they were last checked, which was at `checked_at`.
    is_check_due: bool,
    checked_at: u64,
    /// The end of the latest gap that covers all CPUs, and of the latest gap on the CPUs outside
    /// `tracing_cpumask`.
    gap_end: u64,
    masked_gap_end: u64,
    notices_given: BTreeSet<String>,
}

impl Interference {
    pub fn new(tracer: &Tracer, started: u64) -> Self {
        let files = tracer.files.clone();
        let mut interference = Self {
            writes: tracer.writes.clone(),
            cpus: files.cpus(),
            our_clock: tracer.clock_name(),
            is_top_level: tracer.is_top_level(),
            tracing_on: files.open("tracing_on"),
            clock: files.open("trace_clock"),
            event_list: files.open("set_event"),
            listed_events: None,
            lasting: BTreeSet::new(),
            is_kept_to_pids: false,
            masked_cpus: Vec::new(),
            limits_read_at: started,
            routine_check_at: started,
            is_check_due: true,
            checked_at: started,
            gap_end: 0,
            masked_gap_end: 0,
            notices_given: BTreeSet::new(),
            files,
        };
        interference.read_limits();
        interference
    }

    /// Returns a descriptor that becomes readable when a setting has been written, so that `look`
    /// should be called.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.writes.descriptor()
    }

    /// Reports what has changed. Events before `sent_until` have already left the reader.
    pub fn look(&mut self, shared: &Shared, sent_until: u64, out: &mut SideEvents) -> Effect {
        let mut changed = self.writes.take();
        let is_routine_due = shared.now() >= self.routine_check_at + ROUTINE_CHECK_EVERY;
        let mut since = sent_until.max(self.gap_end);
        let earlier_masked_cpus = self.masked_cpus.clone();
        if !changed.is_empty() || (is_routine_due && self.descriptor().is_none()) {
            let last_read_at = mem::replace(&mut self.limits_read_at, shared.now());
            let was_kept_to_pids = self.is_kept_to_pids;
            self.read_limits();
            let has_new_limit =
                self.is_kept_to_pids != was_kept_to_pids || self.masked_cpus != earlier_masked_cpus;
            if has_new_limit && self.descriptor().is_none() {
                since = since.min(last_read_at);
            }
            self.is_check_due = true;
        }

        // A condition that has ended since the last look still held for part of the time since
        // then.
        let lasting = self.read_lasting(shared);
        changed.extend(mem::replace(&mut self.lasting, lasting));
        changed.extend(&self.lasting);
        if self.lasting.contains(&Setting::Clock) {
            self.is_check_due = true;
            if !self.is_top_level {
                let _ = self.files.write("trace_clock", self.our_clock);
            }
        }

        let mut is_taken = false;
        // If the sampler thread is switching an event, a later look will check.
        if (self.is_check_due || is_routine_due)
            && let Some(Ok(mut tracer)) = shared.tracer.as_ref().map(|tracer| tracer.try_lock())
        {
            // A change made during the check may be missed by it.
            let check_began = shared.now();
            let notices = self.check_switches(&mut tracer);
            is_taken = notices.iter().any(|notice| notice == TAKEN);
            if !notices.is_empty() {
                if changed.insert(Setting::Events) {
                    since = since.min(self.checked_at);
                }
                out.push((shared.backdated(), tracer.enabled()));
            }
            notices.into_iter().for_each(|notice| self.tell(notice, sent_until, out));
            self.checked_at = check_began;
        }
        // This is the last look, and the takeover may have come after the settings were read. So
        // they are read again.
        if is_taken {
            changed.extend(self.writes.take());
            changed.extend(self.read_lasting(shared));
        }

        let now = shared.now();
        if is_routine_due {
            self.routine_check_at = now;
        }
        let mut add_gap = |cpu, start: u64, reason| {
            let gap = Gap { cpu, start, end: now.max(start), reason };
            out.push((start.max(sent_until), SideEvent::Gap(gap)));
        };
        if let Some(reason) = gap_reason(&changed) {
            add_gap(None, since, reason);
            self.gap_end = now;
        } else {
            let masked = BTreeSet::from_iter(earlier_masked_cpus.iter().chain(&self.masked_cpus));
            for &cpu in masked {
                add_gap(Some(cpu), since.max(self.masked_gap_end), GapReason::TracingOff);
                self.masked_gap_end = now;
            }
        }

        if is_taken {
            return Effect::Taken;
        }
        let is_masked = !self.masked_cpus.is_empty();
        for setting in changed.iter().copied().chain(is_masked.then_some(Setting::CpuMask)) {
            if let Some(notice) = self.notice(setting) {
                self.tell(notice, sent_until, out);
            }
        }
        if changed.contains(&Setting::Clock) {
            Effect::ClockChanged
        } else if changed.contains(&Setting::Buffer) {
            Effect::BufferChanged
        } else {
            Effect::None
        }
    }

    /// Reads the settings that keep tracing to some processes or CPUs.
    fn read_limits(&mut self) {
        let has_pids = |file: &&str| self.files.read(file).is_some_and(|pids| !pids.is_empty());
        self.is_kept_to_pids = PID_FILES.iter().any(has_pids);
        let mask = self.files.read("tracing_cpumask").unwrap_or_default();
        self.masked_cpus =
            self.cpus.iter().copied().filter(|&cpu| is_left_out(&mask, cpu)).collect();
    }

    /// Returns the settings that are now hiding events on all CPUs.
    fn read_lasting(&self, shared: &Shared) -> BTreeSet<Setting> {
        let is_off_now = self.tracing_on.read().is_some_and(|on| on == "0");
        // This is read after `tracing_on`, so that our own stop is never mistaken for someone
        // else's.
        let is_off = shared.was_off_at_stop.get().copied().unwrap_or(is_off_now);
        let clocks = self.clock.read().unwrap_or_default();
        let has_other_clock = tables::selected(&clocks).is_some_and(|it| it != self.our_clock);
        let causes = [
            (Setting::TracingOn, is_off),
            (Setting::Clock, has_other_clock),
            (Setting::Pids, self.is_kept_to_pids),
        ];
        causes.into_iter().filter_map(|(setting, holds)| holds.then_some(setting)).collect()
    }

    /// Brings the tracer's list of events up to date. Returns a line for each kind of change.
    fn check_switches(&mut self, tracer: &mut Tracer) -> Vec<String> {
        let listed_events = self.event_list.read();
        let is_list_changed = listed_events != self.listed_events;
        self.listed_events = listed_events;
        if !(mem::take(&mut self.is_check_due) || is_list_changed) {
            Vec::new()
        } else if tracer.check_taken() {
            vec![TAKEN.into()]
        } else {
            tracer.follow_others()
        }
    }

    fn notice(&self, setting: Setting) -> Option<String> {
        let (what, file, consequence) = match setting {
            Setting::TracingOn => ("changed", "tracing_on", "nothing is seen while it is 0"),
            Setting::Clock => ("changed", "trace_clock", "events on another clock are left out"),
            Setting::CpuMask => ("changed", "tracing_cpumask", "a CPU outside it is not seen"),
            Setting::Pids => (
                "changed",
                "set_event_pid or set_event_notrace_pid",
                "time is unknown until both are empty",
            ),
            Setting::Buffer => ("emptied or resized", "the buffer", "some events may be missing"),
            Setting::TextPipe => ("read", "trace_pipe", "the events that they took are missing"),
            // `check_switches` reports which events changed, unless the change was undone at once.
            Setting::Events => return None,
        };
        let folder = self.files.root().display();
        Some(format!("someone else has {what} {file} in {folder}; {consequence}"))
    }

    /// Sends a notice, unless the same one has been sent before or there have been too many.
    fn tell(&mut self, notice: String, ts: u64, out: &mut SideEvents) {
        let has_room = self.notices_given.len() < MAX_NOTICES || notice == TAKEN;
        if has_room && self.notices_given.insert(notice.clone()) {
            out.push((ts, SideEvent::Notice(notice)));
        }
    }
}

fn gap_reason(changed: &BTreeSet<Setting>) -> Option<GapReason> {
    if changed.contains(&Setting::Clock) {
        Some(GapReason::ClockChanged)
    } else if changed.iter().any(|&setting| setting != Setting::Events) {
        Some(GapReason::TracingOff)
    } else {
        changed.contains(&Setting::Events).then_some(GapReason::EventOff)
    }
}

/// A mask is in hexadecimal, with commas between words. One that can't be read leaves nothing out.
fn is_left_out(mask: &str, cpu: u16) -> bool {
    let mut digits = mask.chars().rev().filter_map(|digit| digit.to_digit(16));
    digits.nth(usize::from(cpu / 4)).is_some_and(|digit| digit & (1 << (cpu % 4)) == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_of_several_words_is_read_from_its_end() {
        let left_out = |mask| (0..40).filter(|&cpu| is_left_out(mask, cpu)).collect::<Vec<_>>();
        assert_eq!(left_out("7e,fffffffd"), [1, 32, 39]);
        assert_eq!(left_out(""), [0; 0]);
    }
}
