//! A working tree on a worker: saved to the remote after each launch, and rebuilt from there on any host.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rondo_machine::{Checkpoint, Failure};
use serde::{Deserialize, Serialize};

use super::prepare::set_up;
use super::replica::checkpoint_ref;
use super::worktree::fork_ref;
use super::{Repo, some_of};
use crate::{Context, Request, Worktree};

/// Checkpoints are Rondo's own commits, which must not depend on the host's git identity.
const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "Rondo"),
    ("GIT_AUTHOR_EMAIL", "rondo@localhost"),
    ("GIT_COMMITTER_NAME", "Rondo"),
    ("GIT_COMMITTER_EMAIL", "rondo@localhost"),
];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Site {
    /// Its folder under the worktrees' root.
    pub name: String,
    /// Which host's stay this is. What an earlier stay left here is out of date. Unset for a copy, which is never saved.
    pub tenure: Option<u32>,
    /// What to build it from. Unset if the launch makes it, or if there is no repository.
    pub from: Option<Checkpoint>,
}

/// What the host remembers, in a file beside the folder.
#[derive(Serialize, Deserialize)]
struct Stay {
    tenure: Option<u32>,
    last: Option<Checkpoint>,
}

impl Site {
    /// Makes the folder, unless this stay has it already.
    pub(crate) fn enter(&self, context: &Context) -> Result<(), Failure> {
        let (request, path) = (&context.request, self.path(&context.request));
        let _turn = self.take_turn(request)?;
        let clone = self.repository(request)?.map(|clone| clone.within(context));
        if self.stay(request).is_none() {
            Self::discard(&path)?;
            match (&clone, &self.from) {
                (Some(clone), Some(from)) => self.rebuild(clone, &path, from)?,
                (Some(_), None) => {}
                (None, _) => fs::create_dir_all(&path)?,
            }
            self.remember(request, self.from.clone())?;
        }
        match (&clone, &self.from) {
            (Some(clone), Some(_)) => clone.at(&path).map_or(Ok(()), |repo| set_up(context, clone, &repo)),
            _ => Ok(()),
        }
    }

    fn rebuild(&self, clone: &Repo, path: &Path, from: &Checkpoint) -> Result<(), Failure> {
        clone.fetch_checkpoint(&self.name, from)?;
        let own = from.branch.clone().filter(|_| self.tenure.is_some());
        let branch = own.clone().unwrap_or_else(|| format!("rondo/{}", self.name));
        for stale in [format!("refs/heads/{branch}"), fork_ref(&branch)] {
            clone.git(["update-ref", "-d", &stale]).run()?;
        }
        let base_sha = from.fork.clone();
        let repo = clone.add_worktree(&Worktree { path: path.into(), branch, base: None, base_sha })?;
        repo.git(["read-tree", "--reset", "-u", &from.tree]).remote().run()?;
        // What was uncommitted is so again.
        repo.git(["reset", "--quiet", &from.head]).run()?;
        if from.branch.is_none() {
            repo.git(["checkout", "--quiet", "--detach"]).run()?;
        }
        repo.assign_tasks(&from.tasks)
    }

    /// Pushes what has changed since the last time. `None` if there is no working tree to save.
    pub fn save(&self, request: &Request) -> Result<Option<Checkpoint>, Failure> {
        let _turn = self.take_turn(request)?;
        let repo = self.repository(request)?.and_then(|clone| clone.at(&self.path(request)));
        let (Some(repo), Some(tenure), Some(Stay { last, .. })) = (repo, self.tenure, self.stay(request)) else {
            return Ok(None);
        };
        let (branch, head) = (repo.branch()?, repo.first_commit_made()?);
        let fork = branch.as_ref().map(|branch| repo.fork(branch)).transpose()?.flatten();
        let mut next = Checkpoint {
            serial: last.as_ref().map_or(0, |last| last.serial),
            fork: fork.or(last.as_ref().map(|last| last.fork.clone())).unwrap_or_else(|| head.clone()),
            tree: repo.write_tree()?,
            commit: last.as_ref().and_then(|last| last.commit.clone()),
            tasks: repo.assigned_tasks()?,
            branch,
            head,
        };
        if last.as_ref() == Some(&next) {
            return Ok(last);
        }
        next.serial += 1;
        if next.commit.is_some() || next.head != next.fork || next.tree != repo.head_tree()? {
            // The last one is a parent, so that whichever the server has recorded can still be fetched.
            let parents = [&next.head, &next.fork].into_iter().chain(&next.commit).flat_map(|sha| ["-p", sha]);
            let call =
                repo.git(["commit-tree", "--no-gpg-sign", "-m", "Checkpoint", &next.tree].into_iter().chain(parents));
            let commit = IDENTITY.iter().fold(call, |call, (name, value)| call.env(name, value)).run()?.line();
            repo.push_own(&[format!("+{commit}:{}", checkpoint_ref(&self.name, &tenure.to_string()))])?;
            next.commit = Some(commit);
        }
        self.remember(request, Some(next.clone()))?;
        Ok(Some(next))
    }

    /// Whether it holds files that no checkpoint can, for lack of a repository.
    pub fn holds_loose_files(&self, request: &Request) -> bool {
        request.workspace == self.path(request)
            && fs::read_dir(&request.workspace).is_ok_and(|mut it| it.next().is_some())
    }

    /// For a copy: the files that launches have changed in it, in words.
    pub fn stray_changes(&self, request: &Request) -> Result<Option<String>, Failure> {
        let (None, Some(from)) = (self.tenure, &self.from) else { return Ok(None) };
        let repo = Repo::open(&self.path(request))?;
        let files = repo.changed_files(&from.tree, &repo.write_tree()?)?;
        Ok((!files.is_empty()).then(|| some_of(&files)))
    }

    /// Removes a site's folder with whatever is in it, and its branch, which the remote has in a checkpoint.
    pub fn discard(path: &Path) -> Result<(), Failure> {
        let repo = if path.join(".git").is_file() { Repo::find(path).unwrap_or_default() } else { None };
        if let Some(repo) = repo {
            let _lock = repo.lock()?;
            if let Some(branch) = repo.branch()? {
                repo.git(["update-ref", "-d", &fork_ref(&branch)]).run()?;
                repo.git(["update-ref", "-d", &format!("refs/heads/{branch}")]).run()?;
            }
            fs::remove_dir_all(repo.git_path(".")?)?;
        }
        match fs::remove_dir_all(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn path(&self, request: &Request) -> PathBuf {
        request.worktrees_root.join(&self.name)
    }

    /// The worker's clone. Without one, the workspace is the site itself.
    fn repository(&self, request: &Request) -> Result<Option<Repo>, Failure> {
        (request.workspace != self.path(request)).then(|| Repo::open(&request.workspace)).transpose()
    }

    /// Parallel launches share the site.
    fn take_turn(&self, request: &Request) -> io::Result<File> {
        fs::create_dir_all(&request.worktrees_root)?;
        let file = File::create(self.path(request).with_added_extension("lock"))?;
        file.lock().map(|()| file)
    }

    fn stay(&self, request: &Request) -> Option<Stay> {
        let stay = serde_json::from_slice(&fs::read(self.path(request).with_added_extension("json")).ok()?).ok();
        stay.filter(|stay: &Stay| stay.tenure == self.tenure)
    }

    fn remember(&self, request: &Request, last: Option<Checkpoint>) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&request.worktrees_root)?;
        file.write_all(&serde_json::to_vec(&Stay { tenure: self.tenure, last })?)?;
        file.as_file().sync_data()?;
        file.persist(self.path(request).with_added_extension("json")).map(drop).map_err(Into::into)
    }
}
