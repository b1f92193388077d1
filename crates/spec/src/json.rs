//! JSON that a person, a client or a step's program hands in, held to the same depth wherever it arrives.

use serde_json::Value;

use crate::Object;

/// The largest local file, which may hold a long prompt. Requests and programs' output have lower limits of their own.
pub const MAX_BYTES: usize = 64 << 20;
/// The deepest value. It leaves room for the levels that storing and showing a value add, within a JSON parser's 128.
pub const MAX_DEPTH: usize = 64;

/// Why JSON was refused. Each message reads on from the name of the input.
#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("is over the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("is not UTF-8 text; save it as UTF-8")]
    NotText,
    #[error("is nested past the limit of {MAX_DEPTH} levels")]
    TooDeep { key: Option<String> },
    #[error("is not valid JSON: {0}")]
    Syntax(serde_json::Error),
}

impl From<serde_json::Error> for JsonError {
    fn from(error: serde_json::Error) -> Self {
        if error.to_string().starts_with("recursion limit") { Self::TooDeep { key: None } } else { Self::Syntax(error) }
    }
}

/// Parses a file's bytes. The caller need read at most [`MAX_BYTES`] + 1 of them: that is enough to refuse it.
pub fn parse(bytes: &[u8]) -> Result<Value, JsonError> {
    if bytes.len() > MAX_BYTES {
        return Err(JsonError::TooLarge);
    }
    parse_text(str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or(JsonError::NotText)?)
}

/// Parses text whose size the caller has limited.
pub fn parse_text(text: &str) -> Result<Value, JsonError> {
    let value = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    check_depth(&value)?;
    Ok(value)
}

/// Refuses a value that is nested past [`MAX_DEPTH`].
pub fn check_depth(value: &Value) -> Result<(), JsonError> {
    match value {
        Value::Object(fields) => check_fields(fields),
        _ if depth(value) > MAX_DEPTH => Err(JsonError::TooDeep { key: None }),
        _ => Ok(()),
    }
}

/// [`check_depth`] for an object.
pub fn check_fields(fields: &Object) -> Result<(), JsonError> {
    match fields.iter().find(|(_, field)| depth(field) >= MAX_DEPTH) {
        Some((key, _)) => Err(JsonError::TooDeep { key: Some(key.clone()) }),
        None => Ok(()),
    }
}

/// Levels of objects and lists.
pub(crate) fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
