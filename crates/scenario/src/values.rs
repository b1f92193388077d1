//! Helpers for JSON values.

use rondo_runtime::{Error, ErrorKind, Result};
use serde_json::Value;

/// Writes a value as YAML.
pub(crate) fn yaml(value: &Value) -> Result<String> {
    rondo_spec::yaml::write(value).map_err(|error| Error::new(ErrorKind::Internal, error))
}

/// `base`, with the keys of `over` laid on top.
pub(crate) fn overlaid(mut base: Value, over: Option<&Value>) -> Value {
    if let (Some(base), Some(Value::Object(over))) = (base.as_object_mut(), over) {
        base.extend(over.clone());
    }
    base
}
