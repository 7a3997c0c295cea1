//! Requests to disks, from when the driver is given one until it completes.
//!
//! The kernel gives a request no id, so it is known by its disk and its first sector.

use std::collections::BTreeMap;
use std::iter;

use crate::event::{DiskName, Event, EventGroup, SideEvent, Stuck};
use crate::ftrace::{Field, Schema};
use crate::track::{
    Begun, Context, Ending, Interval, IntervalKind, Labels, Operation, Pairing, Sample, Shared,
    Sink, TaskId, Tasks, Thread, Tracker, Transfer,
};

const COMPLETE_EVENT: &str = "block/block_rq_complete";
/// The most requests that are tracked in flight for one sector. All flushes have the same sector.
const MAX_ALIKE: usize = 64;
const MAX_DISKS: usize = 16_384;
/// The most stuck disks that are tracked. This also limits each disk's requests that are known only
/// from the kernel's counters.
const MAX_STUCK: usize = 256;
const SECTOR_BYTES: u64 = 512;

/// A request with no data is issued at sector 0, and completes at this one.
const NO_SECTOR: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    device: u32,
    sector: u64,
    operation: Operation,
}

#[derive(Clone, Default)]
pub struct Disks {
    /// The thread that inserted each request into an I/O scheduler's queue. Another thread often
    /// dispatches the request from there.
    inserted: Pairing<Key, Option<TaskId>>,
    in_flight: Pairing<Key, Request, MAX_ALIKE>,
    /// The requests that the driver has requeued, each with the time of its first issue.
    requeued: Pairing<Key, Request>,
    has_seen_requeue: bool,
    /// How many requests each device has in flight. A gap ends a count, and the next count starts
    /// from 0.
    depths: Pairing<u32, u32>,
    /// The stuck requests of each device, as the kernel's counters last showed them. An entry stays
    /// until the trace shows a completion.
    stuck: BTreeMap<u32, Stuck>,
}

#[derive(Clone, Copy)]
struct Request {
    issuer: Option<TaskId>,
    transfer: Transfer,
    sectors_left: u64,
}

#[derive(Clone)]
pub struct Fields {
    step: Step,
    device: Field,
    sector: Field,
    sectors: Field,
    flags: Option<Field>,
}

#[derive(Clone, Copy)]
enum Step {
    Insert,
    Issue,
    Complete,
    /// The driver could not take the request, which will be issued again.
    Requeue,
}

impl Tracker for Disks {
    type Fields = Fields;

    const EVENTS: &'static [EventGroup] = &[EventGroup {
        name: "disk requests",
        events: &[
            "block/block_rq_issue",
            COMPLETE_EVENT,
            "block/block_rq_requeue",
            "block/block_rq_insert",
        ],
        needed: 2,
        if_missing: "use a kernel with CONFIG_BLOCK",
        ..EventGroup::DEFAULTS
    }];

    fn bind(schema: &Schema, _: &mut Labels) -> Option<Fields> {
        let step = match &*schema.name {
            "block_rq_insert" => Step::Insert,
            "block_rq_issue" => Step::Issue,
            "block_rq_complete" => Step::Complete,
            _ => Step::Requeue,
        };
        // If tracetop 0.1 made the recording from a Perfetto trace, these fields have only numbers
        // and no names.
        Some(Fields {
            step,
            device: schema.int(&["dev", "field#1"])?,
            sector: schema.int(&["sector", "field#2"])?,
            sectors: schema.int(&["nr_sector", "field#3"])?,
            flags: schema.text(&["rwbs", "field#5"]),
        })
    }

    fn event(&mut self, fields: &Fields, event: Event, context: &mut Context) {
        let device = fields.device.bits(event.payload) as u32;
        let sectors = fields.sectors.bits(event.payload);
        let sector = fields.sector.bits(event.payload);
        let flags = fields.flags.as_ref().map_or(&[][..], |flags| flags.text(event.payload));
        let operation = operation(flags);
        let key = Key { device, sector: if sectors == 0 { NO_SECTOR } else { sector }, operation };
        if let Step::Complete = fields.step {
            self.stuck.remove(&device);
        }
        match fields.step {
            // A command to a controller belongs to no disk.
            _ if device == 0 => {}
            Step::Insert => self.inserted.begin(key, own_thread(context), context),
            Step::Issue => self.issue(key, sectors, context),
            Step::Requeue => {
                self.has_seen_requeue = true;
                if let Ending::Paired(begun) = self.in_flight.end(key, context) {
                    self.requeued.resume(key, begun, context);
                    self.change_depth(device, -1, context);
                }
            }
            // A write with a flush completes a second time, with no data left.
            Step::Complete if sectors == 0 && ![0, NO_SECTOR].contains(&sector) => {}
            Step::Complete => self.complete(key, sectors, context),
        }
    }

    fn side_event(&mut self, event: &SideEvent, shared: &mut Shared, _: &mut dyn Sink) {
        let SideEvent::Disks(disks) = event else { return };
        let names = &mut shared.labels.disks;
        let stuck = disks.iter().filter_map(|disk| Some((disk.device, disk.stuck?)));
        self.stuck = stuck.take(MAX_STUCK).collect();
        for DiskName { device, name, .. } in disks {
            if names.len() < MAX_DISKS {
                names.insert(*device, name.as_str().into());
            }
        }
    }

    fn preamble(&self, shared: &Shared) -> Option<SideEvent> {
        let disks = shared.labels.disks.iter();
        let disks = disks.map(|(&device, name)| DiskName {
            device,
            name: name.to_string(),
            stuck: self.stuck.get(&device).copied(),
        });
        Some(SideEvent::Disks(disks.collect()))
    }

    fn unfinished(&self, shared: &Shared, sink: &mut dyn Sink) {
        // Where completions are filtered or not traced, a request with no end is no sign of a hang.
        let lacks_completions =
            shared.coverage.enabled().is_some_and(|on| !on.iter().any(|it| it == COMPLETE_EVENT));
        if shared.system.has_filter || (lacks_completions && self.in_flight.key_count() > 0) {
            return;
        }
        let mut emit = |device, start, issuer, transfer| {
            let issuer = find(issuer, &shared.tasks);
            let kind = IntervalKind::DiskRequest { device, transfer };
            let request = Interval::unfinished(kind, start..shared.now);
            let request = Interval { thread: issuer.map(|it| it.id), ..request };
            sink.interval(&request, issuer, &shared.labels);
        };
        let mut untraced = self.stuck.clone();
        let traced = self.in_flight.unfinished(&shared.coverage);
        for (Key { device, .. }, begun) in traced.chain(self.requeued.unfinished(&shared.coverage))
        {
            emit(device, begun.start, begun.value.issuer, begun.value.transfer);
            if let Some(stuck) = untraced.get_mut(&device) {
                stuck.requests = stuck.requests.saturating_sub(1);
            }
        }
        let unknown = Transfer { operation: Operation::Other, bytes: 0 };
        for (device, Stuck { since, requests }) in untraced {
            for start in iter::repeat_n(since.min(shared.now), MAX_STUCK.min(requests as usize)) {
                emit(device, start, None, unknown);
            }
        }
    }

    fn open_count(&self) -> usize {
        self.inserted.key_count() + self.in_flight.key_count() + self.requeued.key_count()
    }
}

