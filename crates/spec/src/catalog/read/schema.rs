//! The JSON Schema of each kind of definition, put together from the readers' tables.

use serde_json::{Value, json};

use super::{HEADER, PERSONA, activity, job, steps};
use crate::catalog::DefinitionKind;
use crate::keys::{among, defined, document, map, text, with};
use crate::vocabulary::Vocabulary;

impl DefinitionKind {
    /// The JSON Schema of a definition, for editors. It knows keys and the shapes of their values, and cannot follow a
    /// reference or a template.
    pub fn json_schema(self, vocabulary: &Vocabulary) -> Value {
        let tools = Vec::from_iter(vocabulary.tools.iter().filter(|tool| tool.agent_facing).map(|tool| tool.name));
        let mut definitions = json!({
            "activity": activity::schema(&vocabulary.actions),
            "action": among(vocabulary.actions.iter().map(|action| action.name)),
            "tool": with(text(), json!({"examples": tools})),
        });
        let spec = match self {
            Self::Activity => with(defined("activity"), json!({"required": ["description"]})),
            Self::Job => {
                definitions["step"] = steps::schema();
                map(&job::all_keys())
            }
            Self::Persona => {
                definitions = json!({});
                map(PERSONA)
            }
        };
        let mut root = map(HEADER);
        for (key, schema) in [("kind", among([self.name()])), ("spec", spec)] {
            root["properties"][key] = with(root["properties"][key].take(), schema);
        }
        if self == Self::Job {
            let is_bare =
                json!({"required": ["steps"], "not": {"required": ["kind"], "properties": {"kind": {"const": "Job"}}}});
            root = json!({"type": "object", "if": is_bare, "then": map(&job::bare_keys()), "else": root});
        }
        document(&format!("Rondo {}", self.noun()), with(root, json!({"definitions": definitions})))
    }
}
