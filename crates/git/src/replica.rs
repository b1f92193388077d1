//! Clones on other hosts, which have only the remote in common with the checkout: making one, sharing the commit to
//! start from, and landing through the remote.

use std::path::Path;

use rondo_machine::{Code, Failure};

use crate::{Repo, RepoLock};

/// The refs of commits that work starts from, and that no branch of the remote holds.
pub(crate) const STARTS: &str = "refs/rondo/start";

/// A name for a remote that is the same for every way to write it, and free of credentials. A relative path is taken
/// from `folder`.
pub fn remote_key(url: &str, folder: &Path) -> String {
    let url = url.strip_prefix("file://").unwrap_or(url);
    let networked = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/'),
        None => url.split_once(':').filter(|(host, _)| !host.contains('/')),
    };
    let key = match networked {
        Some((authority, path)) => {
            let host = authority.rsplit('@').next().and_then(|host| host.split(':').next()).unwrap_or_default();
            format!("{host}/{}", path.trim_start_matches('/')).to_lowercase()
        }
        None => folder.join(url).canonicalize().unwrap_or_else(|_| url.into()).display().to_string(),
    };
    key.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/').to_owned()
}

impl Repo {
    /// Clones `url` into `path`, unless that was done, and puts its files at the remote's default branch.
    pub fn replicate(url: &str, path: &Path) -> Result<Self, Failure> {
        if !path.exists() {
            let draft = tempfile::tempdir_in(path.parent().unwrap_or(path))?;
            let here = Self::new(std::env::current_dir()?, None);
            let cloned = here.git(["clone", "--quiet", "--origin", "origin", "--", url]).arg(draft.path()).remote();
            let cloned = cloned.output()?;
            if !cloned.succeeded() {
                return Err(Failure { code: Code::Setup, ..cloned.failure("cannot clone it") }
                    .with_hint("check that `git clone` works with it on this host, without a prompt"));
            }
            std::fs::rename(draft.keep(), path)?;
        }
        let clone = Self::open(path)?;
        // A remote that is down must not keep a worker from its running steps.
        clone.talk("origin", ["fetch", "--quiet", "origin"])?;
        clone.talk("origin", ["remote", "set-head", "origin", "--auto"])?;
        // A bare repository's `HEAD` may name a branch that nobody has pushed.
        let newest =
            ["for-each-ref", "--count=1", "--sort=-committerdate", "--format=%(objectname)", "refs/remotes/origin"];
        let tip = match clone.resolve("origin/HEAD")? {
            Some(tip) => tip,
            None => clone.git(newest).run()?.line(),
        };
        if !tip.is_empty() {
            // Detached, so that a merge moves the base branch and no files.
            clone.git(["checkout", "--quiet", "--force", "--detach", &tip]).remote().run()?;
        }
        Ok(clone)
    }

    /// The [`remote_key`] of its remote.
    pub fn remote_key(&self) -> Result<Option<String>, Failure> {
        let Some(remote) = self.remote()? else { return Ok(None) };
        let url = self.git(["config", "--get", &format!("remote.{remote}.url")]).answer()?;
        let Some(url) = url else { return Ok(None) };
        Ok(Some(remote_key(&url, &self.main_root()?)))
    }

    /// Makes sure that workers can fetch `commit`, and gives whether a branch of the remote holds it. If none does, it
    /// is pushed under `name`. Each piece of work has a name of its own, so that none races or waits for another.
    pub fn share_start(&self, name: &str, commit: &str) -> Result<bool, Failure> {
        let tracking = format!("refs/remotes/{}", self.require_remote()?);
        let is_pushed =
            !self.git(["for-each-ref", "--count=1", "--contains", commit, &tracking]).run()?.stdout.is_empty();
        if !is_pushed {
            let name = format!("{STARTS}/{name}");
            self.push_own(&[format!("{commit}:{name}")])?;
            self.git(["update-ref", &name, commit]).run()?;
        }
        Ok(is_pushed)
    }

    /// Takes what [`Self::share_start`] pushed under `name` off the remote, if it pushed anything.
    pub fn withdraw_start(&self, name: &str) -> Result<(), Failure> {
        let name = format!("{STARTS}/{name}");
        if self.resolve(&name)?.is_some() {
            self.push_own(&[format!(":{name}")])?;
            self.git(["update-ref", "-d", &name]).run()?;
        }
        Ok(())
    }

    /// Pushes refs that are Rondo's own, past the hooks that are there for people's branches.
    pub(crate) fn push_own(&self, refspecs: &[String]) -> Result<(), Failure> {
        let remote = self.require_remote()?;
        let push = ["push", "--porcelain", "--no-verify", "--no-follow-tags", "--no-signed", "--", &remote];
        let output = self.talk(&remote, push.into_iter().chain(refspecs.iter().map(String::as_str)))?;
        if output.succeeded() {
            return Ok(());
        }
        let failure = output.failure(&format!("cannot push to `refs/rondo/` at `{remote}`"));
        // A remote that has answered for a ref has refused it, and will again.
        let code = if output.text().lines().any(|line| line.starts_with('!')) { Code::Failed } else { Code::Io };
        Err(Failure { code, ..failure }
            .with_hint(format!("check that `git push {remote}` works here, without a prompt")))
    }

    /// Moves the remote's `base` up to the commit `to`, unless another host has moved it from `from`.
    pub fn land_on_remote(&self, remote: &str, base: &str, from: &str, to: &str, _: &RepoLock) -> Result<(), Failure> {
        self.push_commit(remote, to, base, Some(from))?;
        // For later steps on this host.
        self.place_unless_checked_out(base, to)
    }

    /// Puts the local `branch` at `commit`. Git refuses that where the branch is checked out.
    pub fn place_unless_checked_out(&self, branch: &str, commit: &str) -> Result<(), Failure> {
        self.git(["branch", "--force", "--no-track", "--", branch, commit]).output().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_remote_has_one_key_without_credentials() {
        for url in [
            "https://github.com/Acme/app.git",
            "https://bot:secret@github.com/acme/app/",
            "git@github.com:acme/app.git",
            "ssh://git@github.com:22/acme/app",
        ] {
            assert_eq!(remote_key(url, Path::new("/")), "github.com/acme/app", "{url}");
        }
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("app.git")).unwrap();
        let absolute = format!("file://{}/app.git/", folder.path().display());
        assert_eq!(remote_key("./app.git", folder.path()), remote_key(&absolute, Path::new("/")));
    }
}
