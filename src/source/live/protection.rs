//! Keeps a live run going when memory is short, which is when its trace is most wanted.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::FromRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::libc::{self, MCL_CURRENT, MCL_FUTURE, MCL_ONFAULT, RLIM_INFINITY};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::tracefs::{read_setting, write_setting};

const SCORE_FILE: &std::ffi::CStr = c"/proc/self/oom_score_adj";
/// This makes us the OOM killer's last choice. At -1000 we could not be killed even if nothing else
/// were left.
const PROTECTED_SCORE: i32 = -999;

/// The `oom_score_adj` that we were started with, once it has been lowered.
static INHERITED_SCORE: OnceLock<i32> = OnceLock::new();

/// Makes this process the OOM killer's last choice. Returns whether it now is.
pub fn avoid_oom_killer() -> bool {
    let path = Path::new(SCORE_FILE.to_str().unwrap_or_default());
    let Some(score) = read_setting(path).and_then(|text| text.parse::<i32>().ok()) else {
        return false;
    };
    if score <= PROTECTED_SCORE {
        return true;
    }
    let is_lowered = write_setting(path, &PROTECTED_SCORE.to_string()).is_ok();
    if is_lowered {
        INHERITED_SCORE.get_or_init(|| score);
    }
    is_lowered
}

/// Keeps each page in memory from its first use, so that none is brought in for the lock's sake.
///
/// Past `RLIMIT_MEMLOCK`, a process whose mappings are locked can't allocate. So this fails unless
/// that limit is infinite or does not bind us.
pub fn lock_memory() -> nix::Result<()> {
    let (limit, hard_limit) = getrlimit(Resource::RLIMIT_MEMLOCK)?;
    // With a limit of 0, `mlockall` succeeds only if we are exempt from the limit. Our list of
    // capabilities would not tell us that, as capabilities in a user namespace don't count.
    if limit != RLIM_INFINITY {
        setrlimit(Resource::RLIMIT_MEMLOCK, 0, hard_limit)?;
    }
    // SAFETY: it takes no pointer, and changes the contents of no memory.
    let locked = Errno::result(unsafe { libc::mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) });
    setrlimit(Resource::RLIMIT_MEMLOCK, limit, hard_limit)?;
    locked.map(drop)
}

/// Has a child start with the `oom_score_adj` that we were given. Memory locks are never inherited.
pub fn withhold_from(command: &mut Command) {
    let Some(score) = INHERITED_SCORE.get().map(i32::to_string) else { return };
    let restore = move || {
        // SAFETY: the path is a constant that ends in NUL.
        let fd = unsafe { libc::open(SCORE_FILE.as_ptr(), libc::O_WRONLY) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, so nothing else owns it.
        unsafe { File::from_raw_fd(fd) }.write_all(score.as_bytes())
    };
    // SAFETY: between fork and exec it only opens, writes and closes, and allocates nothing.
    unsafe { command.pre_exec(restore) };
}
