//! The live nodes of a run, by path.

use std::collections::BTreeSet;
use std::ops::Bound;

use foldhash::HashMap;

use super::state::Node;
use crate::StepPath;

/// The live nodes. Lookups go by hash, since every event makes dozens; lists go by path, so that a replay is exact.
#[derive(Debug, Default)]
pub(crate) struct Nodes {
    by_path: HashMap<StepPath, Box<Node>>,
    order: BTreeSet<StepPath>,
}

impl Nodes {
    pub fn get(&self, path: &StepPath) -> Option<&Node> {
        self.by_path.get(path).map(Box::as_ref)
    }

    pub fn get_mut(&mut self, path: &StepPath) -> Option<&mut Node> {
        self.by_path.get_mut(path).map(Box::as_mut)
    }

    pub fn insert(&mut self, path: StepPath, node: Node) {
        self.order.insert(path.clone());
        self.by_path.insert(path, Box::new(node));
    }

    pub fn remove(&mut self, path: &StepPath) {
        self.order.remove(path);
        self.by_path.remove(path);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&StepPath, &Node)> {
        self.order.iter().map(|path| (path, &*self.by_path[path]))
    }

    /// `path` and the nodes around it, innermost first.
    pub fn lineage<'a>(&'a self, path: &StepPath) -> impl Iterator<Item = (&'a StepPath, &'a Node)> + use<'a> {
        let found = |path: &StepPath| self.by_path.get_key_value(path).map(|(path, node)| (path, &**node));
        std::iter::successors(found(path), move |(_, node)| found(node.parent.as_ref()?))
    }

    /// The nodes inside `path`, at any depth.
    pub fn inside(&self, path: &StepPath) -> Vec<StepPath> {
        if path.is_root() {
            return self.order.iter().filter(|key| !key.is_root()).cloned().collect();
        }
        // Two ranges, because ids that merely begin with this one sort between them.
        let mut found = Vec::new();
        for separator in ["/", "["] {
            let prefix = [path.as_str(), separator].concat();
            let keys = self.order.range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded));
            found.extend(keys.take_while(|key| key.as_str().starts_with(&prefix)).cloned());
        }
        found
    }
}
