//! JSON Schemas in definitions.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A JSON Schema. It is compiled on first use, because most schemas in a catalog are not needed by a given run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Schema {
    source: Value,
    #[serde(skip)]
    compiled: Arc<OnceLock<Result<jsonschema::Validator, CompileError>>>,
}

/// Why a schema does not compile, and where.
#[derive(Debug)]
struct CompileError {
    pointer: String,
    message: String,
}

impl Schema {
    pub fn new(source: Value) -> Self {
        Self { source, compiled: Arc::default() }
    }

    pub fn as_json(&self) -> &Value {
        &self.source
    }

    /// Why this is not a usable schema, if it is not.
    pub fn fault(&self) -> Option<&str> {
        self.validator().err().map(|fault| fault.message.as_str())
    }

    /// The JSON Pointer of the part that [`Self::fault`] is about.
    pub fn fault_pointer(&self) -> &str {
        self.validator().err().map_or("", |fault| &fault.pointer)
    }

    /// The first few ways in which `value` breaks the schema.
    pub fn validate(&self, value: &Value) -> Result<(), String> {
        let faults: Vec<String> = self
            .validator()
            .map_err(|fault| fault.message.clone())?
            .iter_errors(value)
            .take(5)
            .map(|error| match error.instance_path().as_str() {
                "" => error.masked().to_string(),
                place => format!("{place}: {}", error.masked()),
            })
            .collect();
        if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
    }

    fn validator(&self) -> Result<&jsonschema::Validator, &CompileError> {
        let compile = || {
            jsonschema::validator_for(&self.source).map_err(|error| CompileError {
                pointer: error.instance_path().to_string(),
                message: error.to_string(),
            })
        };
        self.compiled.get_or_init(compile).as_ref()
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}
