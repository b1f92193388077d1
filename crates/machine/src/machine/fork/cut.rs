//! Which of a run's events a fork keeps.
//!
//! It keeps all up to the one that led to its first step. Branches and items that had begun beside that step count as
//! before it, so their later events are kept too.

use std::collections::BTreeSet;
use std::sync::Arc;

use rondo_spec::frozen::FrozenJob;
use rondo_spec::job::descend;

use super::changes::is_same_itself;
use super::{ForkPoint, Past};
use crate::machine::program::Program;
use crate::{Entry, Event, Machine, Millis, ReloadConflict, Standing, StepKind, StepPath, StepStatus};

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

        let mut earlier = machine.begun_beside(&point.step);
        earlier.retain(|path| is_same(path.name()));
        let mut cut = Cut { entries, after: point.after, beside: BTreeSet::new(), overlap_ms: 0 };
        let beside = self.events_to_the_end_of(&earlier, point.after);
        if self.leaves_step_to_run(machine, point, &beside) {
            let began_at = cut.kept_until();
            cut.entries.extend(beside.iter().map(|position| self.journal[*position].clone()));
            (cut.beside, cut.overlap_ms) = (beside, (cut.kept_until() - began_at).unsigned_abs());
        }
        Ok(cut)
    }

    /// The positions beyond `after` of the events of those `steps` that went on to their end undisturbed.
    fn events_to_the_end_of(&self, steps: &[StepPath], after: usize) -> BTreeSet<usize> {
        let disturbs = |entry: &Entry| {
            matches!(
                entry.event,
                Event::CancelRequested | Event::Resumed | Event::Reloaded { .. } | Event::Forked { .. }
            )
        };
        let later = self.journal.iter().enumerate().skip(after + 1);
        let calm: Vec<_> = later.take_while(|(_, entry)| !disturbs(entry)).collect();
        let calm_until = calm.last().map_or(after, |(position, _)| *position);
        let ends =
            |path: &&StepPath| self.find(path.as_str()).and_then(|it| it.ended).is_some_and(|at| at <= calm_until);
        let whole: Vec<_> = steps.iter().filter(ends).collect();
        let is_theirs =
            |entry: &Entry| entry.event.path().is_some_and(|path| whole.iter().any(|it| path.is_within(it)));
        calm.into_iter().filter(|(_, entry)| is_theirs(entry)).map(|(position, _)| position).collect()
    }

    /// Whether the events at these positions fit without the others, and cancel nothing. A branch may have been stopped
    /// because of the forked step, or be the one that stops it.
    fn leaves_step_to_run(&self, mut machine: Machine, point: &ForkPoint, positions: &BTreeSet<usize>) -> bool {
        for position in positions {
            match machine.replay_with_records(&self.journal[*position]) {
                Ok(records) if records.iter().all(|record| record.status != StepStatus::Cancelled) => {}
                _ => return false,
            }
        }
        machine.state.nodes.get(&point.step).is_some_and(|node| node.result().is_none() && !node.stopping)
    }
}

impl Machine {
    /// The branches, items and turns under way that began before `step`, beside it or beside a block around it.
    fn begun_beside(&self, step: &StepPath) -> Vec<StepPath> {
        let around: Vec<_> = self.state.nodes.lineage(step).map(|(_, node)| node).collect();
        let open = self.state.nodes.iter().filter(|(_, node)| node.result().is_none());
        let earlier =
            open.filter(|(_, node)| around.iter().any(|own| own.parent == node.parent && own.serial > node.serial));
        earlier.map(|(path, _)| path.clone()).collect()
    }
}
