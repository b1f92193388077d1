//! What stands in a stored value for a part that is not there: one that could not be kept, or a secret.

use std::ops::Range;

use serde_json::{Value, json};

/// The one key of an object that stands for a value which could not be kept whole.
const UNREADABLE: &str = "$unreadable";
const MASK_START: &str = "[masked:";
/// How many hex digits tell one secret's mask from another's.
pub const MASK_DIGITS: usize = 12;

/// Stands for a value that could not be kept whole. A template that reads it fails with `why`, which reads on from the
/// value's name.
pub fn unreadable(why: &str) -> Value {
    json!({ UNREADABLE: why })
}

/// Why `value` cannot be read, if it is one that [`unreadable`] made.
pub fn why_unreadable(value: &Value) -> Option<&str> {
    value.as_object().filter(|fields| fields.len() == 1)?.get(UNREADABLE)?.as_str()
}

/// The mask that stands for the secret with this tag, of [`MASK_DIGITS`] hex digits.
pub fn mask(tag: &str) -> String {
    format!("{MASK_START}{tag}]")
}

/// Where the masks in `bytes` are.
pub fn masks_in(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    const LENGTH: usize = MASK_START.len() + MASK_DIGITS + 1;
    let is_mask = |window: &[u8]| {
        window[0] == b'['
            && window.starts_with(MASK_START.as_bytes())
            && window[LENGTH - 1] == b']'
            && window[MASK_START.len()..LENGTH - 1].iter().all(u8::is_ascii_hexdigit)
    };
    bytes.windows(LENGTH).enumerate().filter(move |(_, window)| is_mask(window)).map(|(at, _)| at..at + LENGTH)
}

/// Whether a text holds a mask.
pub fn holds_mask(text: &str) -> bool {
    text.contains(MASK_START) && masks_in(text.as_bytes()).next().is_some()
}

/// Whether any text or key in `value` holds a mask.
pub fn is_masked(value: &Value) -> bool {
    match value {
        Value::String(text) => holds_mask(text),
        Value::Array(items) => items.iter().any(is_masked),
        Value::Object(fields) => fields.iter().any(|(key, field)| holds_mask(key) || is_masked(field)),
        _ => false,
    }
}
