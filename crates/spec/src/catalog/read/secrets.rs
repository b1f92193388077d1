//! A step's `secrets`.

use crate::activity::{Activity, Kind};
use crate::config::check_variable;
use crate::frozen::CHECK;
use crate::yaml::Field;

/// The actions that run a command of the step's own.
const ACTIONS: [&str; 2] = ["local_shell", CHECK];

/// Reads the names of the variables that a step which calls `activity` is to get.
pub(super) fn read(field: Field<'_>, activity: &Activity) -> Option<Vec<String>> {
    let hint = match &activity.kind {
        Kind::Agent(_) | Kind::Loop(_) => return field.each(name),
        Kind::Action(call) if ACTIONS.contains(&call.action.as_str()) => return field.each(name),
        Kind::Action(call) if call.action.starts_with("invoke_") => "put it on the step of the child job that needs it",
        Kind::Action(_) => "remove it; where an action talks to a remote, git and `gh` get your login by themselves",
        Kind::Approval | Kind::Quiz(_) => "remove it",
    };
    field.refuse(format!("{field} goes with a step that runs an agent, a shell command or a check")).hint(hint);
    None
}

fn name(entry: Field<'_>) -> Option<String> {
    let name = entry.filled()?;
    if let Err(fault) = check_variable(name) {
        entry.error(fault).hint("export the value in your shell, and write only its name here");
        return None;
    }
    if name.starts_with("RONDO_") {
        entry.error(format!("`{name}` is one of Rondo's own variables, which no step can ask for"));
        return None;
    }
    Some(name.to_owned())
}
