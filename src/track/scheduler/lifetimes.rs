//! Births, names and ends of threads.

use super::fields::Other;
use super::states::{End, OpenState, emit, end_life};
use super::{Cpu, Scheduler};
use crate::event::{NO_TID, Record, ThreadState};
use crate::ftrace::{Comm, Field};
use crate::track::sink::Sink;
use crate::track::tasks::Slot;
use crate::track::tracker::Shared;

const CLONE_THREAD: u64 = 0x1_0000;
const CLONE_INTO_CGROUP: u64 = 0x2_0000_0000;

impl Scheduler {
    pub(super) fn lifetime_event(
        &mut self,
        fields: &Other,
        record: &Record,
        payload: &[u8],
        shared: &mut Shared,
        sink: &mut dyn Sink,
    ) {
        let read_tid = |field: &Field| Some(field.bits(payload) as i32).filter(|&tid| tid > 0);
        match fields {
            Other::Spawn { tid, comm, clone_flags } => {
                self.has_seen_spawn = true;
                let Some(tid) = read_tid(tid) else { return };
                let flags = clone_flags.as_ref().map_or(0, |flags| flags.bits(payload));
                self.spawn(tid, comm.comm(payload), Some(flags), record, shared, sink);
            }
            Other::Fork { tid, comm } => {
                if let Some(tid) = read_tid(tid).filter(|_| !self.has_seen_spawn) {
                    self.spawn(tid, comm.comm(payload), None, record, shared, sink);
                }
            }
            Other::Rename { tid: Some(tid), new, .. } => {
                let Some(tid) = read_tid(tid) else { return };
                let slot = shared.tasks.mention(tid, record.ts);
                shared.tasks.rename(slot, new.comm(payload));
            }
            Other::Rename { tid: None, old, new } => {
                let old = old.as_ref().map(|old| old.comm(payload));
                rename_if_own(record, old, new.comm(payload), shared);
            }
            Other::Exec { tid, old_tid } => {
                if let (Some(pid), Some(old_tid)) = (read_tid(tid), read_tid(old_tid)) {
                    self.exec(pid, old_tid, record, shared, sink);
                }
            }
            Other::Exit { tid } => {
                let Some(tid) = read_tid(tid) else { return };
                let slot = shared.tasks.mention(tid, record.ts);
                exit(slot, record.ts, shared, sink);
            }
            Other::Free { tid } => {
                // A zombie is freed whenever its parent reaps it, so the trace may never have shown
                // the thread.
                let Some(thread) = read_tid(tid).and_then(|tid| shared.tasks.find(tid)) else {
                    return;
                };
                let (slot, has_exited) = (thread.slot, thread.has_exited);
                if std::mem::take(&mut shared.tasks[slot].follows_unfreed) && !has_exited {
                    return;
                }
                shared.tasks[slot].is_freed = true;
                shared.tasks[slot].open.disenrol();
                exit(slot, record.ts, shared, sink);
            }
            Other::Wakeup(_) | Other::FirstWakeup(_) | Other::Suspend(_) => {}
        }
    }

    /// Without `clone_flags`, it is not known whether the child is a thread or a process.
    fn spawn(
        &mut self,
        tid: i32,
        comm: Comm,
        clone_flags: Option<u64>,
        record: &Record,
        shared: &mut Shared,
        sink: &mut dyn Sink,
    ) {
        let now = record.ts;
        let sibling = match clone_flags {
            Some(flags) => (flags & CLONE_THREAD != 0).then_some(record.tid),
            None => Some(NO_TID),
        };
        let parent = shared.tasks.find(record.tid).map(|parent| parent.slot);
        if let Some(earlier) = shared.tasks.displaced_by_birth(tid, now) {
            self.leave_other_cpu(earlier, now, shared, sink);
            end_life(earlier, now, shared, sink);
        }
        let slot = shared.tasks.spawn(tid, comm, sibling, now);
        shared.tasks[slot].open = OpenState::new(ThreadState::Runnable, now, None);
        if let Some(parent) = parent {
            let keeps_cgroup = clone_flags.is_none_or(|flags| flags & CLONE_INTO_CGROUP == 0);
            shared.tasks.inherit(slot, parent, keeps_cgroup);
        }
    }

    /// Handles an `execve` by a thread other than the leader. Such a thread takes over the leader's
    /// tid.
    fn exec(
        &mut self,
        pid: i32,
        old_tid: i32,
        record: &Record,
        shared: &mut Shared,
        sink: &mut dyn Sink,
    ) {
        if pid == old_tid {
            return;
        }
        let caller = shared.tasks.mention(old_tid, record.ts);
        // A switch in the middle of the `execve` may already have shown the change of tid.
        if !shared.tasks[caller].has_exited {
            shared.tasks.join(caller, pid, record.ts);
            self.take_over_leader(caller, record, shared, sink);
        }
    }

