//! Who else took the disk or the memory that a thread waited for.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::cause::{By, Cause};
use super::evidence::{Evidence, Thread, ThreadIndex};
use super::pieces::Judge;
use super::sums::Key;
use super::times::{Time, length};
use crate::event::{KTHREADD, Limit, SideEvent, ThreadState};
use crate::track::TaskId;

/// A smaller rival is not listed, and nor is any if all together have less than `LEAST_OF_ALL`.
const LEAST_SHARE: f64 = 0.1;
const LEAST_OF_ALL: f64 = 0.3;
/// At most this many processes are told apart for each disk.
const MOST_USERS: usize = 32;

/// Processes that have the same name and cgroup are one rival, under the pid of the largest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rival {
    pub pid: i32,
    pub process: String,
    pub cgroup: Option<String>,
    /// A share of the disk's queue during the waits, or of the total memory.
    pub per_million: u32,
}

impl Rival {
    pub fn share(&self) -> f64 {
        f64::from(self.per_million) / 1e6
    }
}

/// What each process used of disks and memory.
#[derive(Default)]
pub struct Usage {
    pub requests: Vec<Issued>,
    /// By disk and thread, how many of the sampled pages it dirtied.
    pub dirtied: FxHashMap<(u32, ThreadIndex), u64>,
    /// The largest resident size that was seen for each pid.
    resident_kb: FxHashMap<i32, u64>,
    machine_kb: Option<u64>,
}

pub struct Issued {
    pub device: u32,
    pub issuer: Option<ThreadIndex>,
    pub time: Time,
    pub is_read: bool,
}

