//! Gives a worktree's submodules their files. Nothing of the user's configuration is changed for that.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use rondo_machine::{Code, Failure};

use super::{GIVEN, Submodule};
use crate::Repo;
use crate::worktree::{link_git_dir, linked_git_dir};

/// The file in a working tree's git folder that names the submodule which is being cloned.
const FILLING: &str = "rondo-filling";

/// A submodule that the checkout has no copy of, and that could not be fetched either.
pub struct LeftEmpty {
    pub path: String,
    pub reason: Failure,
}

impl Repo {
    /// Fills the empty submodules, at any depth. They are cloned from the copies in `checkout`, which needs no network,
    /// and otherwise from their remotes.
    pub fn fill_submodules(&self, checkout: Option<&Self>) -> Result<Vec<LeftEmpty>, Failure> {
        let mut left_empty = Vec::new();
        for submodule in self.submodules()? {
            let copy = checkout.and_then(|checkout| checkout.at(&checkout.root.join(&submodule.path)));
            match self.fill(&submodule, copy.as_ref()) {
                Err(reason) if copy.is_none() && reason.code == Code::Failed => {
                    left_empty.push(LeftEmpty { path: submodule.path.clone(), reason: unfilled(&submodule, reason) });
                }
                result => result.map_err(|reason| unfilled(&submodule, reason))?,
            }
            if let Some(filled) = self.absorbed(&submodule.path)? {
                for LeftEmpty { path, reason } in filled.fill_submodules(copy.as_ref())? {
                    left_empty.push(LeftEmpty { path: format!("{}/{path}", submodule.path), reason });
                }
            }
        }
        Ok(left_empty)
    }

    /// Whether this working tree has submodules, or has had any filled.
    pub fn has_submodules(&self) -> Result<bool, Failure> {
        Ok(self.root.join(".gitmodules").is_file() || self.git_path("modules")?.exists())
    }

    /// Moves the filled submodules to the commits that are now linked, and removes those that no longer are. Those at
    /// the paths in `except` stay, and so does any that would lose work.
    pub fn follow_links(&self, checkout: Option<&Self>, except: &[String]) -> Result<(), Failure> {
        for submodule in self.submodules()?.iter().filter(|submodule| !except.contains(&submodule.path)) {
            let Some(filled) = self.absorbed(&submodule.path)? else { continue };
            if filled.head()?.as_ref() == Some(&submodule.commit) || self.has_own_commits(&filled.git_dir()?, "HEAD")? {
                continue;
            }
            let copy = checkout.and_then(|checkout| checkout.at(&checkout.root.join(&submodule.path)));
            filled.check_out(&submodule.commit, copy.as_ref()).map_err(|reason| unfilled(submodule, reason))?;
            filled.follow_links(copy.as_ref(), &[])?;
        }
        // Git lists a repository of its own as a folder.
        let untracked = self.git(["ls-files", "-z", "--others", "--exclude-standard"]).run()?.names();
        for path in untracked.iter().filter(|path| path.ends_with('/')) {
            if let Some(left) = self.absorbed(path)?
                && left.git_path(GIVEN)?.exists()
                && left.git(["status", "--porcelain", "--ignored", "--ignore-submodules=none"]).run()?.stdout.is_empty()
            {
                fs::remove_dir_all(&left.root)?;
            }
        }
        Ok(())
    }

    /// Links each filled submodule with its git folder again, after that has moved with the repository.
    pub(crate) fn relink_submodules(&self) -> Result<(), Failure> {
        for submodule in self.submodules()? {
            let (folder, git_dir) = (self.root.join(&submodule.path), self.module_dir(&submodule)?);
            if linked_git_dir(&folder).is_none() || !git_dir.is_dir() {
                continue;
            }
            link_git_dir(&folder, &git_dir)?;
            self.git(["config", "--file"]).arg(git_dir.join("config")).arg("core.worktree").arg(&folder).run()?;
            if let Some(filled) = self.at(&folder) {
                filled.relink_submodules()?;
            }
        }
        Ok(())
    }

