//! How a test names steps: by id, or by as much of a path as tells instances apart.

use std::sync::Arc;

use rondo_machine::{Chore, Part, Segment, StepPath};
use rondo_spec::activity::{Activity, Kind};
use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::{Body, Isolation, MergeBack, Step, descend};
use rondo_spec::suggest::choices;
use rondo_spec::yaml::Field;

/// A whole path, in which an index that is left out stands for any.
#[derive(Debug, Clone)]
pub(crate) struct Pattern {
    /// As the test wrote it.
    pub text: String,
    segments: Vec<(String, Option<u32>)>,
    pub target: Target,
}

/// What a pattern names.
#[derive(Debug, Clone)]
pub(crate) enum Target {
    Block,
    Activity(Arc<Activity>),
    Part(Part),
    /// The making or removal of a worktree.
    Worktree,
    /// The keeping of an isolated step's change.
    Change,
    Merge,
}

impl Pattern {
    /// Resolves `text`, which `field` holds or stands under, and reports if it names nothing in the job.
    pub fn read(text: &str, field: Field<'_>, job: &FrozenJob) -> Option<Self> {
        let place = if field.key() == text { field.key_span() } else { field.span() };
        Self::resolve(text, job).map_err(|(message, hint)| field.report().error(place, message).hint(hint)).ok()
    }

    /// The last name in its path.
    pub fn name(&self) -> &str {
        self.segments.last().map_or("", |(name, _)| name)
    }

    /// Finds what `text` names in the job. The error is a message and a hint.
    pub fn resolve(text: &str, job: &FrozenJob) -> Result<Self, (String, String)> {
        let mut pattern = Self { text: text.into(), segments: Vec::new(), target: Target::Block };
        let mut step: Option<&Step> = None;
        let mut written = text.split('/').map(split_index).peekable();
        while let Some((name, index)) = written.next() {
            let inside = match step {
                Some(step) => step.children(),
                None if pattern.segments.is_empty() => &job.job.steps,
                None => &[],
            };
            let others = pattern.others(step, job);
            let chain = chain_to(inside, name);
            if step.is_some() && chain.is_empty() && name == Chore::MERGE && is_member(&pattern, job) {
                let block = &pattern.segments[pattern.segments.len() - 2].0;
                return Err((format!("`{block}` merges for all steps inside it"), format!("write `{block}/{name}`")));
            }
            step = chain.last().copied();
            pattern.target = match (step, others.iter().find(|(other, _)| other == name)) {
                (Some(step), _) => job.called_by(step).cloned().map_or(Target::Block, Target::Activity),
                (None, Some((_, target))) => target.clone(),
                (None, None) => {
                    let owner = pattern.segments.last().map_or(&job.job.name, |(name, _)| name);
                    let steps = descend(inside).map(|step| step.id.as_str());
                    let names: Vec<_> = steps.chain(others.iter().map(|(name, _)| name.as_str())).collect();
                    let hint = if names.is_empty() { format!("name `{owner}` itself") } else { choices(name, names) };
                    return Err((format!("there is no step `{name}` in `{owner}`"), hint));
                }
            };
            let repeats = match (&pattern.target, step) {
                (Target::Activity(activity), _) => job.casts.contains_key(&activity.id),
                (_, step) => step.is_some_and(|step| matches!(step.body, Body::FanOut(_) | Body::Loop(_))),
            };
            if index.is_some() && !(repeats && written.peek().is_some()) {
                let hint = "an index goes on a fan-out, loop or loop activity around the step, as in `each[0]/lint`";
                return Err((format!("`{name}` takes no index here"), hint.into()));
            }
            pattern.segments.extend(chain.iter().rev().skip(1).rev().map(|step| (step.id.clone(), None)));
            pattern.segments.push((name.into(), index));
        }
        Ok(pattern)
    }

