//! Reads a remote's branches, fetches them and pushes to them.

use rondo_machine::{Code, Failure};

use crate::command::{GitCommand, GitOutput};
use crate::hooks::{OF_PUSH, hooks_in, is_hook};
use crate::{Repo, RepoLock};

impl Repo {
    /// The remote to fetch from and push to. Fails if there is none.
    pub fn require_remote(&self) -> Result<String, Failure> {
        self.remote()?.ok_or_else(|| {
            Failure::new(Code::Setup, "the repository has no remote")
                .with_hint("add one with `git remote add origin URL`, or ship with `--mode local`")
        })
    }

    /// Runs a git command that talks to `remote`, and gives its output whatever its exit code.
    pub(crate) fn talk<'a>(
        &self,
        remote: &str,
        arguments: impl IntoIterator<Item = &'a str>,
    ) -> Result<GitOutput, Failure> {
        self.talking(remote, arguments)?.silently().output()
    }

    fn talking<'a>(&self, remote: &str, arguments: impl IntoIterator<Item = &'a str>) -> Result<GitCommand, Failure> {
        let url = self.git(["remote", "get-url", "--", remote]).run()?.line();
        let mut settings = Vec::new();
        // A relative path is meant from the checkout, and git would take it from this worktree.
        if !url.starts_with(['/', '~']) && !url.contains(':') {
            settings = vec!["-c".into(), format!("url.{}.insteadOf={url}", self.main_root()?.join(&url).display())];
        }
        let arguments: Vec<&str> = arguments.into_iter().collect();
        Ok(self.git(settings.iter().map(String::as_str).chain(arguments)).remote())
    }

    /// The commit that `branch` is on at the remote, if it is there.
    pub fn remote_tip(&self, remote: &str, branch: &str) -> Result<Option<String>, Failure> {
        let name = format!("refs/heads/{branch}");
        let listed = reached(remote, self.talk(remote, ["ls-remote", "--", remote, &name])?)?.text();
        let found = listed.lines().filter_map(|line| line.split_once('\t')).find(|(_, found)| *found == name);
        Ok(found.map(|(sha, _)| sha.to_owned()))
    }

    /// Brings `remote/branch` up to date and gives its commit, if the remote has that branch.
    pub fn fetch(&self, remote: &str, branch: &str) -> Result<Option<String>, Failure> {
        let tracking = format!("refs/remotes/{remote}/{branch}");
        let Some(tip) = self.remote_tip(remote, branch)? else { return Ok(None) };
        if self.resolve(&tracking)?.as_ref() == Some(&tip) {
            return Ok(Some(tip));
        }
        // Two fetches at once would fight over the tracking branch.
        let _lock: RepoLock = self.lock()?;
        let refspec = format!("+refs/heads/{branch}:{tracking}");
        let fetch = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", remote, &refspec];
        reached(remote, self.talk(remote, fetch)?)?;
        self.resolve(&tracking)
    }

    /// Pushes `branch`. With a `lease`, it may replace exactly that commit.
    pub fn push(&self, remote: &str, branch: &str, lease: Option<&str>) -> Result<(), Failure> {
        self.push_commit(remote, &format!("refs/heads/{branch}"), branch, lease)
    }

    /// Pushes `branch` as it was at `commit`. Its name goes along while it is still there, since hooks may look at that.
    pub fn push_at(&self, remote: &str, branch: &str, commit: &str, lease: Option<&str>) -> Result<(), Failure> {
        if self.tip(branch)?.as_deref() == Some(commit) {
            return self.push(remote, branch, lease);
        }
        self.push_commit(remote, commit, branch, lease)
    }

    /// Does what the `pre-push` hook of Git LFS would, which has no credentials where it is confined.
    fn upload_large_files(&self, remote: &str, commit: &str) -> Result<(), Failure> {
        if !self.common_dir()?.join("lfs/objects").exists()
            || self.git(["config", "filter.lfs.clean"]).answer()?.is_none()
        {
            return Ok(());
        }
        let output = self.talk(remote, ["lfs", "push", "--", remote, commit])?;
        if output.succeeded() {
            Ok(())
        } else {
            Err(output.failure(&format!("cannot upload the files in Git LFS to `{remote}`")))
        }
    }

    /// Pushes `commit` as the remote's `branch`.
    pub(crate) fn push_commit(
        &self,
        remote: &str,
        commit: &str,
        branch: &str,
        lease: Option<&str>,
    ) -> Result<(), Failure> {
        let name = format!("refs/heads/{branch}");
        let force = lease.map(|sha| format!("--force-with-lease={name}:{sha}"));
        let refspec = format!("{commit}:{name}");
        self.upload_large_files(remote, commit)?;
        let output = self.with_hooks(OF_PUSH, None, |folder| {
            let hooks = hooks_in(folder);
            let push = ["-c", &hooks, "push", "--porcelain"].into_iter().chain(force.as_deref());
            let push = self.talking(remote, push.chain(["--", remote, &refspec]))?;
            // That hook shares git's stdout, and what it prints is for people.
            if is_hook(&folder.join("pre-push")) { push.output() } else { push.silently().output() }
        })?;
        if output.succeeded() {
            return Ok(());
        }
        let refusal =
            output.text().lines().find_map(|line| Some(line.strip_prefix('!')?.rsplit('\t').next()?.to_owned()));
        let failure = output.failure(&format!("cannot push `{branch}` to `{remote}`"));
        Err(match refusal {
            Some(why) if why.starts_with("[rejected]") => {
                let message = format!("`{remote}` has commits on `{branch}` that this push would discard");
                Failure::new(Code::Conflict, message)
                    .with_hint(format!("run `git pull --rebase {remote} {branch}` on that branch, then resume the run"))
            }
            Some(why) => Failure { message: format!("`{remote}` refused `{branch}`: {why}"), ..failure },
            None => failure.with_hint("check your access to the remote and any pre-push hook, then resume the run"),
        })
    }
}

/// The output of a command that read from `remote`, or a failure if it could not.
pub(crate) fn reached(remote: &str, output: GitOutput) -> Result<GitOutput, Failure> {
    if output.succeeded() {
        return Ok(output);
    }
    let hint = format!("check that `git fetch {remote}` works without a prompt, then resume the run");
    Err(output.failure(&format!("cannot read the remote `{remote}`")).with_hint(hint))
}
