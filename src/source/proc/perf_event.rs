//! The call that opens a perf event.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr};
use perf_event_open_sys::perf_event_open;

/// A `tid` of 0 is the calling thread. Either it or `cpu` may be -1, which stands for all.
pub fn open_perf_event(
    attributes: &mut perf_event_attr,
    tid: i32,
    cpu: i32,
    leader: Option<&File>,
) -> io::Result<File> {
    const NO_LEADER: i32 = -1;
    assert!(attributes.size as usize <= size_of::<perf_event_attr>());
    let (leader, flags) = (leader.map_or(NO_LEADER, File::as_raw_fd), PERF_FLAG_FD_CLOEXEC.into());
    // SAFETY: the kernel uses `size` bytes of `attributes`, which has as many and outlives the call.
    let fd = unsafe { perf_event_open(attributes, tid, cpu, leader, flags) };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(fd) })
}
