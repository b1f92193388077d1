//! What a ship needs in order to stay with its pull request, or to take up one that is open.

use rondo_exec::actions::PR_WAIT;
use rondo_git::forge::{PullRequest, TOKEN_VARIABLES};
use rondo_git::{Repo, StoredCredentials};
use rondo_spec::config::Config;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::task::{Status, Task};
use serde::{Deserialize, Serialize};

use super::ship::{Delivery, Shipper};
use crate::tasks::{self, holding};
use crate::{Error, Result, pull_requests};

/// How far a ship takes its pull request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Until {
    /// Open it.
    #[default]
    Opened,
    /// Mend what CI and reviewers find until its checks pass, and leave the merge to a person.
    Green,
    /// The same, and merge it once it is approved.
    Merged,
}

impl Shipper {
    /// The task with this id, if it may be shipped once nothing stands in its way, and the pull request to take up.
    pub(super) fn shippable_with_pull_request(&self, id: &str) -> Result<(Task, Option<PullRequest>)> {
        let (runtime, workspace) = (&self.caller.runtime, &self.workspace);
        let task = tasks::get(&self.caller, workspace, id)?;
        holding::check_free(runtime, &workspace.id, &task)?;
        let open = match self.mode {
            Delivery::Pr => pull_requests::open_of_task(runtime, workspace, &task.id, self.continues)?,
            Delivery::Local => None,
        };
        // That look may have moved it on.
        let task = tasks::get(&self.caller, workspace, id)?;
        let Task { id, status, .. } = &task;
        match &open {
            None if self.continues => {
                return Err(Error::refused(format!("{id} is `{status}`, and has no open pull request"))
                    .with_hint(format!("`rondo ship {id}` ships a task in the backlog from the start")));
            }
            Some(pull) if !self.continues => {
                return Err(Error::refused(format!("{id} has an open pull request, {}", pull.url))
                    .with_hint(format!("take it up with `rondo ship {id} --continue`, or close it to start again")));
            }
            Some(_) if *status == Status::Review && task.approved => {}
            _ => holding::check_shippable(runtime, &workspace.id, &task)?,
        }
        Ok((task, open))
    }
}

/// Refuses a job of the user's own that would ignore `inputs`, and so complete with the pull request merely open.
pub(super) fn refuse_unless_job_follows(job: &FrozenJob, inputs: &[&str]) -> Result<()> {
    let waits = job.all_activities().any(|activity| activity.runs(PR_WAIT.info.name));
    let is_declared = |key: &&str| {
        let schema = job.job.input_schema.as_ref();
        job.job.default_input.contains_key(*key)
            || schema.is_some_and(|it| it.as_json()["properties"].get(key).is_some())
    };
    if waits && inputs.iter().all(is_declared) {
        return Ok(());
    }
    let inputs = inputs.join("` and `");
    Err(Error::refused(format!("your own job `{}` does not follow a pull request", job.job.name))
        .with_hint(format!("give it a `pr_wait` step and declare its input `{inputs}`, as the built-in one does")))
}

/// Refuses work that goes on unattended with the forge while its agents could get hold of the forge's token.
pub(crate) fn refuse_exposed_token(config: &Config, repo: &Repo) -> Result<()> {
    let env = &config.execution.env;
    let of_crews = config.crews.values().flat_map(|crew| crew.env.keys());
    let mut given = env.pass.iter().chain(&env.secrets).chain(of_crews);
    if let Some(name) = given.find(|name| TOKEN_VARIABLES.contains(&name.as_str())) {
        return Err(Error::refused(format!(
            "the configuration gives `{name}` to agents, who must not hold GitHub's token"
        ))
        .with_hint("take it out of `env.pass`, `env.secrets` and the crews; a shell step can name it in `secrets`"));
    }
    // A sandbox hides those in git's own files, or refuses the run itself.
    if !config.execution.confines()
        && let Some(file) = StoredCredentials::around(repo.root())?.files().next()
    {
        return Err(Error::refused(format!(
            "git keeps a credential in {}, which agents can read under `sandbox = \"off\"`",
            file.display()
        ))
        .with_hint("remove it and run `gh auth setup-git`; in GitHub Actions, set `persist-credentials: false`"));
    }
    Ok(())
}
