//! Reads the two `config.toml` files, and lays the workspace's over the user's.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;

use serde::Deserialize;
use toml::Spanned;
use toml::de::DeTable;

use super::names::{FOREIGN_PROVIDERS, check_backend};
use super::{Api, Config, Crew, CrewError, Effort, Execution, HostPattern, ModelConfig, Price, Provider};
use crate::job::Budget;
use crate::loops::Scope;
use crate::suggest::did_you_mean;

#[derive(Debug, Clone, Copy)]
pub struct File<'a> {
    /// Its path, for messages.
    pub name: &'a str,
    pub text: &'a str,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    pub file: String,
    pub line: usize,
    /// The cause and the fix.
    pub message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Layer {
    workflow: WorkflowLayer,
    crews: BTreeMap<String, CrewLayer>,
    user: Scope,
    models: BTreeMap<String, ModelConfig>,
    execution: Execution,
    webhook: Option<super::Webhook>,
    notify: Option<super::Notify>,
    engine: Option<super::engine::Layer>,
    runtime: RuntimeLayer,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WorkflowLayer {
    default_crew: Option<String>,
    base_branch: Option<String>,
    ship_mode: Option<super::ShipMode>,
    setup: Option<String>,
    copy: Option<Vec<String>>,
    check: Option<String>,
    commit_message: Option<super::CommitMessage>,
    pull_requests: super::PullRequests,
    budget: Option<Budget>,
    system_crew: Option<String>,
    auto_ship: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct CrewLayer {
    provider: Option<String>,
    model: Option<String>,
    effort: Option<Effort>,
    command: Option<Vec<String>>,
    #[serde(skip)]
    command_is_workspaces: bool,
    env: Option<BTreeMap<String, String>>,
    max_concurrent: Option<NonZeroU32>,
    price: Option<Price>,
    fallback: Option<Vec<String>>,
    hosts: Vec<HostPattern>,
    enabled: Option<bool>,
    backend: Option<String>,
    description: Option<String>,
    tags: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RuntimeLayer {
    backend: Option<String>,
}

/// A parsed file, kept to find the line of a key.
struct Source<'a> {
    file: File<'a>,
    table: Spanned<DeTable<'a>>,
}

/// The files in order of precedence.
struct Sources<'a>(Vec<Source<'a>>);

impl Config {
    /// Reads the user's file and the workspace's; either may be absent.
    pub fn parse(user: Option<File>, workspace: Option<File>) -> Result<Self, ConfigError> {
        let mut sources = Sources(Vec::new());
        let user = user.map(|file| sources.add(file, |_| Ok(()))).transpose()?.unwrap_or_default();
        let over = workspace.map(|file| sources.add(file, Source::check_workspace)).transpose()?.unwrap_or_default();
        let mut config = Self { user: user.user, models: user.models, execution: user.execution, ..Self::default() };
        sources.check(&["runtime", "backend"], user.runtime.backend.as_deref().map_or(Ok(()), check_backend))?;
        config.set_workflow(user.workflow, &sources);
        config.set_workflow(over.workflow, &sources);
        if let Some((key, why)) = config.workflow.budget.fault() {
            return Err(sources.error(&["workflow", "budget", key], format!("`{key}` is not usable: {why}")));
        }
        let mut crews = user.crews;
        // Before the workspace's file is laid over them, whose commands must not open a way out.
        for crew in crews.values_mut() {
            crew.hosts.extend(crew.command.iter().flatten().flat_map(|word| HostPattern::of_urls_in(word)));
        }
        for (name, crew) in over.crews {
            let under = crews.remove(&name).unwrap_or_default();
            crews.insert(name, crew.over(under));
        }
        for (name, crew) in crews {
            config.add_crew(name, crew, &sources)?;
        }
        if let Some(Err(unknown @ CrewError::Unknown { .. })) =
            config.workflow.default_crew.as_ref().map(|name| config.crew(name))
        {
            return Err(sources.error(&["workflow", "default_crew"], unknown));
        }
        for (name, crew) in &config.crews {
            sources.check(&["crews", name, "fallback"], config.check_fallback(name, crew))?;
        }
        for (id, model) in &mut config.models {
            if model.name.is_empty() {
                model.name.clone_from(id);
            }
            check_model(id, model, &sources)?;
        }
        let env = &config.execution.env;
        for (key, names) in [("pass", &env.pass), ("secrets", &env.secrets), ("agent_secrets", &env.agent_secrets)] {
            sources.check(&["execution", "env", key], names.iter().try_for_each(|name| check_variable(name)))?;
        }
        if config.execution.idle_timeout_seconds == Some(0) {
            return Err(sources.error(&["execution", "idle_timeout_seconds"], "the idle timeout must be at least 1"));
        }
        if let Some(webhook) = &user.webhook {
            sources.check(&["webhook", "url"], check_url("url", &webhook.url))?;
            sources.check(&["webhook", "token_env"], webhook.token_env.as_deref().map_or(Ok(()), check_variable))?;
            if let Some(url) = &webhook.dashboard_url {
                sources.check(&["webhook", "dashboard_url"], check_url("dashboard_url", url))?;
            }
        }
        config.webhook = user.webhook;
        if user.notify.as_ref().is_some_and(|notify| notify.program().is_empty()) {
            let message = "`[notify]` needs a program, as in `command = [\"notify-send\", \"Rondo\"]`";
            return Err(sources.error(&["notify", "command"], message));
        }
        config.notify = user.notify;
        if let Some(engine) = user.engine {
            sources.check(&["engine", "api_key_env"], engine.api_key_env.as_deref().map_or(Ok(()), check_variable))?;
            config.temporal = engine.read().map_err(|(key, why)| sources.error(&["engine", key], why))?;
        }
        config.warnings.dedup();
        Ok(config)
    }

    fn set_workflow(&mut self, layer: WorkflowLayer, sources: &Sources) {
        self.warn_if(layer.system_crew.is_some(), &["workflow", "system_crew"], sources);
        self.warn_if(layer.auto_ship == Some(true), &["workflow", "auto_ship"], sources);
        let workflow = &mut self.workflow;
        workflow.default_crew = layer.default_crew.or(workflow.default_crew.take());
        workflow.base_branch = layer.base_branch.or(workflow.base_branch.take());
        workflow.ship_mode = layer.ship_mode.or(workflow.ship_mode);
        // A blank command is none, so that no receipt claims a pass of it.
        let is_command = |text: &String| !text.trim().is_empty();
        workflow.setup = layer.setup.or(workflow.setup.take()).filter(is_command);
        workflow.check = layer.check.or(workflow.check.take()).filter(is_command);
        workflow.commit_message = layer.commit_message.or(workflow.commit_message.take());
        workflow.pull_requests = layer.pull_requests.over(std::mem::take(&mut workflow.pull_requests));
        workflow.budget = layer.budget.unwrap_or(workflow.budget);
        workflow.copy = layer.copy.unwrap_or(std::mem::take(&mut workflow.copy));
    }

    fn add_crew(&mut self, name: String, layer: CrewLayer, sources: &Sources) -> Result<(), ConfigError> {
        let at = |key| ["crews", name.as_str(), key];
        sources.check(&at("backend"), layer.backend.as_deref().map_or(Ok(()), check_backend))?;
        self.warn_if(layer.description.is_some(), &at("description"), sources);
        self.warn_if(layer.tags.is_some(), &at("tags"), sources);
        let unavailable = match layer.provider.as_deref() {
            _ if layer.enabled == Some(false) => {
                Some(sources.error(&at("enabled"), "it is disabled; set `enabled = true`"))
            }
            Some(provider) if FOREIGN_PROVIDERS.contains(&provider) => {
                let advice = "run its CLI through provider `acp` or `command`";
                Some(sources.error(&at("provider"), format!("Rondo has no provider `{provider}`; {advice}")))
            }
            _ => None,
        };
        if let Some(ConfigError { file, line, message }) = unavailable {
            self.unavailable_crews.insert(name, format!("{message} ({file}:{line})"));
            return Ok(());
        }
        let provider = match layer.provider {
            Some(provider) => provider.parse(),
            None => {
                Provider::vendor(&name).ok_or_else(|| format!("crew `{name}` needs a `provider`, such as \"claude\""))
            }
        };
        let crew = Crew {
            provider: sources.check(&at("provider"), provider)?,
            model: layer.model,
            effort: layer.effort,
            command: layer.command.unwrap_or_default(),
            command_is_workspaces: layer.command_is_workspaces,
            env: layer.env.unwrap_or_default(),
            max_concurrent: layer.max_concurrent.map(NonZeroU32::get),
            price: layer.price,
            fallback: layer.fallback.unwrap_or_default(),
            hosts: layer.hosts,
        };
        if crew.command.first().map_or(!Provider::VENDORS.contains(&crew.provider), String::is_empty) {
            let message = format!("crew `{name}` needs a program; add `command = [\"program\", \"argument\"]`");
            return Err(sources.error(&at("command"), message));
        }
        sources.check(&at("effort"), crew.effort.map_or(Ok(()), |effort| crew.provider.check_effort(effort)))?;
        sources.check(&at("env"), crew.env.keys().try_for_each(|name| check_variable(name)))?;
        sources.check(&at("price"), check_price(crew.price))?;
        self.crews.insert(name, crew);
        Ok(())
    }

    /// Refuses a fallback that is no crew, or is the crew itself. A disabled one is passed over when it is needed.
    fn check_fallback(&self, name: &str, crew: &Crew) -> Result<(), String> {
        for other in &crew.fallback {
            if other == name {
                return Err(format!("crew `{name}` cannot be its own fallback"));
            }
            if let Err(unknown @ CrewError::Unknown { .. }) = self.crew(other) {
                return Err(unknown.to_string());
            }
        }
        Ok(())
    }

    fn warn_if(&mut self, present: bool, keys: &[&str], sources: &Sources) {
        if present {
            self.warnings.push(sources.error(keys, format!("Rondo does not act on `{}`", keys.join("."))).to_string());
        }
    }
}

fn check_model(id: &str, model: &ModelConfig, sources: &Sources) -> Result<(), ConfigError> {
    if model.api != Api::Replay
        && let Some(url) = &model.base_url
    {
        sources.check(&["models", id, "base_url"], check_url("base_url", url))?;
    }
    sources.check(&["models", id, "api_key_env"], model.api_key_env.as_deref().map_or(Ok(()), check_variable))?;
    sources.check(&["models", id, "price"], check_price(model.price))
}

fn check_url(key: &str, url: &str) -> Result<(), String> {
    let valid = url.starts_with("http://") || url.starts_with("https://");
    if valid { Ok(()) } else { Err(format!("`{key}` must start with `http://` or `https://`")) }
}

/// Checks the name of a variable. The message leaves the text out, since it may be a key that was pasted in by mistake.
pub(crate) fn check_variable(name: &str) -> Result<(), &'static str> {
    let valid = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if valid { Ok(()) } else { Err("this takes the name of an environment variable: letters, digits and `_`") }
}

