//! Loop activities: agents in their roles, stop conditions, the output contract, harness and model.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::activity::NO_INNER_TYPE;
use super::{Context, MAX_SECONDS, json_schema, path_part, step_id_from};
use crate::catalog::DefinitionKind;
use crate::catalog::read::Model;
use crate::diagnostic::one_of;
use crate::keys;
use crate::keys::{Key, among, choice, either, filled_list, flag, map, names, text, when, whole, with, words};
use crate::loops::{Harness, LoopActivity, Member, OutputContract, Roles, Scope, Shape, StopConditions};
use crate::yaml::{Field, Fields};

#[derive(Clone, Copy)]
pub(super) enum Pattern {
    Direct,
    Refinement,
    Roundtable,
}

#[derive(Clone, Copy, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
enum Role {
    Generator,
    Reviewer,
    Aggregator,
}

/// Each type of contract, and the key that it needs.
const CONTRACTS: [(&str, Option<&str>); 3] = [("text", None), ("json", Some("schema")), ("files", Some("files"))];

pub(super) const KEYS: &[Key] = keys! {
    /// Who takes part, when they stop, and what they must deliver.
    Required "config": map(CONFIG),
};
pub(super) const SCOPE: &[Key] = keys! {
    /// What takes the turns of loop activities. `louie`, the default, calls the model's API; the others are CLIs.
    Optional "harness": either(among(Harness::ALL), map(HARNESS)),
    /// The model for the agents of loop activities that name none.
    Optional "model_id": text(),
};
const HARNESS: &[Key] = keys! {
    /// The name of the harness.
    Required "kind": among(Harness::ALL),
    /// There is one version.
    Optional "version": among(["v1"]),
    /// No harness has settings.
    Optional "config": map(&[]),
};
const CONFIG: &[Key] = keys! {
    /// Personas in roles. A direct loop has one generator; a refinement, one generator and any reviewers; a
    /// roundtable, several generators and one aggregator.
    Required "agents": filled_list(map(AGENT)),
    /// At least one limit.
    Required "stop_conditions": with(map(STOP_CONDITIONS), json!({"minProperties": 1})),
    /// What the writer must deliver.
    Required "output_contract": contract_schema(),
    /// Whether each round's change must pass `[workflow] check` before it is reviewed or committed. Default: false.
    Optional "check": flag(),
};
const AGENT: &[Key] = keys! {
    /// The name or id of the persona that gives it its instructions.
    Required "persona_id": text(),
    /// A generator writes or proposes, a reviewer judges the change, and an aggregator makes one plan of proposals.
    Required "role": choice(&words::<Role>()),
    /// Its name in step paths and reviews. Default: that of its persona.
    Optional "id": text(),
    /// Its own model.
    Optional "model_id": text(),
};
const STOP_CONDITIONS: &[Key] = keys! {
    /// The most rounds. Default: 1.
    Optional "max_iterations": whole(1..=u32::MAX),
    /// Input and output tokens over all turns.
    Optional "max_tokens": whole(1..=u64::MAX),
    /// The longest that the whole activity may take.
    Optional "timeout_seconds": whole(1..=MAX_SECONDS),
};
const CONTRACT: &[Key] = keys! {
    /// `text` asks for a change or a result, `json` for a result that meets `schema`, and `files` for those files.
    Required "type": choice(&CONTRACTS),
    /// What is wanted, in words for the agents.
    Required "description": text(),
    /// With `type: json`: a JSON Schema for the result.
    Optional "schema": json_schema(),
    /// With `type: files`: paths that must exist afterwards.
    Optional "files": filled_list(text()),
};

fn contract_schema() -> Value {
    let needs = CONTRACTS.iter().filter_map(|(name, key)| Some(when("type", &[name], json!({"required": [(*key)?]}))));
    with(map(CONTRACT), json!({"allOf": Value::from_iter(needs)}))
}

impl Pattern {
    fn rule(self) -> &'static str {
        match self {
            Self::Direct => "a `direct_loop` has exactly one generator, and no reviewer or aggregator",
            Self::Refinement => {
                "a `refinement_loop` has exactly one generator, one or more reviewers and no aggregator"
            }
            Self::Roundtable => {
                "a `roundtable_loop` has two or more generators, exactly one aggregator and no reviewer"
            }
        }
    }

    fn seat(self, [mut generators, reviewers, mut aggregators]: [Vec<Member>; 3]) -> Option<Roles<Member>> {
        match (self, generators.len(), reviewers.len(), aggregators.len()) {
            (Self::Direct, 1, 0, 0) => Some(Roles::Direct { generator: generators.pop()? }),
            (Self::Refinement, 1, 1.., 0) => Some(Roles::Refinement { generator: generators.pop()?, reviewers }),
            (Self::Roundtable, 2.., 0, 1) => Some(Roles::Roundtable { generators, aggregator: aggregators.pop()? }),
            _ => None,
        }
    }
}

