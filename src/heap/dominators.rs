//! The dominator tree, by Lengauer and Tarjan's algorithm with path compression: O(m log n).
//!
//! Semi-NCA is shorter, but quadratic when a long list ends in many objects also held from above.
//! Here objects go by their number in a depth-first search, where 0 is a root above all roots.

use std::hint::black_box;

use super::bits::Bits;
use super::groups::Groups;
use super::strong::StrongGraph;
use crate::event::heap::ObjectIndex;

/// No object has number 0, so it also marks "not seen" and the end of a list.
const TOP: u32 = 0;
const CHUNK: usize = 4096;
/// The predecessors of `WARMED_NODES` nodes are prefetched at once, each with up to `WARMED_STEPS`
/// of its ancestors.
const WARMED_NODES: u32 = 512;
const WARMED_STEPS: usize = 8;

/// The reachable objects by number, each after its dominator.
pub struct Tree {
    /// The object for each node number. Node 0, the root above all roots, gets the index one past
    /// the last object.
    pub objects: Vec<ObjectIndex>,
    /// Each node's immediate dominator, as a node number. The two numbers are usually close, which
    /// gives good cache locality.
    pub dominators: Vec<u32>,
}

/// Reports its progress in percent.
pub fn tree(graph: &StrongGraph, reached: impl Fn(usize)) -> Tree {
    let Search { objects, parents } = Search::run(graph);
    reached(30);
    let predecessors = predecessors(graph, &objects, &parents);
    reached(60);
    let dominators = immediate_dominators(parents, predecessors, |done| reached(60 + done * 2 / 5));
    Tree { objects, dominators }
}

struct Search {
    /// The object for each node number.
    objects: Vec<ObjectIndex>,
    parents: Vec<u32>,
}

impl Search {
    fn run(graph: &StrongGraph) -> Self {
        let dump = graph.dump;
        let count = dump.objects().len();
        let (mut objects, mut parents) =
            (Vec::with_capacity(count + 1), Vec::with_capacity(count + 1));
        let mut seen = Bits::new(dump.objects().end);
        objects.push(dump.objects().end);
        parents.push(TOP);
        // Each object on the way down, with the references it has yet to follow.
        let mut stack = Vec::new();
        let mut roots = graph.roots.iter();
        loop {
            let (parent, object) = match stack.last_mut() {
                None => match roots.next() {
                    Some(&root) => (TOP, root),
                    None => return Self { objects, parents },
                },
                Some((number, references)) => match Iterator::next(references) {
                    Some(reference) if graph.is_strong(reference) => {
                        (*number, dump.target(reference))
                    }
                    Some(_) => continue,
                    None => {
                        stack.pop();
                        continue;
                    }
                },
            };
            if seen.insert(object) {
                let number = objects.len() as u32;
                objects.push(object);
                parents.push(parent);
                stack.push((number, dump.references(object)));
            }
        }
    }
}

/// Returns each node's predecessors. The node's parent in the search is left out, because such
/// edges are the majority and `parents` already has them.
fn predecessors(graph: &StrongGraph, objects: &[ObjectIndex], parents: &[u32]) -> Groups {
    let mut numbers = vec![TOP; graph.dump.objects().len()];
    (0..).zip(objects).skip(1).for_each(|(number, &object)| numbers[object as usize] = number);
    let mut pairs: Vec<_> = graph.roots.iter().map(|&root| (numbers[root as usize], TOP)).collect();
    let mut chunk = Vec::with_capacity(2 * CHUNK);
    let mut owners = graph.dump.objects().zip(&numbers).filter(|it| *it.1 != TOP).peekable();
    while owners.peek().is_some() {
        for (owner, &from) in owners.by_ref() {
            chunk.extend(graph.references(owner).map(|it| (graph.dump.target(it), from)));
            if chunk.len() >= CHUNK {
                break;
            }
        }
        // No branch depends on these look-ups, so their cache misses can overlap.
        chunk.iter_mut().for_each(|pair| pair.0 = numbers[pair.0 as usize]);
        let mut kept = 0;
        for index in 0..chunk.len() {
            let (to, from) = chunk[index];
            chunk[kept] = (to, from);
            kept += usize::from(parents[to as usize] != from);
        }
        pairs.extend(chunk.drain(..).take(kept));
    }
    drop(numbers);
    pairs.shrink_to_fit();
    Groups::new(parents.len(), pairs.iter().copied())
}

