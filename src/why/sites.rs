//! What a wait's user stack says of it. To the kernel, a lock and a queue are both a futex.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::agreement::agreed_examples;
use super::evidence::{Evidence, Span, Thread, ThreadIndex};
use super::futex_waits::is_any_futex;
use super::times::Times;
use crate::event::{ThreadState, UserFrame, UserStack};
use crate::track::TaskId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// A wait for a lock. The string names the kind of lock.
    Lock(&'static str),
    /// Python's global interpreter lock.
    Gil,
    /// A runtime has stopped the thread, nearly always to collect garbage.
    Gc,
    /// SQLite, which sleeps on a timer only between two tries at a lock.
    Sqlite,
    /// A wait for a peer that no event shows, with what that peer is.
    Awaiting(&'static str),
    /// A runtime's own way to sleep for a time.
    Timer,
    /// A condition, or a thread's end.
    Condition,
    /// The receiving end of one of Rust's channels.
    Channel,
    /// A semaphore may serve as a lock, or count the jobs in a queue.
    Semaphore,
    /// Java parks a thread for its queues and for its own locks alike.
    Parked,
    /// A runtime's thread has nothing to run. Whatever its tasks wait for is out of sight.
    Scheduler,
    Untelling,
}

/// This many of the innermost frames are searched.
const DEPTH: usize = 12;

/// Parts of functions' names. The first row that any frame has decides, so a runtime's functions come before
/// those of libc that they call, and a mutex comes before the schedulers whose tasks may take one.
#[rustfmt::skip]
const TABLE: &[(Class, &[&str])] = &[
    (Class::Gc, &[
        "SafepointSynchronize::block", "SafepointMechanism::process", "VMThread::execute",
        "VMThread::wait_until_executed", "::mem_allocate", "::attempt_allocation", "::allocate_new_tlab",
        "GCLocker::stall_until_clear", "::alloc_page_stall", "::handle_alloc_failure", "Heap::WaitForGcToComplete",
    ]),
    (Class::Lock("monitor"), &[
        "ObjectMonitor::enter", "ObjectMonitor::EnterI", "ObjectMonitor::ReenterI", "ObjectMonitor::reenter",
        "art::Monitor::Lock",
    ]),
    (Class::Lock("database lock"), &["ProcSleep", "LWLockAcquire", "lock_wait_suspend_thread"]),
    (Class::Lock("ReentrantLock"), &["ReentrantLock.lock", "ReentrantLock$Sync.lock", "Lock$WriteLock.lock", "Lock$ReadLock.lock"]),
    (Class::Awaiting("DNS"), &["res_context_send", "res_nsend", "res_msend", "getaddrinfo", "gethostbyname", "getnameinfo"]),
    (Class::Awaiting("a synchronous standby"), &["SyncRepWaitForLSN"]),
    (Class::Gil, &["take_gil"]),
    (Class::Timer, &["JVM_Sleep", "JavaThread::sleep"]),
    (Class::Lock("mutex"), &[
        "pthread_mutex_lock", "pthread_mutex_timedlock", "pthread_mutex_clocklock", "pthread_rwlock_", "lll_lock_wait",
        "mtx_lock", "lock_contended", "read_contended", "write_contended", "RawMutex::lock_slow", "RawRwLock::lock_",
    ]),
    (Class::Scheduler, &["runtime.futex", "runtime.notesleep", "runtime.netpoll", "runtime.epollwait", "tokio::runtime::scheduler"]),
    (Class::Channel, &["sync::mpmc::", "sync::mpsc::", "crossbeam_channel::"]),
    (Class::Condition, &["ConditionObject.await", "FutureTask.", "ForkJoinPool.", "ObjectMonitor::wait"]),
    (Class::Parked, &["Unsafe_Park", "Parker::park"]),
    (Class::Condition, &[
        "pthread_cond_", "pthread_join", "pthread_clockjoin", "pthread_timedjoin", "pthread_barrier_wait", "cnd_wait",
        "cnd_timedwait", "Condvar", "condition_variable", "thread::park", "Thread::park", "Parker", "WorkerThread::",
    ]),
];

/// A place in a program at which threads wait.
pub struct Site {
    pub class: Class,
    /// It is a hash of the program's own innermost function.
    pub function: u64,
}

#[derive(Default)]
pub struct Sites {
    /// Equal stacks have one entry.
    pub list: Vec<Site>,
    /// The sites at which each thread has been woken by another, and at which it has woken another.
    pub woken: FxHashSet<(ThreadIndex, u32)>,
    pub waking: FxHashSet<(ThreadIndex, u32)>,
    /// The processes of which some thread has a user stack.
    pub sampled: FxHashSet<TaskId>,
    /// By process and function, when some thread was waiting there for a channel.
    pub receiving: FxHashMap<(TaskId, u64), Times>,
}

/// Returns whether a frame's name has this part. In libc and in a runtime, a name has many variants, such as
/// `__GI___lll_lock_wait`. Among a program's own functions only a whole name counts, so that its
/// `cached_getaddrinfo` or `Pool::mem_allocate` is not taken for the real one.
fn is_named(frame: &UserFrame, part: &str) -> bool {
    let (name, is_in_word) = (&*frame.function, |it: char| it.is_alphanumeric() || it == '_');
    name.match_indices(part).any(|(at, _)| {
        let goes_on = part.ends_with(char::is_alphanumeric)
            && name[at + part.len()..].starts_with(|it: char| it.is_lowercase() || it == '_');
        !name[..at].ends_with(is_in_word) && !goes_on || !frame.is_own()
    })
}

fn class_of(stack: &UserStack) -> Class {
    let frames = &stack.0[..stack.0.len().min(DEPTH)];
    let has = |parts: &[&str]| frames.iter().any(|it| parts.iter().any(|part| is_named(it, part)));
    // Python's own locks are semaphores, so the only mutex and conditions that it waits on are the GIL's.
    let is_of_python = |it: &UserFrame| {
        ["python", "libpython"].iter().any(|name| it.file_name().starts_with(name))
    };
    let is_gil = |pair: &[UserFrame]| {
        ["pthread_cond_", "pthread_mutex_"].iter().any(|it| pair[0].function.contains(it))
            && is_of_python(&pair[1])
    };
    let is_of_sqlite = |it: &UserFrame| {
        it.function.starts_with("sqlite3") || it.file_name().starts_with("libsqlite3")
    };
    if has(&["sleep"])
        && frames
            .iter()
            .find(|it| it.is_own())
            .is_some_and(|it| is_of_sqlite(it) || &*it.function == "unixSleep")
    {
        return Class::Sqlite;
    }
    if frames.windows(2).any(is_gil) {
        return Class::Gil;
    }
    // Python's queues and locks are all semaphores, and a JVM's own threads await work on them.
    let is_of_runtime = |it: &UserFrame| is_of_python(it) || it.file_name() == "libjvm.so";
    let is_semaphore = has(&["sem_wait", "sem_timedwait"]) && !frames.iter().any(is_of_runtime);
    let otherwise = if is_semaphore { Class::Semaphore } else { Class::Untelling };
    TABLE.iter().find(|(_, parts)| has(parts)).map_or(otherwise, |(class, _)| *class)
}

/// Gives each sleep its site, and fills in [`Evidence::sites`].
pub fn find_sites(evidence: &mut Evidence) {
    let Evidence { threads, sites, labels, .. } = evidence;
    let (mut by_address, mut by_stack) = (FxHashMap::default(), FxHashMap::default());
    for (index, thread) in
        (0..).map(ThreadIndex).zip(&mut *threads).filter(|it| !it.1.stacks.samples.is_empty())
    {
        for (at, span) in
            thread.spans.iter_mut().enumerate().filter(|it| it.1.state == ThreadState::Sleeping)
        {
            let Some(stack) = thread.stacks.of_span(at) else { continue };
            let add = || {
                let own = stack.0.iter().find(|frame| frame.is_own());
                sites
                    .list
                    .push(Site { class: class_of(stack), function: FxBuildHasher.hash_one(own) });
                sites.list.len() as u32 - 1
            };
            let site = || *by_stack.entry(stack.clone()).or_insert_with(add);
            span.site = Some(*by_address.entry(stack.address()).or_insert_with(site));
        }
        borrow_sites(thread, &sites.list);
        sites.sampled.insert(thread.process);
        for span in &thread.spans {
            let Some(site) = span.site else { continue };
            if let Some(waker) = span.waking_thread() {
                sites.woken.insert((index, site));
                sites.waking.insert((waker, site));
            }
            if let Site { class: Class::Channel, function } = sites.list[site as usize] {
                sites
                    .receiving
                    .entry((thread.process, function))
                    .or_default()
                    .0
                    .push(span.time.clone());
            }
        }
    }
    sites.receiving.values_mut().for_each(Times::settle);

    // Go's threads wait on a futex only for want of a goroutine to run, so that needs no sample.
    let is_of_go =
        |stack: &UserStack| stack.0.first().is_some_and(|it| it.function.starts_with("runtime."));
    let idle_site = |thread: &Thread| {
        let stack = thread
            .stacks
            .samples
            .iter()
            .map(|it| &it.stack)
            .find(|it| is_of_go(it) && class_of(it) == Class::Scheduler)?;
        Some((thread.process, *by_stack.get(stack)?))
    };
    let idle_sites = FxHashMap::from_iter(threads.iter().filter_map(idle_site));
    for thread in threads.iter_mut().filter(|_| !idle_sites.is_empty()) {
        let site = idle_sites.get(&thread.process).copied();
        let is_on_futex =
            |span: &&mut Span| span.stack.is_some_and(|id| is_any_futex(labels.stacks.reason(id)));
        thread.spans.iter_mut().filter(is_on_futex).for_each(|span| span.site = span.site.or(site));
    }
}

/// Gives a sleep that was not sampled the site of the thread's others that have the same kernel stack.
fn borrow_sites(thread: &mut Thread, sites: &[Site]) {
    let sampled = thread.spans.iter().filter_map(|span| span.stack.zip(span.site));
    let site_by_stack =
        agreed_examples(sampled.map(|(stack, site)| (stack, sites[site as usize].class, site)), 1);
    for span in thread.spans.iter_mut().filter(|span| span.site.is_none()) {
        span.site = span.stack.and_then(|stack| site_by_stack.get(&stack).copied());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_own_function_is_not_taken_for_one_with_a_similar_name() {
        let mutex = Class::Lock("mutex");
        for (caller, file, wanted) in [
            ("TilePool::mem_allocate", "/bin/maps", mutex),
            ("cached_getaddrinfo", "/bin/maps", mutex),
            ("getaddrinfo_cached", "/bin/maps", mutex),
            ("G1CollectedHeap::mem_allocate", "/lib/libjvm.so", Class::Gc),
            ("art::gc::Heap::WaitForGcToComplete", "/lib/libart.so", Class::Gc),
            ("gethostbyname2_r", "/lib/libc.so.6", Class::Awaiting("DNS")),
            ("LWLockAcquireOrWait", "/bin/postgres", Class::Lock("database lock")),
            ("take_gil.lto_priv.0", "/bin/app", Class::Gil),
        ] {
            let frames = [("__GI___lll_lock_wait", "/lib/libc.so.6"), (caller, file)];
            let stack =
                UserStack(frames.map(|(name, file)| UserFrame::new(name, file.into())).into());
            assert_eq!(class_of(&stack), wanted, "{caller}");
        }
    }
}
