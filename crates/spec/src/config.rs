//! `config.toml`: crews, models and how steps are executed.

mod commit_message;
mod engine;
mod file;
mod hosts;
mod names;
mod pull_requests;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU64};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

pub use self::commit_message::{CommitFacts, CommitMessage};
pub use self::engine::{Temporal, Tls};
pub(crate) use self::file::check_variable;
pub use self::file::{ConfigError, File};
pub use self::hosts::{Destination, HostName, HostPattern, NetworkMode, is_local_address};
pub(crate) use self::names::FOREIGN_PROVIDERS;
pub use self::names::check_backend;
pub use self::pull_requests::{MergeMethod, PullRequests};
use crate::job::Budget;
use crate::loops::Scope;
use crate::suggest::{choices, unknown};

/// The user's file with the workspace's `[workflow]` and `[crews.*]` laid over it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub workflow: Workflow,
    pub crews: BTreeMap<String, Crew>,
    pub user: Scope,
    pub models: BTreeMap<String, ModelConfig>,
    pub execution: Execution,
    /// Where to tell of runs. Not serialized: its address may hold a secret, and no step needs it.
    #[serde(skip)]
    pub webhook: Option<Webhook>,
    /// The program that is told of runs. Not serialized: its arguments may hold a secret, and no step needs it.
    #[serde(skip)]
    pub notify: Option<Notify>,
    /// How to reach Temporal, under `[engine] kind = "temporal"`. Not serialized: no step needs it.
    #[serde(skip)]
    pub temporal: Option<Temporal>,
    /// Crews that are declared but cannot be used, each with the reason.
    pub unavailable_crews: BTreeMap<String, String>,
    /// One for each of Orbit's keys that is present and has no effect here.
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workflow {
    pub default_crew: Option<String>,
    /// The branch that work starts from and lands on. Unset: the repository's default branch.
    pub base_branch: Option<String>,
    /// How `rondo ship` delivers without `--mode`. Not serialized: a run has it in its input.
    #[serde(skip)]
    pub ship_mode: Option<ShipMode>,
    /// Shell text, run once in each new worktree.
    pub setup: Option<String>,
    /// Ignored files to bring into each new worktree.
    pub copy: Vec<String>,
    /// Shell text that a shipped change must pass.
    pub check: Option<String>,
    /// The form of the commit messages that Rondo writes.
    pub commit_message: Option<CommitMessage>,
    #[serde(skip_serializing_if = "PullRequests::is_unset")]
    pub pull_requests: PullRequests,
    /// The budget of a run whose job sets none. Not serialized: a run has it in its job, and no step needs it.
    #[serde(skip)]
    pub budget: Budget,
}

/// How shipped work reaches the base branch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShipMode {
    Local,
    Pr,
}

/// A provider with the model and settings that its agents run with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Crew {
    pub provider: Provider,
    /// The model to ask for. Unset: the provider's own default.
    pub model: Option<String>,
    pub effort: Option<Effort>,
    /// The program and its arguments for `command` and `acp`; replaces the CLI's name otherwise.
    #[serde(default)]
    pub command: Vec<String>,
    /// Whether the workspace's file gives `command`. The files that it names then stay hidden from the agent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub command_is_workspaces: bool,
    /// Variables set for this crew's agents.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    pub max_concurrent: Option<u32>,
    /// What its tokens cost, for providers that report tokens but no cost.
    pub price: Option<Price>,
    /// The crews that take its steps while its quota is used up, in order of preference.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallback: Vec<String>,
    /// What its agents may reach besides its provider's hosts: its `hosts`, and the URLs in a `command` of the user's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<HostPattern>,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr, VariantArray,
)]
/// The program or protocol through which an agent runs.
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", parse_err_ty = String, parse_err_fn = unknown_provider)]
pub enum Provider {
    #[strum(to_string = "claude", serialize = "anthropic")]
    Claude,
    #[strum(to_string = "codex", serialize = "openai", serialize = "chatgpt")]
    Codex,
    #[strum(to_string = "gemini", serialize = "google")]
    Gemini,
    Opencode,
    Acp,
    Command,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", parse_err_ty = String, parse_err_fn = unknown_effort)]
pub enum Effort {
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

/// Where `rondo serve` tells of runs that wait, fail or complete.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: String,
    /// The variable that holds a bearer token to send along.
    pub token_env: Option<String>,
    /// The address at which people reach the dashboard, for links. Unset: the one that the server listens on.
    pub dashboard_url: Option<String>,
}

/// The program that is told of runs that wait, fail or complete.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Notify {
    /// A configuration in which this is empty is refused.
    command: Vec<String>,
}

impl Notify {
    pub fn program(&self) -> &str {
        self.command.first().map_or("", String::as_str)
    }

    pub fn arguments(&self) -> &[String] {
        self.command.get(1..).unwrap_or_default()
    }
}

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    /// For input that was read from the provider's cache. Unset: it is priced as other input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cached_input: Option<f64>,
    pub output: f64,
}

