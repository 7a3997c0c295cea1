//! Where in its own program a thread was. These hold names only, and never an address or a stack's bytes.

use std::sync::Arc;

/// The limit on the frames of a stack. A deeper stack is truncated and marked as cut.
pub const MAX_FRAMES: usize = 256;
/// A longer name, such as that of a deeply nested template, loses its end.
pub const MAX_NAME_BYTES: usize = 512;

/// The name prefixes of system libraries. Their functions show how a thread waited, but not where
/// in the program.
const SYSTEM_FILES: &[&str] = &[
    "libc.",
    "libc-",
    "ld-",
    "libpthread",
    "librt.",
    "librt-",
    "libm.",
    "libm-",
    "libstdc++",
    "libc++",
    "libgcc",
    "libstd-",
    "[vdso",
    "[kernel",
];
/// The name prefixes of functions in libc and in the runtimes of C++, Rust and Go. These may be
/// linked statically, so the file's name does not identify them.
const SYSTEM_PREFIXES: &[&str] = &[
    "[",
    "__",
    "pthread_",
    "sem_",
    "futex_",
    "std::",
    "runtime.",
    "runtime/",
    "internal/",
    "syscall.",
    "golang.org/x/sys/",
    "os.",
    "sync.",
    "time.",
    "_IO_",
    "_int_",
];
/// Rust's own crates. A C++ program may use the same names for namespaces, so a function matches
/// only if it lies in a lower-case module of the crate.
const RUST_CRATES: [&str; 2] = ["core::", "alloc::"];
/// What marks the functions of the JVM and of node, and of their standard libraries.
const RUNTIME_PREFIXES: &[&str] =
    &["v8::", "node::", "uv_", "Builtins_", "StubRoutines", "Java_java_", "Java_sun_"];
const RUNTIME_PARTS: &[&str] = &[
    " java.lang.",
    " java.util.concurrent.",
    " java.io.",
    " java.net.",
    " jdk.internal.",
    " sun.nio.",
    " node:",
];
const SYSTEM_FUNCTIONS: &str = "_start start_thread clone clone3 thread_start syscall read write pread \
    pwrite pread64 pwrite64 readv writev recv send recvfrom sendto recvmsg sendmsg accept accept4 connect \
    open open64 openat close fsync fdatasync sync msync flock fcntl ioctl poll ppoll select pselect \
    epoll_wait epoll_pwait nanosleep clock_nanosleep usleep sleep pause wait wait4 waitpid waitid \
    sched_yield sccp clock_gettime malloc calloc realloc free memcpy memmove memset memcmp strlen";

/// One function of a stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct UserFrame {
    /// A function that has no name is `file+0xSTART`. A name in square brackets is no function.
    pub function: Arc<str>,
    /// The path of the program or library, as the process saw it. It is empty where that is unknown.
    pub file: Arc<str>,
}

impl UserFrame {
    /// The outermost frame of a stack that was deeper than the part which was copied.
    pub const CUT: &str = "[stack cut]";
    /// The outermost frame of a stack whose next caller could not be worked out.
    pub const FAILED: &str = "[unwind failed]";
    /// Code that the process has generated, and has not named in a JIT map.
    pub const GENERATED: &str = "[generated code]";
    /// The frames before it are a signal handler's, and those after it were interrupted.
    pub const SIGNAL: &str = "[signal]";
    /// The file of the kernel's frames, which only other recorders put in these stacks.
    pub const KERNEL: &str = "[kernel]";

    pub fn new(function: &str, file: Arc<str>) -> Self {
        Self { function: function[..function.floor_char_boundary(MAX_NAME_BYTES)].into(), file }
    }

    /// Returns the frame of a function that no symbol names. `start` is its address within the file.
    pub fn unnamed(file: Arc<str>, start: u64) -> Self {
        Self::new(&format!("{}+{start:#x}", file_name(&file)), file.clone())
    }

    pub fn file_name(&self) -> &str {
        file_name(&self.file)
    }

    pub fn is_unnamed(&self) -> bool {
        self.function.strip_prefix(self.file_name()).is_some_and(|rest| rest.starts_with("+0x"))
    }

