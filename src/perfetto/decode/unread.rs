//! Counts the packets that we don't read, to say what a trace holds that is not shown.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The kinds that only describe the trace, the machine or other packets. Leaving them out hides
/// nothing that happened.
const DESCRIPTIONS: [u32; 30] = [
    4, 12, 33, 34, 35, 36, 43, 44, 46, 47, 48, 51, 59, 60, 61, 64, 67, 69, 72, 82, 89, 90, 107,
    109, 113, 123, 124, 126, 128, 130,
];

/// By their fields in a `TracePacket`.
const NAMES: &[(u32, &str)] = &[
    (5, "Chrome event"),
    (11, "track-event"),
    (37, "heap-profile"),
    (38, "battery"),
    (39, "Android log"),
    (40, "power-rail"),
    (49, "metatrace"),
    (52, "GPU counter"),
    (53, "GPU render-stage"),
    (54, "stack-sample"),
    (57, "graphics-frame"),
    (62, "Vulkan memory"),
    (63, "GPU log"),
    (65, "Vulkan API"),
    (70, "display-state"),
    (71, "GPU memory"),
    (73, "memory-snapshot"),
    (74, "allocation"),
    (75, "deallocation"),
    (76, "frame-timeline"),
    (77, "energy-estimate"),
    (78, "Perfetto UI state"),
    (83, "game-intervention"),
    (84, "statsd"),
    (86, "system-property"),
    (88, "network"),
    (91, "power-state residency"),
    (92, "network-bundle"),
    (93, "SurfaceFlinger layer"),
    (94, "SurfaceFlinger transaction"),
    (95, "ETW"),
    (96, "shell-transition"),
    (104, "ProtoLog"),
    (110, "modem"),
    (112, "Winscope"),
    (114, "Bluetooth"),
    (115, "kernel wakelock"),
    (116, "app wakelock"),
    (117, "task-state"),
    (118, "CPU frequency"),
    (119, "CPU-time-by-user"),
    (120, "task-rename"),
    (121, "input-event"),
    (122, "generic process-tree"),
    (129, "GPU frequency"),
    (132, "journald"),
    (135, "generic stack-sample"),
];

/// A warning names no more than this many kinds, or machines.
const MOST_NAMED: usize = 8;
/// Perfetto has about 130 kinds. Past this many, the rest are counted under 0.
const MAX_KEYS: usize = 1024;

#[derive(Clone, Default)]
pub struct Unread {
    by_kind: BTreeMap<u32, u64>,
    by_machine: BTreeMap<u32, u64>,
    /// How many packets of the kinds that we read have a time that can't be put on the trace's clock.
    pub undated: u64,
}

/// Whether packets of this kind tell of something that happened.
pub fn tells_of_events(kind: u32) -> bool {
    !DESCRIPTIONS.contains(&kind)
}

impl Unread {
    pub fn add_kind(&mut self, kind: u32) {
        if tells_of_events(kind) {
            count(&mut self.by_kind, kind);
        }
    }

    pub fn add_other_machine(&mut self, machine: u32) {
        count(&mut self.by_machine, machine);
    }

    pub fn warnings(&self) -> Vec<String> {
        let of_kind = |kind, count| match NAMES.iter().find(|named| named.0 == kind) {
            Some((_, name)) => format!("{count} {name} packets"),
            None => format!("{count} packets with field {kind}"),
        };
        let of_machine = |machine, count| format!("{count} packets of machine {machine}");
        let kinds = list(&self.by_kind, of_kind)
            .map(|list| format!("{list} were not read; open the trace in Perfetto to see them"));
        let machines = list(&self.by_machine, of_machine)
            .map(|list| format!("the trace is of several machines, and {list} were left out"));
        let undated = (self.undated > 0).then(|| {
            format!(
                "the times of {} packets were not read, as no snapshot ties their clock to the \
                 trace's; record it again with clock snapshots",
                self.undated
            )
        });
        kinds.into_iter().chain(machines).chain(undated).collect()
    }
}

fn count(counts: &mut BTreeMap<u32, u64>, key: u32) {
    let has_room = counts.len() < MAX_KEYS || counts.contains_key(&key);
    *counts.entry(if has_room { key } else { 0 }).or_default() += 1;
}

/// The most frequent come first. `None` if there are none.
fn list(counts: &BTreeMap<u32, u64>, describe: impl Fn(u32, u64) -> String) -> Option<String> {
    let mut counts: Vec<(u32, u64)> = counts.iter().map(|(&key, &count)| (key, count)).collect();
    counts.sort_by_key(|&(_, count)| Reverse(count));
    let (named, rest) = counts.split_at(counts.len().min(MOST_NAMED));
    let mut parts: Vec<String> = named.iter().map(|&(key, count)| describe(key, count)).collect();
    if !rest.is_empty() {
        parts.push(format!("{} others", rest.iter().map(|&(_, count)| count).sum::<u64>()));
    }
    let last = parts.pop()?;
    Some(if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) })
}