fn check_price(price: Option<Price>) -> Result<(), &'static str> {
    let mut rates = price.into_iter().flat_map(|price| [price.input, price.cached_input.unwrap_or(0.0), price.output]);
    let valid = rates.all(|usd| usd.is_finite() && usd >= 0.0);
    if valid { Ok(()) } else { Err("a price is US dollars for a million tokens, and cannot be negative") }
}

impl CrewLayer {
    fn over(self, under: Self) -> Self {
        Self {
            provider: self.provider.or(under.provider),
            model: self.model.or(under.model),
            effort: self.effort.or(under.effort),
            command_is_workspaces: self.command.is_some(),
            command: self.command.or(under.command),
            env: under.env,
            hosts: under.hosts,
            max_concurrent: self.max_concurrent.or(under.max_concurrent),
            price: self.price.or(under.price),
            fallback: self.fallback.or(under.fallback),
            enabled: self.enabled.or(under.enabled),
            backend: self.backend.or(under.backend),
            description: self.description.or(under.description),
            tags: self.tags.or(under.tags),
        }
    }
}

impl<'a> Sources<'a> {
    /// Reads a file that takes precedence over those before it.
    fn add(&mut self, file: File<'a>, check: fn(&Source<'a>) -> Result<(), ConfigError>) -> Result<Layer, ConfigError> {
        let source = Source { file, table: DeTable::parse(file.text).map_err(|error| file.explain(&error))? };
        check(&source)?;
        self.0.insert(0, source);
        toml::from_str(file.text).map_err(|error| file.explain(&error))
    }

    /// An error at the key that is in force, or else at the nearest table around it.
    fn error(&self, keys: &[&str], message: impl ToString) -> ConfigError {
        let mut places = (1..=keys.len()).rev().flat_map(|depth| {
            self.0.iter().filter_map(move |source| Some((source.file, source.find(&keys[..depth])?)))
        });
        let (file, offset) = places.next().unwrap_or((File { name: "config.toml", text: "" }, 0));
        file.error(offset, message)
    }

    fn check<T>(&self, keys: &[&str], result: Result<T, impl ToString>) -> Result<T, ConfigError> {
        result.map_err(|message| self.error(keys, message))
    }
}

