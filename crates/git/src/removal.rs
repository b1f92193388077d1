//! Removes worktrees, with or without regard for the work in them.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, io};

use rondo_machine::Failure;
use rondo_sandbox::Secrets;
use walkdir::WalkDir;

use crate::worktree::fork_ref;
use crate::{FilesNow, Owner, Repo, Tracker, TrackerOptions, remove_all, some_of};

/// The extension of a worktree that has been found safe to delete.
const REMOVING: &str = "removing";
/// From how many files and folders on it is worth not waiting for their deletion.
const MANY_FILES: usize = 5000;

/// When the files of a worktree that may go are deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Deletion {
    /// Never: it is only found out whether they may.
    DryRun,
    Now,
    /// After the call, if they are many. Should that be cut off, another removal of the same path finishes it.
    InBackground,
}

/// What became of a worktree that was to be removed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Removal {
    /// It is gone, or in a dry run would be. Its branch stays.
    Removed,
    /// It stays, for this reason.
    Kept(String),
}

/// Removes a worktree, unless that would lose work. Build output and what setup made are not work, and go with it.
/// Other files that git ignores are set aside.
pub fn remove_worktree(path: &Path, deletion: Deletion) -> Result<Removal, Failure> {
    let dry_run = deletion == Deletion::DryRun;
    let path =
        if path.extension().is_some_and(|it| it == REMOVING) { path.with_extension("") } else { path.to_owned() };
    let renamed = path.with_added_extension(REMOVING);
    if path.exists() {
        let repo = match Repo::find(&path)? {
            Some(repo) if repo.root == path.canonicalize()? && path.join(".git").is_file() => repo,
            _ => return Ok(Removal::Kept("it is not a linked worktree of any repository".into())),
        };
        let name = repo.root.file_name().unwrap_or_default().to_string_lossy();
        let options = TrackerOptions {
            owner: Owner::Rondo,
            secrets: Secrets::default(),
            public: Secrets::default(),
            base: None,
            untracked_start: None,
        };
        let tracker = repo.clone().track(&name, options)?;
        let look = tracker.last_look()?;
        if let Some(reason) = repo.unsaved_work(&tracker, &look.files)? {
            return Ok(Removal::Kept(reason));
        }
        if !dry_run {
            look.save_untracked()?;
            // An earlier worktree at this path may not be gone yet.
            remove_all(&renamed)?;
            // In one move, since a half-deleted worktree would read as uncommitted work.
            fs::rename(&path, &renamed)?;
        }
    }
    if renamed.exists() && !dry_run {
        let link = renamed.join(".git");
        if link.exists()
            && let Some(moved) = Repo::find(&renamed)?
        {
            let _lock = moved.lock()?;
            // What `git worktree prune` does, for this worktree alone.
            fs::remove_dir_all(moved.git_dir()?)?;
            remove_all(&link)?;
        }
        let is_large = || WalkDir::new(&renamed).into_iter().nth(MANY_FILES).is_some();
        let is_handed_over = deletion == Deletion::InBackground && is_large() && delete_in_background(&renamed).is_ok();
        if !is_handed_over {
            remove_all(&renamed)?;
        }
    }
    Ok(Removal::Removed)
}

/// Starts a process that deletes `folder`, and that outlives this one.
fn delete_in_background(folder: &Path) -> io::Result<()> {
    let mut command = Command::new("/bin/rm");
    command.args(["-rf", "--"]).arg(std::path::absolute(folder)?).current_dir("/").env_clear().process_group(0);
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    std::thread::Builder::new().spawn(move || child.wait()).map(drop)
}

/// Removes a folder with whatever is in it. If it is a linked worktree, its branch and checkpoints go too.
pub fn discard_worktree(path: &Path) -> Result<(), Failure> {
    if path.join(".git").is_file()
        && let Ok(Some(repo)) = Repo::find(path)
    {
        let _lock = repo.lock()?;
        repo.forget_tracked(&path.file_name().unwrap_or_default().to_string_lossy())?;
        if let Some(branch) = repo.branch()? {
            repo.git(["update-ref", "-d", &fork_ref(&branch)]).run()?;
            repo.git(["update-ref", "-d", &format!("refs/heads/{branch}")]).run()?;
        }
        fs::remove_dir_all(repo.git_dir()?)?;
    }
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

impl Repo {
    /// Why removing this worktree could lose work, if it could.
    fn unsaved_work(&self, tracker: &Tracker, files: &FilesNow) -> Result<Option<String>, Failure> {
        let FilesNow { uncommitted: dirty, checkpoint, .. } = files;
        let mut left_out: Vec<_> = checkpoint.left_out.iter().map(|file| file.path.clone()).collect();
        left_out.extend(self.written_in_submodules()?);
        left_out.sort();
        left_out.dedup();
        let holders = ["for-each-ref", "--count=1", "--contains=HEAD", "refs/heads", "refs/tags", "refs/remotes"];
        Ok(if tracker.is_being_written()? {
            Some("a step is still at work in it".into())
        } else if !dirty.is_empty() {
            Some(format!("it has uncommitted changes to {}", some_of(dirty)))
        } else if !left_out.is_empty() {
            Some(format!("it has the only copy of {}, which could not be committed", some_of(&left_out)))
        } else if self.branch()?.is_none() && self.git(holders).run()?.stdout.is_empty() {
            Some("it has commits that no branch holds".into())
        } else if self.submodules_have_own_commits()? {
            Some("its submodules have commits that were never pushed".into())
        } else if self.tracks_a_repository()? {
            Some("it holds another repository, which may have commits of its own".into())
        } else if self.git_path("locked")?.exists() {
            Some("it is locked with `git worktree lock`".into())
        } else {
            None
        })
    }

    /// Whether a tracked folder is a repository. One that was made or cloned here keeps its commits in its own folder,
    /// not under `modules`.
    fn tracks_a_repository(&self) -> Result<bool, Failure> {
        let entries = self.git(["ls-files", "--stage", "-z"]).run()?.names();
        let mut links = entries.iter().filter_map(|entry| entry.strip_prefix("160000 ")?.split_once('\t'));
        Ok(links.any(|(_, path)| self.root.join(path).join(".git").is_dir()))
    }
}
