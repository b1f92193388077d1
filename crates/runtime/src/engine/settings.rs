//! The configuration as a run that is under way sees it.

use std::collections::BTreeSet;
use std::fs;

use rondo_exec::{PrivateFiles, Readers, SecretSources};
use rondo_sandbox::{Secret, Secrets};
use rondo_spec::config::Config;

use crate::definitions::{self, ConfigFiles};
use crate::{Error, Result, Run, Runtime, Workspace};

/// In the run's folder: the files as the run last found them sound.
const LAST_SOUND: &str = "config.json";

/// The present configuration or, while that has a mistake or another check, the last one that the run read. A person who
/// is halfway through an edit does not mean to fail what is running, nor does a `git stash` mean to weaken its check.
pub(super) fn config(runtime: &Runtime, workspace: &Workspace, run_id: &str) -> Result<Config> {
    let folder = runtime.home.run_dir(run_id);
    let saved = fs::read(folder.join(LAST_SOUND)).unwrap_or_default();
    let present = ConfigFiles::read(&runtime.home, workspace).and_then(|files| Ok((files.parse()?, files)));
    let earlier = || serde_json::from_slice::<ConfigFiles>(&saved).ok().and_then(|files| files.parse().ok());
    match present {
        Ok((config, files)) => {
            let text = serde_json::to_vec(&files).map_err(std::io::Error::from)?;
            if text != saved {
                if let Some(checking) = earlier().filter(|earlier| earlier.workflow.check.is_some())
                    && checking.workflow.check != config.workflow.check
                {
                    return Ok(checking);
                }
                // Without the copy the run only fails as its configuration deserves.
                let _ = fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(LAST_SOUND), text));
            }
            Ok(config)
        }
        Err(mistake) => earlier().ok_or(mistake),
    }
}

/// Has the run take the check that is configured now, if there is one, in place of the one that it has kept.
pub(crate) fn take_present_check(runtime: &Runtime, run: &Run) -> Result<()> {
    let present = definitions::read_config(&runtime.home, &runtime.workspace_of(run)?);
    if present.is_ok_and(|config| config.workflow.check.is_some()) {
        rondo_git::remove_all(&runtime.home.run_dir(&run.id).join(LAST_SOUND))?;
    }
    Ok(())
}

/// The secrets that are written in the crews' `env`.
pub(super) fn crew_secrets(config: &Config) -> impl Iterator<Item = Secret> {
    let variables = config.crews.values().flat_map(|crew| &crew.env);
    variables.filter_map(|(name, value)| rondo_exec::secret_in(&config.execution.env, name, value))
}

/// The names in the `secrets` of the steps of `run`, and of the runs above it, whose files and values it may be given.
pub(super) fn step_secrets(runtime: &Runtime, run: &Run) -> Result<Vec<String>> {
    let above = std::iter::successors(Some(run.clone()), |run| runtime.stored_run(run.parent.as_ref()?).ok());
    let mut names = BTreeSet::new();
    for run in above {
        names.extend(runtime.store.frozen_job(run.key)?.job.all_steps().flat_map(|step| step.secrets()).cloned());
    }
    Ok(names.into_iter().collect())
}

/// Who may read the checkout's private files in `run` and the runs above it.
pub(super) fn readers(runtime: &Runtime, run: &Run) -> Result<Readers> {
    let own = Readers::of(&*runtime.store.frozen_job(run.key)?);
    match run.parent.as_ref().and_then(|parent| runtime.stored_run(parent).ok()) {
        Some(parent) => Ok(own.max(readers(runtime, &parent)?)),
        None => Ok(own),
    }
}

/// The secrets whose masks the engine can take off for `run`.
pub(super) fn secrets(runtime: &Runtime, run: &Run, config: &Config) -> Result<Secrets> {
    let sources = SecretSources {
        env: &config.execution.env,
        step_secrets: &step_secrets(runtime, run)?,
        keys: crew_secrets(config).collect(),
        files: PrivateFiles {
            workspace: &runtime.workspace_of(run)?.root,
            worktrees_root: &runtime.home.worktrees(),
            copy: &config.workflow.copy,
        },
    };
    let worktree = run.setup.worktree.as_ref().map(|worktree| worktree.path.as_path());
    Ok(Secrets::sealing_with(&runtime.store.identity()?, sources.all(worktree)?)?)
}

/// The same under the run's present configuration.
pub(crate) fn secrets_of(runtime: &Runtime, run: &Run) -> Result<Secrets> {
    secrets(runtime, run, &config(runtime, &runtime.workspace_of(run)?, &run.id)?)
}

/// Fails if a secret is among the run's variables that this process is `lacking`. Earlier steps may have written its
/// value to a file, and only a process that knows the value can keep it out of commits and logs.
pub(super) fn refuse_without_secrets(runtime: &Runtime, run: &Run, lacking: &[&str]) -> Result<()> {
    if lacking.is_empty() {
        return Ok(());
    }
    let env = config(runtime, &runtime.workspace_of(run)?, &run.id)?.execution.env;
    let of_steps = step_secrets(runtime, run)?;
    let secrets: BTreeSet<_> = rondo_exec::secret_names(&env).chain(of_steps.iter().map(String::as_str)).collect();
    let names = Vec::from_iter(secrets.into_iter().filter(|name| lacking.contains(name))).join(", ");
    if names.is_empty() {
        return Ok(());
    }
    let why = "and without its value this process could not keep it out of commits and logs";
    Err(Error::refused(format!("run {} was started with the secret {names}, {why}", run.id))
        .with_hint("set the variable and do this again, or take it out of `[execution] env` if it is no secret"))
}