    /// Returns whether it belongs to the program or to a library of its choice, rather than to libc or
    /// to a language's runtime.
    pub fn is_own(&self) -> bool {
        // The JVM's names start with the type that a method returns, which may be of any package.
        let name = self.function.split('(').next().unwrap_or_default();
        !self.is_of_system()
            && self.file_name() != "libjvm.so"
            && !RUNTIME_PREFIXES.iter().any(|start| name.starts_with(start))
            && !RUNTIME_PARTS.iter().any(|part| name.contains(part))
    }

    fn is_of_system(&self) -> bool {
        let name = self.function.trim_start_matches('<');
        let is_in_module = |rest: &str| {
            rest.starts_with(|it: char| it.is_ascii_lowercase()) && rest.contains("::")
        };
        SYSTEM_FILES.iter().any(|start| self.file_name().starts_with(start))
            || matches!(self.file_name(), "linker" | "linker64")
            || RUST_CRATES.iter().any(|start| name.strip_prefix(start).is_some_and(is_in_module))
            || SYSTEM_PREFIXES.iter().any(|start| name.starts_with(start))
                && name != Self::GENERATED
            || SYSTEM_FUNCTIONS.split(' ').any(|known| known == name)
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The innermost frame comes first. A source gives equal stacks the same memory where it can.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct UserStack(pub Arc<[UserFrame]>);

impl UserStack {
    /// Returns the frames from the program's own innermost one outwards. A runtime's own thread, such as
    /// a garbage collector, has none, and then its innermost frame outside libc is the first.
    pub fn own_part(&self) -> &[UserFrame] {
        let outside_libc = || self.0.iter().position(|frame| !frame.is_of_system());
        &self.0[self.0.iter().position(UserFrame::is_own).or_else(outside_libc).unwrap_or(0)..]
    }

    /// Returns the address of the stack's memory. Two stacks have the same address only if they
    /// share that memory.
    pub fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackSample {
    /// When it was taken. Unwinding takes time, so the side event that carries it may be later.
    pub ts: u64,
    pub pid: i32,
    pub tid: i32,
    pub cpu: u16,
    pub taken: Taken,
    pub stack: UserStack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taken {
    /// The stack was taken as the thread left its CPU, or while the thread was off CPU. It stays
    /// valid until the thread runs again.
    Waiting,
    /// While the thread ran. It stands for about so much running time, which is 0 where that is unknown.
    Running { period_ns: u64 },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_own_part_starts_after_libc_and_the_runtime() {
        let innermost_own = |frames: &[(&str, &str)]| {
            let frames = frames.iter().map(|&(name, file)| UserFrame::new(name, file.into()));
            UserStack(frames.collect()).own_part()[0].function.to_string()
        };
        let libc = "/usr/lib/libc.so.6";
        assert_eq!(innermost_own(&[("libc.so.6+0x85e0", libc), ("lookup", "/shop")]), "lookup");
        assert_eq!(innermost_own(&[("fsync", "/shop"), ("read_all", "/shop")]), "read_all");
        let rust = [("<std::fs::File as std::io::Read>::read", "/a"), ("shop::load", "/a")];
        assert_eq!(innermost_own(&rust), "shop::load");
        let cpp = [("core::ptr::read", "/a"), ("core::Engine::run", "/a"), ("main", "/a")];
        assert_eq!(innermost_own(&cpp), "core::Engine::run");
        for file in ["/librte_eal.so", "/linkerd"] {
            assert_eq!(innermost_own(&[("work", file), ("main", "/a")]), "work");
        }
        let (park, collect) =
            (("os::PlatformEvent::park", "/libjvm.so"), ("G1::collect", "/libjvm.so"));
        let java =
            [park, ("void java.lang.Thread.sleep(long)", ""), ("java.lang.String Shop.name()", "")];
        assert_eq!(innermost_own(&java), "java.lang.String Shop.name()");
        assert_eq!(innermost_own(&[("memset", libc), collect]), "G1::collect");
        assert_eq!(innermost_own(&[("poll", libc), (UserFrame::FAILED, "")]), "poll");
    }
}
