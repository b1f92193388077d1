//! Writes a job for a seed, and edits of it.

use super::*;

struct Author {
    rng: Rng,
    steps: u32,
}

impl Author {
    fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.rng.usize(..choices.len())].into()
    }

    fn sometimes(&mut self, one_in: u32, text: &str) -> String {
        if self.rng.u32(..one_in) == 0 { format!("{text},") } else { String::new() }
    }

    fn job(&mut self) -> String {
        let is_graph = self.rng.u32(..3) == 0;
        let (mut steps, mut ids) = (Vec::new(), Vec::<String>::new());
        for _ in 0..self.rng.u32(2..5) {
            let mut edges = Vec::new();
            for id in ids.iter().filter(|_| is_graph) {
                let edge = format!("{{step: {id}, condition: {}}}", self.pick(&["success", "success", "failure"]));
                edges.extend(self.rng.bool().then_some(edge));
            }
            let reads = ids.last().filter(|_| !is_graph).cloned();
            ids.push(format!("s{}", self.steps));
            let more = if edges.is_empty() { String::new() } else { format!("depends_on: [{}],", edges.join(",")) };
            steps.push(self.step(3, reads.as_deref(), &more));
        }
        if is_graph {
            self.rng.shuffle(&mut steps);
        }
        let extras = [
            "recovery_activity: mend",
            "failure_activity: alarm",
            "isolation: worktree",
            "budget: {max_tokens: 150}",
            "output: '{{ steps.s0.output | default(0) }}'",
        ];
        format!("{} steps: [{}]", extras.map(|extra| self.sometimes(4, extra)).concat(), steps.join(",\n"))
    }

    /// `reads` is a step whose result this one can see.
    fn step(&mut self, depth: u32, reads: Option<&str>, more: &str) -> String {
        let id = format!("s{}", self.steps);
        self.steps += 1;
        let when = reads.map_or("when: false".into(), |id| format!("when: '{{{{ steps.{id}.status }}}} == completed'"));
        let modifiers = [
            (7, when.as_str()),
            (4, "retry: {max_attempts: 2}"),
            (6, "timeout_seconds: 7"),
            (8, "recovery_activity: mend"),
            (5, "continue_on_error: true"),
        ];
        let modifiers = modifiers.map(|(one_in, text)| self.sometimes(one_in, text)).concat();
        let isolation = self.pick(&["", "merge: false,", "merge: repair,"]) + "isolation: worktree";
        let modifiers = modifiers + &self.sometimes(5, &isolation);
        let mode = self.pick(&["all", "all", "any", "quorum, n: 2"]);
        let join = format!("join: {{{} mode: {mode}}}", self.sometimes(3, "cancel_rest: true"));
        let body = match self.rng.u32(..if depth == 0 || self.steps > 4 { 3 } else { 6 }) {
            0 => format!("do: {}", self.pick(&["gate", "quiz", "refine", "table"])),
            1 | 2 => {
                let read =
                    reads.map(|id| format!(", default_input: {{v: '{{{{ steps.{id}.output | default(0) }}}}'}}"));
                format!("do: work{}", read.unwrap_or_default())
            }
            3 => {
                let branches = [(); 2].map(|()| self.step(depth - 1, reads, ""));
                format!("parallel: {{{join}, branches: [{}]}}", branches.join(","))
            }
            4 => {
                let (workers, worker) = (self.rng.u32(1..3), self.step(depth - 1, reads, ""));
                format!("fan_in: {{{join}}}, fan_out: {{items: [x, y], max_workers: {workers}, worker: {worker}}}")
            }
            _ => {
                let first = format!("s{}", self.steps);
                let steps = [self.step(depth - 1, reads, ""), self.step(0, Some(&first), "")].join(",");
                let until =
                    format!("break_when: '{{{{ steps.{first}.output | default(0) | string | length is odd }}}}'");
                let extras = self.sometimes(2, &until) + &self.sometimes(3, "items: [x, y]");
                let policy = self.pick(&["continue", "fail"]);
                format!("loop: {{max_iterations: 2, on_exhausted: {policy}, {extras} steps: [{steps}]}}")
            }
        };
        format!("{{id: {id}, {more} {modifiers} {body}}}")
    }
}

pub(super) fn spec_of(seed: u64) -> String {
    Author { rng: Rng::with_seed(seed), steps: 0 }.job()
}

/// Jobs to reload in place of that of `seed`: small edits of it, and other jobs with the same ids.
pub(super) fn edits_of(seed: u64) -> Vec<Arc<FrozenJob>> {
    let spec = spec_of(seed);
    let mut specs = vec![spec_of(seed + 1), spec_of(seed + 2), spec.replace("s1", "renamed")];
    for (old, new) in [
        ("[x, y]", "[y, z]"),
        ("do: work", "do: mend"),
        ("do: work", "do: gate"),
        ("do: quiz", "do: quiz, default_input: {v: 1}"),
        ("do: refine", "do: table"),
        ("recovery_activity: mend,", ""),
        ("failure_activity: alarm,", ""),
        ("isolation: worktree,", ""),
        ("merge: false,", ""),
        ("max_iterations: 2", "max_iterations: 3"),
        ("condition: failure", "condition: success"),
    ] {
        if let Some((before, after)) = spec.rsplit_once(old) {
            specs.push(format!("{before}{new}{after}"));
        }
    }
    // Without `isolation`, a step can have no `merge`.
    specs.retain(|spec| {
        spec.matches("merge: ").count()
            == spec.matches("false,isolation").count() + spec.matches("repair,isolation").count()
    });
    specs.iter().map(|spec| job(spec)).collect()
}
