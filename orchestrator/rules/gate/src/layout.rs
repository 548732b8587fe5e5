//! The patched tree must be one that every common file system can check out.

use std::collections::{HashMap, HashSet};

use super::change::{Base, Change};
use super::path::{directories, fold};
use super::rejection::{Reason, Rejection};

/// Refuses a new path that clashes with another path of the patched tree. Clashes that the base
/// already holds are not the patch's fault.
pub(super) fn check(base: &dyn Base, changes: &[Change]) -> Result<(), Rejection> {
    let added = changes.iter().filter(|change| change.old.is_none());
    if added.clone().next().is_none() {
        return Ok(());
    }
    let deleted = changes.iter().filter(|change| change.new.is_none());
    let deleted: HashSet<_> = deleted.map(|change| &change.path).collect();

    // Only the nodes that could clash are held, since the base may be very large.
    let new_nodes = added.clone().flat_map(|change| nodes(&change.path));
    let contested: HashSet<_> = new_nodes.map(|node| fold(node.path)).collect();
    let mut tree = Tree::default();
    for path in base.paths().iter().filter(|path| !deleted.contains(path)) {
        nodes(path)
            .take_while(|node| contested.contains(&fold(node.path)))
            .for_each(|node| tree.insert(node));
    }
    for change in added {
        for node in nodes(&change.path) {
            tree.admit(node)
                .map_err(|reason| Rejection::at(&change.path, reason))?;
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node<'a> {
    path: &'a [u8],
    is_directory: bool,
}

/// The directories that lead to a file, then the file.
fn nodes(path: &[u8]) -> impl Iterator<Item = Node<'_>> {
    directories(path)
        .filter_map(|directory| directory.strip_suffix(b"/"))
        .map(|directory| (directory, true))
        .chain([(path, false)])
        .map(|(path, is_directory)| Node { path, is_directory })
}

#[derive(Default)]
struct Tree<'a> {
    exact: HashSet<Node<'a>>,
    folded: HashMap<String, Node<'a>>,
}

impl<'a> Tree<'a> {
    fn insert(&mut self, node: Node<'a>) {
        if self.exact.insert(node) {
            self.folded.insert(fold(node.path), node);
        }
    }

    fn admit(&mut self, node: Node<'a>) -> Result<(), Reason> {
        if self.exact.contains(&node) {
            return Ok(());
        }
        match self.folded.get(&fold(node.path)) {
            Some(other) if other.path == node.path => Err(Reason::PathConflict(node.path.to_vec())),
            Some(other) => Err(Reason::CaseCollision(other.path.to_vec())),
            None => {
                self.insert(node);
                Ok(())
            }
        }
    }
}
