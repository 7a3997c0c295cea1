//! One flame graph: its profile, its tree, and where the user is in that.

use std::cmp::Reverse;

use super::draw::Bar;
use super::tree::{Path, Shape, Tree};
use crate::columns::units::{duration, percent};
use crate::report::{cause_phrase, names_of};
use crate::ui::route::Subject;
use crate::ui::views::inquiry::Inquiry;
use crate::why::{Profile, ThreadName};

pub struct Page {
    pub inquiry: Inquiry<Profile>,
    /// The culprits that led here. The page shows what the last did while it kept the one before waiting.
    pub culprits: Vec<ThreadName>,
    /// Whether it was opened from another view.
    pub is_entry: bool,
    pub profile: Profile,
    /// Why there is no profile.
    pub failure: Option<String>,
    pub tree: Tree,
    /// `None` until the user has moved the cursor.
    cursor: Option<Path>,
    /// Each was zoomed to from the one before.
    pub zooms: Vec<Path>,
    /// As last drawn.
    pub bars: Vec<Bar>,
    pub first_depth: usize,
}

impl Page {
    pub fn new(inquiry: Inquiry<Profile>, culprits: Vec<ThreadName>, is_entry: bool) -> Self {
        let profile = Profile::default();
        Self {
            inquiry,
            culprits,
            is_entry,
            tree: Tree::new(&profile, Shape::default()),
            profile,
            failure: Some("Working it out.".into()),
            cursor: None,
            zooms: Vec::new(),
            bars: Vec::new(),
            first_depth: 1,
        }
    }

    pub fn rebuild(&mut self, shape: Shape) {
        self.tree = Tree::new(&self.profile, shape);
        self.bars.clear();
    }

    pub fn forget_place(&mut self) {
        (self.cursor, self.zooms) = (None, Vec::new());
    }

    pub fn cursor(&self, shape: Shape) -> usize {
        let found = self.cursor.as_ref().map(|path| self.tree.find(path)).filter(|&at| at > 0);
        found.unwrap_or_else(|| self.tree.most_telling(shape))
    }

    pub fn zoom(&self) -> usize {
        self.zooms.last().map_or(0, |path| self.tree.find(path))
    }

    pub fn choose(&mut self, at: usize) {
        self.cursor = Some(self.tree.path(at));
    }

    /// Moves so many rows up to callers, or down to the widest callees.
    pub fn move_by(&mut self, rows: isize, shape: Shape) {
        let (tree, zoomed) = (&self.tree, Vec::from_iter(self.tree.upwards(self.zoom())));
        let step = |&at: &usize| match rows < 0 {
            true => Some(tree.nodes[at].parent).filter(|&parent| parent > 0),
            false => zoomed
                .iter()
                .copied()
                .find(|&it| tree.nodes[it].parent == at)
                .or(tree.widest_child(at)),
        };
        let last = std::iter::successors(Some(self.cursor(shape)), step)
            .take(rows.unsigned_abs().saturating_add(1))
            .last();
        last.into_iter().for_each(|at| self.choose(at));
    }

    /// Moves to the next bar on one side, or to the nearest above that where the row has none.
    pub fn move_sideways(&mut self, is_right: bool, shape: Shape) {
        let node = &self.tree.nodes[self.cursor(shape)];
        let beside = self.bars.iter().filter(|bar| bar.depth <= node.depth).filter_map(|bar| {
            let other = &self.tree.nodes[bar.node];
            let (left, right) = if is_right { (node, other) } else { (other, node) };
            let distance = right.offset_ns.checked_sub(left.offset_ns.saturating_add(left.ns))?;
            Some((distance, Reverse(bar.depth), bar.node))
        });
        if let Some((.., at)) = beside.min() {
            self.choose(at);
        }
    }

    /// Returns the nodes whose names hold a text, the widest first. None of them lies beneath another.
    pub fn matches(&self, text: &str) -> Vec<usize> {
        let (text, mut found) = (text.to_lowercase(), Vec::new());
        let mut waiting =
            if text.is_empty() { Vec::new() } else { self.tree.nodes[0].children.clone() };
        while let Some(at) = waiting.pop() {
            match self.tree.nodes[at].name.to_lowercase().contains(&text) {
                true => found.push(at),
                false => waiting.extend(&self.tree.nodes[at].children),
            }
        }
        found.sort_by_key(|&at| (Reverse(self.tree.nodes[at].ns), at));
        found
    }

    /// Returns the thread that the chosen function waited for most.
    pub fn culprit(&self, shape: Shape) -> Option<&ThreadName> {
        let of = |node| self.tree.main_thread(node, &self.profile, |_, row| row.culprit.as_ref());
        // Until the user has chosen a function, the whole graph's main culprit will do.
        of(self.cursor(shape)).or_else(|| of(0).filter(|_| self.cursor.is_none()))
    }

    /// Returns the thread that was in the chosen function most.
    pub fn thread(&self, shape: Shape) -> Option<&ThreadName> {
        self.tree.main_thread(self.cursor(shape), &self.profile, |thread, _| Some(thread))
    }

    /// Returns the longest wait, or time slice, of the chosen function's largest stack.
    pub fn longest(&self, shape: Shape) -> Option<Subject> {
        let rows = self.tree.rows(self.cursor(shape), &self.profile);
        let (thread, row) =
            rows.filter(|(_, row)| !row.longest.is_empty()).max_by_key(|(_, row)| row.ns)?;
        Some(Subject::wait(thread.id, &row.longest))
    }

    /// Returns words such as `catalog, 3 threads`.
    pub fn whose(&self) -> String {
        let threads = Vec::from_iter(self.profile.threads.iter().map(|it| &it.thread));
        match threads[..] {
            [only] if !self.culprits.is_empty() => {
                format!("{} while it was waited for", names_of(only)[1])
            }
            [only] => format!("{} {}", names_of(only)[1], only.id.tid),
            [first, ..] if threads.iter().all(|it| it.pid == first.pid) => {
                format!("{}, {} threads", names_of(first)[0], threads.len())
            }
            _ => format!("{} threads", threads.len()),
        }
    }

    /// Returns a function's time, its share, and mostly what it did. The name is left for the caller to fit.
    pub fn describe(&self, at: usize) -> String {
        let node = &self.tree.nodes[at];
        let figures = format!("{}, {}", duration(node.ns), self.share(node.ns));
        let Some((cause, share)) = node.main_cause() else { return figures };
        let culprit = self.tree.main_thread(at, &self.profile, |_, row| {
            row.culprit.as_ref().filter(|_| row.cause == cause)
        });
        let words = cause_phrase(cause, culprit.map(|it| &*it.thread));
        if share > 0.995 {
            format!("{figures}, {words}")
        } else {
            format!("{figures}; {} of it {words}", percent(share))
        }
    }

    pub fn share(&self, ns: u64) -> String {
        percent(ns as f64 / self.tree.nodes[0].ns.max(1) as f64)
    }
}
