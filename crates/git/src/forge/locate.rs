//! Finds the projects on GitHub that a repository's remotes lead to.

use std::fmt;

use rondo_machine::{Code, Failure};
use serde::{Deserialize, Serialize};

use super::{Forge, ForgeResult};
use crate::Repo;
use crate::command::GitCommand;

const PUBLIC_HOST: &str = "github.com";

/// A repository on the forge. It displays as `owner/name`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Project {
    /// All three are in lower case.
    pub host: String,
    pub(super) owner: String,
    pub(super) name: String,
}

impl Project {
    fn new(host: &str, owner: &str, name: &str) -> Option<Self> {
        let is_plain = |word: &str| {
            let has_only_signs = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
            has_only_signs && !word.trim_matches('.').is_empty()
        };
        let host = host.to_lowercase();
        let host =
            if ["www.github.com", "ssh.github.com"].contains(&host.as_str()) { PUBLIC_HOST.into() } else { host };
        (is_plain(&host) && !host.starts_with('-') && is_plain(owner) && is_plain(name)).then(|| Self {
            host,
            owner: owner.to_lowercase(),
            name: name.to_lowercase(),
        })
    }

    /// The project at the address of a git remote, on whichever host.
    pub(super) fn of_remote_url(url: &str) -> Option<Self> {
        let (authority, path) = match url.split_once("://") {
            Some((_, rest)) => rest.split_once('/')?,
            None => url.split_once(':').filter(|(host, _)| !host.contains('/'))?,
        };
        let host = authority.rsplit('@').next()?.split(':').next()?;
        let (owner, name) = path.trim_matches('/').split_once('/')?;
        Self::new(host, owner, name.strip_suffix(".git").unwrap_or(name))
    }

    /// The project and the number in the address of an issue or a pull request.
    pub fn of_page(url: &str) -> Option<(Self, u64)> {
        let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"))?;
        let parts = Vec::from_iter(rest.split(['?', '#']).next()?.split('/'));
        let [host, owner, name, "issues" | "pull", number, ..] = parts[..] else { return None };
        Some((Self::new(host, owner, name)?, number.parse().ok()?))
    }
}

impl fmt::Display for Project {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.owner, self.name)
    }
}

impl Forge {
    /// The forge and the number of the issue that a person names by its number or its address.
    ///
    /// It must be one of this repository's, since write permission elsewhere says nothing of whom to listen to here.
    pub fn for_issue(self, named: &str) -> Result<(Self, u64), Failure> {
        if let Ok(number) = named.trim().trim_start_matches('#').parse() {
            return Ok((self, number));
        }
        let refuse = |why: String| Failure::new(Code::InvalidInput, why);
        let (project, number) = Project::of_page(named.trim())
            .ok_or_else(|| refuse(format!("`{named}` is neither the number of an issue nor its address")))?;
        for remote in self.repo.remotes()? {
            if project == self.project || of_remote(&self.repo, &remote)?.as_ref() == Some(&project) {
                return Ok((Self { project, ..self }, number));
            }
        }
        Err(refuse(format!("the issue is in {project}, which no remote of this repository leads to"))
            .with_hint(format!("name an issue of {}", self.project)))
    }

    /// Adds a remote called `name` for the project that this one is a fork of. A worker's clone has only the fork.
    pub fn add_parent_remote(&self, name: &str) -> ForgeResult<()> {
        #[derive(Serialize, Deserialize)]
        struct About {
            parent: Option<Parent>,
        }
        #[derive(Serialize, Deserialize)]
        struct Parent {
            clone_url: String,
            ssh_url: String,
        }
        let no_fork =
            || Failure::new(Code::Setup, format!("there is no remote `{name}`, and {} is no fork", self.project));
        let parent = self.get::<About>("")?.parent.ok_or_else(no_fork)?;
        let own = self.repo.git(["config", "--get", &format!("remote.{}.url", self.repo.require_remote()?)]).run()?;
        let url = if own.line().starts_with("http") { parent.clone_url } else { parent.ssh_url };
        let _lock = self.repo.lock()?;
        if !self.repo.remotes()?.iter().any(|remote| remote == name) {
            self.repo.git(["remote", "add", "--", name, &url]).run()?;
        }
        Ok(())
    }
}

/// A `gh` command that never prompts, pages or colours.
pub(super) fn gh<'a>(repo: &Repo, arguments: impl IntoIterator<Item = &'a str>) -> GitCommand {
    let plain = [
        ("GH_PROMPT_DISABLED", "1"),
        ("GH_NO_UPDATE_NOTIFIER", "1"),
        ("GH_FORCE_TTY", ""),
        ("GH_DEBUG", "0"),
        ("NO_COLOR", "1"),
        ("CLICOLOR_FORCE", "0"),
    ];
    plain
        .into_iter()
        .fold(repo.command("gh", &[], arguments).remote(), |command, (name, value)| command.env(name, value))
}

