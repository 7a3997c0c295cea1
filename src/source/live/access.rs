//! Why the kernel refuses us, and what would help. Root is refused too, for other reasons.

use std::fs::File;
use std::path::Path;

use nix::libc::EPERM;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;

use super::tracefs::read_setting;
use crate::ftrace::tables;

/// A running kernel's lockdown can only be made stricter. At the level `integrity`, which is what
/// Secure Boot usually sets, all that we need is allowed.
pub const LOCKED_DOWN: &str = "the kernel is locked down for confidentiality, which forbids tracing \
    even to root; reboot with lockdown at `integrity` or off";

/// Returns the fix for a refusal that is due to our privileges.
pub fn more_rights() -> &'static str {
    if geteuid().is_root() {
        "root is confined here, so run outside the container or security policy"
    } else {
        "run with sudo"
    }
}

/// The fix for a tracefs that is mounted read-only, if this one is.
pub fn to_remount(tracefs: &Path) -> Option<String> {
    let is_read_only = statvfs(tracefs).ok()?.flags().contains(FsFlags::ST_RDONLY);
    let folder = tracefs.display();
    is_read_only.then(|| format!("it is read-only, so run `sudo mount -o remount,rw {folder}`"))
}

/// Returns whether securityfs reports lockdown for confidentiality. It is false if securityfs is
/// not mounted.
pub fn is_lockdown_declared() -> bool {
    let levels = read_setting(Path::new("/sys/kernel/security/lockdown")).unwrap_or_default();
    tables::selected(&levels) == Some("confidentiality")
}

/// A kernel that was locked down as it booted has made no files in tracefs. One that was locked
/// down later refuses to open them with `EPERM`, where file modes and SELinux give `EACCES`.
pub fn shows_lockdown(tracefs: &Path) -> bool {
    let is_empty = tracefs.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    let opened = File::open(tracefs.join("trace_clock"));
    is_empty || opened.is_err_and(|cause| cause.raw_os_error() == Some(EPERM))
}
