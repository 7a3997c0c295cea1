//! Counts the packets that we don't read, to say what a trace holds that is not shown.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::event::text::counted;

/// The kinds that only describe the trace, the machine or other packets. Leaving them out hides
/// nothing that happened.
const DESCRIPTIONS: [u32; 41] = [
    4, 12, 33, 34, 35, 36, 43, 44, 46, 47, 48, 51, 55, 59, 60, 61, 64, 67, 69, 72, 82, 89, 90, 97,
    105, 107, 109, 111, 113, 123, 124, 125, 126, 127, 128, 130, 131, 134, 138, 139, 140,
];

/// Names for the kinds of packet, by their field numbers in a `TracePacket`.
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
    (80, "camera-frame"),
    (81, "camera-session"),
    (83, "game-intervention"),
    (84, "statsd atom"),
    (86, "system-property"),
    (88, "network"),
    (91, "power-state residency"),
    (92, "network-bundle"),
    (93, "SurfaceFlinger layer"),
    (94, "SurfaceFlinger transaction"),
    (95, "ETW"),
    (96, "shell-transition"),
    (99, "V8 JavaScript code"),
    (100, "V8 internal code"),
    (101, "V8 WebAssembly code"),
    (102, "V8 regular-expression code"),
    (103, "V8 code-move"),
    (104, "ProtoLog"),
    (106, "Android input"),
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
    /// How often a writer of track events lost packets.
    pub track_losses: u64,
}

/// Whether packets of this kind tell of something that happened.
pub fn tells_of_events(kind: u32) -> bool {
    !DESCRIPTIONS.contains(&kind)
}

impl Unread {
    pub fn add_kind(&mut self, kind: u32) {
        self.add_many(kind, 1);
    }

    pub fn add_many(&mut self, kind: u32, packets: u64) {
        if tells_of_events(kind) && packets > 0 {
            count(&mut self.by_kind, kind, packets);
        }
    }

    pub fn add_other_machine(&mut self, machine: u32) {
        count(&mut self.by_machine, machine, 1);
    }

    pub fn warnings(&self) -> Vec<String> {
        let of_kind = |kind, count| match NAMES.iter().find(|named| named.0 == kind) {
            Some((_, name)) => counted(count, &format!("{name} packet")),
            None => format!(
                "{} of a kind that is newer than tracetop (field {kind})",
                counted(count, "packet")
            ),
        };
        let of_machine =
            |machine, count| format!("{} of machine {machine}", counted(count, "packet"));
        let were = if self.by_kind.values().sum::<u64>() == 1 { "was" } else { "were" };
        let kinds = list(&self.by_kind, of_kind)
            .map(|list| format!("{list} {were} not read; open the trace in Perfetto to see them"));
        let machines = list(&self.by_machine, of_machine)
            .map(|list| format!("the trace is of several machines, and {list} were left out"));
        let undated = (self.undated > 0).then(|| {
            format!(
                "the times of {} packets were not read, as no snapshot ties their clock to the \
                 trace's; record it again with clock snapshots",
                self.undated
            )
        });
        let losses = (self.track_losses > 0).then(|| {
            format!(
                "track events were lost {}, and the slices that were open then are left out; record it again with a \
                 larger buffer",
                counted(self.track_losses, "time")
            )
        });
        kinds.into_iter().chain(machines).chain(undated).chain(losses).collect()
    }
}

fn count(counts: &mut BTreeMap<u32, u64>, key: u32, more: u64) {
    let has_room = counts.len() < MAX_KEYS || counts.contains_key(&key);
    *counts.entry(if has_room { key } else { 0 }).or_default() += more;
}

/// Lists the counts, the most frequent first. Returns `None` if there are none.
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