/// The project that gets pull requests, which is that of the remote `to` if one is named, and the one that gets branches.
pub(super) fn projects(repo: &Repo, to: Option<&str>) -> Result<(Project, Project), Failure> {
    let own = repo.require_remote()?;
    let source = of_remote(repo, &own)?;
    let mut project = match to {
        Some(name) if !repo.remotes()?.iter().any(|remote| remote == name) => {
            return Err(Failure::new(Code::Setup, format!("the repository has no remote `{name}`"))
                .with_hint("add it with `git remote add`, or change `remote` under [workflow.pull_requests]"));
        }
        Some(name) => of_remote(repo, name)?,
        None => of_variable().or(source.clone()),
    };
    if project.is_none() && to.is_none() {
        // The remote that gets branches may be a mirror.
        for other in repo.remotes()? {
            project = project.or(of_remote(repo, &other)?);
        }
    }
    let Some(project) = project else {
        gh(repo, ["--version"]).output_within(std::time::Duration::from_secs(60)).map_err(|_| missing_gh())?;
        let message = format!("the remote `{}` is not on GitHub, as far as `gh` knows", to.unwrap_or(&own));
        return Err(
            Failure::new(Code::Setup, message).with_hint("for GitHub Enterprise run `gh auth login --hostname HOST`")
        );
    };
    Ok((project.clone(), source.unwrap_or(project)))
}

pub(super) fn missing_gh() -> Failure {
    Failure::new(Code::Setup, "a pull request needs `gh`, which is not on PATH").with_hint("install the GitHub CLI")
}

/// The project that `GH_REPO` names, as `[HOST/]OWNER/NAME`.
fn of_variable() -> Option<Project> {
    let named = std::env::var("GH_REPO").ok()?;
    match Vec::from_iter(named.split('/'))[..] {
        [owner, name] => Project::new(&default_host(), owner, name),
        [host, owner, name] => Project::new(host, owner, name),
        _ => None,
    }
}

fn default_host() -> String {
    std::env::var("GH_HOST").ok().filter(|host| !host.is_empty()).unwrap_or_else(|| PUBLIC_HOST.into()).to_lowercase()
}

/// The project of a remote, if that is on a host which `gh` knows. No other host may be sent a token.
pub(super) fn of_remote(repo: &Repo, remote: &str) -> Result<Option<Project>, Failure> {
    let Some(written) = repo.git(["config", "--get", &format!("remote.{remote}.url")]).answer()? else {
        return Ok(None);
    };
    let known = |url: &str| {
        let project = Project::of_remote_url(url)?;
        if is_known(repo, &project.host) {
            return Some(project);
        }
        let host = if url.starts_with("http") { None } else { real_ssh_host(repo, &project.host) }?;
        Project::new(&host, &project.owner, &project.name).filter(|real| is_known(repo, &real.host))
    };
    match known(&written) {
        Some(project) => Ok(Some(project)),
        // It may be short for an address, by an `insteadOf`.
        None => Ok(known(&repo.git(["remote", "get-url", "--", remote]).run()?.line())),
    }
}

fn is_known(repo: &Repo, host: &str) -> bool {
    let has_login = || {
        let user = gh(repo, ["config", "get", "--host", host, "user"]).output();
        user.is_ok_and(|user| user.succeeded() && !user.line().is_empty())
    };
    host == PUBLIC_HOST || host == default_host() || has_login()
}

/// The host that `alias` stands for in SSH's settings. That makes no connection.
fn real_ssh_host(repo: &Repo, alias: &str) -> Option<String> {
    let asked = repo.command("ssh", &[], ["-G", alias]).output().ok()?;
    asked.text().lines().find_map(|line| line.strip_prefix("hostname ")).map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_project_is_the_same_and_nothing_else_is_one() {
        let project = Project::new("github.com", "acme", "app.js");
        for url in [
            "https://github.com/Acme/app.js.git",
            "https://bot:secret@github.com/acme/app.js/",
            "git@github.com:acme/app.js.git",
            "ssh://git@ssh.github.com:443/acme/app.js",
        ] {
            assert_eq!(Project::of_remote_url(url), project, "{url}");
        }
        for url in
            ["/srv/acme/app", "../a:b/c", "https://github.com/acme/../user", "https://github.com/a/b?c", "-x:a/b"]
        {
            assert_eq!(Project::of_remote_url(url), None, "{url}");
        }
        assert_eq!(Project::of_page("https://github.com/acme/app.js/issues/7#top"), project.map(|it| (it, 7)));
        assert_eq!(Project::of_page("https://github.com/acme/app.js/wiki/7"), None);
    }
}
