//! Tells whether the commits of submodules can be had from anywhere else.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use rondo_machine::{Code, Failure};
use rondo_sandbox::files::is_git_dir;
use walkdir::WalkDir;

use super::GIVEN;
use crate::Repo;
use crate::command::GitOutput;

const RAW_DIFF: [&str; 6] = ["diff-tree", "-r", "--raw", "-z", "--no-commit-id", "--ignore-submodules=none"];

impl Repo {
    /// Fails if the tree `to` links a submodule to a commit that `from` does not, and that its remote lacks.
    pub(crate) fn refuse_unfetchable_links(&self, from: &str, to: &str) -> Result<(), Failure> {
        self.refuse_links_in(&self.git(RAW_DIFF.into_iter().chain([from, to])).run()?, to)
    }

    /// The same for each commit since `from`, since any of them may be checked out one day.
    pub(crate) fn refuse_unfetchable_links_since(&self, from: &str, head: &str) -> Result<(), Failure> {
        self.refuse_unfetchable_links(from, head)?;
        let commits = self.git(["rev-list", head, "--not", from, "--remotes", "--"]).run()?;
        let diff = |commits: &[u8]| self.git(RAW_DIFF.into_iter().chain(["--root", "--stdin"])).stdin(commits).run();
        if new_links(&diff(&commits.stdout)?).is_empty() {
            return Ok(());
        }
        for commit in commits.text().lines() {
            self.refuse_links_in(&diff(format!("{commit}\n").as_bytes())?, commit)?;
        }
        Ok(())
    }

    /// Fails unless each link that `diff` adds to `tree` can be fetched.
    fn refuse_links_in(&self, diff: &GitOutput, tree: &str) -> Result<(), Failure> {
        for (path, commit) in new_links(diff) {
            let refuse = |why: &str, remedy: String| {
                let message = format!("submodule {path} is at commit {commit:.10}, {why}");
                Err(Failure::new(Code::Failed, message).with_hint(format!("{remedy}, then resume the run")))
            };
            let listed = self.listed_submodules(["--blob", &format!("{tree}:.gitmodules")])?;
            if !listed.iter().any(|(_, listed)| *listed == path) {
                let remedy = format!("add it with `git submodule add` in {}, or take it out", self.root.display());
                return refuse("and .gitmodules does not say where to fetch it", remedy);
            }
            let in_checkout = self.main_root()?.join(&path);
            let Some(submodule) = self.absorbed(&path)?.or_else(|| self.at(&in_checkout)) else {
                let remedy = format!("run `git submodule update --init {path}` in {}", self.root.display());
                return refuse("and is not filled, so nothing tells whether that can be fetched", remedy);
            };
            if !submodule.remote_has(&commit)? {
                let remedy = format!("push it from {}, or take the link back", submodule.root.display());
                return refuse("which is on no branch or tag of its remote", remedy);
            }
        }
        Ok(())
    }

    /// Whether a branch or tag of the remote holds `commit`. The remote is asked only if what is known of it says no.
    fn remote_has(&self, commit: &str) -> Result<bool, Failure> {
        const TAGS: &str = "refs/rondo/remote-tags";
        let is_known = || -> Result<bool, Failure> {
            let holders =
                self.git(["for-each-ref", "--count=1", "--contains", commit, "refs/remotes", TAGS]).output()?;
            Ok(holders.succeeded() && !holders.stdout.is_empty())
        };
        if is_known()? {
            return Ok(true);
        }
        let Some(remote) = self.remote()? else { return Ok(false) };
        let (branches, tags) = (format!("+refs/heads/*:refs/remotes/{remote}/*"), format!("+refs/tags/*:{TAGS}/*"));
        let fetch = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--", &remote, &branches, &tags];
        crate::remote::reached(&remote, self.talk(&remote, fetch)?)?;
        is_known()
    }

    /// Whether any submodule that was ever filled in this working tree has commits that would go with it.
    pub(crate) fn submodules_have_own_commits(&self) -> Result<bool, Failure> {
        let folders = WalkDir::new(self.git_path("modules")?).into_iter().filter_entry(|entry| {
            let is_in_git_dir = entry.depth() > 0 && entry.path().parent().is_some_and(is_git_dir);
            entry.file_type().is_dir() && (!is_in_git_dir || entry.file_name() == "modules")
        });
        for folder in folders.flatten().filter(|entry| is_git_dir(entry.path())) {
            if self.has_own_commits(folder.path(), "--all")? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether `revisions` in a submodule's git folder reach a commit that it was not given, and that its remote lacks.
    pub(super) fn has_own_commits(&self, git_dir: &Path, revisions: &str) -> Result<bool, Failure> {
        let given = fs::read_to_string(git_dir.join(GIVEN)).unwrap_or_default();
        let given: String = given.lines().map(|commit| format!("^{commit}\n")).collect();
        let list = ["rev-list", "--max-count=1", "--ignore-missing", revisions, "--stdin"];
        let elsewhere = ["--not", "--remotes", "--glob=refs/rondo/remote-tags", "--"];
        // Its own working tree may be gone.
        let command =
            self.git(list.into_iter().chain(elsewhere)).env("GIT_DIR", git_dir).env("GIT_WORK_TREE", &self.root);
        Ok(!command.stdin(given).run()?.stdout.is_empty())
    }
}

/// The path and commit of each link that a raw diff adds or moves.
fn new_links(diff: &GitOutput) -> BTreeSet<(String, String)> {
    let links = diff.raw_changes().into_iter().filter(|change| change.after.is_submodule());
    links.map(|link| (String::from_utf8_lossy(link.path).into_owned(), link.after.object.into())).collect()
}
