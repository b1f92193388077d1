//! Gathers the evidence in journals, and sorts it by the tree that it is about.

use std::collections::{BTreeSet, HashMap};

use rondo_machine::{
    CheckEvidence, CheckPlace, DecisionKind, DeliveryEvidence, DeliveryWay, Event, Evidence, Facts, HumanDecision,
    Millis, Outcome, StepPath, Usage,
};

use super::{AgentUse, Approval, Checked, CiPassed, Delivered, Grounds, Origin, Receipt, Reviewed};
use crate::runs::answers::decision_in;
use crate::{Result, Run, RunFilter, Runtime};

/// All that a run and the runs below it have recorded.
#[derive(Default)]
pub(super) struct Ledger {
    pub grounds: Grounds,
    ci: Vec<CiPassed>,
    /// Each with the files that hooks had changed in its working tree by then.
    deliveries: Vec<(DeliveryEvidence, Vec<String>)>,
    /// By the name of the working tree.
    hook_edits: HashMap<String, BTreeSet<String>>,
    repairs: Vec<StepPath>,
    agents: Vec<(AgentUse, Usage)>,
    usage: Usage,
}

/// What one event of a journal adds.
enum Item {
    Launch { facts: Option<Box<Facts>>, usage: Usage, evidence: Vec<Evidence> },
    Decision(HumanDecision),
}

impl Ledger {
    pub fn of(runtime: &Runtime, run: &Run) -> Result<Self> {
        let (mut items, mut runs) = (Vec::new(), vec![run.clone()]);
        while let Some(run) = runs.pop() {
            items.extend(read(runtime, &run)?);
            runs.extend(runtime.store.runs(&RunFilter { parent: Some(run.id), ..RunFilter::default() })?);
        }
        items.sort_by_key(|(at, ..)| *at);
        let mut ledger = Self::default();
        for (_, run_id, step, item) in items {
            match item {
                Item::Launch { facts, usage, evidence } => {
                    ledger.note_spending(facts.as_deref(), usage);
                    let is_agent = facts.as_ref().is_some_and(|facts| facts.crew.is_some());
                    if is_agent && step.has_step(StepPath::RECOVERY) && !ledger.repairs.contains(&step) {
                        ledger.repairs.push(step.clone());
                    }
                    evidence.into_iter().for_each(|found| ledger.note(&run_id, &step, facts.as_deref(), found));
                }
                Item::Decision(decided) => {
                    let remark = decided.remark().to_owned();
                    let HumanDecision { decision, comment, decided_by, tree, line_comments, .. } = decided;
                    let (origin, approved) = (Origin { run_id, step, tree }, decision == DecisionKind::Approved);
                    ledger.grounds.approvals.push(Approval {
                        origin,
                        approved,
                        by: decided_by,
                        comment,
                        remark,
                        line_comments,
                    });
                }
            }
        }
        Ok(ledger)
    }

    /// Takes in what a launch found. `facts` are about its agent, if it had one.
    pub fn note(&mut self, run_id: &str, step: &StepPath, facts: Option<&Facts>, evidence: Evidence) {
        let origin = |tree| Origin { run_id: run_id.into(), step: step.clone(), tree };
        match evidence {
            Evidence::Check(CheckEvidence { command, tree, place, failure, flaky }) => {
                self.note_check(Checked { origin: origin(tree), command, passed: failure.is_none(), flaky, place });
            }
            Evidence::Review(review) => self.grounds.reviews.push(Reviewed {
                origin: origin(review.tree),
                approved: review.approved,
                findings: review.findings,
                crew: facts.and_then(|facts| facts.crew.clone()),
                model: facts.and_then(|facts| facts.model.clone()),
            }),
            Evidence::HookEdits { worktree, files } => self.hook_edits.entry(worktree).or_default().extend(files),
            Evidence::Delivery(delivery) => self.note_delivery(delivery),
            // A step may look at one commit many times.
            Evidence::Forge { tree, passed, approved_by } => {
                let (origin, ci, approvals) = (origin(Some(tree)), &mut self.ci, &mut self.grounds.approvals);
                ci.retain(|old| old.origin.tree != origin.tree);
                ci.extend((!passed.is_empty()).then(|| CiPassed { origin: origin.clone(), checks: passed }));
                for by in approved_by.iter().map(|login| format!("github:{login}")) {
                    approvals.retain(|old| old.origin.tree != origin.tree || old.by != by);
                    approvals.push(Approval {
                        origin: origin.clone(),
                        approved: true,
                        by,
                        comment: String::new(),
                        remark: String::new(),
                        line_comments: Vec::new(),
                    });
                }
            }
            Evidence::IgnoredFiles(_) => {}
        }
    }

    /// Lists a check. One in the clean folder runs once for a commit, however many steps rely on it.
    fn note_check(&mut self, new: Checked) {
        let is_same = |old: &Checked| {
            (&old.origin.tree, &old.command, old.passed, old.flaky, old.place)
                == (&new.origin.tree, &new.command, new.passed, new.flaky, new.place)
        };
        if new.place == CheckPlace::WorkingFolder || !self.grounds.checks.iter().any(is_same) {
            self.grounds.checks.push(new);
        }
    }

