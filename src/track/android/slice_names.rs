//! Reads the names that Android gives to the slices of a frame, and to waits for a Java monitor.

use std::ops::Range;

use crate::track::marker_parse::number;

const OF_LOCK: &str = "Lock contention on";
const OF_MONITOR: &str = "monitor contention";

/// Returns the part of a slice's name that must be kept even when the table of names is full, so
/// that this module can still parse the name.
pub fn kept_form(name: &[u8]) -> Option<&[u8]> {
    match FramePart::of(name) {
        Some(part) if part.is_drawing => Some(b"DrawFrames #"),
        Some(_) => Some(b"Choreographer#doFrame #"),
        None if GpuFence::of(name).is_some_and(|fence| fence.is_wait) => {
            Some(b"waiting for GPU completion #")
        }
        None => {
            [OF_LOCK, OF_MONITOR].iter().any(|it| name.starts_with(it.as_bytes())).then_some(name)
        }
    }
}

/// What a slice is to a frame. It is read as the slice begins, because a full table of names does not
/// keep the numbers in a name.
#[derive(Clone, Copy)]
pub enum FrameRole {
    Part(FramePart),
    Fence(GpuFence),
}

impl FrameRole {
    pub fn of(name: &[u8]) -> Option<Self> {
        FramePart::of(name).map(Self::Part).or_else(|| GpuFence::of(name).map(Self::Fence))
    }
}

/// One thread's work on a frame. From Android 12, the slice's name ends in the token that
/// identifies the frame in the frame timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FramePart {
    /// False for `Choreographer#doFrame`, which is the UI thread's.
    pub is_drawing: bool,
    pub token: Option<i64>,
}

impl FramePart {
    pub fn of(name: &[u8]) -> Option<Self> {
        let (is_drawing, rest) = match name.strip_prefix(b"DrawFrame") {
            Some(rest) => (true, rest.strip_prefix(b"s").unwrap_or(rest)),
            None => (false, name.strip_prefix(b"Choreographer#doFrame")?),
        };
        let token = match rest {
            // When the table of names is full, it replaces numbers with `#`.
            b"" | b" #" => None,
            _ => Some(number(rest.strip_prefix(b" ")?)?).filter(|&token| token > 0),
        };
        Some(Self { is_drawing, token })
    }

    /// Whether a slice of the frame's process, with this name and time, is part of the frame.
    pub fn is_of(self, token: Option<i64>, own_time: &Range<u64>, frame: &Range<u64>) -> bool {
        match self.token.zip(token) {
            Some((own, other)) => own == other,
            // The next frame's doFrame may begin while this one is being drawn.
            None if self.is_drawing => frame.contains(&own_time.start),
            None => own_time.contains(&frame.start),
        }
    }

    pub fn could_be_of(self, token: Option<i64>) -> bool {
        self.token.zip(token).is_none_or(|(own, other)| own == other)
    }
}

/// A slice about the fence that the GPU signals when it has finished a frame.
#[derive(Clone, Copy)]
pub struct GpuFence {
    /// Each process numbers its own fences.
    pub number: i64,
    /// False for the slice in which the render thread hands the fence to the thread that waits for it.
    pub is_wait: bool,
}

impl GpuFence {
    pub fn of(name: &[u8]) -> Option<Self> {
        let waited_for = name.strip_prefix(b"waiting for GPU completion ");
        let digits = waited_for.or_else(|| name.strip_prefix(b"Trace GPU completion fence "))?;
        Some(Self { number: number(digits)?, is_wait: waited_for.is_some() })
    }
}

/// What a slice says of a contended lock in the Android runtime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Monitor<'a> {
    pub owner_tid: Option<i32>,
    /// The owner's Java thread name. The number that follows this name in the slice is not a kernel
    /// tid.
    pub owner_name: Option<&'a str>,
    /// The class and method that the owner was in.
    pub held_in: Option<&'a str>,
}

impl<'a> Monitor<'a> {
    pub fn of(name: &'a str) -> Option<Self> {
        if let Some(rest) = name.strip_prefix(OF_LOCK) {
            let tid = rest.rsplit_once("(owner tid: ").and_then(|(_, tid)| tid.strip_suffix(')'));
            let owner_tid = tid.and_then(|tid| tid.parse().ok()).filter(|&tid| tid > 0);
            return Some(Self { owner_tid, ..Self::default() });
        }
        let rest = name.strip_prefix(OF_MONITOR)?;
        let of_owner = rest.split_once(" waiters=").map_or(rest, |(before, _)| before);
        let (owner, place) = match of_owner.split_once(") at ") {
            Some((owner, place)) => (owner, Some(place)),
            None => (of_owner, None),
        };
        let owner = owner.strip_prefix(" with owner ").and_then(|it| it.rsplit_once(" ("));
        let owner_name = owner.map(|(name, _)| name);
        Some(Self { owner_tid: None, owner_name, held_in: place.and_then(class_and_method) })
    }
}

/// Returns `Class.method` from a signature such as `void a.b.Class.method(int)(Class.java:1)`.
fn class_and_method(signature: &str) -> Option<&str> {
    let qualified = signature.split_once('(')?.0.rsplit(' ').next()?;
    let package_end = qualified.rmatch_indices('.').nth(1);
    Some(&qualified[package_end.map_or(0, |(at, _)| at + 1)..]).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frames_slices_are_known_with_and_without_a_token() {
        let read = |name: &str| FramePart::of(name.as_bytes()).map(|it| (it.is_drawing, it.token));
        assert_eq!(read("Choreographer#doFrame"), Some((false, None)));
        assert_eq!(read("Choreographer#doFrame 12"), Some((false, Some(12))));
        assert_eq!(read("DrawFrames -1"), Some((true, None)));
        assert_eq!(read("DrawFrame"), Some((true, None)));
        assert_eq!(read("Choreographer#doFrame - resynced to 5 in 2.0ms"), None);
        assert_eq!(read("DrawFrameTask"), None);
    }

    #[test]
    fn a_monitors_owner_is_read_from_either_slice() {
        let outer = "monitor contention with owner pool (1) x (19) at int a.b.Store.read(a.B, int)\
            (Store.java:-2) waiters=0 blocking from void a.b.Store.write()(Store.java:7)";
        let Monitor { owner_tid, owner_name, held_in } = Monitor::of(outer).unwrap();
        assert_eq!(
            (owner_tid, owner_name, held_in),
            (None, Some("pool (1) x"), Some("Store.read"))
        );
        let bare = "monitor contention with owner main (1) waiters=2 blocking from void a.b()(:1)";
        assert_eq!(
            Monitor::of(bare),
            Some(Monitor { owner_name: Some("main"), ..Monitor::default() })
        );
        let tid = |name| Monitor::of(name).unwrap().owner_tid;
        assert_eq!(tid("Lock contention on a monitor lock (owner tid: 77)"), Some(77));
        assert_eq!(tid("Lock contention on thread list lock (owner tid: 0)"), None);
    }
}
