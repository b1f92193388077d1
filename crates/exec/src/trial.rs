//! Tries what a ship would need, outside any run, with the code that a ship uses.

use rondo_machine::{Code, Failure, Usage};

use crate::actions::local_base;
use crate::agents::login;
use crate::landing::clean::{CleanFolder, DEFAULT_TIMEOUT, Verdict};
use crate::{Context, commit_message};

/// Fails unless commits can be made in the workspace.
pub fn commits(context: &Context) -> Result<(), Failure> {
    context.open_repo(&context.request.workspace)?.require_commits()
}

/// Runs `setup` and the check on the base in the clean folder, whatever is remembered of it. Gives the base's name.
pub fn base(context: &Context) -> Result<String, Failure> {
    masked(context, || {
        let (name, commit) = local_base(context)?;
        let context = context.with_a_check();
        let Some(folder) = CleanFolder::of(&context, DEFAULT_TIMEOUT)? else { return Ok(name) };
        let checked = folder.for_base().check_once(&commit, |_| false)?;
        let failure = match checked.verdict {
            Verdict::Passed => return Ok(name),
            Verdict::CouldNotStart(failure) => failure,
            Verdict::Failed { summary, output } => {
                Failure::new(Code::Failed, format!("on `{name}`, {summary}")).with_stderr(output)
            }
        };
        Err(match checked.lacking.first() {
            Some(to) => failure.with_hint(format!("the sandbox refused {0}; `rondo allow {0}` allows it", to.host)),
            None => failure,
        })
    })
}

/// Fails if the repository's hook refuses the message that Rondo would write for a task.
pub fn message(context: &Context) -> Result<(), Failure> {
    masked(context, || {
        if !context.open_repo(&context.request.workspace)?.has_message_hook()? {
            return Ok(());
        }
        let (title, id) = ("Add a sample", "TASK-1");
        let message = commit_message::configured(&context.request, title, id)?.unwrap_or(format!("{title} [{id}]"));
        let (context, (_, commit)) = (context.with_a_check(), local_base(context)?);
        let Some(folder) = CleanFolder::of(&context, DEFAULT_TIMEOUT)? else { return Ok(()) };
        let hint = r#"set `commit_message` under [workflow] to fit the hook, as in "fix: {{ title | lower }}""#;
        folder.lend(&commit, |repo| repo.try_message(&message).map_err(|failure| failure.with_hint(hint)))
    })
}

/// Fails unless the request's crew has a login where its agents run.
pub fn login(context: &Context) -> Result<(), Failure> {
    masked(context, || login::check(context))
}

/// Has the request's crew answer a short prompt, and gives what that cost.
pub fn call(context: &Context) -> Result<Usage, Failure> {
    masked(context, || login::call(context))
}

fn masked<T>(context: &Context, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    let mask = |text: String| context.secrets.mask_text(&text).into_owned();
    work().map_err(|failure| Failure { message: mask(failure.message), stderr: failure.stderr.map(mask), ..failure })
}