    /// Clones one submodule, if its folder is empty. It ends up filled, or as empty as it was.
    fn fill(&self, submodule: &Submodule, copy: Option<&Self>) -> Result<(), Failure> {
        let (folder, git_dir) = (self.root.join(&submodule.path), self.module_dir(submodule)?);
        let marker = self.git_path(FILLING)?;
        let empty = || {
            for half_made in [&folder, &git_dir].into_iter().filter(|path| path.exists()) {
                fs::remove_dir_all(half_made)?;
            }
            fs::create_dir_all(&folder)
        };
        if fs::read_to_string(&marker).is_ok_and(|cut_off| cut_off == submodule.path) {
            empty()?;
            fs::remove_file(&marker)?;
        }
        let has_files = fs::read_dir(&folder).is_ok_and(|mut files| files.next().is_some());
        if has_files || (copy.is_none() && self.is_switched_off(submodule)?) {
            return Ok(());
        }
        // The git folder of one that was filled before may have commits of its own.
        if git_dir.exists() {
            return self.clone_from_remote(submodule);
        }
        fs::write(&marker, &submodule.path)?;
        let cloned = match copy {
            Some(copy) => self.clone_from_copy(submodule, copy, &git_dir),
            None => self.clone_from_remote(submodule),
        };
        if cloned.is_err() {
            empty()?;
        } else if let Some(filled) = self.at(&folder) {
            note_given(&git_dir, &filled.git(["rev-parse", "HEAD", "--all"]).run()?.line())?;
        }
        fs::remove_file(marker)?;
        cloned
    }

    fn is_switched_off(&self, submodule: &Submodule) -> Result<bool, Failure> {
        let active = self.git(["config", "--type=bool", &format!("submodule.{}.active", submodule.name)]).answer()?;
        Ok(active.is_some_and(|active| active == "false"))
    }

    /// Has git clone it from where `.gitmodules` says, under its own rules for such addresses.
    fn clone_from_remote(&self, submodule: &Submodule) -> Result<(), Failure> {
        // In place of `--init`, which would write to the configuration that the checkout shares.
        let active = format!("--config-env=submodule.{}.active=RONDO_ACTIVE", submodule.name);
        // With no remote, a relative address is meant from the checkout, and git would take it from this worktree.
        let here = format!("remote.origin.url={}", self.main_root()?.display());
        let origin = if self.remote()?.is_none() { vec!["-c", &here] } else { Vec::new() };
        let update = origin.into_iter().chain([&active, "submodule", "--quiet", "update", "--", &submodule.path]);
        self.git(update).env("RONDO_ACTIVE", "true").env("GIT_LITERAL_PATHSPECS", "1").remote().run()?;
        Ok(())
    }

    /// Clones the checkout's copy, and makes the clone look like one of that copy's remote. The copy's own branches must
    /// not pass for the remote's, since nobody else can fetch them.
    fn clone_from_copy(&self, submodule: &Submodule, copy: &Self, git_dir: &Path) -> Result<(), Failure> {
        let folder = self.root.join(&submodule.path);
        fs::create_dir_all(git_dir.parent().unwrap_or(git_dir))?;
        let clone =
            ["clone", "--quiet", "--no-checkout", "--no-reject-shallow", "--origin=origin", "--separate-git-dir"];
        self.git(clone).arg(git_dir).arg("--").arg(&copy.root).arg(&folder).watched().run()?;
        let filled = Self::new(folder, self.options.clone());
        filled.git(["remote", "remove", "origin"]).run()?;
        if let Some(remote) = copy.remote()? {
            for key in ["url", "pushurl", "promisor", "partialclonefilter"] {
                if let Some(value) = copy.git(["config", &format!("remote.{remote}.{key}")]).answer()? {
                    filled.git(["config", "--", &format!("remote.origin.{key}"), &value]).run()?;
                }
            }
            filled.git(["config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*"]).run()?;
            let branches = format!("+refs/remotes/{remote}/*:refs/remotes/origin/*");
            filled.git(FETCH).arg(&copy.root).arg(branches).watched().run()?;
        }
        filled.check_out(&submodule.commit, Some(copy))
    }

    /// Puts this submodule at `commit`, which is fetched from the checkout's copy or the remote if need be.
    fn check_out(&self, commit: &str, copy: Option<&Self>) -> Result<(), Failure> {
        if let Some(copy) = copy
            && self.resolve(commit)?.is_none()
            && copy.resolve(commit)?.is_some()
        {
            self.git(FETCH).arg(&copy.root).arg(commit).watched().run()?;
        }
        if self.resolve(commit)?.is_none() {
            self.git(FETCH).arg("origin").arg(commit).remote().run()?;
        }
        note_given(&self.git_dir()?, commit)?;
        self.git(["checkout", "--quiet", "--detach", commit, "--"]).remote().run().map(drop)
    }
}

const FETCH: [&str; 6] = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--update-shallow", "--"];

fn note_given(git_dir: &Path, commits: &str) -> io::Result<()> {
    writeln!(File::options().create(true).append(true).open(git_dir.join(GIVEN))?, "{commits}")
}

fn unfilled(Submodule { name, path, commit }: &Submodule, reason: Failure) -> Failure {
    let message = format!("cannot give submodule {path} its commit {commit:.10}: {}", reason.message);
    Failure { message, ..reason }.with_hint(format!(
        "make `git submodule update --init` work in the checkout, or do without it: `git submodule deinit {path}` and `git config submodule.{name}.active false`; then resume the run"
    ))
}