impl Source<'_> {
    fn find(&self, keys: &[&str]) -> Option<usize> {
        let (last, parents) = keys.split_last()?;
        let table =
            parents.iter().try_fold(self.table.get_ref(), |table, key| table.get(*key)?.get_ref().as_table())?;
        table.get_key_value(*last).map(|(key, _)| key.span().start)
    }

    /// Refuses the keys that only the user may set. A repository must not choose where keys are sent, which variables
    /// children see, or how they are confined.
    fn check_workspace(&self) -> Result<(), ConfigError> {
        let crews = self.table.get_ref().get("crews").and_then(|crews| crews.get_ref().as_table());
        let names = crews.into_iter().flat_map(|crews| crews.keys());
        let of_crews = names.flat_map(|name| ["env", "hosts"].map(|key| vec!["crews", name.get_ref(), key]));
        for keys in ["user", "models", "execution", "webhook", "notify", "engine", "runtime"]
            .map(|key| vec![key])
            .into_iter()
            .chain(of_crews)
        {
            if let Some(offset) = self.find(&keys) {
                let rule = "a workspace's file holds only `[workflow]` and `[crews.*]` without `env` and `hosts`";
                return Err(self
                    .file
                    .error(offset, format!("{rule}; move `{}` to your own config.toml", keys.join("."))));
            }
        }
        Ok(())
    }
}

impl File<'_> {
    fn error(self, offset: usize, message: impl ToString) -> ConfigError {
        let line = 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        ConfigError { file: self.name.into(), line, message: message.to_string() }
    }

    /// An error of the TOML reader at its line, with a hint for a misspelt name.
    fn explain(self, error: &toml::de::Error) -> ConfigError {
        // Serde quotes the unknown name first, and then those that it expected.
        let message = error.message().trim();
        let mut names = message.split('`').skip(1).step_by(2);
        let hint = match names.next() {
            Some(name) if message.starts_with("unknown ") => did_you_mean(name, names),
            _ => None,
        };
        let message = match (hint, message.split_once(", expected")) {
            (Some(hint), Some((cause, _))) => format!("{cause}; {hint}"),
            _ => message.replace("expected a sequence", "expected a list, as in [\"a\", \"b\"]"),
        };
        self.error(error.span().map_or(0, |span| span.start), message)
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}: {}", self.file, self.line, self.message)
    }
}
