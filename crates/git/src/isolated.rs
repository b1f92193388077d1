//! The commits and branches of isolated steps, and how they get from one host to another.
//!
//! On the remote, those of one run are under a prefix of their own, `group`. A host that has pushed or fetched one keeps a
//! ref of the same name.

use std::collections::BTreeMap;

use rondo_machine::{Code, Failure, Worktree};

use crate::checkpoint::IDENTITY;
use crate::remote::reached;
use crate::tracking::key_line;
use crate::worktree::fork_ref;
use crate::{Repo, remove_all};

/// How the message of the commit begins that an isolated step starts from.
const START: &str = "Record the files that ";

/// The refs of one group on the remote.
fn shared(group: &str) -> String {
    format!("refs/rondo/changes/{group}/")
}

impl Repo {
    /// Makes a commit of Rondo's own, which needs no git identity. `key` marks it as a run's work.
    pub fn commit_as_rondo(&self, tree: &str, parent: &str, subject: &str, key: &str) -> Result<String, Failure> {
        let mut command = self.git(["commit-tree", "--no-gpg-sign", "-p", parent, tree]);
        for (name, value) in IDENTITY {
            command = command.env(name, value);
        }
        Ok(command.stdin(format!("{subject}\n\n{}\n", key_line(key))).run()?.line())
    }

    /// Makes the commit that the isolated `step` starts from, with the uncommitted files of the folder around it.
    pub fn record_start(&self, tree: &str, parent: &str, step: &str, key: &str) -> Result<String, Failure> {
        self.commit_as_rondo(tree, parent, &format!("{START}`{step}` starts from"), key)
    }

    /// Fails if delivering `commit` would bring such a one to `base`, or without that to a remote. Its files may be the
    /// user's own.
    pub fn refuse_recorded_start(&self, commit: &str, base: Option<&str>) -> Result<(), Failure> {
        let (pattern, there) = (format!("--grep=^{START}`"), base.unwrap_or("--remotes"));
        let found = self.git(["rev-list", "--max-count=1", &pattern, commit, "--not", there, "--"]).run()?;
        if found.stdout.is_empty() {
            return Ok(());
        }
        let message =
            "the branch starts from an isolated step's files, which hold uncommitted work of the folder around it";
        Err(Failure::new(Code::Policy, message).with_hint("deliver after the step's change is merged back"))
    }

    /// Puts `branch` at `tip`, with its own work starting at `fork`.
    pub fn place_branch(&self, branch: &str, fork: &str, tip: &str) -> Result<(), Failure> {
        self.clear_lock(&fork_ref(branch))?;
        self.set_fork(branch, fork)?;
        self.git(["update-ref", &format!("refs/heads/{branch}"), tip]).run().map(drop)
    }

    /// Removes those of the `merged` branches that are still at the given commit and checked out nowhere, and names them.
    /// Their commits stay under `refs/rondo/merged/`, for forks and diffs.
    pub fn retire_branches(&self, merged: &BTreeMap<String, String>, dry_run: bool) -> Result<Vec<String>, Failure> {
        let _lock = self.lock()?;
        let format = "--format=%(refname:lstrip=2) %(objectname) %(if)%(worktreepath)%(then)used%(else)free%(end)";
        let listed = self.git(["for-each-ref", format, "refs/heads/rondo/"]).run()?.text();
        let (mut retired, mut lines) = (Vec::new(), String::new());
        for (branch, tip) in listed.lines().filter_map(|line| line.strip_suffix(" free")?.split_once(' ')) {
            if merged.get(branch).is_some_and(|commit| commit == tip) {
                let (name, fork) = (branch.trim_start_matches("rondo/"), fork_ref(branch));
                lines += &format!("update refs/rondo/merged/{name} {tip}\n");
                lines += &format!("delete refs/heads/{branch} {tip}\ndelete {fork}\n");
                retired.push(branch.to_owned());
            }
        }
        if !dry_run && !retired.is_empty() {
            self.git(["update-ref", "--stdin"]).stdin(lines).run()?;
        }
        Ok(retired)
    }

    /// Whether a submodule is at another commit than its link, or has edits.
    pub(crate) fn has_work_in_submodules(&self) -> Result<bool, Failure> {
        for submodule in self.submodules()? {
            if let Some(filled) = self.absorbed(&submodule.path)?
                && filled.head()?.as_ref() != Some(&submodule.commit)
            {
                return Ok(true);
            }
        }
        Ok(!self.written_in_submodules()?.is_empty())
    }

