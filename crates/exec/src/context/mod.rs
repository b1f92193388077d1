//! What a launch can reach while it runs.

mod masking;
mod refusals;

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rondo_agents::transcript;
use rondo_git::{GitOptions, HookConfiner, Owner, Repo, Seen, Tracker};
use rondo_machine::{
    AgentQuestion, AuditEvent, BlobRef, Blobs, Ending, Evidence, Failure, FolderChange, HostRule, Payload, Reason,
};
use rondo_sandbox::logs::is_out_of_room;
use rondo_sandbox::process::{self, Finished, Options};
use rondo_sandbox::{Environment, Secrets, Stop, Supervision};
use rondo_spec::activity::Action;
use rondo_spec::config::HostName;
use rondo_spec::withheld::Masks;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::refusals::Refusals;
use crate::launch_folder::LaunchFolder;
use crate::request::Request;
use crate::toolchain::Toolchain;
use crate::trackers::Trackers;

/// The variable that names the worker, in the steps that one carries out.
pub const HOST_VARIABLE: &str = "RONDO_HOST";
/// The variable that, with the run's id, names the launch for which such a step calls tools.
pub const LAUNCH_VARIABLE: &str = "RONDO_LAUNCH";
/// The inputs of actions that hold text for a commit or a pull request.
const PROSE: [&str; 9] =
    ["body", "message", "no_change_reason", "prompt", "replies", "summary", "title", "title_from", "tried_summary"];

/// The store, as far as a launch may reach it. One host serves one launch.
pub trait Host: Blobs + Send + Sync {
    /// The description and input schema of a tool.
    fn describe_tool(&self, name: &str) -> Option<(String, Value)>;
    /// Runs a tool that the caller has already admitted.
    fn call_tool(&self, name: &str, arguments: Value) -> Result<Value, Failure>;
    /// Runs an action that works on the store rather than on files.
    fn run_action(&self, action: &Action, context: &Context) -> Result<Ending, Failure>;
    /// Adds to the audit trail of this run and step.
    fn audit(&self, event: AuditEvent) -> Result<(), Failure>;
    /// The text of the receipt for the last delivery in `pending`, which is what this launch has found so far.
    fn receipt(&self, pending: Vec<Evidence>) -> Result<String, Failure>;
    /// The workspace's list of hosts on the network, as it is now.
    fn host_rules(&self) -> Result<Vec<HostRule>, Failure>;
    /// Adds to that list a host that was reached on the untouched base.
    fn learn_host(&self, host: &HostName) -> Result<(), Failure>;
}

/// A launch under way: its request, its limits and its way to the store.
#[derive(Clone)]
pub struct Context {
    pub request: Request,
    /// The step's input, with `run_id` added if it had none.
    pub input: Arc<Value>,
    /// The attempt's folder. It exists only for a launch under a step process.
    pub dir: PathBuf,
    /// The way to the store. It masks secrets in all that passes through it.
    pub host: Arc<dyn Host>,
    /// Ends the launch on request.
    pub stop: Stop,
    /// When the launch times out.
    pub deadline: Option<Instant>,
    pub(crate) secrets: Secrets,
    pub(crate) found: Arc<Found>,
    pub(crate) refusals: Arc<Refusals>,
    pub(crate) hook_sandbox: MakeHookSandbox,
}

/// Makes the sandbox for the hooks that git runs for a launch.
type MakeHookSandbox = fn(Context) -> Arc<dyn HookConfiner>;

/// What a launch finds out on its way, each once.
#[derive(Default)]
pub(crate) struct Found {
    tracker: OnceLock<Tracker>,
    /// The look at the files that came right before its work, if it may write.
    pub first_look: OnceLock<Seen>,
    /// What it has done to the folder of the steps after it.
    pub folder_change: OnceLock<FolderChange>,
    /// Its agent's conversation, as that ended.
    pub conversation: OnceLock<Payload>,
    /// What its agent has asked a person.
    pub question: OnceLock<AgentQuestion>,
    /// Whether its agent ran in Rondo's sandbox.
    pub was_confined: OnceLock<bool>,
    /// What became of the person's edit that it was given.
    pub edit: OnceLock<rondo_machine::EditResult>,
    /// The checks of earlier steps that it has run again, each with the tree that passed.
    pub repeated_checks: Mutex<Vec<rondo_machine::StepCheck>>,
    /// What it has shown about the files, in order.
    evidence: Mutex<Vec<Evidence>>,
}

