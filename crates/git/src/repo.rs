//! Finds a repository, and answers questions about its branches, commits and files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rondo_machine::{Code, Failure};

use crate::command::{GitCommand, GitOptions, terminated, verb_in};

/// What holds for every command, whatever the user has set.
const SETTINGS: [&str; 7] = [
    // Either may be a program in the working tree. A call that is to run hooks names their folder anew.
    crate::hooks::NO_HOOKS,
    "core.fsmonitor=false",
    // Background upkeep would only be ended with the step.
    "maintenance.auto=false",
    "gc.auto=0",
    // Git cannot go into the submodules of a new worktree, and must not push them unasked.
    "submodule.recurse=false",
    // It would mark each file of a new worktree as never changing.
    "core.ignoreStat=false",
    // A reftable has one lock for all refs, so runs meet there.
    "reftable.lockTimeout=10000",
];

/// One working tree of a repository: the user's checkout or a linked worktree.
#[derive(Clone)]
pub struct Repo {
    pub(crate) root: PathBuf,
    /// How git is run. Unset: with the base environment, and with no logs or limits.
    pub(crate) options: Option<Arc<GitOptions>>,
    folders: Arc<GitFolders>,
}

/// Where git keeps what it knows of a working tree. Git is asked for each once, since a landing needs them dozens of times.
#[derive(Default)]
struct GitFolders {
    own: OnceLock<PathBuf>,
    common: OnceLock<PathBuf>,
}

impl Repo {
    pub(crate) fn new(root: PathBuf, options: Option<Arc<GitOptions>>) -> Self {
        Self { root, options, folders: Arc::default() }
    }

    /// The working tree that holds `folder`, if any does.
    pub fn find(folder: &Path) -> Result<Option<Self>, Failure> {
        Ok(Self::find_with_head(folder)?.map(|(repo, _)| repo))
    }

    /// The working tree that holds `folder`, with its [`Self::head`]. One call of git gives both, and a second would be
    /// a fifth of a quick run's time.
    pub fn find_with_head(folder: &Path) -> Result<Option<(Self, Option<String>)>, Failure> {
        let root = folder
            .canonicalize()
            .map_err(|error| Failure::new(Code::Io, format!("cannot open {}: {error}", folder.display())))?;
        // A plain folder works without git installed.
        if !root.ancestors().any(|folder| folder.join(".git").exists()) {
            return Ok(None);
        }
        let here = Self::new(root, None);
        let mut output = here
            .git(["rev-parse", "--show-toplevel", "--verify", "--quiet", "HEAD^{commit}"])
            .env("LC_ALL", "C")
            .output()?;
        if output.stderr.contains("not a git repository") {
            return Ok(None);
        }
        // Before the first commit it prints only the root, and exits with 1.
        let mut head = None;
        if output.code != Some(1) {
            output = output.checked()?;
            let last_line =
                output.stdout.trim_ascii_end().iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
            head = Some(String::from_utf8_lossy(output.stdout.split_off(last_line).trim_ascii()).into_owned());
        }
        Ok(Some((Self::new(output.path(), None), head)))
    }

    /// The working tree that holds `folder`. Fails for a plain folder.
    pub fn open(folder: &Path) -> Result<Self, Failure> {
        Self::find(folder)?.ok_or_else(|| {
            Failure::new(Code::Setup, format!("{} is not in a git repository", folder.display()))
                .with_hint("run `git init` there and make a first commit")
        })
    }

    /// [`Self::open`], for a working tree in which git runs as it does in this one.
    pub(crate) fn open_other(&self, folder: &Path) -> Result<Self, Failure> {
        Ok(Self::new(Self::open(folder)?.root, self.options.clone()))
    }

    /// Has git run as `options` say from now on, also in the worktrees that are reached from this one.
    pub fn with_options(self, options: GitOptions) -> Self {
        Self { options: Some(Arc::new(options)), ..self }
    }

    /// A `git` command in this working tree.
    pub(crate) fn git<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> GitCommand {
        let arguments: Vec<&str> = arguments.into_iter().collect();
        let of_drivers = self.driver_settings(verb_in(&arguments));
        let settings = SETTINGS.into_iter().chain(of_drivers.iter().map(String::as_str));
        self.command("git", &settings.flat_map(|setting| ["-c", setting]).collect::<Vec<_>>(), arguments)
    }

