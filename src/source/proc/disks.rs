//! What block events don't say: disks' names, and which have stopped completing requests.
//!
//! The trace misses a request that hung before the run, and gives one up at a loss.

use std::collections::BTreeMap;
use std::path::Path;

use super::read_text;
use crate::event::{DiskName, SideEvent, Stuck};

#[derive(Default)]
pub struct Disks {
    /// As last sent.
    names: Vec<DiskName>,
    /// Every device in /proc/diskstats. Unlike /proc/partitions, that has the hidden disks on which a
    /// multipath NVMe namespace does its I/O.
    devices: Vec<DiskName>,
    /// The text of /proc/partitions when `devices` was listed. That file is cheaper to read than
    /// /proc/diskstats, and it changes when most kinds of device come or go.
    partitions: String,
    /// The disks that had requests in flight when the counters were last read, by name.
    busy: BTreeMap<String, Busy>,
    pub counted_at: Option<u64>,
}

#[derive(Clone, Copy)]
struct Busy {
    completed: u64,
    /// The time and the requests in flight at the first reading that had this value of `completed`.
    first: Stuck,
}

impl Disks {
    /// Returns the list of disks, or `None` if it has not changed since it was last sent.
    pub fn read(&mut self) -> Option<SideEvent> {
        let partitions = read_text("/proc/partitions").unwrap_or_default();
        if partitions != self.partitions {
            self.partitions = partitions;
            self.read_devices();
        }
        let mut names = self.devices.clone();
        for disk in &mut names {
            let first = self.busy.get(&disk.name).map(|busy| busy.first);
            let was_read_twice = |first: &Stuck| Some(first.since) < self.counted_at;
            disk.stuck = first.filter(|it| was_read_twice(it) && takes_requests(&disk.name));
        }
        (names != self.names).then(|| {
            self.names.clone_from(&names);
            SideEvent::Disks(names)
        })
    }

    /// Returns the text of /proc/diskstats.
    fn read_devices(&mut self) -> String {
        let text = read_text("/proc/diskstats").unwrap_or_default();
        let listed = text.lines().filter_map(|line| parse_device(line, 2));
        // A phone's shell may be allowed only the shorter list.
        let partitions = self.partitions.lines().filter_map(|line| parse_device(line, 3));
        let by_number = BTreeMap::from_iter(partitions.chain(listed).map(|it| (it.device, it)));
        self.devices = by_number.into_values().collect();
        text
    }

    pub fn read_counters(&mut self, now: u64) {
        let text = self.read_devices();
        let earlier = std::mem::take(&mut self.busy);
        for (name, completed, requests) in text.lines().filter_map(parse_counters) {
            let unchanged = earlier.get(name).filter(|busy| busy.completed == completed);
            let fresh = Busy { completed, first: Stuck { since: now, requests } };
            if requests > 0 {
                self.busy.insert(name.into(), unchanged.copied().unwrap_or(fresh));
            }
        }
        self.counted_at = Some(now);
    }
}

/// A partition or a stacked device has no requests in the trace, and so no row.
fn takes_requests(name: &str) -> bool {
    Path::new("/sys/block").join(name).join("mq").exists()
}

/// A line starts with the major and the minor number, and has the name in the column `name_at`. Older
/// kernels give every hidden disk the number 0, which names none of them.
fn parse_device(line: &str, name_at: usize) -> Option<DiskName> {
    let words = Vec::from_iter(line.split_ascii_whitespace().take(name_at + 1));
    let name = words.get(name_at)?.to_string();
    let device = words[0].parse::<u32>().ok()? << 20 | words[1].parse::<u32>().ok()?;
    (device != 0).then_some(DiskName { device, name, stuck: None })
}

/// Returns a disk's name, how many requests it has completed, and how many are in flight.
fn parse_counters(line: &str) -> Option<(&str, u64, u32)> {
    /// Reads, writes, discards and flushes. Older kernels lack the last two.
    const COMPLETED: [usize; 4] = [3, 7, 14, 18];
    const IN_PROGRESS: usize = 11;
    let words = Vec::from_iter(line.split_ascii_whitespace());
    let completed = COMPLETED.iter().filter_map(|&at| words.get(at)?.parse::<u64>().ok());
    Some((
        words.get(2)?,
        completed.fold(0, u64::wrapping_add),
        words.get(IN_PROGRESS)?.parse().ok()?,
    ))
}
