//! Loop activities: the order of their parts, and their stop conditions.

use std::sync::Arc;

use rondo_spec::activity::{Activity, Kind};
use rondo_spec::frozen::Cast;
use rondo_spec::loops::StopConditions;

use super::objections::Objections;
use super::{Poll, Progress};
use crate::machine::state::Role;
use crate::{Code, Failure, Fault, LoopWork, Machine, Part, Payload, Round, StepPath, StepResult, Tally};

#[derive(Debug, Default)]
pub(crate) struct RoundProgress {
    begun: Option<Payload>,
    rounds: Vec<Round>,
    /// A reviewer rejected the current round.
    rejected: bool,
    /// The current round did not pass the check.
    failed_check: bool,
    pub(super) objections: Objections,
    /// The number of rounds at which `max_iterations` is reached.
    limit: u32,
    /// Tokens used before this attempt, which `max_tokens` does not count.
    tokens_before: u64,
    /// Why the activity is giving up. Its last attempt is still kept.
    giving_up: Option<Arc<Fault>>,
}

impl RoundProgress {
    pub fn tally(&self) -> Tally {
        Tally { done: self.rounds.len() as u32, failed: 0, total: self.limit }
    }

    /// Why the activity fails after its last round.
    fn exhaustion(&self, is_base_red: bool) -> Failure {
        let rounds = self.rounds.len() as u32;
        self.objections.failure(rounds, is_base_red).filter(|_| self.failed_check).unwrap_or_else(|| {
            let plural = if rounds == 1 { "" } else { "s" };
            Failure::new(Code::Exhausted, format!("not approved after {rounds} round{plural}"))
                .with_hint("read the reviews; a resume allows `max_iterations` more rounds")
        })
    }

    fn current(&mut self) -> &mut Round {
        self.rounds.last_mut().expect("a loop activity opens with a round")
    }
}

impl Machine {
    /// The progress at the start of an attempt. An activity that gave up gets its rounds and tokens anew, and goes on
    /// from where it was.
    pub(super) fn open_rounds(&mut self, path: &StepPath, earlier: Progress) -> Progress {
        let rounds = self.loop_of(path).2.max_iterations.unwrap_or(1);
        let mut progress = match earlier {
            Progress::Rounds(progress) => progress,
            _ => Box::new(RoundProgress {
                rounds: vec![Round::default()],
                limit: rounds,
                tokens_before: self.node(path).usage.tokens(),
                ..RoundProgress::default()
            }),
        };
        if progress.giving_up.take().is_some() {
            progress.tokens_before = self.node(path).usage.tokens();
            // It may give up again in this same round, with more to keep.
            let keep = path.child(Some(progress.rounds.len() as u32 - 1), &Part::Finish { approved: false }.name());
            if let Some(node) = self.state.nodes.get_mut(&keep) {
                node.stale = true;
            }
            if (progress.rejected || progress.failed_check) && progress.rounds.len() as u32 >= progress.limit {
                progress.limit = progress.limit.saturating_add(rounds);
            }
        }
        Progress::Rounds(progress)
    }

    /// Runs the rounds and commits. An activity that gives up keeps what it applied, and then fails.
    pub(super) fn advance_rounds(&mut self, path: &StepPath) -> Poll<StepResult> {
        let Some(begun) = self.part(path, Part::Begin)? else { return Ok(None) };
        self.round_progress(path).begun = Some(begun);
        if self.round_progress(path).giving_up.is_none() {
            match self.run_rounds(path) {
                Ok(None) => return Ok(None),
                Ok(Some(())) => {
                    return Ok(self.part(path, Part::Finish { approved: true })?.map(StepResult::Completed));
                }
                Err(fault) if fault.failure.code == Code::Exhausted => {
                    self.round_progress(path).giving_up = Some(fault)
                }
                Err(fault) => return Err(fault),
            }
        }
        let progress = self.round_progress(path);
        let Some(fault) = progress.giving_up.clone() else { return Ok(None) };
        if progress.rounds.iter().all(|round| round.applied.is_none()) {
            return Err(fault);
        }
        let kept = self.part(path, Part::Finish { approved: false })?;
        Ok(kept.map(|output| StepResult::Failed { fault, output: Some(output) }))
    }

