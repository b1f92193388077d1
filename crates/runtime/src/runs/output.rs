//! A run's output, as it is stored and for another program to read.

use rondo_machine::StepResult;
use rondo_spec::withheld::{Masks, Strength};
use serde_json::Value;

use crate::access::Role;
use crate::{Caller, Error, Result, Run, engine};

/// Text as a step gave it, but for its real secrets.
pub struct ExactText {
    pub text: String,
    /// Whether `[masked]` stands for a real secret in it.
    pub lacks_secret: bool,
}

/// The run's output, with its masks. Null if it has none.
pub fn output(caller: &Caller, run: &Run) -> Result<Value> {
    caller.check(Role::Viewer, &run.workspace)?;
    caller.runtime.load(run.result.as_ref().and_then(StepResult::output))
}

/// Takes the masks of guessed secrets off text from the run's output. Fails if that cannot be done.
pub fn exact_text(caller: &Caller, run: &Run, text: &str) -> Result<ExactText> {
    caller.check(Role::Viewer, &run.workspace)?;
    let masks = Masks::of(&caller.runtime.store.identity()?);
    // Only someone who could have a command print the variable is given its value.
    if !masks.are_in_text(text) || !caller.may(Role::Operator) {
        return Ok(ExactText { text: text.into(), lacks_secret: masks.are_in_text(text) });
    }
    let exact = engine::secrets_of(&caller.runtime, run)?.for_publishing(masks, text.into());
    if masks.are_in(&exact) {
        return Err(Error::refused("the run completed, but its stdout holds a masked value that this process lacks")
            .with_hint(format!(
                "`rondo resume {}` prints it where the variables are set as the step had them",
                run.id
            )));
    }
    let lacks_secret = masks.in_bytes(text.as_bytes()).any(|(_, strength)| strength == Strength::Real);
    Ok(ExactText { text: exact.as_str().unwrap_or_default().into(), lacks_secret })
}
