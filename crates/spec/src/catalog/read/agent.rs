//! An `agent_loop`: its instruction, tool policy and limits.

use serde_json::json;

use super::{Context, MAX_SECONDS};
use crate::activity::{Access, Agent, OnDenial, Programs};
use crate::config::{Effort, FOREIGN_PROVIDERS, Provider};
use crate::keys;
use crate::keys::{Key, among, any, choice, defined, flag, list, text, whole, with, words};
use crate::policy::{ASK, Conflict, PatternFault, ToolPolicy, check_pattern, covers};
use crate::yaml::{Field, Fields};

/// The keys of an `agent_loop`. Ignoring the inert ones gives an agent nothing more.
pub(super) const KEYS: &[Key] = keys! {
    /// What the agent is to do. Never templated: it gets the step's input beside it.
    Optional "instruction": text(),
    /// Rondo's tools that it may call: names, or families such as `orbit.task.*`. Its tasks add theirs.
    Optional "tools": list(defined("tool")),
    /// In place of `tools`: it may call every agent-facing tool but these, `proc.spawn` and `orbit.ask`.
    Optional "tool_disallow_list": list(defined("tool")),
    /// Adds the tool `orbit.ask`, with which it can put a question to a person. Default: false.
    Optional "may_ask": flag(),
    /// Which of the servers in the repository's `.mcp.json` it gets, by name. Default: all.
    Optional "mcp_servers": list(text()),
    /// What follows a call that the policy denies. Default: terminate.
    Optional "on_denial": choice(&words::<OnDenial>()),
    /// For built-in activities only: what to do with a task's required tool that is disallowed.
    Optional "on_required_tool_conflict": with(choice(&words::<Conflict>()), json!({"doNotSuggest": true})),
    /// The CLI to run, when no crew is named or configured.
    Optional "provider": among(Provider::VENDORS),
    /// The model, when no crew is named or configured.
    Optional "model": text(),
    /// The effort, when no crew is named or configured.
    Optional "reasoning_effort": among(Effort::ALL),
    /// The longest that a launch may take. Default: 10800.
    Optional "wall_clock_timeout_seconds": whole(1..=MAX_SECONDS),
    /// The longest time without output. Default: as in `[execution]`.
    Optional "idle_timeout_seconds": whole(1..=MAX_SECONDS),
    /// What the tool `proc.spawn` may start. Default: nothing.
    Optional "proc_allowed_programs": list(text()),
    /// In place of `proc_allowed_programs`: `proc.spawn` may start anything but these.
    Optional "proc_disallowed_programs": list(text()),
    /// `wall_clock_timeout_seconds` is what bounds an agent; remove the key
    Inert "max_iterations": any(),
    /// `output_schema_json` says what an agent must return; remove the key
    Inert "require_completion_envelope": any(),
    /// `output_schema_json` says what an agent must return; remove the key
    Inert "require_response_envelope": any(),
    /// every agent is confined alike, as `[execution] sandbox` says; remove the key
    Inert "trustedHostExecution": any(),
    /// move the text into `instruction`, or remove the key
    Inert "steering_instruction": any(),
    /// move the text into `instruction`, or remove the key
    Inert "regression_risk_instruction": any(),
    /// move the text into `instruction`, or remove the key
    Inert "explore_instruction": any(),
    /// move the text into `instruction`, or remove the key
    Inert "explore_brief_instruction": any(),
};
/// Orbit's families of tools that Rondo has none of. Allowing one allows nothing.
const FOREIGN_FAMILIES: [&str; 6] =
    ["orbit.friction.*", "orbit.semantic.*", "orbit.audit.*", "orbit.state.*", "orbit.session_log.*", "fs.*"];

