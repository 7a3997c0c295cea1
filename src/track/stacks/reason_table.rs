//! Which kernel functions show which reason for a wait.
//!
//! A name matches a whole function name, without its leading underscores and without what the compiler
//! appends. `sys_NAME` stands for every wrapper of that system call. A name that ends in `_*` stands for
//! all the functions of one subsystem. The kernel inlines and renames functions, so a row lists every
//! function through which some version is known to wait.

use self::Place::*;
use super::reason::Kind::{self, *};
use super::reason::{CHILD, CONNECT, MAJOR_FAULT, POLL, SOCKET};
use crate::ftrace::stack::{FUTEX_FRAME, MUTEX_FRAME};

/// Where in a stack a function must be.
#[derive(Clone, Copy)]
pub enum Place {
    Anywhere,
    /// The function must be the innermost frame, because it also calls other functions in which a
    /// thread may wait for anything.
    Innermost,
    /// The function must be the only frame. It has several callers, so it decides the reason only
    /// if the trace names none of them.
    Alone,
}

/// The first row that matches decides. So a general function, such as `io_schedule`, comes after the
/// callers that say more, and a lock comes before the calls that it can interrupt.
#[rustfmt::skip]
pub const TABLE: &[(Kind, &str, Place, &[&str])] = &[
    (CgroupMemory, "memory.high", Anywhere, &["mem_cgroup_handle_over_high"]),
    (CgroupMemory, "cgroup reclaim", Anywhere, &[
        "try_to_free_mem_cgroup_pages", "mem_cgroup_oom", "mem_cgroup_oom_synchronize", "mem_cgroup_out_of_memory",
    ]),
    (Memory, "reclaim", Anywhere, &[
        "try_to_free_pages", "do_try_to_free_pages", "throttle_direct_reclaim", "reclaim_throttle",
        "shrink_inactive_list",
    ]),
    (Memory, "compaction", Anywhere, &["try_to_compact_pages", "compact_zone"]),
    // Compaction, NUMA balancing and CMA all move pages, and a waiter's stack does not say which did.
    (Memory, "page migration", Anywhere, &[
        "migration_entry_wait", "migration_entry_wait_on_locked", "migration_entry_wait_huge",
        "pmd_migration_entry_wait", "softleaf_entry_wait_on_locked", "migrate_pages", "migrate_misplaced_page",
        "migrate_misplaced_folio", "do_numa_page", "do_huge_pmd_numa_page",
    ]),

    // With PREEMPT_RT a spinlock sleeps, so this can be beneath any other function.
    (Lock, "kernel lock", Anywhere, &[
        "schedule_rtlock", "rtlock_slowlock", "rtlock_slowlock_locked", "rt_spin_lock", "rt_spin_lock_slowlock",
        "rt_spin_lock_slowlock_locked", "rt_read_lock", "rt_write_lock",
    ]),
    (Rwsem, "kernel lock", Anywhere, &[
        "rwsem_down_*", "down_read", "down_read_*", "down_write", "down_write_*", "rwbase_read_lock",
        "rwbase_write_lock",
    ]),
    (Lock, "kernel lock", Anywhere, &[
        "mutex_lock", "mutex_lock_*", "ww_mutex_lock", "ww_mutex_lock_*", "down_common", "percpu_rwsem_wait",
        "percpu_down_read", "percpu_down_write",
    ]),

    (Swap, "swap", Anywhere, &["do_swap_page", "shmem_swapin", "shmem_swapin_*"]),
    (Peer, "userfaultfd", Anywhere, &["handle_userfault"]),
    (FuseServer, "waiting for work", Anywhere, &["fuse_dev_do_read", "fuse_dev_read", "fuse_dev_splice_read"]),
    (Idle, "waiting for work", Anywhere, &["cifs_demultiplex_thread"]),
    (OtherStorage, "network file system", Anywhere, &[
        "rpc_wait_bit_killable", "nfs_*", "nfs3_*", "nfs4_*", "p9_client_*", "v9fs_*", "cifs_*", "smb2_*", "ceph_*",
        "afs_*", "netfs_*",
    ]),
    (Peer, "FUSE", Anywhere, &["request_wait_answer"]),
    (Fuse, "FUSE", Anywhere, &["fuse_*"]),
    (FileFault, MAJOR_FAULT, Anywhere, &["filemap_fault"]),

    (Lock, "futex", Anywhere, &[MUTEX_FRAME, "futex_lock_pi"]),
    (Futex, "futex", Anywhere, &[FUTEX_FRAME, "futex_wait_*", "do_futex", "futex_do_wait", "sys_futex_waitv"]),
    // A futex with priority inheritance waits in these too.
    (Lock, "kernel lock", Anywhere, &["rt_mutex_slowlock", "rt_mutex_slowlock_*", "rt_mutex_lock"]),
    (FileLock, "file lock", Anywhere, &[
        "locks_lock_inode_wait", "fcntl_setlk", "fcntl_setlk64", "flock_lock_inode", "flock_lock_inode_wait",
        "sys_flock",
    ]),
    (Lock, "semaphore", Anywhere, &["do_semtimedop"]),

    (Idle, "waiting for work", Innermost, &[
        "kjournald2", "worker_thread", "smpboot_thread_fn", "kthread_worker_fn", "rescuer_thread", "irq_thread",
        "irq_wait_for_interrupt", "kswapd", "kswapd_try_to_sleep", "kcompactd", "kthreadd", "taskq_thread",
        "io_wq_worker", "io_wqe_worker", "io_sq_thread",
    ]),
    // ZFS delays a writer with a timer when its pool has too much to write.
    (OtherStorage, "ZFS write throttle", Anywhere, &["dmu_tx_wait", "dmu_tx_delay"]),
    (Disk, "fsync", Anywhere, &[
        "vfs_fsync", "vfs_fsync_range", "do_fsync", "sys_fsync", "sys_fdatasync", "ext4_sync_file",
        "f2fs_do_sync_file", "xfs_file_fsync", "btrfs_sync_file", "blkdev_fsync", "zpl_fsync", "zil_commit",
        "zil_commit_*",
    ]),
    (Disk, "sync", Anywhere, &["ksys_sync", "ksys_sync_*", "sync_filesystem", "sync_inodes_sb"]),
    (Disk, "journal", Anywhere, &[
        "jbd2_log_wait_commit", "jbd2_log_wait_for_space", "jbd2_journal_commit_transaction",
        "wait_transaction_locked", "wait_transaction_switching", "do_get_write_access", "xlog_*",
        "wait_current_trans",
    ]),
    (Disk, "ZFS transaction group", Anywhere, &["txg_wait_synced", "txg_wait_synced_*", "txg_wait_open"]),
    (Dirtying, "too many dirty pages", Anywhere, &["balance_dirty_pages", "balance_dirty_pages_*"]),
    (OtherStorage, "cgroup I/O limit", Anywhere, &["blkcg_maybe_throttle_current", "blkcg_maybe_throttle_blkg"]),
    (Disk, "direct I/O", Anywhere, &[
        "iomap_dio_rw", "blkdev_direct_IO", "blkdev_direct_IO_*", "blockdev_direct_IO",
    ]),
    (Disk, "writeback", Anywhere, &[
        "folio_wait_writeback", "folio_wait_writeback_killable", "wait_on_page_writeback",
        "wait_on_page_writeback_killable", "filemap_fdatawait_*",
    ]),
    (Disk, "read", Anywhere, &[
        "filemap_read", "filemap_read_folio", "filemap_read_page", "filemap_readahead", "filemap_get_pages",
        "generic_file_buffered_read", "generic_file_buffered_read_*",
    ]),
    // Intel's driver waits for its GPU in `io_schedule_timeout`.
    (Gpu, "fence", Anywhere, &[
        "dma_fence_wait", "dma_fence_default_wait", "dma_fence_wait_timeout", "dma_fence_wait_any_timeout",
        "drm_syncobj_array_wait", "drm_syncobj_array_wait_timeout", "i915_request_wait",
        "i915_request_wait_timeout", "kbase_fence_*",
    ]),
    (Completion, "asynchronous I/O", Anywhere, &["io_cqring_wait", "io_cqring_wait_schedule", "read_events"]),
    (Disk, "I/O", Anywhere, &[
        "io_schedule", "io_schedule_timeout", "submit_bio_wait", "wait_for_completion_io",
        "wait_for_completion_io_timeout", "blk_mq_get_tag", "blk_mq_get_tags", "wait_on_buffer", "zio_wait",
    ]),
    // Submitting can block in a driver, beneath these.
    (Completion, "asynchronous I/O", Anywhere, &[
        "sys_io_uring_enter", "do_io_getevents", "sys_io_getevents", "sys_io_pgetevents",
    ]),

    (Binder, "binder", Anywhere, &[
        "binder_thread_read", "binder_ioctl", "binder_ioctl_write_read", "binder_wait_for_work",
    ]),
    (Stopped, "signal", Anywhere, &["do_signal_stop"]),
    (Stopped, "debugger", Anywhere, &["ptrace_stop"]),
    (Stopped, "freezer", Anywhere, &["refrigerator", "do_freezer_trap"]),
    (Stopped, "freezer", Innermost, &["get_signal"]),

    (Poll, POLL, Anywhere, &["do_epoll_wait", "ep_poll", "sys_poll", "do_poll", "do_select", "core_sys_select"]),
    (Poll, "waiting for work", Anywhere, &["eventfd_read"]),
    (Idle, "accept", Anywhere, &["unix_accept", "inet_csk_accept"]),
    (Idle, "terminal", Anywhere, &["n_tty_read"]),
    (Idle, "signal", Anywhere, &["do_sigtimedwait", "sigsuspend", "sys_pause", "signalfd_*"]),
    (Idle, "waiting for work", Anywhere, &["inotify_read", "do_msgrcv", "do_mq_timedreceive"]),
    (Read, "pipe", Anywhere, &["pipe_read", "anon_pipe_read", "pipe_wait_readable", "fifo_open"]),
    (Peer, "full pipe", Anywhere, &["pipe_write", "anon_pipe_write", "pipe_wait_writable"]),
    (Peer, "full socket", Anywhere, &["sock_alloc_send_pskb", "sk_stream_wait_memory", "unix_dgram_sendmsg"]),
    (Peer, CONNECT, Anywhere, &["unix_wait_for_peer", "inet_stream_connect"]),
    (Read, SOCKET, Anywhere, &[
        "unix_stream_read_generic", "unix_stream_data_wait", "unix_dgram_recvmsg", "tcp_recvmsg",
        "tcp_recvmsg_locked", "sk_wait_data", "udp_recvmsg", "udpv6_recvmsg", "skb_wait_for_more_packets",
    ]),
    (Child, CHILD, Anywhere, &["do_wait", "kernel_wait4", "kernel_waitid", "kernel_clone"]),
    (Sleep, "timer", Anywhere, &[
        "hrtimer_nanosleep", "hrtimer_nanosleep_restart", "do_nanosleep", "timerfd_read", "timerfd_read_iter",
        "alarm_timer_nsleep", "alarm_timer_nsleep_restart",
    ]),
    // A timerfd is read in this function. The few drivers that share it show by their own frames.
    (Sleep, "timer", Alone, &["do_wait_intr_irq"]),
    (Sleep, "in the kernel", Anywhere, &["msleep", "msleep_interruptible", "usleep_range", "usleep_range_idle", "usleep_range_state"]),
];