    /// Runs rounds until one is not rejected.
    fn run_rounds(&mut self, path: &StepPath) -> Poll<()> {
        let (activity, cast, _) = self.loop_of(path);
        let roles = &cast.roles;
        loop {
            let proposers = roles.proposers().iter().map(|player| Part::Propose(player.id.clone()));
            let Some(proposals) = self.parts_at_once(path, proposers)? else { return Ok(None) };
            self.round_progress(path).current().proposals = proposals;

            let Some(plan) = self.part(path, Part::Write(roles.writer().id.clone()))? else { return Ok(None) };
            self.round_progress(path).current().plan = Some(plan);

            let Some(applied) = self.part(path, Part::Apply)? else { return Ok(None) };
            self.round_progress(path).current().applied = Some(applied);

            if matches!(&activity.kind, Kind::Loop(looped) if looped.check) {
                let Some(checked) = self.part(path, Part::Check)? else { return Ok(None) };
                self.round_progress(path).current().checked = Some(checked);
            }

            // No reviewer is paid for a change that fails the check.
            if !self.round_progress(path).failed_check {
                let reviewers = roles.reviewers().iter().map(|player| Part::Review(player.id.clone()));
                let Some(reviews) = self.parts_at_once(path, reviewers)? else { return Ok(None) };
                self.round_progress(path).current().reviews = reviews;
            }

            let is_base_red = self.state.is_base_red;
            let progress = self.round_progress(path);
            if !progress.rejected && !progress.failed_check {
                return Ok(Some(()));
            }
            progress.objections.end_round();
            if progress.rounds.len() as u32 >= progress.limit {
                return Err(Arc::new(Fault { path: path.clone(), failure: progress.exhaustion(is_base_red) }));
            }
            (progress.rejected, progress.failed_check) = (false, false);
            progress.rounds.push(Round::default());
        }
    }

    /// The output of a part of the current round, which is started first if it is due.
    fn part(&mut self, path: &StepPath, part: Part) -> Poll<Payload> {
        let round = self.round_progress(path).rounds.len() as u32 - 1;
        let index = if part == Part::Begin { None } else { Some(round) };
        match self.child(path, index, &part.name(), Role::Part(part))? {
            Some(StepResult::Failed { fault, .. }) => Err(fault),
            ended => Ok(ended.and_then(|result| result.output().cloned())),
        }
    }

    /// Runs parts side by side. It waits for all of them even when one fails, so that no paid turn is thrown away.
    fn parts_at_once(&mut self, path: &StepPath, parts: impl Iterator<Item = Part>) -> Poll<Vec<Payload>> {
        let polled: Vec<_> = parts.map(|part| self.part(path, part)).collect();
        if polled.iter().any(|poll| matches!(poll, Ok(None))) {
            return Ok(None);
        }
        polled.into_iter().collect()
    }

    /// Holds it against the current round if this review or check did not approve.
    pub(crate) fn note_review(&mut self, path: &StepPath, approved: bool) {
        match self.part_of(path) {
            Some((step, Part::Review(_))) => self.round_progress(&step).rejected |= !approved,
            Some((step, Part::Check)) => self.round_progress(&step).failed_check = !approved,
            _ => {}
        }
    }

    /// Why a turn may not call its model, if its activity has used up `max_tokens`.
    pub(crate) fn out_of_tokens(&self, path: &StepPath) -> Option<Arc<Fault>> {
        let (step, part) = self.part_of(path)?;
        if !part.kind().is_turn() || self.tokens_left(&step) != Some(0) {
            return None;
        }
        let max = self.loop_of(&step).2.max_tokens?;
        let failure = Failure::new(Code::Exhausted, format!("used all of `max_tokens: {max}` before finishing"))
            .with_hint("a resume allows as many tokens again");
        Some(Arc::new(Fault { path: step, failure }))
    }

    /// All that an executor needs to carry out the part at `path`.
    pub(crate) fn loop_work(&self, path: &StepPath, part: Part) -> LoopWork {
        let step = self.node(path).parent.clone().unwrap_or_default();
        let (activity, cast, _) = self.loop_of(&step);
        let Progress::Rounds(progress) = &self.node(&step).progress else { unreachable!("parts belong to rounds") };
        let (begun, rounds) = (progress.begun.clone(), progress.rounds.clone());
        LoopWork { tokens_left: self.tokens_left(&step), step, activity, cast, part, begun, rounds }
    }

    fn tokens_left(&self, step: &StepPath) -> Option<u64> {
        let node = self.node(step);
        let Progress::Rounds(progress) = &node.progress else { return None };
        Some(self.loop_of(step).2.max_tokens?.saturating_sub(node.usage.tokens() - progress.tokens_before))
    }

    /// The step that the part at `path` belongs to, and which part it is.
    fn part_of(&self, path: &StepPath) -> Option<(StepPath, Part)> {
        let node = self.node(path);
        let Role::Part(part) = &node.role else { return None };
        Some((node.parent.clone()?, part.clone()))
    }

    fn loop_of(&self, step: &StepPath) -> (Arc<Activity>, Arc<Cast>, StopConditions) {
        let activity = self.activity_of(step).expect("rounds belong to an activity");
        let Kind::Loop(looped) = &activity.kind else { unreachable!("rounds belong to a loop activity") };
        (activity.clone(), self.job().casts[&activity.id].clone(), looped.stop)
    }

    fn round_progress(&mut self, path: &StepPath) -> &mut RoundProgress {
        match &mut self.node_mut(path).progress {
            Progress::Rounds(progress) => progress,
            _ => unreachable!("a loop activity is opened before it advances"),
        }
    }
}