/// A step's input as its launch gets it: with `run_id`, unless it has one of its own.
pub fn with_run_id(mut input: Value, run_id: &str) -> Value {
    if let Some(fields) = input.as_object_mut() {
        fields.entry("run_id").or_insert_with(|| run_id.into());
    }
    input
}

impl Context {
    /// See [`Self::new`].
    pub(crate) fn with_hook_sandbox(
        request: Request,
        dir: PathBuf,
        host: Arc<dyn Host>,
        stop: Stop,
        secrets: Secrets,
        hook_sandbox: MakeHookSandbox,
    ) -> Result<Self, Failure> {
        let input = match &request.parsed_input {
            Some(input) => input.clone(),
            None => Arc::new(with_run_id(request.launch.input.load(&*host)?, &request.run_id)),
        };
        let deadline = request.launch.timeout_ms.and_then(|ms| Instant::now().checked_add(Duration::from_millis(ms)));
        Ok(Self {
            request,
            input,
            dir,
            host: masking::masked(host, &secrets),
            stop,
            deadline,
            secrets,
            found: Arc::default(),
            refusals: Arc::default(),
            hook_sandbox,
        })
    }

    /// The same launch with a check that passes, if the workspace has none, so that the clean folder still runs `setup`.
    pub(crate) fn with_a_check(&self) -> Self {
        let mut context = self.clone();
        context.request.workflow.check.get_or_insert_with(|| ":".into());
        context
    }

    /// Ends the launch with `output`.
    pub fn done(&self, output: &impl Serialize) -> Result<Ending, Failure> {
        Ok(Ending::Done(self.keep(output)?))
    }

    /// Stores the result of work that is done. One for which the disk has no room stays in the launch's outcome, since
    /// a failure would have the work done again.
    pub(crate) fn keep(&self, output: &impl Serialize) -> Result<Payload, Failure> {
        match Payload::store(output, &*self.host) {
            Err(error) if is_out_of_room(&error) => {
                Ok(Payload::inline(&serde_json::to_value(output).map_err(std::io::Error::from)?))
            }
            stored => Ok(stored?),
        }
    }

    fn masks(&self) -> Masks {
        Masks::of(&self.request.mask_key)
    }