    /// What lies directly inside the pattern so far, apart from steps.
    fn others(&self, step: Option<&Step>, job: &FrozenJob) -> Vec<(String, Target)> {
        let hook = |name: &str, activity: Option<&String>| {
            Some((name.to_owned(), Target::Activity(job.activities.get(activity?)?.clone())))
        };
        let mut others = Vec::new();
        if self.segments.is_empty() {
            others.extend(hook(StepPath::FAILURE, job.job.failure_activity.as_ref()));
            if job.isolation == Isolation::Worktree {
                others.push((StepPath::WORKTREE.into(), Target::Worktree));
            }
        }
        others
            .extend(hook(StepPath::RECOVERY, step.and_then(|step| job.repair_of(step).or(job.job.recovery_of(step)))));
        if matches!(self.target, Target::Merge) {
            others.extend(hook(StepPath::RECOVERY, job.repair.as_ref()));
        }
        others.extend(step.into_iter().flat_map(chores_of).map(|(name, target)| (name.to_owned(), target)));
        if let Target::Activity(activity) = &self.target
            && let Some(roles) = job.casts.get(&activity.id).map(|cast| &cast.roles)
        {
            let parts = (roles.proposers().iter().map(|player| Part::Propose(player.id.clone())))
                .chain([Part::Write(roles.writer().id.clone())])
                .chain(roles.reviewers().iter().map(|player| Part::Review(player.id.clone())))
                .chain([Part::Begin, Part::Apply, Part::Finish { approved: true }, Part::Finish { approved: false }])
                .chain(matches!(&activity.kind, Kind::Loop(looped) if looped.check).then_some(Part::Check));
            others.extend(parts.map(|part| (part.name(), Target::Part(part))));
        }
        others
    }

    /// Whether `path` is one of the instances that the pattern names.
    pub fn matches(&self, path: &StepPath) -> bool {
        let fits = |(found, (id, index)): (Segment, &(String, Option<u32>))| {
            found.id == id && (index.is_none() || *index == found.index)
        };
        path.segments().count() == self.segments.len() && path.segments().zip(&self.segments).all(fits)
    }

    /// How many indexes it gives. Of two patterns that match, the one with more is meant.
    pub fn indexes(&self) -> usize {
        self.segments.iter().filter(|(_, index)| index.is_some()).count()
    }

    /// The pattern with every step on the way, however it was written. With all its indexes, it is a path.
    pub fn in_full(&self) -> String {
        let spell =
            |(name, index): &(String, Option<u32>)| index.map_or_else(|| name.clone(), |at| format!("{name}[{at}]"));
        Vec::from_iter(self.segments.iter().map(spell)).join("/")
    }
}

/// Whether the pattern so far names a branch or a worker that holds no isolated ones itself.
fn is_member(pattern: &Pattern, job: &FrozenJob) -> bool {
    let [.., (block, _), (own, _)] = &pattern.segments[..] else { return false };
    let members = |id: &str| job.job.all_steps().find(|step| step.id == id).map_or(&[][..], |step| members_of(step));
    let is_isolated = |step: &Arc<Step>| step.isolation.is_some();
    members(block).iter().any(|step| step.id == *own && is_isolated(step)) && !members(own).iter().any(is_isolated)
}

/// The steps that run side by side in this one.
fn members_of(step: &Step) -> &[Arc<Step>] {
    if matches!(step.body, Body::Parallel(_) | Body::FanOut(_)) { step.children() } else { &[] }
}

/// What Rondo may add inside a step, for its own `isolation` or that of the steps in it.
fn chores_of(step: &Step) -> Vec<(&'static str, Target)> {
    let modes = Vec::from_iter(members_of(step).iter().filter_map(|member| member.isolation).chain(step.isolation));
    let mut chores = Vec::new();
    if step.isolation.is_some() {
        chores.extend([(StepPath::WORKTREE, Target::Worktree), (Chore::KEEP, Target::Change)]);
    }
    if !modes.is_empty() {
        chores.push((Chore::START, Target::Worktree));
    }
    if modes.iter().any(|mode| *mode != MergeBack::Never) {
        chores.push((Chore::MERGE, Target::Merge));
    }
    if step.isolation.is_some() || descend(step.children()).any(|inner| inner.isolation.is_some()) {
        chores.push((Chore::REMOVE, Target::Worktree));
    }
    chores
}

/// Reads `each[2]`, as a test writes it.
fn split_index(segment: &str) -> (&str, Option<u32>) {
    let indexed = || {
        let (name, index) = segment.strip_suffix(']')?.split_once('[')?;
        Some((name, Some(index.parse().ok()?)))
    };
    indexed().unwrap_or((segment, None))
}

/// The step with this id and those around it, outermost first; empty if there is none.
fn chain_to<'a>(steps: &'a [Arc<Step>], id: &str) -> Vec<&'a Step> {
    for step in steps {
        let mut chain = chain_to(step.children(), id);
        if step.id == id || !chain.is_empty() {
            chain.insert(0, step);
            return chain;
        }
    }
    Vec::new()
}
