//! Which tracks have a row, and in what order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::words::{group_title, matches, track_title};
use crate::timeline::{Lane, Picture, TrackKey};
use crate::track::TaskId;

/// Groups with more members than these start folded.
const MOST_OPEN_CPUS: usize = 16;
const MOST_OPEN_THREADS: usize = 8;
const MOST_OPEN_OTHERS: usize = 3;
/// Slices that are nested deeper than this are shown once their thread is unfolded.
const OPEN_DEPTHS: u16 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Group {
    Anrs,
    Cpus,
    Stalls,
    Disks,
    Counters,
    Async,
    Process(TaskId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RowKey {
    Group(Group),
    Track(TrackKey),
    /// The copy of a track that is pinned at the top.
    Pinned(TrackKey),
}

impl RowKey {
    pub fn track(self) -> Option<TrackKey> {
        match self {
            Self::Group(_) => None,
            Self::Track(key) | Self::Pinned(key) => Some(key),
        }
    }
}

pub struct Row {
    pub key: RowKey,
    pub indent: u16,
    /// `None` if the row has no children.
    pub is_folded: Option<bool>,
    /// For a group: the tracks that its row sums when it is folded.
    pub members: Vec<TrackKey>,
}

impl Row {
    fn plain(key: RowKey, indent: u16) -> Self {
        Self { key, indent, is_folded: None, members: Vec::new() }
    }

    pub fn title(&self, picture: &Picture) -> String {
        match self.key {
            RowKey::Group(group) => group_title(group, self.members.len(), picture),
            RowKey::Track(key) => track_title(key, false, picture),
            RowKey::Pinned(key) => track_title(key, true, picture),
        }
    }
}

#[derive(Default)]
pub struct Rows {
    /// The pinned rows come first.
    pub list: Vec<Row>,
    pub pinned_count: usize,
    pub idle_count: usize,

    pub filter: String,
    pub shows_idle: bool,
    pub pins: Vec<TrackKey>,
    /// The rows that the user has folded or unfolded.
    is_folded: FxHashMap<RowKey, bool>,
    /// The tracks that have been active since the last zoom or jump. Panning hides none of them, so
    /// rows do not move.
    active: FxHashSet<TrackKey>,
    /// Each process's place, which it keeps until the user starts afresh.
    places: FxHashMap<TaskId, usize>,
}

pub fn group_of(key: TrackKey, picture: &Picture) -> Option<Group> {
    Some(match key {
        TrackKey::Gaps | TrackKey::Losses => return None,
        TrackKey::Anrs => Group::Anrs,
        TrackKey::Cpu(_) => Group::Cpus,
        TrackKey::Stalls(_) | TrackKey::Kills => Group::Stalls,
        TrackKey::DiskQueue(_) => Group::Disks,
        TrackKey::Counter { .. } => Group::Counters,
        TrackKey::Async(_) => Group::Async,
        TrackKey::Thread(id) | TrackKey::ThreadStalls(id) | TrackKey::Slices(id, _) => {
            Group::Process(picture.summary.threads.process_of(id))
        }
    })
}

impl Rows {
    pub fn forget_activity(&mut self) {
        self.active.clear();
    }

    pub fn forget_order(&mut self) {
        self.places.clear();
    }

    pub fn position(&self, key: RowKey) -> Option<usize> {
        self.list.iter().position(|row| row.key == key)
    }

    pub fn set_folded(&mut self, key: RowKey, is_folded: bool) {
        self.is_folded.insert(key, is_folded);
    }

    pub fn toggle_pin(&mut self, key: TrackKey) {
        match self.pins.iter().position(|&pin| pin == key) {
            Some(at) => drop(self.pins.remove(at)),
            None => self.pins.push(key),
        }
    }

    /// Undoes whatever would hide this track.
    pub fn uncover(&mut self, key: TrackKey, picture: &Picture) {
        self.is_folded.extend(group_of(key, picture).map(|group| (RowKey::Group(group), false)));
        if let TrackKey::Slices(id, _) | TrackKey::ThreadStalls(id) = key {
            self.set_folded(RowKey::Track(TrackKey::Thread(id)), false);
        }
        if !matches(&self.filter, key, picture) {
            self.filter.clear();
        }
    }

    /// `selected` keeps its row even while it is idle, and `beside` is pinned for now.
    pub fn lay_out(&mut self, picture: &Picture, selected: Option<RowKey>, beside: &[TrackKey]) {
        let mut groups = self.shown_tracks(picture, selected);
        let pins = self.pins.iter().chain(beside.iter().filter(|key| !self.pins.contains(key)));
        self.list = pins.map(|&key| Row::plain(RowKey::Pinned(key), 0)).collect();
        self.pinned_count = self.list.len();
        self.place_new_processes(&groups, picture);
        groups.sort_by_key(|(group, _)| match group {
            Group::Process(process) => 1 + self.places[process],
            _ => 0,
        });
        for (group, mut tracks) in groups {
            match group {
                Group::Process(_) => self.add_process(group, tracks, picture),
                Group::Cpus => {
                    // The group's sum includes the idle CPUs too.
                    let is_member = |&key: &TrackKey| {
                        matches!(key, TrackKey::Cpu(_)) && matches(&self.filter, key, picture)
                    };
                    let members = picture.tracks().filter(is_member).collect();
                    self.add_group(group, members, tracks, MOST_OPEN_CPUS);
                }
                Group::Anrs | Group::Stalls | Group::Disks | Group::Counters | Group::Async => {
                    tracks.sort_by_cached_key(|&key| track_title(key, false, picture));
                    self.add_group(group, tracks.clone(), tracks, MOST_OPEN_OTHERS);
                }
            }
        }
    }

    /// The tracks to show, by group and in display order.
    fn shown_tracks(
        &mut self,
        picture: &Picture,
        selected: Option<RowKey>,
    ) -> Vec<(Group, Vec<TrackKey>)> {
        let mut groups = BTreeMap::<Group, Vec<TrackKey>>::new();
        let mut idle_count = 0;
        let has_few_cpus = picture.tracks().filter(|key| matches!(key, TrackKey::Cpu(_))).count()
            <= MOST_OPEN_CPUS;
        let matching =
            Vec::from_iter(picture.tracks().filter(|&key| matches(&self.filter, key, picture)));
        for &key in &matching {
            if !self.active.contains(&key)
                && (selected == Some(RowKey::Track(key)) || picture.is_active(key))
            {
                self.active.insert(key);
            }
        }
        // What the user has searched for is wanted even if all of it is idle.
        let is_all_idle =
            !self.filter.is_empty() && !matching.iter().any(|&key| picture.is_active(key));
        let shows_idle = self.shows_idle || is_all_idle;
        for key in matching {
            let Some(group) = group_of(key, picture) else { continue };
            let is_wanted = shows_idle || group == Group::Cpus && has_few_cpus;
            let is_beneath_thread = matches!(key, TrackKey::Slices(..) | TrackKey::ThreadStalls(_));
            if self.active.contains(&key) || is_wanted && !is_beneath_thread {
                groups.entry(group).or_default().push(key);
            } else if !is_beneath_thread {
                idle_count += 1;
            }
        }
        self.idle_count = idle_count;
        groups.values_mut().for_each(|tracks| tracks.sort_by_key(|&key| (key.thread(), key)));
        groups.into_iter().collect()
    }

    /// The busiest processes come first, and tracetop's own process comes last.
    fn place_new_processes(&mut self, groups: &[(Group, Vec<TrackKey>)], picture: &Picture) {
        let active_ns = |tracks: &[TrackKey]| {
            let threads = tracks.iter().filter(|key| matches!(key, TrackKey::Thread(_)));
            threads.fold(0, |ns: u64, &key| ns.saturating_add(picture.active_ns(key)))
        };
        let mut new = Vec::from_iter(groups.iter().filter_map(|(group, tracks)| match group {
            Group::Process(id) if !self.places.contains_key(id) => {
                Some((Some(id.tid) == picture.summary.own_pid, Reverse(active_ns(tracks)), *id))
            }
            _ => None,
        }));
        new.sort_unstable();
        for (.., process) in new {
            self.places.insert(process, self.places.len());
        }
    }

    /// Returns whether the group is open.
    fn add_heading(&mut self, group: Group, members: Vec<TrackKey>, most_open: usize) -> bool {
        let key = RowKey::Group(group);
        let is_large = members.len() > most_open && self.filter.is_empty();
        let is_folded = self.is_folded.get(&key).copied().unwrap_or(is_large);
        self.list.push(Row { key, indent: 0, is_folded: Some(is_folded), members });
        !is_folded
    }

    fn add_group(
        &mut self,
        group: Group,
        members: Vec<TrackKey>,
        shown: Vec<TrackKey>,
        most_open: usize,
    ) {
        if self.add_heading(group, members, most_open) {
            self.list.extend(shown.into_iter().map(|key| Row::plain(RowKey::Track(key), 1)));
        }
    }

    /// A process of one thread needs no heading.
    fn add_process(&mut self, group: Group, tracks: Vec<TrackKey>, picture: &Picture) {
        let by_thread = || tracks.chunk_by(|one, other| one.thread() == other.thread());
        let threads = Vec::from_iter(by_thread().filter_map(|tracks| tracks[0].thread()));
        let members = threads.iter().copied().map(TrackKey::Thread).collect();
        let is_alone =
            matches!(threads[..], [only] if picture.summary.threads.process_of(only) == only);
        if !is_alone && !self.add_heading(group, members, MOST_OPEN_THREADS) {
            return;
        }
        for (thread, tracks) in threads.into_iter().zip(by_thread()) {
            self.add_thread(thread, tracks, u16::from(!is_alone));
        }
    }

    fn add_thread(&mut self, thread: TaskId, tracks: &[TrackKey], indent: u16) {
        let key = RowKey::Track(TrackKey::Thread(thread));
        let beneath =
            Vec::from_iter(tracks.iter().filter(|key| !matches!(key, TrackKey::Thread(_))));
        let is_shown = |track: &&&TrackKey| match self.is_folded.get(&key) {
            Some(is_folded) => !is_folded,
            None => !matches!(track, TrackKey::Slices(_, Lane { depth: OPEN_DEPTHS.., .. })),
        };
        let shown = Vec::from_iter(beneath.iter().filter(is_shown));
        let is_folded = (!beneath.is_empty()).then_some(shown.len() < beneath.len());
        self.list.push(Row { is_folded, ..Row::plain(key, indent) });
        self.list
            .extend(shown.into_iter().map(|&&track| Row::plain(RowKey::Track(track), indent + 1)));
    }
}
