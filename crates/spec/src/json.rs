//! JSON that a person or a client hands in, held to the same limits wherever it arrives.

use serde_json::Value;

use crate::yaml::MAX_FILE_BYTES;

/// Leaves room for the levels that storing and showing a value add, within a JSON parser's 128.
pub const MAX_DEPTH: usize = 64;

/// Each reads on from the name of the input.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("is over the limit of {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("is not UTF-8 text; save it as UTF-8")]
    NotText,
    #[error("is nested past the limit of {MAX_DEPTH} levels")]
    TooDeep { key: Option<String> },
    #[error("is not valid JSON: {0}")]
    Syntax(serde_json::Error),
}

/// Read at most [`MAX_FILE_BYTES`] + 1 bytes: that is enough to refuse it.
pub fn parse(bytes: &[u8]) -> Result<Value, Fault> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Fault::TooLarge);
    }
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or(Fault::NotText)?;
    match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
        Ok(value) if depth(&value) <= MAX_DEPTH => Ok(value),
        Ok(value) => {
            let deep = value.as_object().and_then(|fields| fields.iter().find(|(_, field)| depth(field) >= MAX_DEPTH));
            Err(Fault::TooDeep { key: deep.map(|(key, _)| key.clone()) })
        }
        Err(error) if error.to_string().starts_with("recursion limit") => Err(Fault::TooDeep { key: None }),
        Err(error) => Err(Fault::Syntax(error)),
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
