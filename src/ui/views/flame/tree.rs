//! A profile as a tree of calls, in which each node has the time of all the stacks that pass through it.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::event::UserFrame;
use crate::report::names_of;
use crate::why::{Cause, Profile, ProfileRow, ThreadName};

#[derive(Clone, Copy, Default)]
pub struct Shape {
    /// The top row has the program's own innermost functions, and their callers lie beneath them.
    pub is_inverted: bool,
    pub shows_idle: bool,
}

/// A node's names from the root, by which it is found again in the next tree.
pub type Path = Vec<Arc<str>>;

#[derive(Default)]
pub struct Node {
    pub name: Arc<str>,
    pub parent: usize,
    /// The root has 0, and is not drawn.
    pub depth: usize,
    /// In the order of their names, so that they keep their places as their times change.
    pub children: Vec<usize>,
    pub ns: u64,
    /// How much time lies to the left of it.
    pub offset_ns: u64,
    /// Whether it is a function of the program's own.
    is_own: bool,
    causes: Vec<(Cause, u64)>,
    /// The rows that pass through it, each as its thread's place and its own.
    rows: Vec<(u32, u32)>,
}

impl Node {
    /// Returns its largest cause, and that cause's share of its time.
    pub fn main_cause(&self) -> Option<(Cause, f64)> {
        let &(cause, ns) = self.causes.iter().max_by_key(|&&(cause, ns)| (ns, cause))?;
        Some((cause, ns as f64 / self.ns.max(1) as f64))
    }
}

pub struct Tree {
    /// The root comes first, and each node after its parent.
    pub nodes: Vec<Node>,
    /// The time that is left out as idle.
    pub hidden_ns: u64,
}

impl Tree {
    pub fn new(profile: &Profile, shape: Shape) -> Self {
        let mut tree = Self { nodes: vec![Node::default()], hidden_ns: 0 };
        let mut places = FxHashMap::<(usize, Arc<str>), usize>::default();
        let is_one_process =
            profile.threads.windows(2).all(|it| it[0].thread.pid == it[1].thread.pid);
        for (thread_place, thread) in (0..).zip(&profile.threads) {
            let [process, _] = names_of(&thread.thread).map(Arc::<str>::from);
            let process = Some((process, false)).filter(|_| !is_one_process);
            for (row_place, row) in (0..).zip(&thread.rows) {
                if matches!(row.cause, Cause::Idle | Cause::Sleep)
                    && !shape.shows_idle
                    && !profile.is_all_awaited
                {
                    tree.hidden_ns = tree.hidden_ns.saturating_add(row.ns);
                    continue;
                }
                let mut at = 0;
                tree.add_time(at, row, (thread_place, row_place));
                for (name, is_own) in process.clone().into_iter().chain(names_along(row, shape)) {
                    at = *places
                        .entry((at, name.clone()))
                        .or_insert_with(|| tree.add_node(at, name, is_own));
                    tree.add_time(at, row, (thread_place, row_place));
                }
            }
        }
        tree.lay_out();
        tree
    }

    fn add_node(&mut self, parent: usize, name: Arc<str>, is_own: bool) -> usize {
        let (place, depth) = (self.nodes.len(), self.nodes[parent].depth + 1);
        self.nodes[parent].children.push(place);
        self.nodes.push(Node { name, parent, depth, is_own, ..Node::default() });
        place
    }

    fn add_time(&mut self, at: usize, row: &ProfileRow, place: (u32, u32)) {
        let node = &mut self.nodes[at];
        node.ns = node.ns.saturating_add(row.ns);
        node.rows.push(place);
        match node.causes.iter_mut().find(|(cause, _)| *cause == row.cause) {
            Some((_, ns)) => *ns = ns.saturating_add(row.ns),
            None => node.causes.push((row.cause, row.ns)),
        }
    }

    fn lay_out(&mut self) {
        for at in 0..self.nodes.len() {
            let mut children = std::mem::take(&mut self.nodes[at].children);
            children.sort_by_key(|&child| &self.nodes[child].name);
            let mut offset_ns = self.nodes[at].offset_ns;
            for &child in &children {
                self.nodes[child].offset_ns = offset_ns;
                offset_ns = offset_ns.saturating_add(self.nodes[child].ns);
            }
            self.nodes[at].children = children;
        }
    }

    /// Returns the node at the end of a path, or the last on it that there is.
    pub fn find(&self, path: &[Arc<str>]) -> usize {
        let child = |at: usize, name: &Arc<str>| {
            self.nodes[at].children.iter().find(|&&it| self.nodes[it].name == *name)
        };
        let (Ok(at) | Err(at)) =
            path.iter().try_fold(0, |at, name: &Arc<str>| child(at, name).copied().ok_or(at));
        at
    }

    /// Returns a node and those above it, without the root.
    pub fn upwards(&self, at: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(at), |&at| Some(self.nodes[at].parent)).take_while(|&at| at > 0)
    }

    pub fn path(&self, at: usize) -> Path {
        let mut path = Vec::from_iter(self.upwards(at).map(|at| self.nodes[at].name.clone()));
        path.reverse();
        path
    }

    pub fn widest_child(&self, at: usize) -> Option<usize> {
        self.nodes[at].children.iter().copied().min_by_key(|&child| Reverse(self.nodes[child].ns))
    }

    /// Returns the program's own function at the end of the widest calls, or in an inverted tree at their start.
    pub fn most_telling(&self, shape: Shape) -> usize {
        let widest = || std::iter::successors(self.widest_child(0), |&at| self.widest_child(at));
        let mut own = widest().filter(|&at| self.nodes[at].is_own);
        let found = if shape.is_inverted { own.next() } else { own.last() };
        found.or(widest().next()).unwrap_or(0)
    }

    /// Returns the rows that pass through a node, each with its thread.
    pub fn rows<'a>(
        &self,
        at: usize,
        profile: &'a Profile,
    ) -> impl Iterator<Item = (&'a ThreadName, &'a ProfileRow)> {
        self.nodes[at].rows.iter().map(|&(thread, row)| {
            let thread = &profile.threads[thread as usize];
            (&thread.thread, &thread.rows[row as usize])
        })
    }

    /// Returns the thread that has most of a node's time, among those that `thread_of` gives for its rows.
    pub fn main_thread<'a>(
        &self,
        at: usize,
        profile: &'a Profile,
        thread_of: impl Fn(&'a ThreadName, &'a ProfileRow) -> Option<&'a ThreadName>,
    ) -> Option<&'a ThreadName> {
        let mut sums = FxHashMap::<&ThreadName, u64>::default();
        for (thread, row) in self.rows(at, profile) {
            if let Some(name) = thread_of(thread, row) {
                let sum = sums.entry(name).or_default();
                *sum = sum.saturating_add(row.ns);
            }
        }
        Some(sums.into_iter().max_by_key(|&(name, ns)| (ns, name.id))?.0)
    }
}

/// Returns a row's names from the top of the picture down, each with whether it is the program's own. The last is the cause.
fn names_along(row: &ProfileRow, shape: Shape) -> Vec<(Arc<str>, bool)> {
    let name = |frame: &UserFrame| (frame.function.clone(), frame.is_own());
    let mut names = match &row.stack {
        Some(stack) if shape.is_inverted => stack.own_part().iter().map(name).collect(),
        Some(stack) => stack.0.iter().rev().map(name).collect(),
        None => vec![(Profile::NO_STACK.into(), false)],
    };
    names.push((format!("[{}]", row.cause.name()).into(), false));
    names
}