    /// This context with its input as it was before it was stored, for an action that runs the author's commands.
    pub(crate) fn with_whole_input(&self) -> Result<Cow<'_, Self>, Failure> {
        self.with_input(|input| self.secrets.restore(input))
    }

    /// The same with real secrets still masked, for an action that may put its input where others read it.
    pub(crate) fn with_publishable_input(&self) -> Result<Cow<'_, Self>, Failure> {
        let mut context = self.with_input(|input| self.secrets.for_publishing(self.masks(), input))?;
        // A run's own input is not stored sealed. It is masked here, before a title is cut from it.
        let names = self.input.as_object().into_iter().flat_map(|fields| fields.keys());
        for name in names.filter(|name| PROSE.contains(&name.as_str())) {
            let Some(text) = context.input.get(name) else { continue };
            let masked = self.secrets.mask_real(text.clone());
            if masked != *text {
                Arc::make_mut(&mut context.to_mut().input)[name] = masked;
            }
        }
        Ok(context)
    }

    fn with_input(&self, unmask: impl FnOnce(Value) -> Value) -> Result<Cow<'_, Self>, Failure> {
        if !self.masks().are_in(&self.input) {
            return Ok(Cow::Borrowed(self));
        }
        let input = masking::unless_masked(self.masks(), unmask(Value::clone(&self.input)))?;
        Ok(Cow::Owned(Self { input: Arc::new(input), ..self.clone() }))
    }

    /// `text` with a plain mask for each real secret, and nothing else masked.
    pub(crate) fn publishable(&self, text: String) -> String {
        let sealed = self.secrets.seal_text(text);
        self.secrets.for_publishing(self.masks(), sealed.into()).as_str().unwrap_or_default().into()
    }

    /// A stored value as others may read it: its guessed secrets whole, and a plain mask for each real one.
    pub(crate) fn publishable_value(&self, stored: Value) -> Result<Value, Failure> {
        masking::unless_masked(self.masks(), self.secrets.for_publishing(self.masks(), self.secrets.mask_real(stored)))
    }

    /// A stored value as it was before its secrets were masked.
    pub(crate) fn load_whole<T: DeserializeOwned>(&self, payload: &Payload) -> Result<T, Failure> {
        let value = masking::unless_masked(self.masks(), self.secrets.restore(payload.load(&*self.host)?))?;
        Ok(serde_json::from_value(value).map_err(std::io::Error::from)?)
    }

    /// Stores a file's content, so that [`Self::load_file`] gives every byte of it back.
    pub(crate) fn store_file(&self, content: &[u8]) -> std::io::Result<BlobRef> {
        self.host.put(&self.secrets.seal_bytes(content))
    }

    pub(crate) fn load_file(&self, blob: &BlobRef) -> Result<Vec<u8>, Failure> {
        let content = self.secrets.restore_bytes(self.host.get(blob)?);
        if self.masks().in_bytes(&content).next().is_some() { Err(masking::lost_secret()) } else { Ok(content) }
    }

    /// Tells people what the step is doing now.
    pub fn activity(&self, line: &str) {
        if self.dir.join(rondo_sandbox::logs::EVENTS).exists() {
            transcript::record(&self.supervision(), transcript::Event::Note { text: line.into() });
        } else {
            self.supervision().activity(line);
        }
    }

    /// Adds to the evidence that the launch's outcome will hold.
    pub(crate) fn record(&self, evidence: Evidence) {
        self.with_evidence(|all| all.push(evidence));
    }

    /// All the evidence so far.
    pub(crate) fn evidence(&self) -> Vec<Evidence> {
        self.with_evidence(|all| all.clone())
    }

    /// Gives `work` the evidence, with what hooks have changed until now at its end.
    fn with_evidence<T>(&self, work: impl FnOnce(&mut Vec<Evidence>) -> T) -> T {
        let mut all = self.found.evidence.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(tracker) = self.found.tracker.get() {
            let files = tracker.take_hook_edits();
            if !files.is_empty() {
                all.push(Evidence::HookEdits { worktree: tracker.name().into(), files });
            }
        }
        work(&mut all)
    }

    /// Why this launch continues an earlier one, if it does.
    pub(crate) fn reason(&self) -> Option<&Reason> {
        Some(&self.request.launch.continuation.as_ref()?.reason)
    }

    /// The limits and logs for this launch's programs and model calls.
    pub(crate) fn supervision(&self) -> Supervision {
        Supervision {
            dir: self.dir.clone(),
            stop: self.stop.clone(),
            deadline: self.deadline,
            secrets: self.secrets.clone(),
        }
    }

    /// A command that starts in the step's folder with the base environment, the declared variables and the step's own.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        // Git's hooks, `setup` and the check of a base are not the step's programs, and get none of its secrets.
        let mut environment = self.environment();
        environment.declared.extend(self.request.launch.secrets.iter().cloned());
        environment.command(program)
    }

    /// The same for the worktree at `root`, whichever one the step works in, and without the step's secrets.
    pub(crate) fn command_in(&self, program: impl AsRef<OsStr>, root: &Path) -> Command {
        Environment { folder: self.request.folder_in(root), ..self.environment_for(Some(root)) }.command(program)
    }

    /// The same for the checkout, whichever worktree the step works in.
    pub(crate) fn command_outside_worktrees(&self, program: impl AsRef<OsStr>) -> Command {
        self.environment_for(None).command(program)
    }

    /// The search paths of steps in the worktree at `root`.
    pub(crate) fn toolchain_in<'a>(&'a self, root: &'a Path) -> Toolchain<'a> {
        Toolchain::new(&self.request, root)
    }

    /// Runs a command from [`Self::command`] under this launch's limits.
    pub(crate) fn run(&self, command: Command, options: Options) -> Result<Finished, Failure> {
        process::run(&self.supervision(), command, options)
    }

    /// The working tree that holds `folder`, with git run as part of this launch.
    pub(crate) fn open_repo(&self, folder: &Path) -> Result<Repo, Failure> {
        Ok(self.supervise(Repo::open(folder)?))
    }

    /// The tracker of the change in the step's working tree. Fails in a plain folder.
    pub(crate) fn tracker(&self) -> Result<&Tracker, Failure> {
        if let Some(tracker) = self.found.tracker.get() {
            return Ok(tracker);
        }
        let tracker = self.track(self.open_repo(&self.request.folder)?)?;
        Ok(self.found.tracker.get_or_init(|| tracker))
    }

    /// The same, if there is a working tree and the run watches what steps write there.
    pub(crate) fn watched(&self) -> Result<Option<&Tracker>, Failure> {
        if let Some(tracker) = self.found.tracker.get() {
            return Ok(Some(tracker));
        }
        let trackers = Trackers::of(&self.request);
        let may_be_watched = trackers.checkout.is_watched || self.request.worktree_root().is_some();
        if !may_be_watched || !self.request.folder.is_dir() {
            return Ok(None);
        }
        let Some(repo) = Repo::find(&self.request.folder)? else { return Ok(None) };
        if !trackers.checkout.is_watched && trackers.owner_of(&repo) == Owner::User {
            return Ok(None);
        }
        let tracker = trackers.track(self.supervise(repo))?;
        Ok(Some(self.found.tracker.get_or_init(|| tracker)))
    }

    /// The tracker of the change in any working tree.
    pub(crate) fn track(&self, repo: Repo) -> Result<Tracker, Failure> {
        Trackers::of(&self.request).track(repo)
    }

    fn supervise(&self, repo: Repo) -> Repo {
        let confines = self.request.execution.confines();
        // Without what it has found, which holds this repository in turn.
        let hook_sandbox = || (self.hook_sandbox)(Self { found: Arc::default(), ..self.clone() });
        repo.with_options(GitOptions {
            // Git runs outside the sandbox, and so must find no program or library in a worktree.
            environment: if confines { self.environment_for(None) } else { self.environment() },
            hook_confiner: confines.then(hook_sandbox),
            supervision: self.supervision(),
            was_cut_off: self.reason() == Some(&Reason::CutOff),
        })
    }

    /// The folder and variables that the step's programs get.
    fn environment(&self) -> Environment {
        self.environment_for(self.request.worktree_root().as_deref())
    }

    /// The same, with search paths that lead to `worktree`.
    fn environment_for(&self, worktree: Option<&Path>) -> Environment {
        let request = &self.request;
        let mut variables: Vec<(&'static str, OsString)> = vec![
            ("RONDO_RUN_ID", (&request.run_id).into()),
            ("RONDO_STEP", request.launch.path.as_str().into()),
            ("RONDO_STEP_KEY", request.step_key().into()),
            ("RONDO_ATTEMPT", request.launch.attempt.to_string().into()),
            ("RONDO_WORKSPACE", (&request.workspace).into()),
            ("ORBIT_RUN_ID", (&request.run_id).into()),
            ("ORBIT_ROOT", request.workspace.join(".orbit").into()),
            ("ORBIT_MANAGED_RUN_CONTEXT", "1".into()),
        ];
        if let Some(hosted) = &request.hosted {
            variables.push((HOST_VARIABLE, (&hosted.host).into()));
            variables.push((LAUNCH_VARIABLE, request.launch.id.to_string().into()));
        }
        if let Some(root) = worktree {
            variables.extend(self.toolchain_in(root).variables());
        }
        let env = &request.execution.env;
        let declared = env.pass.iter().chain(&env.secrets).cloned().collect();
        Environment { folder: request.folder.clone(), declared, variables }
    }

    /// Records where the conversation stands, so that a launch that is cut off can go on from there.
    pub fn save_conversation(&self, conversation: &Value) -> Result<(), Failure> {
        let payload = self.secrets.mask_payload(Payload::store(conversation, &*self.host)?);
        LaunchFolder::at(&self.dir).save_conversation(&payload)
    }
}

#[cfg(test)]
mod tests {
    use rondo_sandbox::logs;
    use serde_json::json;

    use super::*;
    use crate::testing::Bench;

    #[test]
    fn only_declared_variables_pass_and_secret_ones_are_masked() {
        // Cargo sets these for every test.
        let mut bench = Bench::action("sleep", json!({}), json!({}));
        bench.request.execution.env.pass = vec!["CARGO_PKG_LICENSE".into()];
        bench.request.execution.env.secrets = vec!["CARGO_PKG_NAME".into()];
        let script = r#"echo "$CARGO_PKG_LICENSE $CARGO_PKG_NAME ${CARGO_PKG_VERSION-unset} $RONDO_STEP_KEY""#;
        let context = bench.context();
        let mut command = context.command("sh");
        command.args(["-c", script]);
        let finished = context.run(command, Options::default()).unwrap();
        assert!(finished.stdout.text.starts_with("MIT [masked:"), "{}", finished.stdout.text);
        assert_eq!(bench.log(logs::STDOUT), "MIT [masked] unset run-1/step\n");
    }
}
