//! What Rondo knows about a crew before it launches one.

use std::path::PathBuf;

use rondo_machine::{Code, Failure};
use rondo_spec::config::{Crew, Provider};

/// The crew's program, or a failure that says how to get it.
pub fn locate(crew: &Crew) -> Result<PathBuf, Failure> {
    let program = crew.command.first().map_or(crew.provider.name(), String::as_str);
    which::which(program).map_err(|_| {
        Failure::new(Code::Setup, format!("the agent's program `{program}` is not on PATH"))
            .with_hint("install it, or correct the crew's `command`")
    })
}

/// Whether the cost of this crew's work can be known, as a cost budget needs.
pub fn knows_cost(crew: &Crew) -> bool {
    crew.price.is_some() || matches!(crew.provider, Provider::Claude | Provider::Opencode | Provider::Command)
}
