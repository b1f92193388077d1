//! Reads documents as activities, jobs and personas, reporting every mistake on the way.
//!
//! A reader that meets a mistake reports it and goes on with a default: a document with any error
//! yields no model, so the default is never used.

mod activity;
mod agent;
mod blocks;
mod children;
mod flow;
mod graph;
mod isolation;
mod job;
mod loops;
mod schema;
mod secrets;
mod shared_commits;
mod steps;
#[cfg(test)]
pub(crate) mod tests;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::activity::Activity;
use crate::catalog::{Catalog, Definition, DefinitionKind, Layer, Resolved, shared_name};
use crate::job::Job;
use crate::keys;
use crate::keys::{Key, among, any, map, text};
use crate::limits::MAX_SECONDS;
use crate::loops::Persona;
use crate::schema::Schema;
use crate::yaml::{Field, Fields};

pub(crate) const ACTIVITY_PREFIX: &str = "activity:";
/// The characters that separate the parts of a step's path.
const PATH_MARKS: [char; 4] = ['/', '[', ']', '@'];
const USE_A_CREW: (&str, &str) = ("role", "`role` is retired: choose a crew with `crew` in the step's `default_input`");

const HEADER: &[Key] = keys! {
    /// The version of the format.
    Required "schemaVersion": among([2]),
    /// What the document defines.
    Required "kind": any(),
    /// What it is called.
    Required "metadata": map(METADATA),
    /// The definition itself.
    Required "spec": any(),
};
const METADATA: &[Key] = keys! {
    /// What commands and other definitions call it. The file's name does not matter.
    Required "name": text(),
    /// the id of a definition in a file derives from its path and name; remove the key
    Inert "id": any(),
};
const PERSONA: &[Key] = keys! {
    /// Given to the agent in any role.
    Required "instructions": text(),
    /// What it is for, as listings show it.
    Optional "description": text(),
};

#[derive(Debug)]
pub(crate) enum Model {
    Activity(Arc<Activity>),
    Job(Box<Job>),
    Persona(Persona),
}

/// The definition being read, and the catalog that its references lead into.
pub(crate) struct Context<'c> {
    catalog: &'c Catalog,
    definition: &'c Definition,
    uses: RefCell<BTreeSet<Resolved>>,
}

impl Model {
    pub fn activity(&self) -> Option<&Arc<Activity>> {
        if let Self::Activity(activity) = self { Some(activity) } else { None }
    }

    pub fn job(&self) -> Option<&Job> {
        if let Self::Job(job) = self { Some(job) } else { None }
    }

    pub fn persona(&self) -> Option<&Persona> {
        if let Self::Persona(persona) = self { Some(persona) } else { None }
    }
}

impl<'c> Context<'c> {
    pub fn new(catalog: &'c Catalog, definition: &'c Definition) -> Self {
        Self { catalog, definition, uses: RefCell::default() }
    }

    pub fn into_uses(self) -> BTreeSet<Resolved> {
        self.uses.into_inner()
    }

    pub fn definition(&self, root: Field<'_>) -> Option<Model> {
        let Definition { kind, id, name, .. } = self.definition;
        let spec = header(root)?;
        Some(match kind {
            DefinitionKind::Activity => Model::Activity(Arc::new(self.activity(spec, id.clone(), name, false)?)),
            DefinitionKind::Job => Model::Job(Box::new(self.job(spec)?)),
            DefinitionKind::Persona => {
                let fields = spec.keyed(PERSONA)?;
                Model::Persona(Persona {
                    id: id.clone(),
                    name: name.clone(),
                    description: description(&fields),
                    instructions: fields.require("instructions")?.filled()?.to_owned(),
                })
            }
        })
    }

