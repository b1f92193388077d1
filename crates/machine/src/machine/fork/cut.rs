//! Which of a run's events a fork keeps.
//!
//! It keeps all up to the one that led to its first step. Branches and items that had begun beside that step count as
//! before it, so their later events are kept too. So may be those of branches and items that began later.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::descend;

use super::changes::is_same_itself;
use super::{ForkPoint, Past, PastStep};
use crate::machine::blocks::Progress;
use crate::machine::program::Program;
use crate::{Entry, Event, Machine, Millis, ReloadConflict, Standing, StepKind, StepPath, StepStatus};

/// The branches and items that began with the event at each position.
type Starts<'a> = BTreeMap<usize, Vec<&'a StepPath>>;

/// What a fork keeps of a run.
#[derive(Debug)]
pub struct Cut {
    /// The kept events, with a reload among them if the fork has other definitions.
    pub entries: Vec<Entry>,
    /// The position of the event that led to the fork's first step.
    after: usize,
    /// The positions of the kept events beyond that.
    beside: BTreeSet<usize>,
    /// For how long those went on.
    overlap_ms: u64,
    /// Whether an agent that is still to run may go on in the conversation of a kept one.
    pub continues_conversation: bool,
}

impl Cut {
    /// Whether the event at this position of the other run's journal is kept.
    pub fn keeps(&self, position: usize) -> bool {
        position <= self.after || self.beside.contains(&position)
    }

    /// The time of the last kept event.
    pub fn kept_until(&self) -> Millis {
        self.entries.iter().map(|entry| entry.at).max().unwrap_or_default()
    }

    /// The event that ends the kept ones. It is later than all of them, whatever the clock says.
    pub fn mark(&self, origin: &str, now: Millis) -> Entry {
        let event = Event::Forked { origin: origin.into(), overlap_ms: self.overlap_ms };
        Entry { at: now.max(self.kept_until() + 1), event }
    }
}

impl Past {
    /// What a fork at `point` keeps if it follows `job`, or why the steps before that point do not fit `job`.
    pub fn cut(&self, point: &ForkPoint, job: &Arc<FrozenJob>) -> Result<Cut, Vec<ReloadConflict>> {
        self.cut_keeping(point, job, &[])
    }

    /// The same with these of [`Self::later_siblings`], unless they cannot be kept without the step at `point`.
    pub fn cut_keeping(
        &self,
        point: &ForkPoint,
        job: &Arc<FrozenJob>,
        later: &[&PastStep],
    ) -> Result<Cut, Vec<ReloadConflict>> {
        let unfit = || vec![ReloadConflict::Job("references")];
        let mut machine = Machine::new(self.first_job.clone()).map_err(|_| unfit())?;
        let mut entries = self.journal[..point.after].to_vec();
        for entry in &entries {
            machine.replay(entry).map_err(|_| unfit())?;
        }
        let old = Program::new(machine.job().clone()).map_err(|_| unfit())?;
        let last = self.journal[point.after].clone();
        // The reload comes before the last event, so that the new job says what that event leads to.
        if machine.job() != job {
            machine.plan_reload(job)?;
            let reload = Entry { at: last.at, event: Event::Reloaded { job: job.clone() } };
            machine.replay(&reload).map_err(|_| unfit())?;
            entries.push(reload);
        }
        let first_new = machine.state.next_serial;
        let records = machine.replay_with_records(&last).map_err(|_| {
            vec![ReloadConflict::Changed(last.event.path().map(StepPath::name).unwrap_or_default().into())]
        })?;
        entries.push(last);

        // A block may have lost steps that it had yet to come to.
        let is_same = |id: &str| {
            let new = &machine.program;
            let mut inside = new.step(id).into_iter().flat_map(|step| descend(std::slice::from_ref(step)));
            inside.all(|after| old.step(&after.id).is_some_and(|before| is_same_itself(&old, new, before, after)))
        };
        let ended = records.iter().filter(|it| it.serial < first_new && it.status.has_ended());
        if let Some(changed) = ended.filter(|it| it.kind != StepKind::Turn).find(|it| !is_same(it.path.name())) {
            return Err(vec![ReloadConflict::Changed(changed.path.name().into())]);
        }
        if let Standing::Ended(_) = machine.standing() {
            return Err(vec![ReloadConflict::NothingLeft]);
        }

        let earlier = BTreeSet::from_iter(machine.begun_beside(&point.step));
        let mut siblings = Vec::from_iter(self.steps.iter().filter(|step| earlier.contains(&step.path)));
        siblings.extend(later);
        siblings.retain(|step| is_same(step.path.name()));
        let continues_conversation = machine.continues_conversation();
        let mut cut =
            Cut { entries, after: point.after, beside: BTreeSet::new(), overlap_ms: 0, continues_conversation };
        let (beside, starts) = self.events_to_the_end_of(&siblings, point.after);
        match self.replay_beside(&mut machine, point, &beside, &starts) {
            Some(entries) => {
                let began_at = cut.kept_until();
                cut.entries.extend(entries);
                (cut.beside, cut.overlap_ms) = (beside, (cut.kept_until() - began_at).unsigned_abs());
                cut.continues_conversation = machine.continues_conversation();
            }
            None if !later.is_empty() => return self.cut(point, job),
            None => {}
        }
        Ok(cut)
    }