/// Where the `louie` harness finds a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    pub api: Api,
    pub base_url: Option<String>,
    /// What the API calls the model. In a file it defaults to the entry's key.
    #[serde(default)]
    pub name: String,
    pub api_key_env: Option<String>,
    pub price: Option<Price>,
    /// How many tokens the model takes, prompt and reply together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_tokens: Option<NonZeroU64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Openai,
    /// OpenAI's Responses API.
    Responses,
    Anthropic,
    /// Replies come from the file that `name` gives, for the demo.
    Replay,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Execution {
    pub sandbox: Sandbox,
    /// Paths that a confined program may write beyond the defaults.
    pub writable: Vec<String>,
    /// Paths that a confined program may read beyond the defaults.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub readable: Vec<String>,
    pub env: Env,
    /// How long an agent may stay silent. Unset: 30 minutes.
    pub idle_timeout_seconds: Option<u64>,
    pub network: NetworkMode,
    /// The hosts that confined commands may reach in every workspace.
    pub allow_hosts: Vec<HostPattern>,
    /// The ports of this machine's services that they may reach.
    pub allow_ports: Vec<NonZeroU16>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sandbox {
    #[default]
    Auto,
    Required,
    Off,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Env {
    /// Variables that children receive beyond the base environment. Those named like a key,
    /// token, secret or password are masked as secrets.
    pub pass: Vec<String>,
    /// Variables that are passed and masked whatever their name.
    pub secrets: Vec<String>,
    /// Variables that a step's `secrets` may give to an agent, or to code that one could have written.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub agent_secrets: Vec<String>,
    /// Names in private files, such as `.env`, whose values only look like secrets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub public: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CrewError {
    #[error("unknown crew `{name}`; {hint} Crews are declared under `[crews.<name>]` in config.toml.")]
    Unknown { name: String, hint: String },
    #[error("crew `{name}` cannot be used: {reason}")]
    Unavailable { name: String, reason: String },
}

impl Config {
    /// A declared crew, or a vendor's CLI with its own defaults.
    pub fn crew(&self, name: &str) -> Result<Crew, CrewError> {
        if let Some(reason) = self.unavailable_crews.get(name) {
            return Err(CrewError::Unavailable { name: name.into(), reason: reason.clone() });
        }
        self.crews.get(name).cloned().or_else(|| Provider::vendor(name).map(Crew::of)).ok_or_else(|| {
            let undeclared = Provider::VENDORS.map(Provider::name).into_iter().filter(|v| !self.crews.contains_key(*v));
            let mut names: Vec<&str> = self.crews.keys().map(String::as_str).collect();
            for vendor in undeclared {
                names.push(vendor);
            }
            let hint = choices(name, names);
            CrewError::Unknown { name: name.into(), hint: if hint.ends_with('?') { hint } else { hint + "." } }
        })
    }

    /// Where the `louie` harness finds a model: its `[models.*]` entry, or else its maker's API.
    pub fn endpoint(&self, model_id: &str) -> Option<ModelConfig> {
        if let Some(entry) = self.models.get(model_id) {
            return Some(entry.clone());
        }
        let (api, base_url, key) = match model_id.as_bytes() {
            _ if model_id.starts_with("claude-") => (Api::Anthropic, None, "ANTHROPIC_API_KEY"),
            _ if model_id.starts_with("gemini-") => {
                (Api::Openai, Some("https://generativelanguage.googleapis.com/v1beta/openai"), "GEMINI_API_KEY")
            }
            [b'g', b'p', b't', b'-', ..] | [b'o', b'1'..=b'9', ..] => (Api::Openai, None, "OPENAI_API_KEY"),
            _ => return None,
        };
        let base_url = base_url.map(String::from);
        Some(ModelConfig {
            api,
            base_url,
            name: model_id.into(),
            api_key_env: Some(key.into()),
            price: None,
            context_tokens: None,
        })
    }
}

impl Execution {
    /// Whether code that an agent could have written runs in a sandbox.
    pub fn confines(&self) -> bool {
        self.sandbox != Sandbox::Off
    }
}

impl Crew {
    /// The provider with all its own defaults.
    pub fn of(provider: Provider) -> Self {
        Self {
            provider,
            model: None,
            effort: None,
            command: Vec::new(),
            command_is_workspaces: false,
            env: BTreeMap::new(),
            max_concurrent: None,
            price: None,
            fallback: Vec::new(),
            hosts: Vec::new(),
        }
    }
}

impl Provider {
    /// Every variant, in the order of declaration.
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();
    /// Those with a CLI of the same name, in the order they are looked for on `PATH`.
    pub const VENDORS: [Self; 4] = [Self::Claude, Self::Codex, Self::Gemini, Self::Opencode];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Effort {
    /// Every variant, in the order of declaration.
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Price {
    /// The cost of a call. `cached_tokens` are a part of `input_tokens`.
    pub fn cost_usd(self, input_tokens: u64, cached_tokens: u64, output_tokens: u64) -> f64 {
        let fresh = input_tokens.saturating_sub(cached_tokens) as f64 * self.input;
        let cached = cached_tokens as f64 * self.cached_input.unwrap_or(self.input);
        (fresh + cached + output_tokens as f64 * self.output) / 1e6
    }
}

/// The error for text that names no provider.
fn unknown_provider(name: &str) -> String {
    unknown("provider", name, Provider::ALL.map(Provider::name))
}

/// The error for text that names no effort.
fn unknown_effort(name: &str) -> String {
    unknown("effort", name, Effort::ALL.map(Effort::name))
}
