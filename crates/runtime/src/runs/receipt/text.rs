//! A receipt as plain text, the same in a terminal and in a pull request.

use std::fmt;

use rondo_git::some_of;
use rondo_machine::{CheckPlace, DeliveryWay};
use rondo_spec::text::{in_one_line, shortened};

use super::{AgentUse, Approval, Checked, CiPassed, Delivered, Grounds, Origin, Receipt, Reviewed};
use crate::runs::words;

/// How many checks, reviews or approvals one part lists. They are the latest.
const MOST_LISTED: usize = 8;
/// How many characters of a command, a comment or a review's findings it quotes.
const QUOTED_CHARS: usize = 300;

impl fmt::Display for Receipt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = vec![format!("Receipt of run {} ({})", self.run_id, one_line(&self.job))];
        if !self.is_complete {
            parts.push("An earlier release began this run, and recorded no checks, reviews or deliveries.".into());
        } else if self.deliveries.is_empty() {
            parts.push("It has delivered nothing.".into());
        }
        parts.extend(self.deliveries.iter().map(|delivered| self.delivery(delivered)));
        let mut others = self.lines(&self.other_trees, true);
        others.extend(self.ci_lines(|about| self.deliveries.iter().all(|delivered| delivered.tree != about), true));
        if !others.is_empty() {
            let title =
                if self.deliveries.is_empty() { "On the way" } else { "About versions that were not delivered" };
            parts.push(section(title, others));
        }
        if !self.repairs.is_empty() {
            let steps = Vec::from_iter(self.repairs.iter().map(ToString::to_string));
            parts.push(format!("An agent made repairs in {}.", some_of(&steps)));
        }
        if !self.agents.is_empty() {
            parts.push(section("Agents", self.agents.iter().map(agent).collect()));
        }
        let usage = words::usage(self.usage);
        parts.push(format!("In all: {}", if usage.is_empty() { "nothing spent" } else { &usage }));
        formatter.write_str(&parts.join("\n\n"))
    }
}

impl Receipt {
    fn delivery(&self, delivered: &Delivered) -> String {
        let Delivered { way, commit, tree, grounds, changed_by_hooks, .. } = delivered;
        let branch = delivered.branch.as_deref().unwrap_or("no branch");
        let verb = match way {
            DeliveryWay::Committed => "Committed to",
            DeliveryWay::Pushed => "Pushed to",
            DeliveryWay::PullRequest => "Pull request for",
            DeliveryWay::Merged => "Merged into",
        };
        let mut lines = self.lines(grounds, false);
        lines.extend(self.ci_lines(|about| about == tree, false));
        let hooks = match changed_by_hooks.as_slice() {
            [] => "changed nothing".into(),
            files => format!("changed {}", one_line(&some_of(files))),
        };
        lines.push(labelled("hooks", &hooks));
        if !delivered.left_out.is_empty() {
            let files = Vec::from_iter(delivered.left_out.iter().map(|file| file.path.clone()));
            lines.push(labelled("left out", &one_line(&some_of(&files))));
        }
        if let Some(own) = &delivered.own_commit {
            lines.push(labelled("batch", &format!("other changes landed with it; its own ends at commit {own:.12}")));
        }
        section(&format!("{verb} {branch}: commit {commit:.12}, tree {tree:.12}"), lines)
    }

    /// A line for each piece of evidence. Those about `other_trees` name theirs; for a delivered one, a kind of
    /// evidence that is lacking is named too.
    fn lines(&self, grounds: &Grounds, other_trees: bool) -> Vec<String> {
        let kinds: [(_, Vec<_>); 3] = [
            ("check", grounds.checks.iter().map(|it| (&it.origin, check(it))).collect()),
            ("review", grounds.reviews.iter().map(|it| (&it.origin, review(it))).collect()),
            ("approval", grounds.approvals.iter().map(|it| (&it.origin, approval(it))).collect()),
        ];
        let mut lines = Vec::new();
        for (label, all) in kinds {
            let left_out = all.len().saturating_sub(MOST_LISTED);
            if all.is_empty() && !other_trees {
                lines.push(labelled(label, "none of this tree"));
            } else if left_out > 0 {
                lines.push(labelled(label, &format!("{left_out} earlier, which `--json` lists")));
            }
            for (origin, said) in &all[left_out..] {
                lines.push(labelled(label, &format!("{said} [{}]", self.origin(origin, other_trees))));
            }
        }
        lines
    }