    /// The positions beyond `after` of the events of those `steps` that went on to their end undisturbed, and where
    /// those of them began that had not by then.
    fn events_to_the_end_of<'a>(&self, steps: &[&'a PastStep], after: usize) -> (BTreeSet<usize>, Starts<'a>) {
        let disturbs = |entry: &Entry| {
            matches!(
                entry.event,
                Event::CancelRequested | Event::Resumed | Event::Reloaded { .. } | Event::Forked { .. }
            )
        };
        let later = self.journal.iter().enumerate().skip(after + 1);
        let calm: Vec<_> = later.take_while(|(_, entry)| !disturbs(entry)).collect();
        let calm_until = calm.last().map_or(after, |(position, _)| *position);
        let whole = steps.iter().copied().filter(|step| step.ended.is_some_and(|at| at <= calm_until));
        let (mut paths, mut starts) = (BTreeSet::new(), Starts::new());
        for step in whole {
            paths.insert(&step.path);
            if step.began > after {
                starts.entry(step.began).or_default().push(&step.path);
            }
        }
        let is_theirs = |entry: &Entry| match &entry.event {
            // Whether it must start out of turn is found anew.
            Event::StartedEarly { path } if paths.contains(path) => false,
            event => std::iter::successors(event.path().cloned(), StepPath::parent).any(|path| paths.contains(&path)),
        };
        (calm.into_iter().filter(|(_, entry)| is_theirs(entry)).map(|(position, _)| position).collect(), starts)
    }

    /// The events at these positions, with one for each item that must start out of turn. `None` unless they fit without
    /// the others, and cancel nothing. A branch may have been stopped because of the forked step, or be the one that
    /// stops it.
    fn replay_beside(
        &self,
        machine: &mut Machine,
        point: &ForkPoint,
        positions: &BTreeSet<usize>,
        starts: &Starts,
    ) -> Option<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut replay = |machine: &mut Machine, entry: Entry| {
            let records = machine.replay_with_records(&entry).ok()?;
            entries.push(entry);
            records.iter().all(|record| record.status != StepStatus::Cancelled).then_some(())
        };
        for position in BTreeSet::from_iter(positions.iter().chain(starts.keys())) {
            let entry = &self.journal[*position];
            if positions.contains(position) {
                replay(machine, entry.clone())?;
            }
            for &path in starts.get(position).into_iter().flatten() {
                if machine.may_start_early(path) {
                    replay(machine, Entry { at: entry.at, event: Event::StartedEarly { path: path.clone() } })?;
                }
            }
        }
        let is_left_to_run =
            machine.state.nodes.get(&point.step).is_some_and(|it| it.result().is_none() && !it.stopping);
        is_left_to_run.then_some(entries)
    }
}

impl Machine {
    /// Whether a conversation that has been had is still to be continued: in a loop's next pass, or by another step.
    fn continues_conversation(&self) -> bool {
        let open = || self.state.nodes.iter().map(|(_, node)| node).filter(|node| node.result().is_none());
        let has_conversed = |id: &String| {
            open().any(|node| matches!(&node.progress, Progress::Passes(passes) if passes.have_conversed.contains(id)))
        };
        self.job().job.all_steps().any(|step| {
            let (Some(continues), Some(kept)) = (step.continues(), self.program.conversation_of(&step.id)) else {
                return false;
            };
            let is_to_come =
                || open().any(|it| it.conversations.contains_key(kept) && !it.results.contains_key(&step.id));
            has_conversed(&step.id) || (continues.step.is_some() && is_to_come())
        })
    }

    /// The branches, items and turns under way that began before `step`, beside it or beside a block around it.
    fn begun_beside(&self, step: &StepPath) -> Vec<StepPath> {
        let around: Vec<_> = self.state.nodes.lineage(step).map(|(_, node)| node).collect();
        let open = self.state.nodes.iter().filter(|(_, node)| node.result().is_none());
        let earlier =
            open.filter(|(_, node)| around.iter().any(|own| own.parent == node.parent && own.serial > node.serial));
        earlier.map(|(path, _)| path.clone()).collect()
    }
}
