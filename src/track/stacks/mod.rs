//! The stacks in which threads have waited, as one prefix tree.
//!
//! A stack is a node, which holds its innermost frame and points to the stack of that frame's caller.
//! Stacks that begin alike therefore share their outer nodes, and each function's name is kept once.
//! Copies of the table share their memory until one of them is added to.

pub mod reason;
mod reason_table;

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use self::reason::Reason;
use crate::ftrace::stack;

/// Past either limit, a wait whose stack is new gets none.
const MAX_NODES: usize = 131_072;
const MAX_NAME_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId(u32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    caller: Option<StackId>,
    /// The place of the function's name.
    function: u32,
}

#[derive(Clone, Default)]
struct Table {
    /// Each node comes with the reason for a wait in that stack, which is worked out on first use.
    nodes: Vec<(Node, OnceLock<Reason>)>,
    ids: FxHashMap<Node, StackId>,
    names: Vec<Arc<str>>,
    functions: FxHashMap<Arc<str>, u32>,
    name_bytes: usize,
}

#[derive(Clone, Default)]
pub struct Stacks(Arc<Table>);

impl Stacks {
    pub fn node_count(&self) -> usize {
        self.0.nodes.len()
    }

    /// Takes a stack in the form that `ftrace::stack::line` gives. Returns `None` if the table is full.
    pub fn add_line(&mut self, line: &str) -> Option<StackId> {
        let frames = Vec::from_iter(stack::frames(line));
        frames.iter().rev().try_fold(None, |caller, name| self.add(caller, name).map(Some))?
    }

    fn add(&mut self, caller: Option<StackId>, name: &str) -> Option<StackId> {
        let known = self.0.functions.get(name).copied();
        if let Some(&id) = known.and_then(|function| self.0.ids.get(&Node { caller, function })) {
            return Some(id);
        }
        if self.node_count() == MAX_NODES || self.0.name_bytes > MAX_NAME_BYTES {
            return None;
        }
        let table = Arc::make_mut(&mut self.0);
        let function = known.unwrap_or_else(|| {
            let (name, function) = (Arc::<str>::from(name), table.names.len() as u32);
            table.name_bytes += name.len();
            table.functions.insert(name.clone(), function);
            table.names.push(name);
            function
        });
        let (node, id) = (Node { caller, function }, StackId(table.nodes.len() as u32));
        table.nodes.push((node, OnceLock::new()));
        table.ids.insert(node, id);
        Some(id)
    }

    fn node(&self, id: StackId) -> Node {
        self.0.nodes[id.0 as usize].0
    }

    /// Returns the stack itself, and then each one that is left as its innermost frame is removed.
    pub fn outwards(&self, id: StackId) -> impl Iterator<Item = StackId> {
        std::iter::successors(Some(id), |&id| self.node(id).caller)
    }

    /// Returns the names of the functions, the innermost first.
    pub fn frames(&self, id: StackId) -> impl Iterator<Item = &str> {
        self.outwards(id).map(|id| &*self.0.names[self.node(id).function as usize])
    }

    /// Returns the form that `add_line` takes.
    pub fn line(&self, id: StackId) -> String {
        Vec::from_iter(self.frames(id)).join(stack::SEPARATOR)
    }

    /// Returns false for the stack of a wait that is only known not to be for I/O.
    pub fn has_names(&self, id: StackId) -> bool {
        self.frames(id).any(|name| name != stack::UNNAMED)
    }

    /// Returns whether any stack has more than the one function that Android's kernel gives.
    pub fn has_callers(&self) -> bool {
        self.0.nodes.iter().any(|(node, _)| node.caller.is_some())
    }

    pub fn reason(&self, id: StackId) -> Reason {
        *self.0.nodes[id.0 as usize].1.get_or_init(|| Reason::of_frames(self.frames(id)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stacks_share_their_outer_frames_and_a_copy_is_not_added_to() {
        let mut stacks = Stacks::default();
        let read = stacks.add_line("pipe_read <- vfs_read <- ksys_read").unwrap();
        let copy = stacks.clone();
        let other = stacks.add_line("n_tty_read+0x10 <- vfs_read <- ksys_read").unwrap();
        assert_eq!([copy.node_count(), stacks.node_count()], [3, 4]);
        assert_eq!(stacks.line(other), "n_tty_read <- vfs_read <- ksys_read");
        assert_eq!(stacks.add_line(&copy.line(read)), Some(read));
        assert_eq!(stacks.reason(read).detail, "pipe");
    }

    #[test]
    fn a_full_table_gives_no_stack_rather_than_a_part_of_one() {
        let mut stacks = Stacks::default();
        let ids = Vec::from_iter((0..MAX_NODES).map(|n| stacks.add_line(&format!("f{n} <- main"))));
        assert_eq!(ids.iter().filter(|id| id.is_none()).count(), 1);
        assert_eq!(stacks.add_line("f0 <- main"), ids[0]);
    }
}
