//! Puts each packet's time on one clock, which is the boot clock if the trace uses that at all.
//!
//! A packet names its clock, or takes the default of its sequence, or else is on the boot clock. A
//! snapshot gives the readings of several clocks at one moment. Clocks move apart, as they do while
//! the machine is suspended, so a time is converted by the latest snapshot before it. That may take
//! several steps: a program's own clock is often tied only to the monotonic clock.
//!
//! A clock may count in a larger unit than nanoseconds, and its packets may each give only the time
//! since the one before. So this must see the packets in the order of the file.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::rows::Rows;
use super::{Damage, Packet};
use crate::perfetto::number::{BOOT_CLOCK, CLOCK_SNAPSHOT, MONOTONIC_CLOCK};
use crate::perfetto::proto::{ClockSnapshot, TracePacketDefaults};

/// A clock with one of these ids belongs to one sequence.
const SEQUENCE_CLOCKS: Range<u32> = 64..128;
/// The most entries in each table. A day's trace has some tens of thousands of readings.
const MAX_ENTRIES: usize = 1 << 18;
/// A real clock is no more than two or three snapshots away from the boot clock.
const MAX_STEPS: usize = 8;

/// A time is only ever converted to a clock that comes earlier in this order, so never in a circle.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Clock {
    #[default]
    Boot,
    Monotonic,
    Global(u32),
    OfSequence {
        sequence: u32,
        id: u32,
    },
}

impl Clock {
    fn new(id: u32, sequence: u32) -> Self {
        match id {
            0 | BOOT_CLOCK => Self::Boot,
            MONOTONIC_CLOCK => Self::Monotonic,
            _ if SEQUENCE_CLOCKS.contains(&id) => Self::OfSequence { sequence, id },
            _ => Self::Global(id),
        }
    }
}

/// A clock, and a time on it in nanoseconds.
type Reading = (Clock, u64);

/// One snapshot's tie between two clocks.
struct Link {
    /// The times on the first clock that are converted by this snapshot.
    times: Range<u64>,
    own_ns: u64,
    other: Reading,
}

/// How a clock's packets give their times.
struct Scale {
    unit_ns: u64,
    /// The latest time on a clock whose packets give only the time since then.
    latest_ns: Option<u64>,
}

#[derive(Default)]
pub struct Clocks {
    /// The clock that all times are put on.
    wanted: Clock,
    /// For each reading in a snapshot, the same moment on the first of that snapshot's clocks.
    links: BTreeMap<Reading, Reading>,
    /// The link that each clock used last, which nearly always serves its next packet too.
    last_links: FxHashMap<Clock, Link>,
    scales: FxHashMap<Clock, Scale>,
    /// The id of each sequence's default clock.
    defaults: FxHashMap<u32, u32>,
    has_converted: bool,
    is_second_reading: bool,
    /// The clock at which the first conversion that failed came to an end.
    dead_end: Option<Clock>,
}

impl Clocks {
    /// Takes in what the packet says of clocks, and returns its time. That is 0 if it has no time,
    /// and `None` if no snapshot ties its clock to the trace's.
    pub fn time_of(&mut self, packet: &Packet, rows: &mut Rows) -> Result<Option<u64>, Damage> {
        self.update_default(packet, rows)?;
        let snapshot = packet.data.filter(|data| data.0 == CLOCK_SNAPSHOT);
        if let Some((_, bytes)) = snapshot {
            self.add_snapshot(&rows.decode(bytes)?, packet.sequence);
        }
        let id = match packet.clock {
            0 => self.defaults.get(&packet.sequence).copied().unwrap_or(BOOT_CLOCK),
            named => named,
        };
        let clock = Clock::new(id, packet.sequence);
        let ns = match self.scales.get_mut(&clock) {
            // The first packet after a snapshot counts from the reading in it.
            Some(Scale { latest_ns: Some(_), .. }) if snapshot.is_some() => 0,
            Some(Scale { unit_ns, latest_ns: Some(latest) }) => {
                *latest = latest.saturating_add(packet.ts.saturating_mul(*unit_ns));
                *latest
            }
            Some(scale) => packet.ts.saturating_mul(scale.unit_ns),
            None => packet.ts,
        };
        Ok(if ns == 0 { Some(0) } else { self.convert((clock, ns)) })
    }