impl Usage {
    pub fn add_memory(&mut self, side_event: &SideEvent) {
        match side_event {
            SideEvent::Machine(machine) => self.machine_kb = machine.total_kb.or(self.machine_kb),
            SideEvent::Processes(samples) => {
                for sample in samples {
                    let kb = self.resident_kb.entry(sample.pid).or_default();
                    *kb = sample.memory.rss.unwrap_or(0).max(*kb);
                }
            }
            _ => {}
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum User {
    Process(TaskId),
    /// The kernel's threads, writing pages that others have dirtied.
    Writeback,
    Others,
}

/// The starts and the ends of some requests, each in order and with the sum of all so far.
#[derive(Default)]
struct Queue([Vec<(u64, u128)>; 2]);

impl Queue {
    fn of(times: &[Time]) -> Self {
        let with_sums = |edge: fn(&Time) -> u64| {
            let mut edges = Vec::from_iter(times.iter().map(edge));
            edges.sort_unstable();
            let mut sum = 0;
            let add = |ts| {
                sum += u128::from(ts);
                (ts, sum)
            };
            edges.into_iter().map(add).collect()
        };
        Self([with_sums(|time| time.start), with_sums(|time| time.end)])
    }

    /// Returns the time in flight before `ts`, summed over requests.
    fn ns_until(&self, ts: u64) -> u128 {
        let [since_starts, since_ends] = self.0.each_ref().map(|edges| {
            let earlier = &edges[..edges.partition_point(|edge| edge.0 < ts)];
            earlier.len() as u128 * u128::from(ts) - earlier.last().map_or(0, |edge| edge.1)
        });
        since_starts.saturating_sub(since_ends)
    }
}

/// By disk, each user's requests.
pub struct Queues(BTreeMap<u32, Vec<(User, Queue)>>);

impl Queues {
    fn of(evidence: &Evidence) -> Self {
        let mut disks = BTreeMap::<u32, BTreeMap<User, Vec<Time>>>::new();
        for request in &evidence.usage.requests {
            let user = match request.issuer.map(|it| evidence.thread(it)) {
                Some(thread) if !is_of_file_system(thread) => User::Process(thread.process),
                Some(thread) if thread.is_kernel_worker() && !request.is_read => User::Writeback,
                _ => User::Others,
            };
            disks
                .entry(request.device)
                .or_default()
                .entry(user)
                .or_default()
                .push(request.time.clone());
        }
        let queues = |users: BTreeMap<User, Vec<Time>>| {
            let mut users = Vec::from_iter(users);
            users.sort_by_cached_key(|(_, times)| {
                std::cmp::Reverse(times.iter().map(length).sum::<u64>())
            });
            let rest = users.split_off(users.len().min(MOST_USERS)).into_iter().flat_map(|it| it.1);
            users.push((User::Others, rest.collect()));
            users.into_iter().map(|(user, times)| (user, Queue::of(&times))).collect()
        };
        Self(disks.into_iter().map(|(device, users)| (device, queues(users))).collect())
    }
}

fn is_of_file_system(thread: &Thread) -> bool {
    let starts = ["jbd2/", "xfsaild/", "btrfs-", "f2fs_", "kswapd"];
    thread.ppid == Some(KTHREADD)
        || thread.is_kernel_worker()
        || starts.iter().any(|it| thread.comm.bytes().starts_with(it.as_bytes()))
}

/// Returns the rivals of one row of a thread's causes in these times, the largest first.
pub fn find(judge: &Judge, victim: ThreadIndex, key: Key, times: &[Time]) -> Vec<Rival> {
    let evidence = judge.evidence;
    let shares = match key {
        (Cause::Disk, Some(By::Disk(device))) => {
            let mut waits = Vec::new();
            for time in times {
                judge.cut(victim, time, &mut |piece| {
                    waits.extend(
                        ((piece.verdict.cause, piece.verdict.by) == key).then_some(piece.time),
                    );
                });
            }
            shares_of_disk(judge, device, &waits)
        }
        (Cause::Memory, by) => shares_of_memory(evidence, by),
        _ => return Vec::new(),
    };
    let mut shares =
        Vec::from_iter(shares.into_iter().filter(|it| it.0 != evidence.thread(victim).process));
    shares.sort_by(|one, other| other.1.total_cmp(&one.1));
    let mut rivals = Vec::<Rival>::new();
    for (process, share) in shares.into_iter().take(MOST_USERS) {
        let Some(thread) = evidence.threads_of(process).next().map(|it| evidence.thread(it)) else {
            continue;
        };
        let cgroup = thread.cgroup.map(|id| evidence.labels.cgroups[id].text.to_string());
        let (name, per_million) = (&*thread.process_name, (share * 1e6) as u32);
        match rivals.iter_mut().find(|it| it.process == name && it.cgroup == cgroup) {
            Some(alike) => alike.per_million = (alike.per_million + per_million).min(1_000_000),
            None => {
                rivals.push(Rival { pid: process.tid, process: name.into(), cgroup, per_million })
            }
        }
    }
    rivals.sort_by_key(|rival| std::cmp::Reverse(rival.per_million));
    rivals.retain(|rival| rival.share() >= LEAST_SHARE);
    if rivals.iter().map(Rival::share).sum::<f64>() < LEAST_OF_ALL { Vec::new() } else { rivals }
}

fn shares_of_disk(judge: &Judge, device: u32, waits: &[Time]) -> BTreeMap<TaskId, f64> {
    let evidence = judge.evidence;
    let queues = judge.queues.get_or_init(|| Queues::of(evidence)).0.get(&device);
    let during_waits = |queue: &Queue| {
        waits
            .iter()
            .map(|it| queue.ns_until(it.end).saturating_sub(queue.ns_until(it.start)))
            .sum::<u128>()
    };
    let users =
        Vec::from_iter(queues.into_iter().flatten().map(|it| (it.0, during_waits(&it.1) as f64)));
    let all_ns = users.iter().map(|(_, ns)| ns).sum::<f64>().max(1.0);
    // Pages are dirtied for a volume of LVM, md or btrfs, and requests go to the disks beneath.
    let has_own = evidence.usage.dirtied.keys().any(|(disk, _)| *disk == device);
    let is_it =
        |disk: &u32| if has_own { *disk == device } else { !evidence.disks.contains_key(disk) };
    let dirtiers = evidence.usage.dirtied.iter().filter(|((disk, _), _)| is_it(disk));
    let all_pages = dirtiers.clone().map(|(_, pages)| *pages as f64).sum::<f64>();
    let mut shares = BTreeMap::new();
    for (user, ns) in users {
        match user {
            User::Process(process) => *shares.entry(process).or_default() += ns / all_ns,
            User::Writeback => {
                for (&(_, thread), &pages) in dirtiers.clone() {
                    let share = shares.entry(evidence.thread(thread).process).or_default();
                    *share += ns / all_ns * pages as f64 / all_pages;
                }
            }
            User::Others => {}
        }
    }
    shares
}

/// A large process that did not run is no rival, since its pages are the first to be taken.
fn shares_of_memory(evidence: &Evidence, by: Option<By>) -> BTreeMap<TaskId, f64> {
    let labels = &evidence.labels;
    let is_inside = |thread: &Thread| match by {
        Some(By::Cgroup(limit)) => thread.limits[Limit::Memory as usize]
            .is_some_and(|own| labels.limit(limit).contains(labels.limit(own))),
        _ => true,
    };
    let size = |(process, threads): (&TaskId, &Vec<ThreadIndex>)| {
        let kb = *evidence.usage.resident_kb.get(&process.tid)?;
        is_inside(evidence.thread(*threads.first()?)).then_some((*process, kb as f64))
    };
    let sizes = Vec::from_iter(evidence.members.iter().filter_map(size));
    let of_machine = evidence.usage.machine_kb.filter(|_| by.is_none()).unwrap_or(1);
    let all_kb = sizes.iter().map(|(_, kb)| kb).sum::<f64>().max(of_machine as f64);
    let has_run = |process| {
        let mut spans = evidence.threads_of(process).flat_map(|it| &evidence.thread(it).spans);
        spans.any(|span| span.state == ThreadState::Running)
    };
    sizes
        .into_iter()
        .filter(|it| has_run(it.0))
        .map(|(process, kb)| (process, kb / all_kb))
        .collect()
}