impl Context<'_> {
    pub(super) fn agent(&self, fields: &Fields<'_>) -> Agent {
        let mut agent = Agent {
            instruction: fields.get("instruction").and_then(instruction).unwrap_or_default(),
            policy: self.policy(fields),
            on_denial: fields.choice("on_denial", &words::<OnDenial>()).unwrap_or(OnDenial::Terminate),
            programs: programs(fields),
            access: Access::Write,
            provider: None,
            model: fields.get("model").and_then(Field::filled).map(str::to_owned),
            effort: fields.get("reasoning_effort").and_then(Field::parse::<Effort>),
            wall_clock_timeout_seconds: fields
                .whole("wall_clock_timeout_seconds", 1..=MAX_SECONDS)
                .unwrap_or(Agent::DEFAULT_TIMEOUT_SECONDS),
            idle_timeout_seconds: fields.whole("idle_timeout_seconds", 1..=MAX_SECONDS),
            mcp_servers: fields.get("mcp_servers").map(names),
        };
        if let Some(field) = fields.get("provider") {
            provider(field, &mut agent);
        }
        if let (ToolPolicy::Allow(list), Some(tools)) = (&agent.policy, fields.get("tools"))
            && list.iter().any(|entry| entry.starts_with("proc.") && covers(entry, "proc.spawn"))
            && ["proc_allowed_programs", "proc_disallowed_programs"].iter().all(|key| fields.get(key).is_none())
        {
            let hint = "add `proc_allowed_programs` or `proc_disallowed_programs`";
            tools.warn("`proc.spawn` is allowed, but no program that it may start").hint(hint);
        }
        agent
    }

    fn policy(&self, fields: &Fields<'_>) -> ToolPolicy {
        let patterns =
            |key, allows| Some(fields.get(key)?.each(|entry| self.pattern(entry, allows)).unwrap_or_default());
        let (mut allowed, denied) =
            (patterns("tools", true).unwrap_or_default(), patterns("tool_disallow_list", false));
        let on_conflict = fields.written("on_required_tool_conflict").and_then(|field| {
            if !self.is_builtin() {
                let hint = "remove it: a task that requires a disallowed tool is refused before launch";
                field.refuse(format!("only a built-in activity can set {field}")).hint(hint);
                return None;
            }
            if denied.is_none() {
                field.refuse(format!("{field} needs a `tool_disallow_list`"));
            }
            field.choice(&words::<Conflict>())
        });
        let may_ask = fields.flag("may_ask");
        let Some(list) = denied else {
            if may_ask && !allowed.iter().any(|entry| entry == ASK) {
                allowed.push(ASK.into());
            }
            return ToolPolicy::Allow(allowed);
        };
        if let Some(field) = fields.get("may_ask").filter(|_| may_ask && list.iter().any(|entry| covers(entry, ASK))) {
            field.refuse(format!("`may_ask` gives `{ASK}`, which `tool_disallow_list` takes away")).hint("keep one");
        }
        if let Some(tools) = fields.get("tools").filter(|tools| !tools.children().is_empty()) {
            tools.refuse("an activity has `tools` or `tool_disallow_list`, not both").hint("remove one of them");
        }
        ToolPolicy::Deny { list, on_conflict: on_conflict.unwrap_or(Conflict::Refuse), may_ask }
    }

    fn pattern(&self, field: Field<'_>, allows: bool) -> Option<String> {
        let entry = field.filled()?;
        if let Err(fault) = check_pattern(entry, &self.catalog.vocabulary.tools) {
            let message = format!("`{entry}` {fault}");
            match fault {
                PatternFault::NotAgentFacing if !allows => return Some(entry.to_owned()),
                PatternFault::Unknown { .. } if !allows || FOREIGN_FAMILIES.contains(&entry) => field.warn(message),
                _ => field.error(message),
            }
            .hint(fault.hint());
        }
        Some(entry.to_owned())
    }
}

fn instruction(field: Field<'_>) -> Option<String> {
    let text = field.text()?;
    let reads_data =
        |(at, _): &(usize, &str)| ["input.", "steps."].iter().any(|root| text[at + 2..].trim_start().starts_with(root));
    if let Some((at, _)) = text.match_indices("{{").find(reads_data) {
        let hint = "the agent gets this text as written; pass data through the step's `default_input`";
        field.report().warn(field.span_of(at..at + 2), "`instruction` is never templated").hint(hint);
    }
    Some(text.to_owned())
}

fn provider(field: Field<'_>, agent: &mut Agent) {
    let hint = "define a crew for it in config.toml, with `provider = \"acp\"` or `\"command\"`";
    if let Some(name) = field.as_text().filter(|name| FOREIGN_PROVIDERS.contains(name)) {
        field
            .warn(format!("`provider: {name}` has no effect, nor have `model` and `reasoning_effort` beside it"))
            .hint(hint);
        (agent.model, agent.effort) = (None, None);
        return;
    }
    match field.parse::<Provider>() {
        Some(provider) if Provider::VENDORS.contains(&provider) => {
            if let Some(Err(message)) = agent.effort.map(|effort| provider.check_effort(effort)) {
                field.error(message);
            }
            agent.provider = Some(provider.name().to_owned());
        }
        Some(provider) => _ = field.error(format!("provider `{provider}` needs a program to run")).hint(hint),
        None => {}
    }
}

fn names(list: Field<'_>) -> Vec<String> {
    list.each(|name| name.filled().map(str::to_owned)).unwrap_or_default()
}

/// Reads what `proc.spawn` may start. With neither list, that is nothing.
fn programs(fields: &Fields<'_>) -> Programs {
    match (fields.get("proc_allowed_programs"), fields.get("proc_disallowed_programs")) {
        (None, Some(denied)) => Programs::AllBut(names(denied)),
        (allowed, denied) => {
            if let Some(denied) = denied {
                let message = "an activity has `proc_allowed_programs` or `proc_disallowed_programs`, not both";
                denied.refuse(message).hint("remove one of them");
            }
            Programs::Only(allowed.map(names).unwrap_or_default())
        }
    }
}
