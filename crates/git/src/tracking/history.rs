//! Watches what steps do to the branch: its commits must be their own, and hold nothing that a commit of Rondo's would
//! leave out.

use rondo_machine::{Checkpoint, Code, Failure};

use super::Tracker;
use super::path::{Paths, TreePath};
use crate::some_of;

/// Where the branches were when a step began.
pub(super) struct Branches {
    pub head: String,
    pub current: Option<String>,
    /// The commit of every local and remote branch, one to a line.
    pub tips: String,
}

impl Branches {
    /// The lines that keep these branches' commits out of a list of revisions.
    fn without_tips(&self) -> String {
        self.tips.lines().map(|tip| format!("^{tip}\n")).collect()
    }
}

/// What an agent did to the branch that cannot be put right for it.
pub(super) enum Stray {
    /// It left the branch that it was to work on.
    Left { branch: String },
    /// It brought in commits that other branches held already. These are the oldest.
    Merged { commits: Vec<String> },
}

impl Tracker {
    pub(super) fn branches(&self, at: &Checkpoint) -> Result<Branches, Failure> {
        let tips =
            self.repo.git(["for-each-ref", "--format=%(objectname)", "refs/heads", "refs/remotes"]).run()?.text();
        Ok(Branches { head: at.head.clone(), current: at.branch.clone(), tips })
    }

    /// The lines that keep the base's commits out of a list of revisions.
    fn without_base(&self) -> Result<String, Failure> {
        let Some(base) = &self.options.base else { return Ok(String::new()) };
        let (local, remote) = (format!("refs/heads/{base}"), format!("refs/remotes/*/{base}"));
        Ok(self.repo.git(["for-each-ref", "--format=^%(objectname)", &local, &remote]).run()?.text())
    }

    /// Looks at what an agent has done to the branch. Its own commits on a branch of its own making are moved to the
    /// branch that it was given.
    pub(super) fn follow_agent(&self, before: &Branches) -> Result<Option<Stray>, Failure> {
        let (Some(given), Some(head)) = (&before.current, self.repo.head()?) else { return Ok(None) };
        let current = self.repo.branch()?;
        if self.repo.resolve(&before.head)?.is_none() || (head == before.head && current == before.current) {
            return Ok(None);
        }
        let borrowed = self.borrowed_commits(before, &head)?;
        if current == before.current {
            return Ok(if borrowed.is_empty() { None } else { Some(Stray::Merged { commits: borrowed }) });
        }
        let is_rondos = self.repo.fork(given)?.is_some();
        if !is_rondos || !borrowed.is_empty() || !self.repo.holds(&head, &before.head)? {
            return Ok(Some(Stray::Left { branch: given.clone() }));
        }
        let name = format!("refs/heads/{given}");
        self.repo.git(["update-ref", &name, &head]).run()?;
        self.repo.git(["symbolic-ref", "HEAD", &name]).run()?;
        Ok(None)
    }

    /// The commits that `head` has gained, and that some branch other than the base held already. Oldest first.
    fn borrowed_commits(&self, before: &Branches, head: &str) -> Result<Vec<String>, Failure> {
        let known = format!("{head}\n^{}\n{}", before.head, self.without_base()?);
        let list = |revisions: String| -> Result<Vec<String>, Failure> {
            let listed =
                self.repo.git(["rev-list", "--reverse", "--ignore-missing", "--stdin"]).stdin(revisions).run()?;
            Ok(listed.text().lines().map(String::from).collect())
        };
        let own = list(known.clone() + &before.without_tips())?;
        let mut gained = list(known)?;
        gained.retain(|commit| !own.contains(commit));
        gained.truncate(super::record::MAX_NAMED);
        Ok(gained)
    }

    /// The files for which the commits since `from` may not stay: those among `barred`, and those given a secret.
    /// Commits that another branch holds are nobody's work here. After a step, only a branch from `before` it counts,
    /// since the step may have made one for its own commits.
    pub(super) fn barred_in_commits(
        &self,
        from: &str,
        before: Option<&Branches>,
        barred: &dyn Fn(&TreePath) -> bool,
    ) -> Result<Paths, Failure> {
        let own = self.repo.branch()?;
        let others = match before {
            // In the checkout, the base may be the very branch that the step commits on.
            Some(before) if own == self.options.base => before.without_tips(),
            Some(before) => before.without_tips() + &self.without_base()?,
            None => {
                let own = own.map(|branch| format!("--exclude={branch}"));
                let listed =
                    ["rev-parse", "--not"].into_iter().chain(own.as_deref()).chain(["--branches", "--remotes"]);
                self.repo.git(listed).run()?.text()
            }
        };
        let log = |format: &[&str]| {
            let start = ["-c", "core.quotePath=false", "log", "--format=", "--no-show-signature", "--no-renames", "-c"];
            let arguments =
                start.into_iter().chain(format.iter().copied()).chain(["--ignore-missing", "--stdin", "--"]);
            self.repo.git(arguments).stdin(format!("HEAD\n^{from}\n{others}")).run()
        };
        let mut found: Paths = log(&["--name-only", "-z"])?.entries().map(TreePath::new).filter(barred).collect();
        if self.options.secrets.is_empty() {
            return Ok(found);
        }
        let patch =
            log(&["--patch", "--unified=0", "--text", "--no-color", "--no-ext-diff", "--no-textconv", "--no-prefix"])?;
        let mut added: Vec<(TreePath, Vec<u8>)> = Vec::new();
        for line in patch.stdout.split_inclusive(|byte| *byte == b'\n') {
            match (line.strip_prefix(b"+++ "), line.strip_prefix(b"+"), added.last_mut()) {
                (Some(file), ..) => added.push((TreePath::new(file.trim_ascii_end()), Vec::new())),
                (None, Some(text), Some((_, all))) => all.extend(text),
                _ => {}
            }
        }
        for (file, text) in added {
            if self.has_new_secret(&file, &text[..], from)? {
                found.insert(file);
            }
        }
        Ok(found)
    }

    /// Takes the branch back to `commit`, and leaves the files as they are.
    pub(super) fn take_back_to(&self, commit: &str) -> Result<(), Failure> {
        self.repo.git(["reset", "--quiet", "--soft", commit, "--"]).run()?;
        if self.options.owner == super::Owner::Rondo {
            self.repo.git(["reset", "--quiet"]).run()?;
        }
        Ok(())
    }

    /// Fails while the branch is not the one that the work began on, or holds commits that an agent took from another.
    pub(super) fn refuse_strays(&self, at: &Checkpoint) -> Result<(), Failure> {
        let root = self.repo.root.display();
        if let Some(branch) = &at.cautions.left_branch {
            let now = at.branch.as_ref().map_or("no branch".into(), |other| format!("`{other}`"));
            return Err(Failure::new(Code::Policy, format!("the run works on `{branch}`, and {root} is now on {now}"))
                .with_hint(format!("run `git switch {branch}` there, then resume the run")));
        }
        let mut held = Vec::new();
        for commit in &at.cautions.borrowed_commits {
            if self.repo.resolve(commit)?.is_some() && self.repo.holds(&at.head, commit)? {
                held.push(commit.chars().take(10).collect());
            }
        }
        if held.is_empty() {
            return Ok(());
        }
        let message =
            format!("an agent brought in commits of another branch, which are not the run's work: {}", some_of(&held));
        Err(Failure::new(Code::Policy, message).with_hint(format!(
            "take them off the branch in {root} with `git reset` or `git rebase`, then resume the run"
        )))
    }
}
