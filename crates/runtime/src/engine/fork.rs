//! What differs for the launches of a fork, and of the runs below it: who the agent is, what it is told, and what has to
//! wait for a person.

use std::collections::BTreeMap;
use std::sync::Arc;

use rondo_exec::{Request, WorktreeName, actions};
use rondo_machine::{
    Code, DeliveryWay, Ending, Event, Evidence, Failure, FilesToApprove, Launch, LoopWork, Outcome, Work,
};
use rondo_spec::activity::Kind;
use rondo_spec::config::{Config, Crew};
use rondo_spec::frozen::Player;
use rondo_spec::loops::{LoopActivity, Scope};
use rondo_spec::task::{Status, Task};
use rondo_store::{Fork, StepFilter};
use serde_json::Value;

use super::Preparer;
use super::workers::worktree_at;
use crate::definitions::crews;
use crate::tasks::borrowing;
use crate::{Result, Run, RunFilter, Runtime, timestamp};

/// The fork that `run` is, or is below.
pub(super) fn enclosing(runtime: &Runtime, run: &Run) -> Result<Option<Run>> {
    Ok(Some(runtime.top_of(run)?).filter(|top| top.setup.fork.is_some()))
}

/// The run, and all that are below it.
pub(crate) fn with_descendants(runtime: &Runtime, run: &Run) -> Result<Vec<Run>> {
    let (mut all, mut open) = (Vec::new(), vec![run.clone()]);
    while let Some(run) = open.pop() {
        open.extend(runtime.store.runs(&RunFilter { parent: Some(run.id.clone()), ..RunFilter::default() })?);
        all.push(run);
    }
    Ok(all)
}