    /// A command for `program` in this working tree. `settings` come before `arguments`, and stay out of messages.
    pub(crate) fn command<'a>(
        &self,
        program: &str,
        settings: &[&str],
        arguments: impl IntoIterator<Item = &'a str>,
    ) -> GitCommand {
        let arguments: Vec<&str> = arguments.into_iter().collect();
        GitCommand::new(program, settings, &arguments, &self.root, self.options.clone())
    }

    /// The top folder of the working tree.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The root of the checkout that this working tree was added to, or its own.
    pub fn main_root(&self) -> Result<PathBuf, Failure> {
        // Git itself does not know where the checkout is if its git folder is elsewhere.
        if let Some(checkout) = self.recorded_checkout() {
            return Ok(checkout);
        }
        let common = self.common_dir()?;
        Ok(match common.parent() {
            Some(parent) if common.ends_with(".git") => parent.to_owned(),
            _ => self.root.clone(),
        })
    }

    /// The `.git` folder that all worktrees of the repository share.
    pub fn common_dir(&self) -> Result<PathBuf, Failure> {
        self.folder(&self.folders.common, "--git-common-dir")
    }

    /// The folder in which git keeps what belongs to this working tree alone.
    pub(crate) fn git_dir(&self) -> Result<PathBuf, Failure> {
        self.folder(&self.folders.own, "--git-dir")
    }

    /// Where git keeps `name` for this working tree alone, such as `index` or `MERGE_HEAD`.
    pub fn git_path(&self, name: &str) -> Result<PathBuf, Failure> {
        Ok(self.git_dir()?.join(name))
    }

    /// The folder that `git rev-parse` gives for `option`, unless it is `known`.
    fn folder(&self, known: &OnceLock<PathBuf>, option: &str) -> Result<PathBuf, Failure> {
        if let Some(folder) = known.get() {
            return Ok(folder.clone());
        }
        let folder = self.git(["rev-parse", "--path-format=absolute", option]).run()?.path();
        Ok(known.get_or_init(|| folder).clone())
    }

    /// The branch that is checked out. Unset while `HEAD` is detached.
    pub fn branch(&self) -> Result<Option<String>, Failure> {
        let name = self.git(["symbolic-ref", "--quiet", "HEAD"]).answer()?;
        Ok(name.and_then(|name| name.strip_prefix("refs/heads/").map(str::to_owned)))
    }

    /// The commit that is checked out. Unset before the first commit.
    pub fn head(&self) -> Result<Option<String>, Failure> {
        self.resolve("HEAD")
    }

    /// The commit that `revision` names.
    pub fn resolve(&self, revision: &str) -> Result<Option<String>, Failure> {
        self.git(["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")]).answer()
    }

    /// The commit that a local branch is on.
    pub fn tip(&self, branch: &str) -> Result<Option<String>, Failure> {
        self.resolve(&format!("refs/heads/{branch}"))
    }

    /// The remote's default branch, else the first of `main` and `master` that exists, else the current branch.
    pub fn default_branch(&self) -> Result<Option<String>, Failure> {
        if let Some(remote) = self.remote()? {
            let prefix = format!("refs/remotes/{remote}/");
            let target = self.git(["symbolic-ref", "--quiet", &format!("{prefix}HEAD")]).answer()?;
            if let Some(name) = target.as_deref().and_then(|target| target.strip_prefix(&prefix)) {
                return Ok(Some(name.to_owned()));
            }
        }
        for name in ["main", "master"] {
            if self.tip(name)?.is_some() {
                return Ok(Some(name.to_owned()));
            }
        }
        self.branch()
    }

    /// The names of the remotes.
    pub fn remotes(&self) -> Result<Vec<String>, Failure> {
        Ok(self.git(["remote"]).run()?.text().lines().map(str::to_owned).collect())
    }

    /// The remote to fetch from and push to: `origin`, else the first.
    pub fn remote(&self) -> Result<Option<String>, Failure> {
        Ok(self.remotes()?.into_iter().min_by_key(|name| name != "origin"))
    }

    /// Files that are staged, changed or untracked. Ignored files are not.
    pub fn dirty_files(&self) -> Result<Vec<String>, Failure> {
        self.dirty_files_among(&[])
    }

    /// Those of them that match one of `pathspecs`, or all if there is none.
    pub(crate) fn dirty_files_among(&self, pathspecs: &[String]) -> Result<Vec<String>, Failure> {
        // To look inside a nested repository, git would run what that one's settings name.
        let scope = ["--untracked-files=all", "--ignore-submodules=dirty", "--"];
        let scope = scope.into_iter().chain(pathspecs.iter().map(String::as_str));
        let status = self.git(["status", "--porcelain", "-z", "--no-renames"].into_iter().chain(scope)).run()?;
        Ok(status.names().iter().filter_map(|entry| entry.get(3..)).map(str::to_owned).collect())
    }

    /// The files in the index, sorted.
    pub fn tracked_files(&self) -> Result<Vec<String>, Failure> {
        Ok(self.git(["ls-files", "-z"]).run()?.names())
    }

    /// Those of `paths` that git ignores and does not track.
    pub fn ignored(&self, paths: &[String]) -> Result<Vec<String>, Failure> {
        // The leading `./` keeps a name that starts with a colon from reading as a pathspec's magic.
        let found = self.git(["check-ignore", "-z", "--stdin"]).stdin(terminated(paths, "./")).answer()?;
        Ok(found
            .unwrap_or_default()
            .split('\0')
            .filter_map(|path| path.strip_prefix("./"))
            .map(str::to_owned)
            .collect())
    }

    /// Whether a rule ignores `path`, tracked or not.
    pub(crate) fn is_ignored(&self, path: impl AsRef<[u8]>) -> Result<bool, Failure> {
        Ok(self
            .git(["check-ignore", "--no-index", "-z", "--stdin"])
            .stdin(terminated([path], "./"))
            .answer()?
            .is_some())
    }

    /// Whether a sparse checkout hides some of its files.
    pub(crate) fn is_sparse(&self) -> Result<bool, Failure> {
        Ok(self.git(["config", "--type=bool", "core.sparseCheckout"]).answer()?.is_some_and(|value| value == "true"))
    }

    /// Fails unless git knows an author and a committer.
    pub(crate) fn require_identity(&self) -> Result<(), Failure> {
        for role in ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"] {
            if !self.git(["var", role]).output()?.succeeded() {
                return Err(Failure::new(Code::Setup, "git has no identity to commit with").with_hint(
                    "set `git config --global user.name NAME` and `git config --global user.email ADDRESS`, then resume the run",
                ));
            }
        }
        Ok(())
    }

    /// Whether `descendant` holds the commit `ancestor`.
    pub fn holds(&self, descendant: &str, ancestor: &str) -> Result<bool, Failure> {
        Ok(self.git(["merge-base", "--is-ancestor", "--end-of-options", ancestor, descendant]).answer()?.is_some())
    }

    /// Those of `texts`, each one line, that a file of the commit that is checked out has. It takes one search.
    pub fn mentioned<'a>(&self, texts: &[&'a str]) -> Result<Vec<&'a str>, Failure> {
        if texts.is_empty() {
            return Ok(Vec::new());
        }
        let search = ["grep", "-I", "-h", "--only-matching", "--no-color", "--fixed-strings", "-f", "-", "HEAD", "--"];
        // It fails before the first commit, and at the files that a partial clone lacks. What it has found still counts.
        let printed = self.git(search).env("GIT_NO_LAZY_FETCH", "1").stdin(texts.join("\n")).output()?.text();
        let found: BTreeSet<_> = printed.lines().collect();
        Ok(texts.iter().copied().filter(|text| found.iter().any(|line| line.contains(text))).collect())
    }

    /// How many commits `to` has that `from` lacks.
    pub fn count(&self, from: &str, to: &str) -> Result<usize, Failure> {
        let commits = self.git(["rev-list", "--end-of-options", &format!("{from}..{to}"), "--"]).run()?;
        Ok(commits.text().lines().count())
    }

    /// The first line of the last commit on `branch`.
    pub fn subject(&self, branch: &str) -> Result<String, Failure> {
        Ok(self
            .git(["log", "-1", "--no-show-signature", "--format=%s", &format!("refs/heads/{branch}"), "--"])
            .run()?
            .line())
    }

    /// Refuses what git would not take as the name of a branch, or would take as an option.
    pub fn check_branch_name(&self, name: &str) -> Result<(), Failure> {
        let is_refused = name.starts_with('-') || name.contains('\0') || name == "HEAD";
        if is_refused || !self.git(["check-ref-format", &format!("refs/heads/{name}")]).output()?.succeeded() {
            return Err(Failure::new(Code::InvalidInput, format!("`{name}` is not a valid branch name")));
        }
        Ok(())
    }
}

/// The first few of `names`, for a message.
pub fn some_of(names: &[String]) -> String {
    const SHOWN: usize = 10;
    match names.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
