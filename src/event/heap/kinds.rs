//! The sorts of class and of root, each with the number that Perfetto gives it, and of lifecycle.

/// What matters about a class for following its instances' references.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClassKind {
    Normal = 1,
    Array = 4,
    SoftReference = 8,
    WeakReference = 9,
    FinalizerReference = 10,
    PhantomReference = 11,
}

impl ClassKind {
    pub fn from_number(number: u64) -> Self {
        use ClassKind::*;
        [Array, SoftReference, WeakReference, FinalizerReference, PhantomReference]
            .into_iter()
            .find(|&kind| kind as u64 == number)
            .unwrap_or(Normal)
    }
}

/// Why the collector keeps an object whatever refers to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RootKind {
    Unknown = 0,
    JniGlobal = 1,
    JniLocal = 2,
    JavaFrame = 3,
    NativeStack = 4,
    StickyClass = 5,
    ThreadBlock = 6,
    MonitorUsed = 7,
    ThreadObject = 8,
    InternedString = 9,
    Finalizing = 10,
    Debugger = 11,
    ReferenceCleanup = 12,
    VmInternal = 13,
    JniMonitor = 14,
}

impl RootKind {
    /// In the order of their numbers.
    const NAMED: [(Self, &str); 15] = [
        (Self::Unknown, "unknown root"),
        (Self::JniGlobal, "JNI global"),
        (Self::JniLocal, "JNI local"),
        (Self::JavaFrame, "Java frame"),
        (Self::NativeStack, "native stack"),
        (Self::StickyClass, "system class"),
        (Self::ThreadBlock, "thread block"),
        (Self::MonitorUsed, "monitor in use"),
        (Self::ThreadObject, "thread"),
        (Self::InternedString, "interned string"),
        (Self::Finalizing, "finalizing"),
        (Self::Debugger, "debugger"),
        (Self::ReferenceCleanup, "reference cleanup"),
        (Self::VmInternal, "VM internal"),
        (Self::JniMonitor, "JNI monitor"),
    ];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::NAMED.into_iter().map(|(kind, _)| kind)
    }

    pub fn from_number(number: u64) -> Self {
        Self::all().find(|&kind| kind as u64 == number).unwrap_or(Self::Unknown)
    }

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].1
    }

    /// If an object is a root of several kinds, the kind with the lowest precedence is shown. The
    /// first three are in Perfetto's order.
    pub(super) fn precedence(self) -> u8 {
        match self {
            Self::StickyClass => 0,
            Self::JniGlobal => 1,
            Self::JniLocal => 2,
            // Every zygote and boot image object is one of these, so any other kind says more.
            Self::VmInternal => 4,
            // An object that also has a root which lasts is not about to be collected.
            _ if self.is_transient() => 5,
            _ => 3,
        }
    }

    /// Whether the root holds its object only until the collector has finished with it.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Finalizing | Self::ReferenceCleanup)
    }
}

/// The state that the fields of an Android activity, fragment or service show. An activity or
/// fragment that is in use has no `Lifecycle`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifecycle {
    DestroyedActivity,
    DetachedFragment,
    /// Any service. It has been destroyed unless its process lists it as running.
    Service,
    /// The object lacks the fields that would show its state.
    Unknown,
}

impl Lifecycle {
    pub fn name(self) -> &'static str {
        match self {
            Self::DestroyedActivity => "destroyed activity",
            Self::DetachedFragment => "detached fragment",
            Self::Service => "destroyed service",
            Self::Unknown => "unknown",
        }
    }
}