impl Preparer {
    /// The crew that an agent's step asks for. The step that a fork was made from gives way to the fork's.
    pub(super) fn crew_of_step<'a>(&self, launch: &Launch, input: &'a Value) -> Option<&'a str> {
        let gives_way = self.run.setup.fork.as_ref().is_some_and(|fork| fork.has_own_crew && is_named(fork, launch));
        if gives_way { None } else { input["crew"].as_str() }
    }

    /// The crew with the fork's model, unless the step has asked for another crew than the fork's.
    pub(super) fn with_forks_model(&self, launch: &Launch, input: &Value, crew: Crew) -> Crew {
        let Some(top) = &self.fork else { return crew };
        let Some(model) = top.setup.fork.as_ref().and_then(|fork| fork.model.as_ref()) else { return crew };
        let asked_for = input["crew"].as_str().filter(|name| !name.is_empty()).or(self.run.setup.crew.as_deref());
        let is_first = self.run.setup.fork.as_ref().is_some_and(|fork| is_named(fork, launch));
        if is_first || asked_for == top.setup.crew.as_deref() { crews::with_model(crew, model) } else { crew }
    }

    /// The fork's crew, if it takes this turn of a loop activity on a CLI harness.
    pub(super) fn forks_crew_for(&self, config: &Config, work: &LoopWork) -> Result<Option<(String, Crew)>, Failure> {
        let Some(fork) = self.fork.as_ref().and_then(|top| top.setup.fork.as_ref()) else { return Ok(None) };
        let (Some(name), Kind::Loop(spec), Some(agent)) = (&fork.loop_crew, &work.activity.kind, work.part.agent())
        else {
            return Ok(None);
        };
        let is_first = self.run.setup.fork.is_some() && fork.has_own_crew && fork.named.has_step(work.step.name());
        if !takes_forks_crew(spec, agent, is_first) {
            return Ok(None);
        }
        let crew = config.crew(name).map_err(|error| Failure::new(Code::Setup, error.to_string()))?;
        let crew = match &fork.model {
            Some(model) => crews::with_model(crew, model),
            None => crew,
        };
        Ok(Some((name.clone(), Crew { fallback: Vec::new(), ..crew })))
    }

    /// A task as an agent is shown it. A fork's agents do not read what later steps of its origin said of their work.
    pub(super) fn task_for_agent(&self, task: &Task) -> Value {
        let fork = self.fork.as_ref().and_then(|top| top.setup.fork.as_ref());
        let Some(fork) = fork.filter(|fork| fork.borrowed_tasks.contains(&task.id)) else { return task.envelope() };
        let mut task = task.clone();
        task.comments.retain(|comment| comment.by.is_person() || comment.at <= timestamp(fork.kept_until));
        task.execution_summary.clear();
        if task.job_run_id.is_some() {
            task.status = Status::InProgress;
        }
        task.envelope()
    }

    /// Makes a request that of a fork, or of a run that may have forks.
    pub(super) fn for_fork(&self, mut request: Request) -> Result<Request, Failure> {
        let Some(top) = &self.fork else {
            if request.launch.action_name().is_some_and(actions::leaves_worktree) {
                request.hold = self.why_origin_is_held()?;
            }
            return Ok(request);
        };
        if let Some(fork) = &self.run.setup.fork {
            request.earlier_worktree = fork.bases.get(&request.launch.path).cloned();
            let path = &request.launch.path;
            if let Some(note) =
                fork.note.as_ref().filter(|_| path.is_within(&fork.named) || path.has_step(fork.named.as_str()))
            {
                add_note(&mut request.launch.work, note);
            }
            if fork.note.is_some()
                && rondo_exec::delivers(&request.launch)
                && earlier_delivery(&self.runtime, top)?.is_some()
            {
                request.follow_up.clone_from(&fork.note);
            }
        }
        let action = request.launch.action_name();
        let delivers = action.is_some_and(actions::leaves_worktree);
        // To give a task up is not to deliver it.
        let advances = |status: &Value| !status.is_null() && status != "blocked" && status != "backlog";
        let moves_task =
            action == Some("update_task") && request.parsed_input.as_ref().is_some_and(|it| advances(&it["status"]));
        let is_outside = rondo_exec::may_write(&request.launch) && self.is_outside(top, &request)?;
        // A command with secrets of its own has them to reach something beyond its folder.
        let uses_secrets =
            action.is_some_and(|name| actions::find(name).is_some()) && !request.launch.secrets.is_empty();
        if !(delivers || moves_task || is_outside || uses_secrets) {
            return Ok(request);
        }
        // It is read again, since its tasks may be its own by now.
        let top = self.runtime.stored_run(&top.id)?;
        let hold = match release_of(&self.runtime, &self.run)? {
            Release::Given { .. } if !deliveries(&self.runtime, &top)?.is_empty() => None,
            // A relative may have delivered while the question was open.
            Release::Given { despite } => earlier_delivery(&self.runtime, &top)?.filter(|why| *why != despite),
            Release::NotAsked | Release::Withheld => why_held(&self.runtime, &top)?,
        };
        match hold {
            None if moves_task => borrowing::take(&self.runtime, &self.run.id)?,
            None => request.borrows_tasks = top.setup.fork.is_some_and(|fork| !fork.borrowed_tasks.is_empty()),
            Some(_) if moves_task => {}
            Some(why) if action.is_some() => request.hold = Some(why),
            Some(why) => {
                let message = format!(
                    "the agent would write in {}, outside this fork's worktrees, and {why}",
                    request.folder.display()
                );
                return Err(Failure::new(Code::Policy, message)
                    .with_hint("take `workspace_path` off the step, or start a new run"));
            }
        }
        Ok(request)
    }

    /// Why a run that is no fork must ask before its first delivery: one of its forks has delivered in the meantime.
    fn why_origin_is_held(&self) -> Result<Option<String>> {
        let top = self.runtime.top_of(&self.run)?;
        let Some(why) = earlier_delivery(&self.runtime, &top)? else { return Ok(None) };
        let is_released = release_of(&self.runtime, &self.run)? == Release::Given { despite: why.clone() };
        Ok(if is_released || !deliveries(&self.runtime, &top)?.is_empty() { None } else { Some(why) })
    }

    /// Whether the launch's folder is in no worktree of the fork `top`. It fails if it is in one of another run's.
    fn is_outside(&self, top: &Run, request: &Request) -> Result<bool, Failure> {
        let found = worktree_at(&self.runtime, &request.folder)?;
        let Some(found) =
            found.filter(|found| !self.workspace.root.starts_with(request.worktrees_root.join(&found.name)))
        else {
            return Ok(true);
        };
        if enclosing(&self.runtime, &found.owner)?.is_some_and(|other| other.id == top.id) {
            return Ok(false);
        }
        let message =
            format!("the step would write in a worktree of run {}, which a fork leaves as it is", found.owner.id);
        Err(Failure::new(Code::Policy, message)
            .with_hint("fork from the step that made that worktree, or from one before it"))
    }
}

/// How far a person has come with the questions that a run asked because it was held back.
#[derive(PartialEq)]
enum Release {
    NotAsked,
    /// The question is open, or was not approved.
    Withheld,
    /// The last question was approved, and gave this reason.
    Given {
        despite: String,
    },
}