impl Disks {
    fn issue(&mut self, key: Key, sectors: u64, context: &mut Context) {
        // atrace leaves requeues out. A busy phone's driver then seems to get one request several times.
        let is_on = |events: &[String]| events.iter().any(|it| it.ends_with("/block_rq_requeue"));
        let tells_requeues =
            || self.has_seen_requeue || context.shared.coverage.enabled().is_some_and(is_on);
        let twin = self.in_flight.innermost_unbroken(key, &context.shared.coverage);
        if sectors > 0 && twin.is_some_and(|it| it.sectors_left == sectors) && !tells_requeues() {
            return;
        }
        self.change_depth(key.device, 1, context);
        let inserter = self.inserted.take(key, context).and_then(|begun| begun.value);
        if let Some(begun) = self.requeued.take(key, context) {
            return self.in_flight.resume(key, begun, context);
        }
        // Before Linux 4.8, a flush was a write of zero sectors.
        let is_flush = key.operation == Operation::Write && sectors == 0;
        let transfer = Transfer {
            operation: if is_flush { Operation::Flush } else { key.operation },
            bytes: sectors.saturating_mul(SECTOR_BYTES).try_into().unwrap_or(u32::MAX),
        };
        let issuer = inserter.or_else(|| own_thread(context));
        self.in_flight.begin(key, Request { issuer, transfer, sectors_left: sectors }, context);
    }

    fn change_depth(&mut self, device: u32, by: i32, context: &mut Context) {
        let before = self.depths.take(device, context).map_or(0, |begun| begun.value);
        let depth = before.saturating_add_signed(by);
        self.depths.begin(device, depth, context);
        context.sample(Sample::DiskQueue { device, depth }, None);
    }

    /// A request that completes in parts counts as one request, which ends with its last part.
    fn complete(&mut self, key: Key, sectors: u64, context: &mut Context) {
        let Ending::Paired(mut begun) = self.in_flight.end(key, context) else { return };
        if sectors < begun.value.sectors_left {
            begun.value.sectors_left -= sectors;
            let rest = Key { sector: key.sector.wrapping_add(sectors), ..key };
            return self.in_flight.resume(rest, begun, context);
        }
        self.change_depth(key.device, -1, context);
        let Begun { start, value: Request { issuer, transfer, .. }, .. } = begun;
        let issuer = find(issuer, &context.shared.tasks).map(|thread| thread.slot);
        context.interval_of(
            issuer,
            IntervalKind::DiskRequest { device: key.device, transfer },
            start,
        );
    }
}

fn own_thread(context: &mut Context) -> Option<TaskId> {
    context.own_thread().map(|slot| context.shared.tasks[slot].id)
}

/// Finds the issuing thread, which may have exited while its writes were in flight.
fn find(issuer: Option<TaskId>, tasks: &Tasks) -> Option<&Thread> {
    tasks.find_unless_reused(issuer?)
}

/// From the kernel's `rwbs`, in which an `F` before the operation's letter asks for a flush first.
fn operation(flags: &[u8]) -> Operation {
    match flags {
        [b'R', ..] | [b'F', b'R', ..] => Operation::Read,
        [b'W', ..] | [b'F', b'W', ..] => Operation::Write,
        [b'D', ..] | [b'F', b'D', ..] => Operation::Discard,
        [b'F', ..] => Operation::Flush,
        _ => Operation::Other,
    }
}
