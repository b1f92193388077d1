//! Chooses what confines a program on this machine, or refuses to start it.

use std::path::Path;

use rondo_git::{Repo, StoredCredentials, some_of};
use rondo_machine::{Code, Failure};
use rondo_sandbox::confine::{Confinement, Mechanism, bubblewrap};
use rondo_spec::config::{Provider, Sandbox};

use crate::Request;

const REMEDY: &str = "install the package `bubblewrap`. Where AppArmor stops it, as on Ubuntu 24.04, load the profile \
    `bwrap-userns-restrict` from the package `apparmor-profiles`. In a container that is itself the boundary, set \
    `sandbox = \"off\"` under [execution] in your config.toml";

/// What would hold an agent of `provider` under `setting`. Without a provider: a check, a hook or `setup`.
pub fn choose(setting: Sandbox, provider: Option<Provider>) -> Result<Confinement, Failure> {
    Ok(match (mechanism(setting), provider) {
        (Ok(Some(Mechanism::Bubblewrap(_))), _) => Confinement::Bubblewrap,
        (Ok(Some(Mechanism::Landlock)), _) => Confinement::Landlock,
        (Ok(Some(Mechanism::Seatbelt)), None) => Confinement::Seatbelt,
        (Ok(Some(Mechanism::Seatbelt)), Some(Provider::Claude | Provider::Codex | Provider::Gemini)) => {
            Confinement::Provider
        }
        (Ok(Some(Mechanism::Seatbelt)), Some(provider)) => {
            let message = format!("an agent of the provider `{}` cannot be confined on macOS", provider.name());
            return Err(Failure::new(Code::Setup, message).with_hint(
                "use Claude Code, Codex or Gemini CLI, or set `sandbox = \"off\"` under [execution] in your config.toml",
            ));
        }
        (Ok(None), Some(Provider::Codex)) => Confinement::Provider,
        (Ok(None), _) => Confinement::None,
        (Err(_), Some(Provider::Codex)) if setting == Sandbox::Auto => Confinement::Provider,
        (Err(refusal), _) => return Err(refusal),
    })
}

/// The same for the launch's agent. Its provider's sandbox will not do if its code is then to run in nothing.
pub(crate) fn choose_for_agent(request: &Request, provider: Provider) -> Result<Confinement, Failure> {
    let confinement = choose(request.execution.sandbox, Some(provider))?;
    if confinement == Confinement::Provider
        && let Err(refusal) = mechanism(request.execution.sandbox)
    {
        let has_hooks = Repo::find(&request.folder)?.map(|repo| repo.runs_programs()).transpose()? == Some(true);
        if has_hooks || request.workflow.check.is_some() {
            return Err(refusal);
        }
    }
    if confinement == Confinement::Provider {
        require_hidden_credentials(request.execution.sandbox, &request.folder)?;
    }
    Ok(confinement)
}

/// Fails if the repository around `folder` keeps credentials that the sandbox which `setting` asks for cannot hide here.
pub fn require_hidden_credentials(setting: Sandbox, folder: &Path) -> Result<(), Failure> {
    match mechanism(setting) {
        Ok(None | Some(Mechanism::Bubblewrap(_))) => Ok(()),
        other => require_hidden(&StoredCredentials::around(folder)?, other.ok().flatten().as_ref()),
    }
}

/// Fails unless `mechanism` can hide `credentials`. Git cannot work without its settings, so that takes mounts.
pub(super) fn require_hidden(credentials: &StoredCredentials, mechanism: Option<&Mechanism>) -> Result<(), Failure> {
    if credentials.is_empty() || mechanism.is_some_and(Mechanism::has_mounts) {
        return Ok(());
    }
    let files = Vec::from_iter(credentials.files().map(|file| file.display().to_string()));
    let message =
        format!("git keeps a credential in {}, which only bubblewrap can hide from an agent's code", some_of(&files));
    Err(Failure::new(Code::Setup, message).with_hint(
        "install the package `bubblewrap`, or take the credential out and let a helper give it, as `gh auth setup-git` does. \
         In GitHub Actions, set `persist-credentials: false`",
    ))
}

/// The mechanism that `setting` asks for. `None` only if that is `off`.
pub(super) fn mechanism(setting: Sandbox) -> Result<Option<Mechanism>, Failure> {
    match setting {
        Sandbox::Off => Ok(None),
        Sandbox::Auto => Mechanism::best().map(Some).map_err(|why| {
            Failure::new(Code::Setup, format!("nothing on this machine can confine an agent's code: {why}"))
                .with_hint(REMEDY)
        }),
        Sandbox::Required => bubblewrap::probe().map(|program| Some(Mechanism::Bubblewrap(program))).map_err(|why| {
            Failure::new(Code::Setup, format!("`sandbox = \"required\"` is set, but {why}"))
                .with_hint("install bubblewrap, or set `sandbox = \"auto\"` under [execution] in your config.toml")
        }),
    }
}
