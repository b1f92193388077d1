//! A job as a Mermaid flowchart.

use std::collections::HashMap;
use std::sync::Arc;

use rondo_spec::activity::Kind;
use rondo_spec::catalog::Catalog;
use rondo_spec::job::{Body, Edge, Job, JoinMode, Step, Target};

struct Chart<'a> {
    catalog: &'a Catalog,
    /// A step's id may be any text, or one of Mermaid's keywords, so nodes are numbered.
    nodes: HashMap<&'a str, String>,
    lines: Vec<String>,
}

pub fn draw(catalog: &Catalog, job: &Job) -> String {
    let nodes = job.all_steps().enumerate().map(|(at, step)| (step.id.as_str(), format!("s{at}"))).collect();
    let mut chart = Chart { catalog, nodes, lines: vec!["flowchart TD".into()] };
    job.steps.iter().for_each(|step| chart.step(step, 1));
    if job.is_graph() {
        for (step, dependency) in job.steps.iter().flat_map(|step| step.depends_on.iter().map(move |on| (step, on))) {
            let arrow = if dependency.condition == Edge::Failure { "-. failure .->" } else { "-->" };
            chart.edge(&dependency.step, arrow, &step.id, 1);
        }
    } else {
        chart.sequence(&job.steps, 1);
    }
    chart.lines.join("\n")
}

impl Chart<'_> {
    fn step(&mut self, step: &Step, depth: usize) {
        let node = self.nodes[step.id.as_str()].clone();
        let when = step.when.as_ref().map(|when| format!("when {}", when.source()));
        let label = |about: String, between| {
            let parts: Vec<_> = [step.id.clone(), about].into_iter().chain(when).map(|part| escaped(&part)).collect();
            format!("\"{}\"", parts.join(between))
        };
        let about = match &step.body {
            Body::Call(call) => {
                let (about, (open, close)) = self.call(&call.target);
                return self.line(depth, format!("{node}{open}{}{close}", label(about, "<br/>")));
            }
            Body::Parallel(parallel) => format!("parallel, join {}", join(parallel.join.mode)),
            Body::FanOut(each) => format!("for each item, {} at once, join {}", each.max_workers, join(each.join.mode)),
            Body::Loop(repeat) => format!("loop, at most {} passes", repeat.max_iterations),
            Body::Sequence(_) => "in order".into(),
        };
        self.line(depth, format!("subgraph {node} [{}]", label(about, ": ")));
        step.children().iter().for_each(|child| self.step(child, depth + 1));
        if let Body::Sequence(sequence) = &step.body {
            self.sequence(&sequence.steps, depth + 1);
        }
        if let Body::Loop(repeat) = &step.body
            && let Some((first, last)) = repeat.steps.first().zip(repeat.steps.last())
        {
            self.sequence(&repeat.steps, depth + 1);
            let again = repeat.break_when.as_ref().map_or("again".into(), |until| format!("until {}", until.source()));
            self.edge(&last.id, &format!("-.->|\"{}\"|", escaped(&again)), &first.id, depth + 1);
        }
        self.line(depth, "end".into());
    }

    /// What a step calls, and the brackets that give its node a shape.
    fn call(&self, target: &Target) -> (String, (&'static str, &'static str)) {
        let (name, activity) = match target {
            Target::Catalog(name) => (Some(name.as_str()), self.catalog.activity(name).ok()),
            Target::Inline(activity) => (None, Some(activity)),
        };
        let (kind, shape) = match activity.map(|activity| &activity.kind) {
            Some(Kind::Action(action)) => (action.action.as_str(), ("[", "]")),
            Some(kind @ (Kind::Approval | Kind::Quiz(_))) => (kind.type_name(), ("{{", "}}")),
            Some(kind) => (kind.type_name(), ("([", "])")),
            None => ("", ("[", "]")),
        };
        (name.unwrap_or(kind).to_owned(), shape)
    }

    fn sequence(&mut self, steps: &[Arc<Step>], depth: usize) {
        steps.windows(2).for_each(|pair| self.edge(&pair[0].id, "-->", &pair[1].id, depth));
    }

    fn edge(&mut self, from: &str, arrow: &str, to: &str, depth: usize) {
        self.line(depth, format!("{} {arrow} {}", self.nodes[from], self.nodes[to]));
    }

    fn line(&mut self, depth: usize, text: String) {
        self.lines.push("  ".repeat(depth) + &text);
    }
}

fn join(mode: JoinMode) -> String {
    match mode {
        JoinMode::All => "all".into(),
        JoinMode::Any => "any".into(),
        JoinMode::Quorum(n) => format!("quorum of {n}"),
    }
}

/// Mermaid reads `#35;` as the character with that number.
fn escaped(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || " _-.,=!".contains(c);
    text.chars().map(|c| if is_plain(c) { c.into() } else { format!("#{};", u32::from(c)) }).collect()
}
