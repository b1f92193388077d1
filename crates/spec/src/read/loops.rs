//! Loop activities: agents in their roles, stop conditions, the output contract, harness and model.

use std::collections::{HashMap, HashSet};

use super::activity::NO_INNER_TYPE;
use super::{Context, MAX_SECONDS, path_part, step_id_from};
use crate::catalog::DefinitionKind;
use crate::diagnostic::one_of;
use crate::loops::{Harness, LoopActivity, Member, OutputContract, Roles, Scope, Shape, StopConditions};
use crate::read::Model;
use crate::yaml::{Field, Fields};

#[derive(Clone, Copy)]
pub(super) enum Pattern {
    Direct,
    Refinement,
    Roundtable,
}

#[derive(Clone, Copy)]
enum Role {
    Generator,
    Reviewer,
    Aggregator,
}

const ROLES: [(&str, Role); 3] =
    [("generator", Role::Generator), ("reviewer", Role::Reviewer), ("aggregator", Role::Aggregator)];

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
        let config =
            fields.require("config")?.map()?.only(&["agents", "stop_conditions", "output_contract"], &NO_INNER_TYPE);
        let roles = config.require("agents").and_then(|agents| self.roles(agents, pattern));
        let stop = config.require("stop_conditions").and_then(stop_conditions);
        let contract = config.require("output_contract").and_then(|contract| self.contract(contract));
        Some(LoopActivity { roles: roles?, stop: stop?, contract: contract?, scope })
    }

    fn roles(&self, agents: Field<'_>, pattern: Pattern) -> Option<Roles<Member>> {
        let mut taken = HashSet::new();
        let members = agents.each(|agent| {
            let fields = agent.fields(&["persona_id", "role", "id", "model_id"])?;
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
            let role = fields.require("role")?.choice(&ROLES)?;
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
        let fields = field.fields(&["type", "description", "schema", "files"])?;
        let description = fields.require("description").and_then(Field::filled);
        let needs =
            fields.require("type")?.choice(&[("text", None), ("json", Some("schema")), ("files", Some("files"))])?;
        for (key, owner) in [("schema", "json"), ("files", "files")] {
            if let Some(extra) = fields.get(key).filter(|_| needs != Some(key)) {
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
    const KEYS: [&str; 3] = ["max_iterations", "max_tokens", "timeout_seconds"];
    let fields = field.fields(&KEYS)?;
    if KEYS.iter().all(|key| fields.get(key).is_none() && !fields.misspelt(key)) {
        field.error(format!("{field} needs at least one of {}", one_of(KEYS)));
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
    let fields = field.fields(&["kind", "version", "config"])?;
    fields.choice("version", &[("v1", ())]);
    fields.get("config").and_then(|config| config.fields(&[]));
    fields.require("kind")?.parse()
}
