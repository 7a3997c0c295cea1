//! How a tracker declares the events that it needs.

/// What a view or a question may ask to have traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Demand {
    Interrupts,
    Sockets,
    /// Who writes to the page cache.
    Dirtying,
    IdleStates,
}

/// Events that serve one purpose. What a live run switches on, what `doctor` checks and what a
/// tracker subscribes to all come from these.
#[derive(Debug)]
pub struct EventGroup {
    /// What `doctor` calls it.
    pub name: &'static str,
    /// The events, as `group/name`. If an entry has alternatives, as in `a|b`, a live run takes the
    /// first one that the kernel has.
    pub events: &'static [&'static str],
    /// How many of `events`, counted from the first, are needed together. While one of those is
    /// off, nothing that the group measures is known. Each remaining event is useful by itself.
    pub needed: usize,
    /// A filter in the kernel's syntax. It is set on those events of the group that have the first
    /// field that the filter names.
    pub filter: Option<&'static str>,
    /// Events that the tracker subscribes to if a trace has them, but that a live run never
    /// switches on for this group.
    pub also_subscribed: &'static [&'static str],
    /// False for events that are switched on by other means, such as our own probes.
    pub is_default: bool,
    /// Switches the group on by default on Android, even though `is_default` is false. The events
    /// are worth their cost on a phone, but not on a server.
    pub is_default_on_android: bool,
    /// The events are too frequent to be on by default. They are on only while this demand exists.
    pub on_demand: Option<Demand>,
    /// The kprobes among its events, which are in the group `tracetop`. Each is an event's name, and then a
    /// kernel function with the arguments to fetch.
    pub probes: &'static [(&'static str, &'static str)],
    /// Whether the group's intervals may last across a suspend. A suspend loses no events, so their
    /// two ends can still be paired.
    pub spans_suspend: bool,
    /// The group's events do not go through the kernel's ring buffer, so a gap in that buffer does
    /// not break their pairs.
    pub is_outside_kernel: bool,
    /// How to get the events, on a kernel that lacks them.
    pub if_missing: &'static str,
}

impl EventGroup {
    /// What most groups have, to fill in the rest of a declaration.
    pub const DEFAULTS: Self = Self {
        name: "",
        events: &[],
        needed: usize::MAX,
        filter: None,
        also_subscribed: &[],
        is_default: true,
        is_default_on_android: false,
        on_demand: None,
        probes: &[],
        spans_suspend: false,
        is_outside_kernel: false,
        if_missing: "use a kernel with CONFIG_FTRACE and CONFIG_TRACEPOINTS",
    };

    /// Each event that a live run may switch on, with every alternative.
    pub fn switchable(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.events.iter().flat_map(|entry| entry.split('|'))
    }

    /// Whether it has an event of this name. The event's group is not compared, since Perfetto's
    /// generic events have none.
    pub fn subscribes_to(&self, name: &str) -> bool {
        let mut events = self.switchable().chain(self.also_subscribed.iter().copied());
        events.any(|event| event.split_once('/').is_some_and(|parts| parts.1 == name))
    }
}
