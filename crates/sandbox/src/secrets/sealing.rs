//! Masks that can be taken off again.

use std::borrow::Cow;

use rondo_spec::withheld::{MASK_DIGITS, holds_mask, mask, masks_in};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Secrets;

/// Begins a text that was a number before it was sealed.
const NUMBER: &str = "[number]";

/// The tagged mask of one spelling of a secret. A secret that has changed has another, so it restores nothing wrongly.
pub(super) fn mask_of(key: &str, spelling: &str) -> String {
    mask(&hex::encode(Sha256::digest(format!("{key}\0{spelling}")))[..MASK_DIGITS])
}

impl Secrets {
    /// `bytes` with a tagged mask in place of each secret.
    pub fn seal_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        match self.found_in(bytes) {
            Some(patterns) => patterns.finder.replace_all_bytes(bytes, &patterns.masks).into(),
            None => bytes.into(),
        }
    }

    /// The same for text.
    pub fn seal_text(&self, text: String) -> String {
        match self.found_in(text.as_bytes()) {
            Some(patterns) => patterns.finder.replace_all(&text, &patterns.masks),
            None => text,
        }
    }

    /// Seals the strings, numbers and keys in `value`, at any depth.
    pub fn seal(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.seal_text(text).into(),
            Value::Number(number) if self.found_in(number.to_string().as_bytes()).is_some() => {
                format!("{NUMBER}{}", self.seal_text(number.to_string())).into()
            }
            Value::Array(items) => items.into_iter().map(|item| self.seal(item)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(key, field)| (self.seal_text(key), self.seal(field))).collect()
            }
            other => other,
        }
    }

    /// `bytes` as they were before they were sealed. The mask of a secret that is not among these stays.
    pub fn restore_bytes(&self, bytes: Vec<u8>) -> Vec<u8> {
        let Some(patterns) = &self.0 else { return bytes };
        let (mut restored, mut done) = (Vec::with_capacity(bytes.len()), 0);
        for place in masks_in(&bytes) {
            if let Some(known) = patterns.masks.iter().position(|mask| *mask.as_bytes() == bytes[place.clone()]) {
                restored.extend_from_slice(&bytes[done..place.start]);
                restored.extend_from_slice(patterns.spellings[known].as_bytes());
                done = place.end;
            }
        }
        restored.extend_from_slice(&bytes[done..]);
        restored
    }

    fn restore_text(&self, text: String) -> String {
        if !holds_mask(&text) {
            return text;
        }
        String::from_utf8(self.restore_bytes(text.into_bytes())).expect("text was put in place of text")
    }

    /// `value` as it was before it was sealed. The mask of a secret that is not among these stays.
    pub fn restore(&self, value: Value) -> Value {
        match value {
            Value::String(text) if holds_mask(&text) => {
                let text = self.restore_text(text);
                text.strip_prefix(NUMBER).and_then(|digits| digits.parse().ok()).map_or(text.into(), Value::Number)
            }
            Value::Array(items) => items.into_iter().map(|item| self.restore(item)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(key, field)| (self.restore_text(key), self.restore(field))).collect()
            }
            other => other,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secrets(key: &str, values: &[&str]) -> Secrets {
        Secrets::sealing_with(key, values.iter().map(|value| value.to_string())).unwrap()
    }

    #[test]
    fn a_sealed_value_holds_no_secret_and_comes_back_whole() {
        let secrets = secrets("key", &["postgres", "100000", "a\"quote"]);
        let value = json!({"postgres": ["postgres:16", 1_000_005, "100000", "a\"quote a\\\"quote", "[masked]"]});
        let sealed = secrets.seal(value.clone());
        assert!(["postgres", "100000", "quote"].iter().all(|secret| !sealed.to_string().contains(secret)), "{sealed}");
        assert_eq!(secrets.restore(sealed), value);
    }

    #[test]
    fn another_key_or_another_value_restores_nothing() {
        let sealed = secrets("key", &["postgres"]).seal(json!("postgres"));
        assert_eq!(secrets("other", &["postgres"]).restore(sealed.clone()), sealed);
        assert_eq!(secrets("key", &["rotated"]).restore(sealed.clone()), sealed);
    }
}