    /// A line for what has passed at the forge, for each tree that is `wanted`.
    fn ci_lines(&self, wanted: impl Fn(&str) -> bool, with_tree: bool) -> Vec<String> {
        let line = |CiPassed { origin, checks }: &CiPassed| {
            labelled("CI", &format!("passed: {} [{}]", one_line(&some_of(checks)), self.origin(origin, with_tree)))
        };
        self.ci.iter().filter(|it| it.origin.tree.as_deref().is_some_and(&wanted)).map(line).collect()
    }

    fn origin(&self, Origin { run_id, step, tree }: &Origin, with_tree: bool) -> String {
        let mut parts = vec![step.to_string()];
        if *run_id != self.run_id {
            parts.push(format!("run {run_id}"));
        }
        if with_tree {
            parts.push(tree.as_ref().map_or_else(|| "files not recorded".into(), |tree| format!("tree {tree:.12}")));
        }
        parts.join(", ")
    }
}

fn check(Checked { command, passed, flaky, place, .. }: &Checked) -> String {
    let place = match place {
        CheckPlace::WorkingFolder => "in the working folder",
        CheckPlace::CleanFolder => "in a clean folder",
        CheckPlace::Base => "on the untouched base",
    };
    let verdict = match (passed, flaky) {
        (true, false) => "passed",
        (true, true) => "failed, and then passed",
        (false, _) => "failed",
    };
    format!("{verdict} {place}: {}", one_line(command))
}

fn review(Reviewed { approved, findings, crew, model, .. }: &Reviewed) -> String {
    let names: Vec<_> = [crew, model].into_iter().flatten().map(String::as_str).collect();
    let by = if names.is_empty() { "an agent".into() } else { one_line(&names.join(" ")) };
    let verdict = format!("{} by {by}", if *approved { "approved" } else { "rejected" });
    match findings.len() {
        0 => verdict,
        count => format!("{verdict}, with {}: {}", words::count(count, "finding"), one_line(&findings.join("; "))),
    }
}

fn approval(Approval { approved, by, comment, .. }: &Approval) -> String {
    let verdict = format!("{} by {}", if *approved { "approved" } else { "rejected" }, one_line(by));
    if comment.trim().is_empty() { verdict } else { format!("{verdict}: {}", one_line(comment)) }
}

fn agent(AgentUse { crew, provider, model, confinement, launches, usage }: &AgentUse) -> String {
    let name = match (crew, provider) {
        (Some(crew), Some(provider)) if crew != provider => format!("{crew} ({provider})"),
        (Some(name), _) | (None, Some(name)) => name.clone(),
        (None, None) => "an agent".into(),
    };
    let confinement = match confinement.as_deref() {
        Some("none") => "not confined".into(),
        Some("provider") => "held only by its provider's own limits".into(),
        Some(sandbox) => format!("confined by {sandbox}"),
        None if crew.is_none() => "asked over its API".into(),
        None => "confinement unknown".into(),
    };
    let model = model.as_ref().map_or_else(|| "its default model".into(), |model| format!("model {model}"));
    let launches = if *launches == 1 { "1 launch".into() } else { format!("{launches} launches") };
    let facts: Vec<String> = vec![model, confinement, launches, words::usage(*usage)];
    let facts: Vec<_> = facts.into_iter().filter(|fact| !fact.is_empty()).collect();
    one_line(&format!("{name}: {}", facts.join(", ")))
}

fn section(title: &str, lines: Vec<String>) -> String {
    format!("{title}\n  {}", lines.join("\n  "))
}

fn labelled(label: &str, text: &str) -> String {
    format!("{label:<9} {text}")
}

/// Somebody's text on one line of a bounded length, so that it cannot pass for a line of the receipt.
fn one_line(text: &str) -> String {
    shortened(&in_one_line(text), QUOTED_CHARS)
}
