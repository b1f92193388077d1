//! JSON Schemas in definitions.

use std::sync::{Arc, OnceLock};

use jsonschema::error::ValidationErrorKind;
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

    /// `value` without each null that stands for an optional key whose type allows none, since a null there means
    /// "not given". `None` if it has no such null.
    pub fn without_refused_nulls(&self, value: &Value) -> Option<Value> {
        let fields = value.as_object().filter(|fields| fields.values().any(Value::is_null))?;
        let errors = self.validator().ok()?.iter_errors(value);
        let places: Vec<_> = errors.map(|error| error.instance_path().as_str().to_owned()).collect();
        let is_required = |key: &str| self.source["required"].as_array().is_some_and(|keys| keys.contains(&key.into()));
        let is_refused = |key: &str| places.iter().any(|place| place.strip_prefix('/') == Some(key));
        let mut kept = fields.clone();
        kept.retain(|key, value| !value.is_null() || is_required(key) || !is_refused(key));
        (kept.len() < fields.len()).then_some(Value::Object(kept))
    }

    /// Whether an object with this key could meet the schema, as far as its list of properties tells.
    pub fn has_room_for(&self, key: &str) -> bool {
        self.source["additionalProperties"] != false
            || self.source["properties"].get(key).is_some()
            || self.source.get("patternProperties").is_some()
    }

    /// The first key of the object `value` that breaks the schema or is missing, and how.
    pub fn faulty_key(&self, value: &Value) -> Option<(String, String)> {
        self.validator().ok()?.iter_errors(value).find_map(|error| {
            match (error.instance_path().as_str().split('/').nth(1), error.kind()) {
                (Some(key), _) => Some((key.replace("~1", "/").replace("~0", "~"), error.masked().to_string())),
                (None, ValidationErrorKind::Required { property }) => {
                    Some((property.as_str()?.to_owned(), "it is required".to_owned()))
                }
                (None, _) => None,
            }
        })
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
