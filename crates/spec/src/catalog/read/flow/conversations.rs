//! Which steps can share a conversation: agents that run one after the other, in the same item of any fan-out.

use std::collections::BTreeMap;

use super::super::graph::Graph;
use super::{Block, Flow};
use crate::yaml::Field;

impl<'a> Flow<'a> {
    pub fn runs_agent(&mut self, at: usize) {
        self.nodes[at].is_agent = true;
    }

    pub fn continues(&mut self, at: usize, other: &'a str, field: Field<'a>) {
        self.continued.push((at, other, field));
    }

    /// Checks each `continue` that names another step.
    pub(super) fn check_conversations(&self, graph: &Graph) {
        let mut earlier = BTreeMap::new();
        for &(at, name, field) in &self.continued {
            let refuse = |why: &str| field.error(format!("{} continues `{name}`, which {why}", self.label(at)));
            let Some(&(named, _)) = self.names.get(name) else {
                refuse("does not exist").suggest(name, self.names.keys().copied());
                continue;
            };
            let Some(target) = self.agent_at(named) else {
                refuse("is not an agent's step").hint("only an `agent_loop` has a conversation");
                continue;
            };
            if self.fan_out_around(target) != self.fan_out_around(at) {
                refuse("is not in the same fan-out's item")
                    .hint("one agent at a time goes on in a conversation; pass what it found through `default_input`");
            } else if !self.precedes(target, at, graph) {
                refuse("has not finished by then").hint("name a step that ends before this one starts");
            } else {
                earlier.insert(at, (target, field));
            }
        }
        let mut sharing: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (&at, (_, field)) in &earlier {
            let chain = std::iter::successors(Some(at), |at| earlier.get(at).map(|(target, _)| *target));
            // Behind a cycle of `depends_on`, which is reported already, the chain may have no end.
            let others = sharing.entry(chain.take(earlier.len() + 1).last().unwrap_or(at)).or_default();
            let overlaps = |other: &&usize| !self.precedes(**other, at, graph) && !self.precedes(at, **other, graph);
            if let Some(other) = others.iter().find(overlaps) {
                let (one, other) = (self.label(at), self.label(*other));
                field
                    .error(format!("{one} and {other} could go on in the same conversation at the same time"))
                    .hint("run one after the other, or remove one `continue`");
            }
            others.push(at);
        }
    }

    /// The agent that a step stands for: itself, or the one inside its `until`, which is written in the same place.
    fn agent_at(&self, at: usize) -> Option<usize> {
        let place = |at: usize| self.nodes[at].id.map(|(_, field)| field.span());
        (at..self.nodes[at].end).take(2).find(|inner| self.nodes[*inner].is_agent && place(*inner) == place(at))
    }

    fn fan_out_around(&self, at: usize) -> Option<usize> {
        self.upward(self.nodes[at].parent).find(|block| matches!(self.nodes[*block].block, Some(Block::FanOut { .. })))
    }

    /// Whether `first` always ends before `second` starts.
    fn precedes(&self, first: usize, second: usize, graph: &Graph) -> bool {
        if !self.edges.is_empty() && self.top(first) != self.top(second) {
            return graph.reaches(&[(self.top(second), self.top(first))]) == [true];
        }
        first < second && !self.are_branches(first, second)
    }
}
