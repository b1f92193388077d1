//! Runs `[workflow] check` on a commit, in a folder that holds only that commit and what `setup` and `copy` make.
//!
//! A repository has one such folder, and a second for the untouched base, which must run nothing that an agent's code has
//! left behind. It is kept between uses for the sake of build caches and of the files' times. All
//! else is removed each time, and `setup` runs each time, since no list of manifests tells which files it reads.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rondo_git::{Repo, linked_git_dir, remove_all, some_of};
use rondo_machine::{CheckEvidence, CheckPlace, Code, Evidence, Failure};
use rondo_sandbox::process::tree::Tree;
use rondo_sandbox::process::{Captured, End, Options};
use rondo_spec::config::Destination;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::files;
use crate::confine::{Confined, Origin, Purpose, Task, uninstall_from_clean_home};
use crate::request::clean_folders;
use crate::{Context, check_script, hosts, worktrees};

/// How long a check may take, unless a step says otherwise.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60 * 60);
/// The names of the clean folders and of their lock, which lie side by side.
const FOLDER: &str = "clean";
const BASE_FOLDER: &str = "base";
const LOCK: &str = "lock";
/// How much of each stream a result keeps. The logs have all of it.
const KEPT_BYTES: usize = 8 * 1024;
/// How many new files a result names.
const MAX_MADE: usize = 200;
/// What a shell exits with when a program cannot be run, or is not there.
const CANNOT_RUN: [i32; 2] = [126, 127];

/// What the check came to on one commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub command: String,
    pub commit: String,
    pub tree: String,
    pub verdict: Verdict,
    /// The first of the files that `setup` and the check made and git does not ignore.
    pub made: Vec<String>,
    /// Whether this commit passed, and had failed the time before.
    pub flaky: bool,
    /// What it was refused before it failed, and no person has decided on. Such a failure says nothing about the commit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lacking: Vec<Destination>,
    /// Whether it ran as the untouched base, whose hosts are learned.
    #[serde(default)]
    pub has_taught_hosts: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    Failed {
        /// Such as "`make test` exited with code 2".
        summary: String,
        /// The end of its stdout, and then of its stderr.
        output: String,
    },
    /// `copy` or `setup` failed, or the shell found no program to run.
    CouldNotStart(Failure),
}

impl Checked {
    pub fn passed(&self) -> bool {
        self.verdict == Verdict::Passed
    }

    /// How it failed, for an agent to read. `None` if it passed.
    pub fn report(&self) -> Option<String> {
        let Verdict::Failed { summary, output } = &self.verdict else { return self.failure().map(|it| it.to_string()) };
        Some(format!("The check {summary}.\n\n{output}").trim_end().to_owned())
    }

    /// This result, for a receipt.
    pub fn evidence(&self, place: CheckPlace) -> Evidence {
        let (command, tree) = (self.command.clone(), Some(self.tree.clone()));
        Evidence::Check(CheckEvidence { command, tree, place, failure: self.failure(), flaky: self.flaky })
    }

    fn failure(&self) -> Option<Failure> {
        match &self.verdict {
            Verdict::Passed => None,
            Verdict::Failed { summary, output } => {
                let printed = Captured { text: output.clone(), ..Captured::default() };
                Some(Failure::new(Code::Failed, summary).with_stderr(printed.tail()))
            }
            Verdict::CouldNotStart(failure) => Some(failure.clone()),
        }
    }
}

/// The check's result on the base `commit`, as [`CleanFolder::check_fairly`] gives it. `None` if the workspace has no check.
pub fn check_commit(context: &Context, commit: &str) -> Result<Option<Checked>, Failure> {
    CleanFolder::of(context, DEFAULT_TIMEOUT)?.map(|folder| folder.for_base().check_fairly(commit)).transpose()
}

/// The clean folder of a launch's repository, with the launch's settings.
#[derive(Clone)]
pub struct CleanFolder<'a> {
    context: &'a Context,
    checkout: Repo,
    command: &'a str,
    timeout: Duration,
    /// Holds the folder, its lock and the results.
    home: PathBuf,
    /// A digest of all besides the commit that a result depends on.
    settings: String,
    /// Whether the commits that it checks are ones that work starts from or lands on.
    is_for_base: bool,
}