fn immediate_dominators(
    parents: Vec<u32>,
    predecessors: Groups,
    reached: impl Fn(usize),
) -> Vec<u32> {
    let count = parents.len();
    let mut forest = Forest::new(parents);
    // Each node has a bucket: a linked list of the nodes whose semidominator it is. They wait there
    // until the loop reaches that node. While a node is in a bucket, its entry in `dominators`
    // links to the next node of the bucket.
    let mut first_waiting = vec![TOP; count];
    let mut dominators = vec![TOP; count];
    for node in (0..count as u32).rev() {
        if node % WARMED_NODES == 0 {
            forest.warm(predecessors.of_all(node.saturating_sub(WARMED_NODES)..node), node);
        }
        let mut waiting = first_waiting[node as usize];
        while waiting != TOP {
            let least = forest.least_above(waiting, node);
            // If a node on the path has a lesser semidominator, it has the same dominator as the
            // waiting node. That dominator is not known yet, so the last loop fills it in.
            let answer = if least.semidominator < node { least.node } else { node };
            waiting = std::mem::replace(&mut dominators[waiting as usize], answer);
        }
        // Only later iterations compress this node's path, so its ancestor is still its parent.
        let parent = forest.nodes[node as usize].ancestor;
        let offers = predecessors.get(node).iter().map(|&from| {
            if from <= node { from } else { forest.least_above(from, node).semidominator }
        });
        let semidominator = offers.fold(parent, u32::min);
        forest.nodes[node as usize].least = Least { semidominator, node };
        dominators[node as usize] = match semidominator == parent {
            // Nothing lies between the two, so there is nothing to wait for.
            true => parent,
            false => std::mem::replace(&mut first_waiting[semidominator as usize], node),
        };
        // This node's bucket has been emptied, so its slot is reused to store the semidominator.
        first_waiting[node as usize] = semidominator;
        if node % 65_536 == 0 {
            reached(((count as u64 - u64::from(node)) * 100 / count as u64) as usize);
        }
    }
    let semidominators = first_waiting;
    for node in 1..count {
        if dominators[node] != semidominators[node] {
            dominators[node] = dominators[dominators[node] as usize];
        }
    }
    dominators
}

/// The node with the least semidominator on some stretch of the search tree.
#[derive(Clone, Copy, Default)]
struct Least {
    semidominator: u32,
    node: u32,
}

#[derive(Clone, Copy)]
struct Shortcut {
    ancestor: u32,
    /// The least node on the path from this node up to `ancestor`, not including `ancestor`.
    least: Least,
}

/// The search tree, with path compression over the nodes that have been processed.
struct Forest {
    nodes: Vec<Shortcut>,
    climbed: Vec<u32>,
}

impl Forest {
    fn new(parents: Vec<u32>) -> Self {
        let shortcut = |ancestor| Shortcut { ancestor, least: Least::default() };
        Self { nodes: parents.into_iter().map(shortcut).collect(), climbed: Vec::new() }
    }

    /// Prefetches the first ancestors of each node in `starts`, and changes nothing. A single walk
    /// up the tree misses the cache at every step. When many walks advance together, their misses
    /// overlap.
    fn warm(&mut self, starts: &[u32], current: u32) {
        for chunk in starts.chunks(CHUNK) {
            self.climbed.extend(chunk);
            for _ in 0..WARMED_STEPS {
                self.climbed.retain(|&node| node > current);
                self.climbed
                    .iter_mut()
                    .for_each(|node| *node = self.nodes[*node as usize].ancestor);
            }
            black_box(&mut self.climbed).clear();
        }
    }

    /// Returns the node with the least semidominator among `node` and those of its ancestors that
    /// are numbered after `current`.
    fn least_above(&mut self, mut node: u32, current: u32) -> Least {
        while self.nodes[node as usize].ancestor > current {
            self.climbed.push(node);
            node = self.nodes[node as usize].ancestor;
        }
        let mut above = self.nodes[node as usize];
        while let Some(below) = self.climbed.pop() {
            let below = &mut self.nodes[below as usize];
            if below.least.semidominator <= above.least.semidominator {
                above.least = below.least;
            }
            *below = above;
        }
        above.least
    }
}