    /// Lists a delivery, in place of those from its working tree that were only on the way to it.
    fn note_delivery(&mut self, new: DeliveryEvidence) {
        let is_on_the_way = |way| matches!(way, DeliveryWay::Committed | DeliveryWay::Pushed);
        let went_further = |old: &DeliveryEvidence| old.commit == new.commit && !is_on_the_way(old.way);
        if is_on_the_way(new.way) && self.deliveries.iter().any(|(old, _)| went_further(old)) {
            return;
        }
        self.deliveries.retain(|(old, _)| {
            // A later commit leaves what was pushed as it is.
            let is_outdated = match old.way {
                DeliveryWay::Committed => true,
                DeliveryWay::Pushed => new.way != DeliveryWay::Committed,
                DeliveryWay::PullRequest | DeliveryWay::Merged => *old == new,
            };
            old.worktree != new.worktree || !is_outdated
        });
        let edits = self.hook_edits.get(&new.worktree).into_iter().flatten().cloned().collect();
        self.deliveries.push((new, edits));
    }

    fn note_spending(&mut self, facts: Option<&Facts>, usage: Usage) {
        self.usage += usage;
        let Some(Facts { crew, provider, model, confinement, .. }) = facts.cloned() else { return };
        let is_same = |known: &AgentUse| {
            (&known.crew, &known.provider, &known.model, &known.confinement) == (&crew, &provider, &model, &confinement)
        };
        match self.agents.iter_mut().find(|(known, _)| is_same(known)) {
            Some((known, sum)) => {
                known.launches += 1;
                *sum += usage;
            }
            None => {
                let agent = AgentUse { crew, provider, model, confinement, launches: 1, usage: usage.into() };
                self.agents.push((agent, usage));
            }
        }
    }

    /// Forgets all deliveries but the latest.
    pub fn keep_last_delivery(&mut self) {
        self.deliveries = Vec::from_iter(self.deliveries.pop());
    }

    pub fn close(self, run: &Run) -> Receipt {
        let deliveries = self.deliveries.into_iter().map(|(delivery, changed_by_hooks)| {
            let DeliveryEvidence { way, branch, commit, tree, own_commit, left_out, .. } = delivery;
            let grounds = self.grounds.about(|about| about == Some(&tree));
            Delivered { way, branch, commit, tree, own_commit, grounds, changed_by_hooks, left_out }
        });
        let deliveries: Vec<_> = deliveries.collect();
        Receipt {
            run_id: run.id.clone(),
            job: run.job.clone(),
            status: run.status,
            is_complete: run.setup.checkout.is_some(),
            other_trees: self.grounds.about(|about| deliveries.iter().all(|delivery| about != Some(&delivery.tree))),
            deliveries,
            ci: self.ci,
            repairs: self.repairs,
            agents: self.agents.into_iter().map(|(agent, sum)| AgentUse { usage: sum.into(), ..agent }).collect(),
            usage: self.usage.into(),
        }
    }
}

/// The events of one run's journal that bear on a receipt, each with the id of the run in which it happened.
fn read(runtime: &Runtime, run: &Run) -> Result<Vec<(Millis, String, StepPath, Item)>> {
    let (mut items, mut dispatched, mut now) = (Vec::<(_, String, _, _)>::new(), HashMap::new(), 0);
    runtime.store.read_journal(run.key, 0, None, |_, entry| -> Result<()> {
        // The system clock may step back, and the journal's order must stay.
        now = entry.at.max(now);
        match entry.event {
            Event::Dispatched { launch, facts, .. } => drop(dispatched.insert(launch, facts)),
            Event::Finished { path, launch, outcome: Outcome { usage, facts, evidence, .. } } => {
                let facts = facts.or(dispatched.remove(&launch));
                if facts.is_some() || !usage.is_zero() || !evidence.is_empty() {
                    items.push((now, run.id.clone(), path, Item::Launch { facts, usage, evidence }));
                }
            }
            Event::Decided { path, ending, .. } => {
                // A quiz is about no files.
                let decision: Option<HumanDecision> = runtime.load(decision_in(&ending))?;
                items.extend(
                    decision.filter(|it| it.tree.is_some()).map(|it| (now, run.id.clone(), path, Item::Decision(it))),
                );
            }
            // What was found about a tree holds for it in a fork too. What was paid and sent is the origin's alone.
            Event::Forked { origin, .. } => {
                for (_, run_id, _, item) in items.iter_mut().filter(|(_, run_id, ..)| *run_id == run.id) {
                    run_id.clone_from(&origin);
                    if let Item::Launch { usage, evidence, .. } = item {
                        *usage = Usage::default();
                        evidence.retain(|it| !matches!(it, Evidence::Delivery(it) if it.way != DeliveryWay::Committed));
                    }
                }
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(items)
}
