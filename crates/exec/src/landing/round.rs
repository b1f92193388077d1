//! One round of a queue: stack all that waits on the base, check the stack, and move the base.
//!
//! A stack that fails is halved, and each lower half that passes lands at once. The round ends with the first change
//! that fails alone. Those above it wait for the next, since their commits were made on top of it.

use rondo_git::Replayed;
use rondo_machine::{Code, Failure};

use super::clean::{Checked, CleanFolder};
use super::evidence::{Delivered, PassedCheck, failure_of_base};
use super::queue::{Change, Landed, Queue, RequireWanted, Ticket, Verdict};
use super::target::Target;
use crate::Context;

pub(super) struct Round<'a> {
    pub context: &'a Context,
    pub target: &'a Target,
    pub queue: &'a Queue,
    /// Unset if the workspace has no check.
    pub folder: Option<&'a CleanFolder<'a>>,
    pub require_wanted: RequireWanted,
}

/// A change, as commits on top of those below it.
struct Layer {
    ticket: Ticket,
    change: Change,
    onto: String,
    commit: String,
}

impl Round<'_> {
    /// Gives a verdict to at least one of `waiting`, unless the base leaves the commit `tip` or the queue changes under it.
    pub fn run(&self, waiting: Vec<(Ticket, Change)>, tip: &str) -> Result<(), Failure> {
        let stack = self.stack(waiting, tip)?;
        if stack.is_empty() || self.refuse_overwriters(&stack)? {
            return Ok(());
        }
        let Some(folder) = self.folder else { return self.land(&stack, None).map(drop) };
        let mut rest = &stack[..];
        // How many of the lowest layers of `rest` are known to fail together.
        let mut failing: Option<usize> = None;
        while !rest.is_empty() && rest.iter().all(|layer| layer.ticket.is_held()) {
            let count = failing.map_or(rest.len(), |failing| (failing / 2).max(1));
            let (tried, above) = rest.split_at(count);
            if count > 1 {
                self.context.activity(&format!("checking {count} changes for `{}` together", self.target.name));
            }
            let checked = folder.check_once(&tried[count - 1].commit, Checked::passed)?;
            if checked.passed() {
                if !self.land(tried, Some(PassedCheck::of(folder, checked, Some(&tried[0].onto))))? {
                    break;
                }
                rest = above;
                failing = failing.map(|failing| failing - count).filter(|failing| *failing > 0);
            } else if failing == Some(1) {
                let base_has_just_passed = rest.len() < stack.len();
                let red = if base_has_just_passed { None } else { failure_of_base(folder, &rest[0].onto)? };
                return match red {
                    Some(red) => self.on_red_base(folder, rest, checked, red),
                    None => Ok(rest[0].ticket.give(&Verdict::Failed(checked))?),
                };
            } else {
                failing = Some(count);
            }
        }
        Ok(())
    }

    /// Puts each change on top of the one before. One that conflicts with another in the stack waits to see whether that lands.
    fn stack(&self, waiting: Vec<(Ticket, Change)>, base: &str) -> Result<Vec<Layer>, Failure> {
        let repo = &self.target.repo;
        let mut stack: Vec<Layer> = Vec::new();
        for (ticket, change) in waiting {
            // The last leader may have died between moving the base and saying so.
            if let Some(landed) = self.queue.landing_of(self.target, &change.head, base)? {
                ticket.give(&Verdict::Landed(landed))?;
                continue;
            }
            let onto = stack.last().map_or(base, |below| &below.commit).to_owned();
            match repo.replay(&change.start, &change.head, &onto) {
                Ok(Replayed::Commit(commit)) if commit == base => {
                    ticket
                        .give(&Verdict::Landed(Landed { onto, delivered: Delivered::new(repo, base, base, None)? }))?;
                }
                // Another in the stack makes the same change.
                Ok(Replayed::Commit(commit)) if commit == onto => {}
                Ok(Replayed::Commit(commit)) => stack.push(Layer { ticket, change, onto, commit }),
                Ok(Replayed::Conflict(_)) if stack.is_empty() => ticket.give(&Verdict::Conflict)?,
                Ok(Replayed::Conflict(_)) => {}
                Err(failure) => ticket.give(&Verdict::Refused(not_the_leaders(failure)?))?,
            }
        }
        Ok(stack)
    }

    /// Turns away the changes that would overwrite a person's files, so that the others can land. Gives whether there were any.
    fn refuse_overwriters(&self, stack: &[Layer]) -> Result<bool, Failure> {
        let (Some(checkout), Some(lowest), Some(top)) = (self.target.checkout()?, stack.first(), stack.last()) else {
            return Ok(false);
        };
        if checkout.refuse_overwrite(&lowest.onto, &top.commit).is_ok() {
            return Ok(false);
        }
        for layer in stack {
            if let Err(failure) = checkout.refuse_overwrite(&lowest.onto, &layer.commit) {
                layer.ticket.give(&Verdict::Refused(not_the_leaders(failure)?))?;
                break;
            }
        }
        Ok(true)
    }

    /// Lands the first change that mends the base, after which the others have their turn again. If none does, only those
    /// whose task that was are blamed. The lowest of `stack` has `failed` alone, and the base is `red`.
    fn on_red_base(&self, folder: &CleanFolder, stack: &[Layer], failed: Checked, red: Checked) -> Result<(), Failure> {
        let Some((lowest, others)) = stack.split_first() else { return Ok(()) };
        let base = &lowest.onto;
        for Layer { ticket, change, .. } in others {
            let Replayed::Commit(commit) = self.target.repo.replay(&change.start, &change.head, base)? else {
                continue;
            };
            let checked = folder.check_once(&commit, Checked::passed)?;
            if checked.passed() {
                let alone = Layer { ticket: ticket.clone(), change: change.clone(), onto: base.clone(), commit };
                return self.land(&[alone], Some(PassedCheck::of(folder, checked, Some(base)))).map(drop);
            }
        }
        if lowest.change.mends_base {
            lowest.ticket.give(&Verdict::Failed(failed))?;
        }
        // Any other that is to mend it has had only one try, and gets a round of its own.
        for layer in stack.iter().filter(|layer| !layer.change.mends_base) {
            layer.ticket.give(&Verdict::BaseIsRed(red.clone()))?;
        }
        Ok(())
    }

    /// Moves the base to the top of `layers` if all of them are still wanted, and gives whether it did.
    fn land(&self, layers: &[Layer], check: Option<PassedCheck>) -> Result<bool, Failure> {
        let Self { target, queue, .. } = self;
        let (Some(lowest), Some(top)) = (layers.first(), layers.last()) else { return Ok(false) };
        for layer in layers {
            if let Err(failure) = (self.require_wanted)(self.context, &layer.change.purpose) {
                layer.ticket.give(&Verdict::Refused(not_the_leaders(failure)?))?;
                return Ok(false);
            }
        }
        let door = queue.lock_door()?;
        if !layers.iter().all(|layer| layer.ticket.is_held()) {
            return Ok(false);
        }
        let mut verdicts = Vec::new();
        for layer in layers {
            let delivered = Delivered::new(&target.repo, &layer.commit, &top.commit, check.clone())?;
            let landed = Landed { onto: layer.onto.clone(), delivered };
            queue.note_landing(&layer.change.head, &landed)?;
            verdicts.push(Verdict::Landed(landed));
        }
        if let Err(failure) = target.advance(&lowest.onto, &top.commit) {
            let refusal = Verdict::Refused(not_the_leaders(failure)?);
            // On a base that somebody has moved meanwhile, the next round starts afresh.
            if target.tip()? == lowest.onto && !self.refuse_overwriters(layers)? {
                layers.iter().try_for_each(|layer| layer.ticket.give(&refusal))?;
            }
            return Ok(false);
        }
        for (layer, verdict) in layers.iter().zip(&verdicts) {
            layer.ticket.give(verdict)?;
        }
        drop(door);
        if let Some(checkout) = target.checkout()? {
            checkout.tell_of_merge()?;
        }
        Ok(true)
    }
}

/// `failure`, to be given to another step. It is an error if it is only the end of the step that leads the round.
fn not_the_leaders(failure: Failure) -> Result<Failure, Failure> {
    if matches!(failure.code, Code::Cancelled | Code::Timeout) { Err(failure) } else { Ok(failure) }
}