impl<'a> CleanFolder<'a> {
    /// `None` if the workspace has no check. One that runs for longer than `timeout` has failed.
    pub fn of(context: &'a Context, timeout: Duration) -> Result<Option<Self>, Failure> {
        let request = &context.request;
        let Some(command) = &request.workflow.check else { return Ok(None) };
        let checkout = context.open_repo(&request.workspace)?;
        let name = files::digest(checkout.common_dir()?.as_os_str().as_bytes());
        let home = request.clean_folders().join(name);
        let settings = settings(context, &checkout)?;
        Ok(Some(Self { context, checkout, command, timeout, home, settings, is_for_base: false }))
    }

    /// The same for a commit that work starts from or lands on.
    pub fn for_base(&self) -> Self {
        Self { is_for_base: true, ..self.clone() }
    }

    /// The last result on the commit with this id.
    pub fn remembered(&self, commit: &str) -> Option<Checked> {
        files::read(&self.result_file(commit))
    }

    /// A remembered pass of `commit`, or else its result now. A failure counts only if it is the second in a row, and is
    /// never taken from memory: what caused it may have been mended outside the repository. One for lack of a host is an
    /// error, for which the launch asks a person.
    pub fn check_fairly(&self, commit: &str) -> Result<Checked, Failure> {
        let last = self.checkout.resolve(commit)?.and_then(|id| self.remembered(&id));
        let failed_last_time = last.is_some_and(|last| !last.passed());
        let checked = self.check_once(commit, Checked::passed)?;
        if let Some(failure) = checked.failure().filter(|_| !checked.lacking.is_empty()) {
            hosts::ask_for(self.context, &checked.lacking);
            return Err(failure);
        }
        match checked.verdict {
            Verdict::Failed { .. } if !failed_last_time => self.check_once(commit, Checked::passed),
            _ => Ok(checked),
        }
    }

    /// The remembered result on `commit` if that `will_do`, and otherwise a new one.
    pub fn check_once(&self, commit: &str, will_do: impl Fn(&Checked) -> bool) -> Result<Checked, Failure> {
        let checked = self.check_unless_known(commit, &will_do)?;
        if checked.passed() || checked.has_taught_hosts {
            return Ok(checked);
        }
        // A person's last commit may teach a host, or fetch packages that need credentials.
        let may_lack_packages = self.is_for_base || matches!(checked.verdict, Verdict::CouldNotStart(_));
        let has_learned = may_lack_packages && hosts::learn(self.context, self.is_for_base.then_some(commit))?;
        if has_learned || hosts::is_worth_another_try(self.context, &checked.lacking)? {
            return self.check_unless_known(commit, will_do);
        }
        Ok(checked)
    }

    fn check_unless_known(&self, commit: &str, will_do: impl Fn(&Checked) -> bool) -> Result<Checked, Failure> {
        let unknown = || Failure::new(Code::InvalidInput, format!("there is no commit `{commit}` to check"));
        let commit = self.checkout.resolve(commit)?.ok_or_else(unknown)?;
        let mut is_told = false;
        let _held = loop {
            let lock = files::try_lock(&self.home.join(LOCK))?;
            // After the lock, since its last holder may have been checking the same commit.
            if let Some(known) = self.remembered(&commit).filter(&will_do) {
                return Ok(known);
            }
            if let Some(lock) = lock {
                break Held::take_over(lock, &self.home, &self.context.dir)?;
            }
            if !std::mem::replace(&mut is_told, true) {
                self.context.activity("waiting for another run's check in the clean folder");
            }
            files::pause(self.context, "the clean folder")?;
        };
        let is_untouched = self.is_for_base && Origin::of_base(self.context, &commit)? == Origin::UntouchedBase;
        let origin = if is_untouched { Origin::UntouchedBase } else { Origin::Committed };
        let checked = self.run(&commit, origin)?;
        // What keeps a check from starting is mended outside the repository, so that is found out anew each time.
        if !matches!(checked.verdict, Verdict::CouldNotStart(_)) && checked.lacking.is_empty() {
            files::forget_old(&self.home.join("results"));
            files::write(&self.result_file(&commit), &checked)?;
        }
        Ok(checked)
    }

