//! Each process's resident memory, from `rss_stat`.
//!
//! An event gives the new total of one part of one address space (mm). That may be another
//! process's mm, as in reclaim. So an mm belongs to the process that last changed it with `curr`
//! set, which means that it was the process's own mm.
//!
//! A child of `vfork` uses its parent's mm until it calls `exec`, and the child's changes have
//! `curr` set too. If the trace shows the child's birth, the mm stays with the parent. Otherwise
//! the mm goes back to the parent as soon as the child changes another mm with `curr` set.

use rustc_hash::FxHashMap;

use super::interval::{Sample, Unit};
use super::labels::Labels;
use super::slices::Source;
use super::tasks::{Slot, TaskId};
use super::tracker::{Context, Tracker};
use crate::event::{Event, EventGroup};
use crate::ftrace::{Field, Schema};

/// The source of its counters.
pub const RESIDENT: &str = "rss_stat";
/// By the kernel's `member`. The names are Perfetto's.
const PARTS: [&str; 4] = ["mem.rss.file", "mem.rss.anon", "mem.swap", "mem.rss.shmem"];
/// Past this many address spaces, those that belong to no living process are forgotten.
const MAX_SPACES: usize = 65_536;

#[derive(Clone, Default)]
pub struct Resident {
    spaces: FxHashMap<SpaceId, Space>,
    /// The space that each process last changed as its own.
    in_use: FxHashMap<TaskId, SpaceId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SpaceId {
    Numbered(u32),
    /// Older kernels give no `mm_id`, and report only changes to the current process's address
    /// space.
    Of(TaskId),
}

#[derive(Clone, Copy, Default)]
struct Space {
    process: Option<TaskId>,
    /// The process that owned this address space before, and is not known to have left it.
    sharer: Option<TaskId>,
    /// By part.
    kb: [Option<u64>; PARTS.len()],
}

#[derive(Clone)]
pub struct Fields {
    source: Source,
    part: Field,
    bytes: Field,
    /// The fields `mm_id` and `curr`. `curr` says whether the address space is the current thread's
    /// own.
    space: Option<(Field, Field)>,
}

impl Tracker for Resident {
    type Fields = Fields;

    const EVENTS: &'static [EventGroup] = &[EventGroup {
        name: "resident memory",
        events: &["kmem/rss_stat"],
        also_subscribed: &["synthetic/rss_stat_throttled"],
        is_default: false,
        is_default_on_android: true,
        ..EventGroup::DEFAULTS
    }];

    const IS_EVIDENCE: bool = false;

    fn bind(schema: &Schema, labels: &mut Labels) -> Option<Fields> {
        let int = |name| schema.int(&[name]);
        Some(Fields {
            part: int("member")?,
            bytes: int("size")?,
            space: int("mm_id").zip(int("curr")),
            source: Source::new(RESIDENT, labels),
        })
    }

    fn event(&mut self, fields: &Fields, event: Event, context: &mut Context) {
        let int = |field: &Field| field.bits(event.payload);
        let (part, bytes) = (int(&fields.part) as usize, int(&fields.bytes) as i64);
        let Some(name) = PARTS.get(part).filter(|_| bytes >= 0) else { return };
        let writer = context.own_thread().and_then(|slot| context.shared.tasks[slot].process);
        let writer = writer.map(|process| process.id);
        let (id, is_own) = match (&fields.space, writer) {
            (Some((number, is_own)), _) => {
                (SpaceId::Numbered(int(number) as u32), int(is_own) != 0)
            }
            (None, Some(process)) => (SpaceId::Of(process), true),
            (None, None) => return,
        };
        if self.spaces.len().max(self.in_use.len()) >= MAX_SPACES {
            self.forget_unowned(context);
        }
        let user = writer.filter(|_| is_own);
        if let Some(user) = user
            && let Some(old) = self.in_use.insert(user, id).filter(|&old| old != id)
            && let Some(old) = self.spaces.get_mut(&old)
        {
            old.leave(user);
        }

        let space = self.spaces.entry(id).or_default();
        space.settle_owner(writer, is_own, context);
        space.kb[part] = Some(bytes as u64 / 1024);
        let Some((process, leader)) =
            space.process.and_then(|it| Some((it, leader_of(it, context)?)))
        else {
            return;
        };
        let pid = user.unwrap_or(process).tid;
        fields.source.set(name.as_bytes(), Some(pid), Unit::Bytes, bytes, context);
        if let [Some(file), Some(anon), _, shared] = space.kb {
            let kb = file + anon + shared.unwrap_or(0);
            context.sample(Sample::Resident { kb, lacks_shared: shared.is_none() }, Some(leader));
        }
    }

    fn open_count(&self) -> usize {
        self.spaces.len() + self.in_use.len()
    }
}

impl Resident {
    fn forget_unowned(&mut self, context: &Context) {
        self.spaces.retain(|_, it| it.process.and_then(|it| leader_of(it, context)).is_some());
        if self.spaces.len() > MAX_SPACES / 2 {
            self.spaces.clear();
        }
        let is_owner = |process, id: &SpaceId| {
            self.spaces.get(id).is_some_and(|it| it.process == Some(process))
        };
        self.in_use.retain(|&process, id| is_owner(process, id));
    }
}

impl Space {
    fn settle_owner(&mut self, writer: Option<TaskId>, is_own: bool, context: &Context) {
        let user = writer.filter(|_| is_own);
        // A process changes its own address space with `curr` clear only to tear it down, on exit
        // or exec.
        if writer.is_some() && writer == self.process && !is_own {
            *self = Self::default();
        }
        while let Some(gone) = self.process.filter(|&it| leader_of(it, context).is_none()) {
            self.leave(gone);
        }
        match (self.process, user) {
            (None, _) => self.process = user,
            (Some(owner), Some(user)) if user != owner && !is_child(user, owner, context) => {
                self.sharer = self.sharer.filter(|&sharer| sharer != user).or(Some(owner));
                self.process = Some(user);
            }
            _ => {}
        }
    }

    /// Takes the process off this address space. A space with no process left is reset, because its
    /// `mm_id` will be reused.
    fn leave(&mut self, process: TaskId) {
        self.sharer.take_if(|sharer| *sharer == process);
        if self.process == Some(process) {
            self.process = self.sharer.take();
            if self.process.is_none() {
                *self = Self::default();
            }
        }
    }
}

/// Whether the trace has shown that a thread of `parent`, which has not exited, made `child`.
fn is_child(child: TaskId, parent: TaskId, context: &Context) -> bool {
    let tasks = &context.shared.tasks;
    let maker = tasks.find_unless_reused(child).and_then(|it| tasks.find_unless_reused(it.parent?));
    maker.is_some_and(|maker| maker.process_id() == parent && !maker.has_exited)
}

/// `None` once the process has gone.
fn leader_of(process: TaskId, context: &Context) -> Option<Slot> {
    let leader = context.shared.tasks.find_unless_reused(process)?;
    (!leader.is_freed).then_some(leader.slot)
}