/// The frames that lie between the scheduler and the function that asked for a reader-writer semaphore.
#[rustfmt::skip]
pub const LOCKING_FUNCTIONS: &[&str] = &[
    "schedule_*", "rwsem_*", "call_rwsem_*", "down_*", "rwbase_*", "rt_mutex_*",
];

/// A reader-writer semaphore that one of these asks for is the lock on a process's mappings.
#[rustfmt::skip]
pub const TAKE_MMAP_LOCK: &[&str] = &[
    "mmap_read_lock", "mmap_read_lock_killable", "mmap_write_lock", "mmap_write_lock_killable",
    "lock_mm_and_find_vma", "get_mmap_lock_carefully", "upgrade_mmap_lock_carefully", "do_user_addr_fault",
    "do_page_fault", "vm_mmap_pgoff", "vm_munmap", "do_mprotect_pkey", "do_madvise", "madvise_lock", "sys_brk",
    "sys_mremap", "access_remote_vm",
];

/// These wait while a file system is frozen.
#[rustfmt::skip]
pub const BEGIN_WRITE: &[&str] = &[
    "vfs_write", "vfs_writev", "do_writev", "sb_start_*", "mnt_want_write", "mnt_want_write_file", "vfs_fallocate",
    "sys_ftruncate", "do_ftruncate", "aio_write", "io_write", "ext4_page_mkwrite", "xfs_trans_alloc",
];
