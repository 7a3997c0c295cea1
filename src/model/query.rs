//! What a screen or a report asks of the model.

use std::any::TypeId;

use super::window::Window;
use crate::track::NameId;

/// The subjects whose rows are wanted, besides those that every snapshot has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wanted {
    #[default]
    None,
    /// One subject, identified by the type of its sums.
    One(TypeId),
    All,
}

/// What to put in a snapshot. The costly parts are left out unless asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Query {
    pub window: Window,
    pub processes: bool,
    pub threads: bool,
    pub markers: bool,
    pub cgroups: bool,
    /// Whether counters are wanted. They are also included whenever `markers` is set.
    pub counters: bool,
    /// The family of slices whose tree is wanted.
    pub marker: Option<NameId>,
    pub frequencies: bool,
    pub subjects: Wanted,
    /// Also the processes that ended before the window.
    pub ended: bool,
    /// Keep apart the names that differ only by a number.
    pub exact: bool,
    pub cpu: Option<u16>,
    pub pid: Option<i32>,
}

impl Query {
    pub const REPORT: Self = Self {
        window: Window::All,
        processes: true,
        threads: true,
        markers: true,
        cgroups: true,
        counters: true,
        marker: None,
        frequencies: true,
        subjects: Wanted::All,
        ended: true,
        exact: true,
        cpu: None,
        pid: None,
    };

    /// Returns a query for the rows of the subject whose sums have this type.
    pub fn of<S: 'static>() -> Self {
        Self { subjects: Wanted::One(TypeId::of::<S>()), ..Self::default() }
    }
}
