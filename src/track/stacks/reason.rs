//! Reduces a kernel stack to a plain reason, by the table in `reason_table`.

use super::reason_table::{BEGIN_WRITE, LOCKING_FUNCTIONS, Place, TABLE, TAKE_MMAP_LOCK};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Lock,
    /// One of the kernel's reader-writer semaphores, of which the mmap lock is one.
    Rwsem,
    FileLock,
    /// A futex that may be a condition, a semaphore or a lock.
    Futex,
    Peer,
    Child,
    /// From a pipe or a socket: an answer, or the next job.
    Read,
    /// A reply, or a pool thread's next call.
    Binder,
    Disk,
    /// A pause for writing faster than a disk can follow. A timer ends it.
    Dirtying,
    /// A wait for storage that no disk of this machine is to blame for.
    OtherStorage,
    /// A wait for a page of a file that a FUSE server provides.
    Fuse,
    /// A FUSE server waits for its next request.
    FuseServer,
    /// The whole machine is short of memory.
    Memory,
    /// A page must come back from swap, where a cgroup's limit may have sent it.
    Swap,
    /// A page of a mapped file must be read, either for the first time or after reclaim took it.
    FileFault,
    CgroupMemory,
    Gpu,
    Stopped,
    Sleep,
    /// A wait in io_uring or libaio for any operation to complete, on a disk or on a socket.
    Completion,
    /// A wait for any of several descriptors, one of which may report completed disk requests.
    Poll,
    Idle,
    Unknown,
}

/// These details are named because verdicts depend on them.
pub const CHILD: &str = "child";
pub const CONNECT: &str = "connect";
pub const MAJOR_FAULT: &str = "major fault";
pub const POLL: &str = "poll";
pub const SOCKET: &str = "socket";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reason {
    pub kind: Kind,
    pub detail: &'static str,
}

impl Reason {
    pub const UNKNOWN: Self = Self { kind: Kind::Unknown, detail: "" };

    /// Whether the stack alone shows that the thread was held up, and was not waiting for work.
    pub fn is_lost(self) -> bool {
        use Kind::*;
        // `Child` is in this list because a shell may wait for its child indefinitely.
        !matches!(
            self.kind,
            Futex
                | Child
                | Read
                | Binder
                | Stopped
                | Sleep
                | Completion
                | Poll
                | Idle
                | FuseServer
                | Unknown
        )
    }

    /// The innermost frame comes first.
    pub fn of_frames<'a>(frames: impl Iterator<Item = &'a str>) -> Self {
        let frames = Vec::from_iter(frames.map(Function::new));
        let row = TABLE.iter().find(|(_, _, place, names)| match place {
            Place::Anywhere => frames.iter().any(|frame| frame.is_among(names)),
            Place::Innermost => frames.first().is_some_and(|frame| frame.is_among(names)),
            Place::Alone => matches!(&frames[..], [only] if only.is_among(names)),
        });
        match row {
            Some(&(Kind::Rwsem, ..)) if is_on_mmap_lock(&frames) => {
                Self { kind: Kind::Rwsem, detail: "mmap lock" }
            }
            Some(&(Kind::Lock, ..)) if is_on_frozen_file_system(&frames) => {
                Self { kind: Kind::OtherStorage, detail: "frozen file system" }
            }
            Some(&(kind, detail, ..)) => Self { kind, detail },
            None => Self::UNKNOWN,
        }
    }
}

/// Only the function that asked for the semaphore tells which one it is. A page fault or an `mmap`
/// further out says nothing, because file systems and drivers take locks of their own beneath those.
fn is_on_mmap_lock(frames: &[Function]) -> bool {
    let caller = frames.iter().find(|frame| !frame.is_among(LOCKING_FUNCTIONS));
    caller.is_some_and(|caller| caller.is_among(TAKE_MMAP_LOCK))
}

/// Every write takes the superblock's per-CPU rwsem for reading, and only a freeze takes it for
/// writing. So a writer that waits for it is waiting for a frozen file system.
fn is_on_frozen_file_system(frames: &[Function]) -> bool {
    let callers = frames.iter().skip_while(|frame| !frame.is_among(&["percpu_rwsem_wait"]));
    let mut callers = callers.filter(|frame| !frame.is_among(&["percpu_*"]));
    callers.next().is_some_and(|caller| caller.is_among(BEGIN_WRITE))
}

/// A function's name in the form that the table uses.
struct Function<'a>(&'a str);

impl<'a> Function<'a> {
    /// Leaves out leading underscores, and reduces every wrapper of a system call to `sys_NAME`.
    fn new(name: &'a str) -> Self {
        /// What the kernel's macros put before `sys_NAME`. Several of them can come in a row.
        const WRAPPERS: [&str; 9] =
            ["x64", "ia32", "x32", "arm64", "riscv", "s390x", "se", "do", "compat"];
        let name = name.trim_start_matches('_');
        let is_wrapper =
            |start: &usize| name[..*start].split_terminator('_').all(|it| WRAPPERS.contains(&it));
        Self(name.find("sys_").filter(is_wrapper).map_or(name, |start| &name[start..]))
    }