/// Approving any other question, such as one about files that changed after an approval, releases nothing.
fn release_of(runtime: &Runtime, run: &Run) -> Result<Release> {
    let (mut release, mut asking) = (Release::NotAsked, BTreeMap::new());
    runtime.store.read_journal(run.key, 0, None, |_, entry| -> Result<()> {
        match entry.event {
            Event::Forked { .. } => (release, asking) = (Release::NotAsked, BTreeMap::new()),
            Event::Finished { path, outcome: Outcome { ending: Ending::Ask(files), .. }, .. } => {
                let files: FilesToApprove = files.load(&runtime.store.blobs)?;
                if let Some(why) = files.held_because {
                    release = Release::Withheld;
                    asking.insert(path, why);
                } else {
                    asking.remove(&path);
                }
            }
            Event::Decided { path, ending: Ending::Done(_), .. } => {
                if let Some(despite) = asking.remove(&path) {
                    release = Release::Given { despite };
                }
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(release)
}

/// Whether `run` is a fork that was held back, itself or in a run below it, and that nobody has let go on.
pub(crate) fn was_never_released(runtime: &Runtime, run: &Run) -> Result<bool> {
    let Some(fork) = &run.setup.fork else { return Ok(false) };
    let all = with_descendants(runtime, run)?;
    let all = all.iter().map(|run| release_of(runtime, run)).collect::<Result<Vec<_>>>()?;
    let was_released = all.iter().any(|release| matches!(release, Release::Given { .. }));
    Ok(all.contains(&Release::Withheld) || (fork.hold.is_some() && !was_released))
}

/// Whether a fork's crew is for this agent of a loop activity: the fork starts in that activity, or nothing there names a
/// harness or a model for the agent.
pub(crate) fn takes_forks_crew(spec: &LoopActivity, agent: &str, is_first: bool) -> bool {
    let names_model = spec.roles.iter().any(|member| member.id == agent && member.model_id.is_some());
    is_first || (spec.scope == Scope::default() && !names_model)
}

/// Whether the launch is that of the very step which the fork was made from.
fn is_named(fork: &Fork, launch: &Launch) -> bool {
    fork.step.is_some() && (launch.path == fork.named || launch.path.name() == fork.named.as_str())
}

/// Adds a person's note to the instructions of whichever agent does `work`.
fn add_note(work: &mut Work, note: &str) {
    let with_note =
        |instructions: &str| format!("{instructions}\n\nA person adds this for you:\n{note}").trim_start().to_owned();
    match work {
        Work::Activity(activity) => {
            if let Kind::Agent(agent) = &mut Arc::make_mut(activity).kind {
                agent.instruction = with_note(&agent.instruction);
            }
        }
        Work::Loop(work) => {
            let told = |player: &Player| Ok(Player { instructions: with_note(&player.instructions), ..player.clone() });
            let Ok::<_, std::convert::Infallible>(roles) = work.cast.roles.try_map(told);
            Arc::make_mut(&mut work.cast).roles = roles;
        }
        _ => {}
    }
}

/// Says which of a run's origins and forks has delivered the same work, if one has.
fn earlier_delivery(runtime: &Runtime, run: &Run) -> Result<Option<String>> {
    for relative in runtime.store.family(run)?.iter().filter(|other| other.id != run.id) {
        let ways = deliveries(runtime, relative)?;
        if !ways.is_empty() {
            let is_on_a_branch = ways.iter().any(|way| matches!(way, DeliveryWay::Merged | DeliveryWay::Committed));
            let place = if is_on_a_branch { "on top of" } else { "beside" };
            return Ok(Some(format!(
                "run {} has already delivered this work. This change would land {place} that delivery, and not replace it",
                relative.id
            )));
        }
    }
    Ok(None)
}

/// Why a fork must ask before anything leaves its worktrees, if it must. The words read on from "because".
fn why_held(runtime: &Runtime, run: &Run) -> Result<Option<String>> {
    let Some(fork) = &run.setup.fork else { return Ok(None) };
    if let Some(why) = earlier_delivery(runtime, run)?.or_else(|| fork.hold.clone()) {
        return Ok(Some(why));
    }
    if !fork.borrowed_tasks.is_empty()
        && let Some(other) = borrowing::delivering_relative(runtime, run)?
    {
        return Ok(Some(format!("run {} is delivering this work", other.id)));
    }
    for id in &fork.borrowed_tasks {
        let Some(task) = runtime.store.task(&run.workspace, id)? else { continue };
        match (task.status, task.job_run_id) {
            (Status::Backlog | Status::Blocked, _) if task.approved => {}
            (Status::InProgress, Some(holder)) if holder == run.id => {}
            (Status::InProgress, Some(holder)) => return Ok(Some(format!("{id} is in progress in run {holder}"))),
            (status, _) => return Ok(Some(format!("{id} is `{status}`"))),
        }
    }
    Ok(None)
}

/// The merges, pushes, pull requests and commits in the checkout that a run and those below it have made.
fn deliveries(runtime: &Runtime, run: &Run) -> Result<Vec<DeliveryWay>> {
    let mut ways = Vec::new();
    let checkout = WorktreeName::of_checkout(&run.id);
    let all = with_descendants(runtime, run)?;
    let is_own_branch =
        |branch: &String| all.iter().flat_map(|run| run.setup.worktrees()).any(|own| own.branch == *branch);
    for run in &all {
        let last_kept = run.setup.fork.as_ref().map_or(0, |fork| fork.last_kept_launch);
        let launches = runtime.store.steps(run.key, &StepFilter::default())?.into_iter().flat_map(|step| step.launches);
        for evidence in launches.filter(|launch| launch.id > last_kept).flat_map(|launch| launch.evidence) {
            let Evidence::Delivery(delivery) = evidence else { continue };
            let has_left = match delivery.way {
                DeliveryWay::Committed => delivery.worktree == checkout.as_str(),
                DeliveryWay::Merged => !delivery.branch.as_ref().is_some_and(is_own_branch),
                DeliveryWay::Pushed | DeliveryWay::PullRequest => true,
            };
            if has_left {
                ways.push(delivery.way);
            }
        }
    }
    Ok(ways)
}