impl Context<'_> {
    pub(super) fn loop_activity(&self, fields: &Fields<'_>, pattern: Pattern) -> Option<LoopActivity> {
        let scope = scope(fields);
        let config = fields.require("config")?.map()?.keyed(CONFIG, &NO_INNER_TYPE);
        let roles = config.require("agents").and_then(|agents| self.roles(agents, pattern));
        let stop = config.require("stop_conditions").and_then(stop_conditions);
        let contract = config.require("output_contract").and_then(|contract| self.contract(contract));
        let check = config.get("check").and_then(Field::flag).unwrap_or(false);
        Some(LoopActivity { roles: roles?, stop: stop?, contract: contract?, check, scope })
    }

    fn roles(&self, agents: Field<'_>, pattern: Pattern) -> Option<Roles<Member>> {
        let mut taken = HashSet::new();
        let members = agents.each(|agent| {
            let fields = agent.keyed(AGENT)?;
            let id = fields.get("id").and_then(|field| {
                let id = path_part(field)?;
                if !taken.insert(id.to_owned()) {
                    field.error(format!("two agents have the id `{id}`")).hint("give each its own, or leave `id` out");
                }
                Some(id)
            });
            let (persona_id, persona_name) =
                fields.require("persona_id").and_then(|field| self.persona(field)).unwrap_or_default();
            let model_id = model_id(&fields);
            let role = fields.require("role")?.choice(&words::<Role>())?;
            Some((role, persona_name, Member { id: id.unwrap_or_default().to_owned(), persona_id, model_id }))
        })?;

        let mut by_role: [Vec<Member>; 3] = Default::default();
        let mut counts = HashMap::new();
        for (role, persona, mut member) in members {
            while member.id.is_empty() {
                let count = counts.entry(persona.clone()).and_modify(|count| *count += 1).or_insert(1);
                let id =
                    if *count == 1 && !persona.is_empty() { persona.clone() } else { format!("{persona}-{count}") };
                if taken.insert(id.clone()) {
                    member.id = id;
                }
            }
            by_role[role as usize].push(member);
        }
        let [generators, reviewers, aggregators] = by_role.each_ref().map(Vec::len);
        let roles = pattern.seat(by_role);
        if roles.is_none() {
            let found =
                format!("this one has generator: {generators}, reviewer: {reviewers}, aggregator: {aggregators}");
            agents.error(pattern.rule()).hint(found);
        }
        roles
    }

    /// The reference as written, and the persona's name made fit for an id.
    fn persona(&self, field: Field<'_>) -> Option<(String, String)> {
        let key = field.filled()?;
        let persona = self.refer(DefinitionKind::Persona, key, field).and_then(Model::persona);
        Some((key.to_owned(), step_id_from(persona.map_or(key, |persona| &persona.name))))
    }

    fn contract(&self, field: Field<'_>) -> Option<OutputContract> {
        let fields = field.keyed(CONTRACT)?;
        let description = fields.require("description").and_then(Field::filled);
        let needs = fields.require("type")?.choice(&CONTRACTS)?;
        for (key, owner) in [("schema", "json"), ("files", "files")] {
            if let Some(extra) = fields.get(key)
                && needs != Some(key)
            {
                extra.refuse(format!("`{key}` goes with `type: {owner}` only"));
            }
        }
        let shape = match needs {
            None => Shape::Text,
            Some("schema") => Shape::Json(self.schema(fields.require("schema")?)?),
            Some(key) => Shape::Files(fields.require(key)?.non_empty()?.each(contract_path)?),
        };
        Some(OutputContract { description: description?.to_owned(), shape })
    }
}

fn contract_path(field: Field<'_>) -> Option<String> {
    let path = field.filled()?;
    if path.starts_with('/') || path.split('/').any(|part| part == "..") {
        field.error(format!("`{path}` is outside the working folder")).hint("give a relative path without `..`");
    }
    Some(path.to_owned())
}

fn stop_conditions(field: Field<'_>) -> Option<StopConditions> {
    let (fields, limits) = (field.keyed(STOP_CONDITIONS)?, names(STOP_CONDITIONS));
    if limits.iter().all(|key| fields.get(key).is_none() && !fields.misspelt(key)) {
        field.error(format!("{field} needs at least one of {}", one_of(limits)));
    }
    Some(StopConditions {
        max_iterations: fields.whole("max_iterations", 1..=u32::MAX),
        max_tokens: fields.whole("max_tokens", 1..=u64::MAX),
        timeout_seconds: fields.whole("timeout_seconds", 1..=MAX_SECONDS),
    })
}

/// The `harness` and `model_id` of an activity or a job.
pub(super) fn scope(fields: &Fields<'_>) -> Scope {
    Scope { harness: fields.get("harness").and_then(harness), model_id: model_id(fields) }
}

fn model_id(fields: &Fields<'_>) -> Option<String> {
    fields.get("model_id")?.filled().map(str::to_owned)
}

/// A name, or `{kind, version, config}` as the API spells it.
fn harness(field: Field<'_>) -> Option<Harness> {
    if !field.is_map() {
        return field.parse();
    }
    let fields = field.keyed(HARNESS)?;
    fields.choice("version", &[("v1", ())]);
    fields.get("config").and_then(|config| config.keyed(&[]));
    fields.require("kind")?.parse()
}
