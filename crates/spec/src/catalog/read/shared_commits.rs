//! Refuses a `git_commit` that runs beside other writers in one folder, where it would commit their half-written files.
//!
//! It refuses only what is sure to share a folder. The commit itself refuses the rest, when it meets another writer.

use std::sync::Arc;

use super::flow::Flow;
use super::{Context, Model};
use crate::activity::{Access, Activity, Kind};
use crate::catalog::DefinitionKind;
use crate::expr::{self, Subject};
use crate::frozen::NEW_WORKTREE;
use crate::job::{Body, Call, FanOut, Step, Target, descend};

const COMMITS: [&str; 2] = ["git_commit", crate::frozen::LAND];
const REMOVE_WORKTREE: &str = "worktree_remove";

/// Where a step works, as far as its definition tells.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Folder<'a> {
    Inherited,
    /// Its `workspace_path`, or the template of its whole input.
    Named(&'a str),
}

/// A step that touches a folder.
#[derive(Clone, Copy)]
struct Visit<'a> {
    step: &'a str,
    folder: Folder<'a>,
}

/// What the steps at or inside one do in folders that steps outside it can share. A folder is listed once.
#[derive(Default)]
struct Visits<'a> {
    commits: Vec<Visit<'a>>,
    writes: Vec<Visit<'a>>,
}

struct Rule<'a> {
    context: &'a Context<'a>,
    flow: &'a Flow<'a>,
}

/// Reports each commit among `steps` that shares its folder with a writer that runs at the same time.
pub(super) fn check<'a>(context: &'a Context<'a>, flow: &'a Flow<'a>, steps: &'a [Arc<Step>]) {
    let rule = Rule { context, flow };
    if descend(steps).any(|step| rule.commits(step)) {
        rule.sequence(steps);
    }
}

impl<'a> Rule<'a> {
    fn step(&self, step: &'a Step) -> Visits<'a> {
        let visits = match &step.body {
            Body::Call(call) => self.call(step, call),
            Body::Parallel(parallel) => self.parallel(step, &parallel.branches),
            Body::FanOut(fan_out) => self.fan_out(step, fan_out),
            _ => self.sequence(step.children()),
        };
        if step.isolation.is_some() { Visits::default() } else { visits }
    }

    fn commits(&self, step: &'a Step) -> bool {
        self.action_of(step).is_some_and(|action| COMMITS.contains(&action))
    }

    fn call(&self, step: &'a Step, call: &'a Call) -> Visits<'a> {
        let input = call.input.as_ref().map(|input| input.source());
        let named = input.and_then(|input| input.as_str().or(input["workspace_path"].as_str()));
        let visit = Visit { step: &step.id, folder: named.map_or(Folder::Inherited, Folder::Named) };
        let mut visits = Visits::default();
        if self.commits(step) {
            visits.commits.push(visit);
        } else if self.activity_of(step).is_some_and(|activity| self.writes_beside_others(activity)) {
            visits.writes.push(visit);
        }
        visits
    }

