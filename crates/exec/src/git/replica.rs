//! The remote as the one thing that the server's checkout and the workers' clones have in common.

use std::path::Path;

use rondo_machine::{Checkpoint, Code, Failure};

use super::remote::reached;
use super::{Changes, Repo, RepoLock};

/// Commits that runs start from, and that no branch of the remote holds.
const STARTS: &str = "refs/rondo/start";
/// How often a merge is made again when other hosts move the base meanwhile.
const LANDINGS: usize = 8;

/// One for each stay of a site on a host, so that a host that was given up cannot overwrite its successor's.
pub(super) fn checkpoint_ref(site: &str, tenure: &str) -> String {
    format!("refs/rondo/checkpoints/{site}/{tenure}")
}

/// The same for every way to write a remote, and free of credentials. A relative path is taken from `folder`.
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
            let here = Self { root: std::env::current_dir()?, step: None };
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
        let tip = clone.resolve("origin/HEAD")?.map_or_else(|| clone.git(newest).run().map(|it| it.line()), Ok)?;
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
        url.map(|url| Ok(remote_key(&url, &self.main_root()?))).transpose()
    }

    /// Makes sure that workers can fetch `commit`. Gives whether a branch of the remote holds it.
    pub fn share_start(&self, commit: &str) -> Result<bool, Failure> {
        let (tracking, name) = (format!("refs/remotes/{}", self.require_remote()?), format!("{STARTS}/{commit}"));
        let is_pushed =
            !self.git(["for-each-ref", "--count=1", "--contains", commit, &tracking]).run()?.stdout.is_empty();
        if !is_pushed && self.resolve(&name)?.is_none() {
            self.push_own(&[format!("{commit}:{name}")])?;
            self.git(["update-ref", &name, commit]).run()?;
        }
        Ok(is_pushed)
    }

    /// Pushes refs that are Rondo's own, past the hooks that are there for people's branches.
    pub(super) fn push_own(&self, refspecs: &[String]) -> Result<(), Failure> {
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

    pub(super) fn fetch_checkpoint(&self, site: &str, checkpoint: &Checkpoint) -> Result<(), Failure> {
        let wanted = checkpoint.commit.as_ref().unwrap_or(&checkpoint.head);
        if self.resolve(wanted)?.is_some() {
            return Ok(());
        }
        let remote = self.require_remote()?;
        let refspecs = match checkpoint.commit {
            // A copy is named for its original, up to the `+`.
            Some(_) => vec![format!("+{0}:{0}", checkpoint_ref(site.split('+').next().unwrap_or(site), "*"))],
            None => vec![format!("+refs/heads/*:refs/remotes/{remote}/*"), format!("+{STARTS}/*:{STARTS}/*")],
        };
        let _lock = self.lock()?;
        let fetch = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", &remote];
        reached(&remote, self.talk(&remote, fetch.into_iter().chain(refspecs.iter().map(String::as_str)))?)?;
        let gone =
            || Failure::new(Code::Setup, format!("the remote no longer has commit {wanted}, which the run needs"));
        self.resolve(wanted)?.map(drop).ok_or_else(|| gone().with_hint("push that commit, or start a new run"))
    }

    /// The work in a worker's checkpoint.
    pub fn changes_at(self, site: &str, checkpoint: &Checkpoint) -> Result<Changes, Failure> {
        self.fetch_checkpoint(site, checkpoint)?;
        Ok(Changes::between(self, checkpoint.fork.clone(), checkpoint.tree.clone()))
    }

    /// Whether a checkpoint has files that its branch lacks.
    pub fn has_uncommitted(&self, checkpoint: &Checkpoint) -> Result<bool, Failure> {
        Ok(!self.changed_files(&checkpoint.head, &checkpoint.tree)?.is_empty())
    }

    /// Gives this repository the branch of a worker's checkpoint and, if asked to `share` it, the remote too.
    pub fn adopt(&self, site: &str, checkpoint: &Checkpoint, share: bool) -> Result<(), Failure> {
        let Some(branch) = &checkpoint.branch else { return Ok(()) };
        self.check_branch_name(branch)?;
        // An agent may have switched to a branch that is somebody's own.
        if self.tip(branch)?.is_some() && self.fork(branch)?.is_none() {
            return Ok(());
        }
        self.fetch_checkpoint(site, checkpoint)?;
        self.set_fork(branch, &checkpoint.fork)?;
        self.git(["branch", "--force", "--no-track", "--", branch, &checkpoint.head]).run()?;
        if share { self.push(&self.require_remote()?, branch, None) } else { Ok(()) }
    }

    /// Removes a site's checkpoints from the remote.
    pub fn drop_checkpoints(&self, site: &str) -> Result<(), Failure> {
        let remote = self.require_remote()?;
        let listed = reached(&remote, self.talk(&remote, ["ls-remote", "--", &remote, &checkpoint_ref(site, "*")])?)?;
        let refspecs: Vec<_> =
            listed.text().lines().filter_map(|line| Some(format!(":{}", line.split_once('\t')?.1))).collect();
        if refspecs.is_empty() { Ok(()) } else { self.push_own(&refspecs) }
    }

    /// A worker's `git_merge`: the base that counts is the remote's.
    pub(crate) fn land_on_remote(&self, branch: &str, base: &str, lock: &RepoLock) -> Result<(), Failure> {
        let (remote, name) = (self.require_remote()?, format!("refs/heads/{base}"));
        let mut tries = 1..LANDINGS;
        loop {
            let fetch = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", &remote];
            reached(&remote, self.talk(&remote, fetch.into_iter().chain([&*format!("+{name}:{name}")]))?)?;
            let tip = self.git(["rev-parse", "--verify", &name]).run()?.line();
            if self.holds(&tip, "HEAD")? {
                return Ok(());
            }
            self.rebase(branch, base, &tip, lock)?;
            self.fast_forward(branch, base, &tip, lock)?;
            let Err(refusal) = self.push(&remote, base, None) else { return Ok(()) };
            // Or the next fetch would read as a reset that dropped these commits.
            self.git(["update-ref", "-d", &name]).run()?;
            if self.remote_tip(&remote, base)? == Some(tip) || tries.next().is_none() {
                return Err(refusal);
            }
        }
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
