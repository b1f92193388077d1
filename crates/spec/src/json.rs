//! JSON that a person, a client or a step's program hands in, held to the same depth wherever it arrives.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::Object;

/// The largest local file, which may hold a long prompt. Requests and programs' output have lower limits of their own.
pub const MAX_BYTES: usize = 64 << 20;
/// The deepest value. It leaves room for the levels that storing and showing a value add, within a JSON parser's 128.
pub const MAX_DEPTH: usize = 64;
/// The most values and keys. Each takes dozens of times the memory of the two bytes in which it can be written.
const MAX_VALUES: usize = 2_000_000;

/// A string as it is, and any other value as JSON.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Why JSON was refused. Each message reads on from the name of the input.
#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("is over the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("is not UTF-8 text; save it as UTF-8")]
    NotText,
    #[error("is nested past the limit of {MAX_DEPTH} levels")]
    TooDeep { key: Option<String> },
    #[error("holds more than the limit of 2,000,000 values and keys")]
    TooMany,
    #[error("holds the integer {0}, which does not fit in 64 bits and would be rounded; write it as text")]
    Inexact(String),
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
    let text = text.trim_start_matches('\u{feff}');
    // The syntax comes first, which takes no memory, so that prose is not refused for a number in it.
    serde_json::from_str::<IgnoredAny>(text)?;
    check_text(text)?;
    let value = serde_json::from_str(text)?;
    check_depth(&value)?;
    Ok(value)
}

/// Refuses valid JSON that has too many values, or an integer that parsing would round.
pub fn check_text(text: &str) -> Result<(), JsonError> {
    let (bytes, mut at, mut values) = (text.as_bytes(), 0, 0);
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'"' => {
                while bytes.get(at).is_some_and(|byte| *byte != b'"') {
                    at += if bytes[at] == b'\\' { 2 } else { 1 };
                }
                at += 1;
            }
            b'-' | b'0'..=b'9' => {
                at += bytes[at..].iter().take_while(|byte| byte.is_ascii_digit() || b".eE+-".contains(byte)).count();
                if is_rounded(&text[start..at]) {
                    return Err(JsonError::Inexact(text[start..at].chars().take(40).collect()));
                }
            }
            b',' | b':' | b'[' | b'{' => values += 1,
            _ => {}
        }
        if values > MAX_VALUES {
            return Err(JsonError::TooMany);
        }
    }
    Ok(())
}

/// Whether `number` is written as an integer, and is too long to be held as one.
pub(crate) fn is_rounded(number: &str) -> bool {
    let digits = number.strip_prefix(['-', '+']).unwrap_or(number);
    digits.len() > 18
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && number.parse::<u64>().is_err()
        && number.parse::<i64>().is_err()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_that_would_be_rounded_is_refused() {
        assert!(parse_text(r#"[18446744073709551615, -9223372036854775808, 1e30, "\" 99999999999999999999"]"#).is_ok());
        for text in ["18446744073709551616", r#"{"a\\": [-9223372036854775809]}"#] {
            assert!(matches!(parse_text(text), Err(JsonError::Inexact(_))), "{text}");
        }
    }

    #[test]
    fn too_many_values_are_refused_before_they_are_built() {
        assert!(matches!(parse_text(&format!("[{}0]", "0,".repeat(MAX_VALUES))), Err(JsonError::TooMany)));
    }
}
