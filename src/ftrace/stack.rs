//! A waiting thread's kernel stack, as one line of function names with the innermost first.

/// Perfetto shows the whole line as the blocked function.
pub const SEPARATOR: &str = " <- ";
/// Put first where the futex's value shows that it is a lock, and not a condition.
pub const MUTEX_FRAME: &str = "(mutex)";
/// Stands for the stack of a wait that is known to be on a futex, where the kernel gives no stacks.
pub const FUTEX_FRAME: &str = "futex_wait";
/// The function through which the kernel waits whenever it sets a thread's `io_wait`.
pub const IO_WAIT_FRAME: &str = "io_schedule";
/// Stands for frames that have no name. Alone, it is a wait that is only known not to be for I/O.
pub const UNNAMED: &str = "?";
/// A line is kept as one symbol, whose name has at most 512 bytes.
const MAX_LINE_BYTES: usize = 480;

/// The functions that every context switch goes through. How many frames appear inside them depends
/// on the unwinder.
const SWITCH_FRAMES: [&str; 2] = ["__schedule", "schedule"];
/// The name prefixes of the functions through which every system call or thread enters the kernel.
const ENTRY_FRAMES: [&str; 11] = [
    "entry_SYS",
    "do_syscall_64",
    "do_el0_svc",
    "x64_sys_call",
    "invoke_syscall",
    "el0",
    "asm_",
    "ret_from_fork",
    "syscall_exit_to_user_mode",
    "irqentry_exit",
    "exit_to_user_mode",
];

/// Whether a stack was taken in a context switch.
pub fn is_of_switch(names: &[impl AsRef<str>]) -> bool {
    names.iter().any(|name| without_suffix(name.as_ref()) == SWITCH_FRAMES[0])
}

/// Joins a stack's names into one line, which is empty if no name is informative. An [`UNNAMED`]
/// frame is kept if it has a named caller, so that the caller is not mistaken for the function that
/// waits.
pub fn line(names: &[impl AsRef<str>]) -> String {
    let names = Vec::from_iter(names.iter().map(|name| without_suffix(name.as_ref())));
    let first = names.iter().rposition(|name| SWITCH_FRAMES.contains(name)).map_or(0, |at| at + 1);
    let is_entry = |name: &str| ENTRY_FRAMES.iter().any(|entry| name.starts_with(entry));
    let mut kept =
        Vec::from_iter(names[first..].iter().filter(|it| !it.is_empty() && !is_entry(it)));
    kept.dedup_by(|one, other| **one == UNNAMED && **other == UNNAMED);
    kept.pop_if(|name| **name == UNNAMED);
    let mut line = String::new();
    for name in kept {
        let separator = if line.is_empty() { "" } else { SEPARATOR };
        if line.len() + separator.len() + name.len() > MAX_LINE_BYTES {
            break;
        }
        line.extend([separator, name]);
    }
    line
}

pub fn frames(line: &str) -> impl Iterator<Item = &str> {
    line.split(SEPARATOR).map(without_suffix)
}

/// Whether the kernel counts a wait with this stack as one for I/O.
pub fn is_io_wait(line: &str) -> bool {
    frames(line).any(|name| [IO_WAIT_FRAME, "io_schedule_timeout"].contains(&name))
}

/// Adds what the arguments of a `futex` call have shown to the stack of a wait within that call.
pub fn on_mutex(line: &str) -> String {
    [MUTEX_FRAME, line].join(SEPARATOR)
}

/// Removes the suffix from a function's name. The compiler appends suffixes such as `.constprop.0`
/// or `$HASH`. The kernel prints an offset after a `+`, and a module's name after a space.
fn without_suffix(name: &str) -> &str {
    name.split(['.', '+', '$', ' ']).next().unwrap_or(name)
}

/// Returns whether a `futex` call with these arguments waits for a lock. For a lock, a library
/// passes the value that means "locked, with waiters". For a condition variable or a semaphore, it
/// passes a count.
pub fn is_futex_lock(operation: u64, value: u32) -> bool {
    const LOCK_PI: [u64; 2] = [6, 13];
    /// The values of a contended mutex in glibc, bionic and Rust, and of a contended reader-writer
    /// lock in glibc.
    const CONTENDED: [u32; 2] = [2, 3];
    /// The `FUTEX_WAITERS` bit. musl and robust mutexes set it together with the owner's tid.
    const WAITERS: u32 = 1 << 31;
    let has_owner = (WAITERS + 1..WAITERS + (1 << 22)).contains(&value);
    LOCK_PI.contains(&(operation & 0x7f)) || CONTENDED.contains(&value) || has_owner
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_tells_waits_apart_is_kept() {
        let names = [
            "__traceiter_sched_switch",
            "__schedule",
            "schedule",
            "pipe_read.constprop.0",
            "vfs_read+0x1f/0x40",
            "do_syscall_64",
        ];
        assert!(is_of_switch(&names) && !is_of_switch(&names[2..]));
        assert_eq!(line(&names), "pipe_read <- vfs_read");
        assert_eq!(line(&["?", "schedule", "?", "?", "worker_thread", "?"]), "? <- worker_thread");
        assert!(line(&["function"; 500]).len() <= MAX_LINE_BYTES);
    }
}