    /// Makes `worktree`, whose branch exists, in place of whatever is at its path.
    pub fn replace_worktree(&self, worktree: &Worktree) -> Result<Self, Failure> {
        remove_all(&worktree.path)?;
        self.add_worktree(worktree)
    }

    /// Puts `commit` on the remote for other hosts, as the tip of `branch` or as a commit to start from.
    pub fn share_commit(&self, group: &str, branch: Option<&str>, commit: &str) -> Result<(), Failure> {
        let name = match branch {
            Some(branch) => format!("{}heads/{branch}", shared(group)),
            None => format!("{}starts/{commit}", shared(group)),
        };
        self.push_own(&[format!("+{commit}:{name}")])?;
        let _lock = self.lock()?;
        self.git(["update-ref", &name, commit]).run().map(drop)
    }

    /// Makes sure that `commit` is here. With a `group`, it is fetched if need be.
    pub fn require_commit(&self, group: Option<&str>, commit: &str) -> Result<(), Failure> {
        if self.resolve(commit)?.is_some() {
            return Ok(());
        }
        if let Some(group) = group {
            self.fetch_shared(group)?;
        }
        match self.resolve(commit)? {
            Some(_) => Ok(()),
            None => {
                Err(Failure::new(Code::Setup, format!("commit {commit} of an isolated step is not in the repository"))
                    .with_hint("bring its branch back and resume the run, or start a new run"))
            }
        }
    }

    /// Gives this repository the branches that workers have shared. One with other commits here stays as it is.
    pub fn fetch_shared_branches(&self, group: &str) -> Result<(), Failure> {
        self.fetch_shared(group)?;
        for (branch, commit) in self.shared_branches(group)? {
            let tip = self.tip(&branch)?;
            if tip.as_ref() != Some(&commit) && tip.map_or(Ok(true), |tip| self.holds(&commit, &tip))? {
                self.git(["branch", "--force", "--no-track", "--", &branch, &commit]).run()?;
            }
        }
        Ok(())
    }

    /// Takes off the remote what was shared and has been fetched here.
    pub fn withdraw_shared(&self, group: &str) -> Result<(), Failure> {
        let names = self.refs_under(&shared(group))?;
        if !names.is_empty() {
            self.push_own(&Vec::from_iter(names.iter().map(|(name, _)| format!(":{name}"))))?;
        }
        self.delete_refs(names.into_iter().map(|(name, _)| name))
    }

    /// Removes from a worker's clone all that it has of the group, branches included.
    pub fn forget_shared(&self, group: &str) -> Result<(), Failure> {
        let branches = self.shared_branches(group)?.into_iter();
        let own = branches.flat_map(|(branch, _)| [format!("refs/heads/{branch}"), fork_ref(&branch)]);
        self.delete_refs(own.chain(self.refs_under(&shared(group))?.into_iter().map(|(name, _)| name)))
    }

    fn fetch_shared(&self, group: &str) -> Result<(), Failure> {
        let (remote, refspec) = (self.require_remote()?, format!("+{0}*:{0}*", shared(group)));
        let _lock = self.lock()?;
        let fetch = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", &remote, &refspec];
        reached(&remote, self.talk(&remote, fetch)?).map(drop)
    }

    /// The branches of the group that this repository knows of, each with its commit.
    fn shared_branches(&self, group: &str) -> Result<Vec<(String, String)>, Failure> {
        let prefix = format!("{}heads/", shared(group));
        let refs = self.refs_under(&prefix)?.into_iter();
        Ok(refs.filter_map(|(name, commit)| Some((name.strip_prefix(&prefix)?.to_owned(), commit))).collect())
    }

    fn refs_under(&self, prefix: &str) -> Result<Vec<(String, String)>, Failure> {
        let listed = self.git(["for-each-ref", "--format=%(refname) %(objectname)", prefix]).run()?.text();
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(name, commit)| (name.to_owned(), commit.to_owned())).collect())
    }

    fn delete_refs(&self, names: impl Iterator<Item = String>) -> Result<(), Failure> {
        let lines: String = names.map(|name| format!("delete {name}\n")).collect();
        if lines.is_empty() { Ok(()) } else { self.git(["update-ref", "--stdin"]).stdin(lines).run().map(drop) }
    }
}
