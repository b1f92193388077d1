//! Keeps a base that fails the check from being held against work that is not yet committed.

use rondo_git::{Replayed, some_of};
use rondo_machine::{CheckPlace, Code, Failure};

use super::clean::{Checked, CleanFolder};
use super::evidence::failure_of_base;
use super::report;
use super::target::Target;
use crate::{Context, hosts};

/// Judges work that has failed the check in its folder, if it began on a commit that fails too. While the base still does,
/// that is an error. Once the base has been mended, this is the result of the work on top of it. `None` if the failure
/// stands.
pub(super) fn look_past(context: &Context, target: &Target, folder: &CleanFolder) -> Result<Option<Checked>, Failure> {
    let work = context.tracker()?.checkpoint()?.checkpoint;
    let Some(of_start) = failure_of_base(folder, &work.fork)? else { return Ok(None) };
    let (base, tip) = (format!("`{}`", target.reference()), target.tip()?);
    let of_base = if tip == work.fork { of_start } else { folder.for_base().check_fairly(&tip)? };
    if !of_base.passed() {
        hosts::ask_for(context, &of_base.lacking);
        context.record(of_base.evidence(CheckPlace::Base));
        return Err(report::red_base(&base, &of_base));
    }
    match target.repo.replay(&work.fork, work.commit.as_ref().unwrap_or(&work.head), &tip)? {
        Replayed::Commit(commit) => {
            let checked = folder.check_fairly(&commit)?;
            context.record(checked.evidence(CheckPlace::CleanFolder));
            Ok(Some(checked))
        }
        Replayed::Conflict(files) => {
            let message = format!("the change conflicts in {} with what has mended {base}", some_of(&files));
            Err(Failure::new(Code::Setup, message).with_hint("start the work again from the mended base"))
        }
    }
}