    fn is_among(&self, names: &[&str]) -> bool {
        names.iter().any(|name| match name.strip_suffix('*') {
            Some(namespace) => self.0.starts_with(namespace),
            None => self.0 == *name,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Kind::*;
    use super::*;
    use crate::ftrace::stack;

    #[track_caller]
    fn assert_reasons(cases: &[(&str, Kind, &'static str)]) {
        for &(line, kind, detail) in cases {
            assert_eq!(Reason::of_frames(stack::frames(line)), Reason { kind, detail }, "{line}");
        }
    }

    #[test]
    fn no_row_shadows_another() {
        let mut listed = std::collections::BTreeSet::new();
        for &(kind, detail, _, names) in TABLE {
            for name in names {
                assert!(listed.insert(name), "{name} is listed twice");
                assert!(!name.ends_with('*') || name.ends_with("_*"), "{name} ends within a word");
                assert_reasons(&[(&name.replace('*', "anything"), kind, detail)]);
            }
        }
    }

    #[test]
    fn every_listed_name_is_in_the_form_that_frames_are_compared_in() {
        let of_rows = TABLE.iter().flat_map(|(.., names)| names.iter());
        for name in of_rows.chain(LOCKING_FUNCTIONS).chain(TAKE_MMAP_LOCK).chain(BEGIN_WRITE) {
            assert_eq!(Function::new(name).0, *name);
        }
    }

    #[test]
    fn a_name_matches_whole_but_for_what_compilers_and_macros_add() {
        let suffixes = [
            ".isra.0",
            ".constprop.0.isra.0",
            ".part.3",
            ".cold",
            ".llvm.1234567",
            ".cfi_jt",
            "$4e8b0c1d",
            "+0x1c/0x80",
            " [module]",
        ];
        for suffix in suffixes {
            assert_reasons(&[(&format!("pipe_read{suffix}"), Read, "pipe")]);
        }
        for wrapper in ["", "__x64_", "__arm64_", "__ia32_compat_", "__se_", "__do_", "__riscv_"] {
            assert_reasons(&[(&format!("{wrapper}sys_fdatasync"), Disk, "fsync")]);
        }
        for other in ["do_waiter", "pipe_readable", "irq_thread_fn", "proc_sys_poll", "do_pollfd"] {
            assert_reasons(&[(other, Unknown, "")]);
        }
    }

    #[test]
    fn a_caller_outranks_a_general_function_and_a_lock_its_caller() {
        assert_reasons(&[
            ("io_schedule <- folio_wait_bit_common <- filemap_fault", FileFault, "major fault"),
            ("io_schedule <- folio_wait_writeback <- ext4_sync_file", Disk, "fsync"),
            ("io_schedule <- __wait_on_buffer <- worker_thread", Disk, "I/O"),
            ("io_schedule <- filemap_read <- fuse_file_read_iter", Fuse, "FUSE"),
            ("io_schedule <- filemap_read <- nfs_file_read", OtherStorage, "network file system"),
            ("io_schedule_timeout <- i915_request_wait_timeout", Gpu, "fence"),
            ("io_schedule <- cv_wait_common <- txg_wait_synced", Disk, "ZFS transaction group"),
            ("io_schedule <- do_huge_pmd_numa_page", Memory, "page migration"),
            ("io_schedule <- migrate_pages <- try_to_compact_pages", Memory, "compaction"),
            ("rwsem_down_write_slowpath <- ext4_sync_file", Rwsem, "kernel lock"),
            ("schedule_rtlock <- rt_spin_lock <- futex_wait", Lock, "kernel lock"),
            ("rt_mutex_slowlock_block <- futex_lock_pi", Lock, "futex"),
            ("worker_thread <- kthread", Idle, "waiting for work"),
            ("schedule_timeout <- acme_wait <- worker_thread", Unknown, ""),
            (
                "percpu_rwsem_wait <- __percpu_down_read <- vfs_writev",
                OtherStorage,
                "frozen file system",
            ),
            ("percpu_rwsem_wait <- __percpu_down_read <- cgroup_can_fork", Lock, "kernel lock"),
            ("", Unknown, ""),
        ]);
    }

    #[test]
    fn only_its_own_caller_makes_a_lock_the_mmap_lock() {
        let read = "schedule_preempt_disabled <- rwsem_down_read_slowpath <- down_read";
        for (callers, detail) in [
            ("lock_mm_and_find_vma <- do_user_addr_fault", "mmap lock"),
            ("do_user_addr_fault <- exc_page_fault", "mmap lock"),
            ("ext4_page_mkwrite <- handle_mm_fault <- do_user_addr_fault", "kernel lock"),
            ("unlink_file_vma <- free_pgtables <- __vm_munmap", "kernel lock"),
        ] {
            assert_reasons(&[(&format!("{read} <- {callers}"), Rwsem, detail)]);
        }
        assert_reasons(&[("__mutex_lock <- do_user_addr_fault", Lock, "kernel lock")]);
    }
}