    /// Follows a name or id. `None` when it leads nowhere, or to something with mistakes of its own.
    fn refer(&self, kind: DefinitionKind, key: &str, at: Field<'_>) -> Option<&'c Model> {
        let Some(resolved) = self.catalog.resolve(kind, key) else {
            let hint = if at.report().is_full() { None } else { Some(self.catalog.unknown_hint(kind, key)) };
            at.error(format!("unknown {} `{key}`", kind.noun())).maybe_hint(hint);
            return None;
        };
        if let Resolved::Shared(_) = resolved {
            let (message, hint) = shared_name(kind, key);
            at.error(message).hint(hint);
        }
        self.uses.borrow_mut().insert(resolved);
        self.catalog.model(resolved)
    }

    /// Reads a `recovery_activity` or `failure_activity`.
    fn helper_activity(&self, field: Option<Field<'_>>) -> Option<String> {
        let (field, name) = field.and_then(|field| Some((field, field.filled()?)))?;
        if let Some(bare) = name.strip_prefix(ACTIVITY_PREFIX) {
            field.error(format!("{field} takes a bare name")).hint(format!("write `{bare}`"));
            return None;
        }
        self.refer(DefinitionKind::Activity, name, field);
        Some(name.to_owned())
    }

    fn schema(&self, field: Field<'_>) -> Option<Schema> {
        let schema = Schema::new(field.json());
        if !field.is_map() && !schema.as_json().is_boolean() {
            return field.expected("a JSON Schema, written as a map");
        }
        // Compiling is the slow part of a start, and a built-in schema cannot change between releases.
        if !self.is_builtin()
            && let Some(fault) = schema.fault()
        {
            let place = field.at(schema.fault_pointer());
            let types = "the types are `object`, `array`, `string`, `number`, `integer`, `boolean` and `null`";
            let reported = place.error(format!("{field} is not a valid JSON Schema: {fault}"));
            if place.key() == "type" {
                reported.hint(types);
            }
        }
        Some(schema)
    }

    fn is_builtin(&self) -> bool {
        self.definition.origin.layer == Layer::Builtin
    }
}

/// Checks all of a document but its `spec`, and returns that.
pub(crate) fn header(root: Field<'_>) -> Option<Field<'_>> {
    let fields = root.keyed(HEADER)?;
    if let Some(version) = fields.require("schemaVersion") {
        match version.json().as_u64() {
            Some(2) => {}
            Some(1) => {
                version.error("`schemaVersion: 1` is retired").hint("rewrite the definition for `schemaVersion: 2`");
                return None;
            }
            _ => _ = version.expected::<()>("the number 2"),
        }
    }
    if let Some(kind) = fields.require("kind") {
        kind.choice(&DefinitionKind::ALL.map(|kind| (kind.name(), ())));
    }
    if let Some(name) = fields.require("metadata").and_then(|field| field.keyed(METADATA)?.require("name")) {
        check_name(name);
    }
    fields.require("spec")
}

fn check_name(field: Field<'_>) {
    let Some(name) = field.filled() else { return };
    if name != name.trim()
        || name.starts_with('.')
        || name.contains("..")
        || name.contains(|c: char| c.is_control() || matches!(c, '/' | '\\' | ':'))
    {
        let rule = "a name has no `/`, `\\`, `:`, `..` or control character, no leading dot and no outer spaces";
        field.error(format!("`{name}` cannot be a name")).hint(rule);
    }
}

fn description(fields: &Fields<'_>) -> String {
    fields.string("description").unwrap_or_default().trim().to_owned()
}

/// Reads the id of a step or of a loop's agent, either of which becomes part of a step's path.
fn path_part<'a>(field: Field<'a>) -> Option<&'a str> {
    let id = field.filled()?;
    if id != step_id_from(id) {
        let rule = "an id has no `/`, `[`, `]`, `@` or control character, no leading dot and no outer spaces";
        field.error(format!("`{id}` cannot be an id")).hint(rule);
    }
    Some(id)
}

/// `name` with whatever an id cannot hold replaced.
pub fn step_id_from(name: &str) -> String {
    let id = name.trim().replace(|c: char| c.is_control() || PATH_MARKS.contains(&c), "_");
    id.strip_prefix('.').map(|rest| format!("_{rest}")).unwrap_or(id)
}

/// What [`Context::schema`] reads.
fn json_schema() -> Value {
    json!({"type": ["object", "boolean"]})
}
