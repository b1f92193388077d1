//! The kinds of YAML file that people write, and their JSON Schemas for editors.

use rondo_runtime::{Result, Runtime, definitions};
use rondo_spec::catalog::DefinitionKind;
use rondo_spec::routine::Routine;
use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum FileKind {
    Activity,
    Job,
    Persona,
    Routine,
    Test,
}

impl FileKind {
    /// The schema of this kind of file. Those of definitions name the runtime's actions and tools.
    pub fn json_schema(self, runtime: &Runtime) -> Result<Value> {
        let definition = match self {
            Self::Activity => DefinitionKind::Activity,
            Self::Job => DefinitionKind::Job,
            Self::Persona => DefinitionKind::Persona,
            Self::Routine => return Ok(Routine::json_schema()),
            Self::Test => return Ok(rondo_scenario::json_schema()),
        };
        Ok(definition.json_schema(&definitions::vocabulary(runtime)?))
    }
}
