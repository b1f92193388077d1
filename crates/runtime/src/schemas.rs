//! JSON Schemas of the YAML files that people write, for their editors.

use rondo_spec::catalog::DefinitionKind;
use rondo_spec::routine::Routine;
use serde_json::Value;

use crate::{Result, Runtime, testing};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Definition(DefinitionKind),
    Routine,
    Test,
}

impl FileKind {
    pub const ALL: [Self; 5] = {
        use DefinitionKind::*;
        [Self::Definition(Activity), Self::Definition(Job), Self::Definition(Persona), Self::Routine, Self::Test]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::Definition(kind) => kind.noun(),
            Self::Routine => "routine",
            Self::Test => "test",
        }
    }
}

impl Runtime {
    pub fn json_schema(&self, kind: FileKind) -> Result<Value> {
        Ok(match kind {
            FileKind::Definition(kind) => kind.json_schema(&self.vocabulary()?),
            FileKind::Routine => Routine::json_schema(),
            FileKind::Test => testing::json_schema(),
        })
    }
}