    /// Puts the folder at `commit` and sets it up, and gives it to `work` in place of the check.
    pub fn lend(&self, commit: &str, work: impl FnOnce(&Repo) -> Result<(), Failure>) -> Result<(), Failure> {
        let Self { context, checkout, home, .. } = self;
        let _held = loop {
            match files::try_lock(&home.join(LOCK))? {
                Some(lock) => break Held::take_over(lock, home, &context.dir)?,
                None => files::pause(context, "the clean folder")?,
            }
        };
        let repo = checkout.clean_worktree(&home.join(FOLDER), commit)?;
        uninstall_from_clean_home(&context.request)?;
        worktrees::furnish(context, checkout, &repo, Origin::Committed)?;
        work(&context.open_repo(repo.root())?)
    }

    fn result_file(&self, commit: &str) -> PathBuf {
        self.home.join("results").join(format!("{commit}-{}.json", self.settings))
    }

    /// Puts the folder at `commit`, sets it up and runs the check.
    fn run(&self, commit: &str, origin: Origin) -> Result<Checked, Failure> {
        let Self { context, checkout, .. } = self;
        let what = if self.is_for_base { "the base, without the change, at " } else { "" };
        context.activity(&format!("checking {what}{commit:.10} in a clean folder"));
        let is_apart = origin == Origin::UntouchedBase && context.request.execution.confines();
        let repo = checkout.clean_worktree(&self.home.join(if is_apart { BASE_FOLDER } else { FOLDER }), commit)?;
        if origin == Origin::Committed {
            uninstall_from_clean_home(&context.request)?;
        }
        let verdict = match worktrees::furnish(context, checkout, &repo, origin) {
            Ok(()) if !worktrees::has_work(context, &repo)? => self.run_check(repo.root(), &[], origin)?,
            // A pass must be about the commit's own files, such as a lock file that `setup` would bring up to date.
            Ok(()) => self.run_check(repo.root(), &repo.restore_files_of(commit)?, origin)?,
            Err(failure) if matches!(failure.code, Code::Failed | Code::Setup) => Verdict::CouldNotStart(failure),
            Err(failure) => return Err(failure),
        };
        // Whose question that is, is for the caller to say.
        let lacking = context.refusals.lacking();
        context.refusals.forget_lacking();
        let mut made = repo.new_files()?;
        made.truncate(MAX_MADE);
        let was_unsteady = self.remembered(commit).is_some_and(|last| last.flaky || !last.passed());
        Ok(Checked {
            command: self.command.into(),
            commit: commit.into(),
            tree: repo.tree_of(commit)?,
            flaky: verdict == Verdict::Passed && was_unsteady,
            verdict,
            made,
            lacking,
            has_taught_hosts: origin == Origin::UntouchedBase,
        })
    }

    /// Runs the check at `root`, where the edits of `setup` to the `restored` files have been undone.
    fn run_check(&self, root: &Path, restored: &[String], origin: Origin) -> Result<Verdict, Failure> {
        let context = self.context;
        let mut command = context.command_in("sh", root);
        command.arg("-c").arg(check_script::of(self.command)?);
        let confined = Confined::open(context, Task::new(Purpose::Check, origin, root))?;
        let finished = confined.run(
            context,
            command,
            Options { keep: KEPT_BYTES, timeout: Some(self.timeout), ..Options::default() },
        )?;
        let Some(failure) = finished.failure(self.command) else { return Ok(Verdict::Passed) };
        // The launch's own end says nothing about the commit.
        if finished.end == End::Stopped || context.supervision().is_overdue() {
            return Err(failure);
        }
        let is_confined_base = self.is_for_base && context.request.execution.confines();
        if finished.exit_code().is_some_and(|code| CANNOT_RUN.contains(&code)) {
            let message = format!("[workflow] check cannot start: {failure}");
            let failure = Failure { code: Code::Setup, message, ..failure };
            let mut hint = "install what it needs, or have `setup` do so".to_owned();
            if is_confined_base {
                hint = format!("{hint}. {}", hosts::CONFINED_BASE);
            }
            return Ok(Verdict::CouldNotStart(failure.with_hint(hint)));
        }
        let mut output = format!("{}{}", finished.stdout.text, finished.stderr.text).trim_end().to_owned();
        if !restored.is_empty() {
            let files = some_of(restored);
            output += &format!("\n`setup` had changed {files}. That was undone, since the commit lacks those edits.");
        }
        if is_confined_base {
            output = format!("{output}\n{}.", hosts::CONFINED_BASE).trim_start().into();
        }
        Ok(Verdict::Failed { summary: failure.message, output })
    }
}