    /// Steps that work in a worktree of the sequence's own share it with nobody outside.
    fn sequence(&self, steps: &'a [Arc<Step>]) -> Visits<'a> {
        let (mut all, mut own_worktrees) = (Visits::default(), 0_u32);
        for step in steps {
            let visits = self.step(step);
            match self.action_of(step) {
                Some(NEW_WORKTREE) => own_worktrees += 1,
                Some(REMOVE_WORKTREE) => own_worktrees = own_worktrees.saturating_sub(1),
                _ if own_worktrees == 0 => all.add(visits),
                _ => {}
            }
        }
        all
    }

    fn parallel(&self, block: &Step, branches: &'a [Arc<Step>]) -> Visits<'a> {
        let (mut always, mut sometimes) = (Visits::default(), Visits::default());
        for branch in branches {
            let visits = self.step(branch);
            let mut clash = visits.clash_with(&always);
            // Two branches with conditions may never both run.
            if branch.when.is_none() {
                clash = clash.or(visits.clash_with(&sometimes));
            }
            if let Some((commit, writer)) = clash {
                let place = format!("another branch of `{}`", block.id);
                let remedy = "commit after the block, or begin each branch's steps with `activity:worktree_setup`";
                self.refuse(commit, writer, &place, remedy);
            }
            if branch.when.is_none() { always.add(visits) } else { sometimes.add(visits) }
        }
        always.add(sometimes);
        always
    }

    fn fan_out(&self, block: &Step, fan_out: &'a FanOut) -> Visits<'a> {
        let mut visits = self.step(&fan_out.worker);
        let is_common = |visit: &Visit| !differs_by_item(visit.folder, &fan_out.worker);
        visits.commits.retain(is_common);
        visits.writes.retain(is_common);
        let has_one_item = fan_out.items.source().as_array().is_some_and(|items| items.len() < 2);
        if fan_out.max_workers > 1
            && !has_one_item
            && let Some((commit, writer)) = visits.clash_with(&visits)
        {
            let remedy = "commit after the fan-out, begin each item's steps with `activity:worktree_setup`, \
                          or set `max_workers: 1`";
            self.refuse(commit, writer, &format!("another item of `{}`", block.id), remedy);
        }
        visits
    }

    fn refuse(&self, commit: &str, writer: &str, place: &str, remedy: &str) {
        if let Some(field) = self.flow.place_of(commit) {
            let message = format!(
                "step `{commit}` would commit what step `{writer}` in {place} is still writing in the same folder"
            );
            field.error(message).hint(remedy);
        }
    }

    /// Whether it may be writing while a commit is made. Git's actions and loop activities take their folder alone.
    fn writes_beside_others(&self, activity: &Activity) -> bool {
        match &activity.kind {
            Kind::Agent(agent) => agent.access == Access::Write,
            Kind::Action(call) if call.action.starts_with("git_") || call.action == REMOVE_WORKTREE => false,
            Kind::Action(call) => {
                self.context.catalog.vocabulary.actions.iter().any(|it| it.name == call.action && it.writes)
            }
            _ => false,
        }
    }

    fn activity_of(&self, step: &'a Step) -> Option<&'a Activity> {
        let catalog = self.context.catalog;
        match step.target()? {
            Target::Inline(activity) => Some(activity),
            Target::Catalog(name) => {
                let model = catalog.model(catalog.resolve(DefinitionKind::Activity, name)?);
                model.and_then(Model::activity).map(|activity| &**activity)
            }
        }
    }

    fn action_of(&self, step: &'a Step) -> Option<&'a str> {
        self.activity_of(step)?.action_name()
    }
}

/// Whether each item of a fan-out may find another folder there.
fn differs_by_item(folder: Folder, worker: &Arc<Step>) -> bool {
    let Folder::Named(template) = folder else { return false };
    expr::analyze_text(template).reads.iter().any(|read| match &read.subject {
        Subject::Step { id, .. } => descend(std::slice::from_ref(worker)).any(|step| step.id == *id),
        _ => true,
    })
}

impl<'a> Visits<'a> {
    fn add(&mut self, other: Self) {
        for (known, more) in [(&mut self.commits, other.commits), (&mut self.writes, other.writes)] {
            for visit in more {
                if let Err(at) = known.binary_search_by_key(&visit.folder, |known| known.folder) {
                    known.insert(at, visit);
                }
            }
        }
    }

    /// A step of either that commits in a folder, and one of the other that writes there.
    fn clash_with(&self, other: &Self) -> Option<(&'a str, &'a str)> {
        let in_folder = |visits: &[Visit<'a>], folder| {
            visits.binary_search_by_key(&folder, |visit| visit.folder).ok().map(|at| visits[at].step)
        };
        let own_commit = self.commits.iter().find_map(|own| Some((own.step, in_folder(&other.writes, own.folder)?)));
        own_commit
            .or_else(|| self.writes.iter().find_map(|own| Some((in_folder(&other.commits, own.folder)?, own.step))))
    }
}
