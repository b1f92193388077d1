//! The steps that a live display shows. It forgets most finished ones, so its size does not grow with the run.

use rondo_machine::{StepKind, StepPath, StepStatus};

use super::Row;

/// How many finished steps stay inside a block.
const MOST_FINISHED: usize = 10;
/// How many items of a fan-out are listed while they run.
const MOST_RUNNING: usize = 8;

#[derive(Default)]
pub struct Tree {
    top: Vec<Node>,
}

struct Node {
    row: Row,
    children: Vec<Node>,
}

pub enum Line<'a> {
    Step(&'a Row),
    /// Stands for running items that are not listed.
    More {
        depth: usize,
        count: usize,
    },
}

impl Tree {
    pub fn update(&mut self, row: Row) {
        if row.path.depth() == 0 {
            place(&mut self.top, row);
        } else if let Some(Node { row: block, children }) = parent_of(&mut self.top, &row.path) {
            let is_dull = block.kind == StepKind::FanOut && row.status.has_ended() && row.status != StepStatus::Failed;
            if is_dull {
                return children.retain(|child| child.row.path != row.path);
            }
            place(children, row);
            let is_finished = |child: &Node| child.row.status.has_ended();
            if children.iter().filter(|child| is_finished(child)).count() > MOST_FINISHED {
                children.extract_if(.., |child| is_finished(child)).next();
            }
        }
    }

    /// Takes out the top-level steps that have ended.
    pub fn take_finished(&mut self) -> Self {
        Self { top: self.top.extract_if(.., |node| node.row.status.has_ended()).collect() }
    }

    pub fn lines(&self) -> Vec<Line<'_>> {
        let mut lines = Vec::new();
        self.top.iter().for_each(|node| node.list(&mut lines));
        lines
    }
}

impl Node {
    fn list<'a>(&'a self, lines: &mut Vec<Line<'a>>) {
        lines.push(Line::Step(&self.row));
        let most = if self.row.kind == StepKind::FanOut { MOST_RUNNING } else { usize::MAX };
        let mut running = 0;
        for child in &self.children {
            running += usize::from(!child.row.status.has_ended());
            if child.row.status.has_ended() || running <= most {
                child.list(lines);
            }
        }
        if running > most {
            lines.push(Line::More { depth: self.row.path.depth() + 1, count: running - most });
        }
    }
}

fn place(siblings: &mut Vec<Node>, row: Row) {
    if row.is_quiet() {
        return siblings.retain(|node| node.row.path != row.path);
    }
    match siblings.iter_mut().rfind(|node| node.row.path == row.path) {
        Some(node) => node.row = row,
        None => siblings.push(Node { row, children: Vec::new() }),
    }
}

fn parent_of<'a>(nodes: &'a mut [Node], path: &StepPath) -> Option<&'a mut Node> {
    let node = nodes.iter_mut().rfind(|node| path.is_within(&node.row.path))?;
    if node.row.path.depth() + 1 == path.depth() { Some(node) } else { parent_of(&mut node.children, path) }
}

#[cfg(test)]
mod tests {
    use rondo_machine::StepRecord;
    use serde_json::json;

    use super::*;

    fn row(path: &str, kind: &str, status: &str) -> Row {
        let record = json!({"serial": 0, "path": path, "kind": kind, "status": status, "attempts": 1, "started_at": 0});
        Row::from(&serde_json::from_value::<StepRecord>(record).unwrap())
    }

    fn listed(tree: &Tree) -> Vec<String> {
        let text = |line| match line {
            Line::Step(row) => row.path.to_string(),
            Line::More { count, .. } => format!("+{count}"),
        };
        tree.lines().into_iter().map(text).collect()
    }

    #[test]
    fn a_huge_fan_out_keeps_only_its_last_failures_and_some_running_items() {
        let mut tree = Tree::default();
        tree.update(row("each", "fan_out", "in_progress"));
        for item in 0..5000 {
            let path = format!("each[{item}]/work");
            tree.update(row(&path, "action", "in_progress"));
            match item {
                4980.. => {}
                _ => tree.update(row(&path, "action", if item % 100 == 0 { "failed" } else { "completed" })),
            }
        }
        let lines = listed(&tree);
        assert_eq!(lines.len(), 1 + MOST_FINISHED + MOST_RUNNING + 1);
        assert_eq!([&lines[1], &lines[11], &lines[19]], ["each[4000]/work", "each[4980]/work", "+12"]);
    }

    #[test]
    fn a_finished_step_leaves_with_the_steps_inside_it() {
        let mut tree = Tree::default();
        tree.update(row("both", "parallel", "completed"));
        tree.update(row("both/left", "action", "completed"));
        tree.update(row("both2", "action", "in_progress"));
        assert_eq!(listed(&tree.take_finished()), ["both", "both/left"]);
        assert_eq!(listed(&tree), ["both2"]);
    }
}