/// The clean folders that no check has used since `time`.
pub fn unused_since(worktrees_root: &Path, time: SystemTime) -> Vec<PathBuf> {
    let homes = fs::read_dir(clean_folders(worktrees_root)).into_iter().flatten().flatten();
    let is_unused =
        |home: &PathBuf| home.join(LOCK).metadata().and_then(|lock| lock.modified()).is_ok_and(|at| at < time);
    let folders = homes
        .map(|home| home.path())
        .filter(is_unused)
        .flat_map(|home| [FOLDER, BASE_FOLDER].map(|name| home.join(name)));
    folders.filter(|folder| folder.exists()).collect()
}

/// Removes a clean folder and git's record of it, and gives whether it did. One that is in use stays.
pub fn remove(folder: &Path) -> Result<bool, Failure> {
    let Some(_held) = files::try_lock(&folder.with_file_name(LOCK))? else { return Ok(false) };
    // A check may have changed the link, so it counts only if the record names this folder in turn.
    let names_folder = |git_dir: &PathBuf| {
        let named = fs::read_to_string(git_dir.join("gitdir")).unwrap_or_default();
        git_dir.join(named.trim_end()).canonicalize().ok() == folder.join(".git").canonicalize().ok()
    };
    if let Some(git_dir) = linked_git_dir(folder).filter(names_folder) {
        remove_all(&git_dir)?;
    }
    remove_all(folder)?;
    Ok(true)
}

/// A digest of the commands, their variables, their sandbox and the files that `copy` brings.
fn settings(context: &Context, checkout: &Repo) -> Result<String, Failure> {
    let request = &context.request;
    let (workflow, env) = (&request.workflow, &request.execution.env);
    let names = env.pass.iter().chain(&env.secrets).map(String::as_str).chain(["PATH"]);
    let variables: Vec<_> = names.map(|name| (name, std::env::var_os(name))).collect();
    let mut copied = Vec::new();
    for pattern in &workflow.copy {
        // A pattern that cannot be used is reported when the folder is set up.
        for file in crate::secrets::files_to_copy(checkout, &context.request.workspace, pattern).unwrap_or_default() {
            let found = checkout.root().join(&file).symlink_metadata()?;
            copied.push((file, found.len(), format!("{:?}", found.modified()?)));
        }
    }
    let files = (request.execution.sandbox, &request.execution.readable, &request.execution.writable);
    let network = (request.execution.network, &request.execution.allow_hosts, &request.execution.allow_ports);
    let all =
        json!([workflow.check, workflow.setup, request.subfolder.to_string_lossy(), variables, copied, files, network]);
    Ok(files::digest(all.to_string()))
}

/// The folder's lock. Its file names the holder's launch, until that lets go in good order.
struct Held(File);

impl Held {
    /// Ends what a holder that was killed has left running in the folder, and names the launch in `dir` in its place.
    fn take_over(mut lock: File, home: &Path, dir: &Path) -> Result<Self, Failure> {
        let last = fs::read(home.join(LOCK))?;
        if !last.is_empty() {
            Tree::left_by(Path::new(OsStr::from_bytes(&last))).end(std::thread::sleep);
            lock.set_len(0)?;
        }
        lock.write_all(dir.as_os_str().as_bytes())?;
        Ok(Self(lock))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let _ = self.0.set_len(0);
    }
}