    /// Returns the thread whose `execve` explains why a switch is from `prev`, when we had another
    /// thread running on that CPU.
    ///
    /// Once the leader has begun to exit, the kernel swaps the tids of the leader and the caller.
    /// So the caller can leave its CPU under the leader's tid, or the leader under the caller's.
    pub(super) fn caller_of_exec(&self, cpu: u16, prev: i32, shared: &Shared) -> Option<Slot> {
        let cpu = Some(&self.cpus[usize::from(cpu)]).filter(|cpu| cpu.tid > 0)?;
        let running = &shared.tasks[cpu.slot];
        let named = shared.tasks.find(prev)?;
        let process = running.process.filter(|&process| named.process == Some(process))?;
        let (leader, caller) =
            if running.id == process.id { (running, named) } else { (named, running) };
        (leader.id == process.id && leader.has_exited && !caller.has_exited).then_some(caller.slot)
    }

    /// Swaps the leader and the caller of `execve`, as the kernel swaps their tids. The leader's
    /// entry lives on, and runs where the caller ran. The caller's entry ends, either at once or
    /// when the old leader finishes its exit.
    pub(super) fn take_over_leader(
        &mut self,
        caller: Slot,
        record: &Record,
        shared: &mut Shared,
        sink: &mut dyn Sink,
    ) {
        let now = record.ts;
        let pid = shared.tasks[caller].process.map_or(0, |process| process.id.tid);
        let Some(leader) = shared.tasks.find(pid).map(|leader| leader.slot) else { return };
        let cpu_of = |slot: Slot| {
            let open = shared.tasks[slot].open;
            open.cpu.filter(|_| open.is_running())
        };
        let swaps = [(leader, cpu_of(caller)), (caller, cpu_of(leader))];
        for (slot, cpu) in swaps {
            emit(&shared.tasks[slot], End::unseen(now), shared, sink);
            shared.tasks[slot].open = OpenState::unknown(now);
            if let Some(cpu) = cpu {
                let running = OpenState::new(ThreadState::Running, now, Some(cpu));
                shared.tasks[slot].open = OpenState { has_start: false, ..running };
                let tid = shared.tasks[slot].id.tid;
                self.cpus[usize::from(cpu)] = Cpu { tid, slot, since: now };
            }
        }
        exit(caller, now, shared, sink);
        let leader = &mut shared.tasks[leader];
        leader.has_exited = false;
        leader.ended_at = None;
        leader.is_freed = false;
        leader.last_seen = now;
    }
}

/// Handles a `task_rename` that has no pid. A thread can rename any thread of its process, and the
/// event does not say which. If the target could be another thread, nothing is renamed, and the
/// target's next switch will show its name.
fn rename_if_own(record: &Record, old: Option<Comm>, new: Comm, shared: &mut Shared) {
    if record.tid <= 0 {
        return;
    }
    let slot = shared.tasks.mention(record.tid, record.ts);
    let thread = &shared.tasks[slot];
    let known_name = thread.comm.bytes();
    let had_that_name = known_name.is_empty() || old.is_none_or(|old| old.bytes() == known_name);
    let has_siblings = thread.process.is_some_and(|process| {
        shared.tasks.members(process).any(|other| other.slot != slot && !other.has_exited)
    });
    if had_that_name && !has_siblings {
        shared.tasks.rename(slot, new);
    }
}

/// Marks a thread as exiting. A running thread lives on until its last switch. Any other thread
/// ends now.
fn exit(slot: Slot, now: u64, shared: &mut Shared, sink: &mut dyn Sink) {
    shared.tasks[slot].has_exited = true;
    if !shared.tasks[slot].open.is_running() {
        end_life(slot, now, shared, sink);
    }
}

/// Handles a process that has disappeared from /proc. Its threads that are off CPU end now. Its
/// running threads are left for the trace to end.
pub fn gone(pid: i32, last_seen: u64, shared: &mut Shared, sink: &mut dyn Sink) {
    let Some(process) = shared.tasks.mark_gone(pid, last_seen) else { return };
    let off_cpu = shared.tasks.members(process).filter(|thread| !thread.open.is_running());
    let slots: Vec<Slot> = off_cpu.map(|thread| thread.slot).collect();
    for slot in slots {
        end_life(slot, shared.now, shared, sink);
    }
}