    /// Converts a time on the clock with this id, which belongs to no sequence.
    pub fn time_on(&mut self, id: u32, ns: u64) -> Option<u64> {
        self.convert((Clock::new(id, 0), ns))
    }

    /// If a time could not be converted, returns the clocks with which to read the file once more.
    /// They have the snapshots that came too late. If no time at all was on the boot clock or tied
    /// to it, they put times on the clock that the trace does use.
    pub fn for_second_reading(&mut self) -> Option<Self> {
        let dead_end = self.dead_end?;
        let has_boot_clock =
            self.has_converted || self.links.values().any(|it| it.0 == Clock::Boot);
        let wanted = if has_boot_clock { Clock::Boot } else { dead_end };
        Some(Self {
            wanted,
            links: std::mem::take(&mut self.links),
            is_second_reading: true,
            ..Self::default()
        })
    }

    /// Returns whether it is already sure that the file will be read once more, on the boot clock. The rest of
    /// this reading then only has to find the snapshots.
    pub fn needs_second_reading(&self) -> bool {
        !self.is_second_reading && self.dead_end.is_some() && self.has_converted
    }

    fn update_default(&mut self, packet: &Packet, rows: &mut Rows) -> Result<(), Damage> {
        if packet.clears_state {
            self.defaults.remove(&packet.sequence);
        }
        if let Some(bytes) = packet.defaults.filter(|_| self.defaults.len() < MAX_ENTRIES) {
            let defaults: TracePacketDefaults = rows.decode(bytes)?;
            self.defaults.insert(packet.sequence, defaults.timestamp_clock_id());
        }
        Ok(())
    }

    fn add_snapshot(&mut self, snapshot: &ClockSnapshot, sequence: u32) {
        let mut readings = Vec::new();
        for listed in snapshot.clocks.iter().filter(|listed| listed.clock_id() != 0) {
            let clock = Clock::new(listed.clock_id(), sequence);
            let unit_ns = listed.unit_multiplier_ns().max(1);
            let ns = listed.timestamp().saturating_mul(unit_ns);
            if clock != Clock::Boot && self.scales.len() < MAX_ENTRIES {
                let latest_ns = listed.is_incremental().then_some(ns);
                self.scales.insert(clock, Scale { unit_ns, latest_ns });
            }
            self.last_links.remove(&clock);
            readings.push((clock, ns));
        }
        let Some(&first) = readings.iter().min() else { return };
        let room = MAX_ENTRIES.saturating_sub(self.links.len());
        let others = readings.into_iter().filter(|reading| reading.0 != first.0);
        self.links.extend(others.take(room).map(|reading| (reading, first)));
    }

    fn convert(&mut self, mut reading: Reading) -> Option<u64> {
        for _ in 0..MAX_STEPS {
            if reading.0 == self.wanted {
                self.has_converted = true;
                return Some(reading.1);
            }
            let Some(next) = self.step(reading) else { break };
            reading = next;
        }
        self.dead_end.get_or_insert(reading.0);
        None
    }

    fn step(&mut self, (clock, ns): Reading) -> Option<Reading> {
        let &Link { own_ns, other: (other, other_ns), .. } = match self.last_links.get(&clock) {
            Some(link) if link.times.contains(&ns) => link,
            _ => {
                let link = self.link_for((clock, ns))?;
                &*self.last_links.entry(clock).insert_entry(link).into_mut()
            }
        };
        let converted = i128::from(ns) - i128::from(own_ns) + i128::from(other_ns);
        Some((other, i64::try_from(converted).ok()?.try_into().ok()?))
    }

    /// A time before the clock's first snapshot is converted by that snapshot.
    fn link_for(&self, (clock, ns): Reading) -> Option<Link> {
        let before = self.links.range((clock, 0)..=(clock, ns)).next_back();
        let after = self.links.range((Excluded((clock, ns)), Included((clock, u64::MAX)))).next();
        let (&(_, own_ns), &other) = before.or(after)?;
        let times = before.map_or(0, |it| it.0.1)..after.map_or(u64::MAX, |it| it.0.1);
        Some(Link { times, own_ns, other })
    }
}
