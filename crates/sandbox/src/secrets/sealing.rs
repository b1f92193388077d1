//! Masks that can be taken off again.

use std::borrow::Cow;
use std::collections::BTreeSet;

use rondo_spec::withheld::{Masks, Strength, are_of_one_secret};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{MASK, Patterns, Secrets};

/// Begins a text that was a number before it was sealed.
const NUMBER: &str = "[number]";

/// The tagged mask of one spelling of a secret. A secret that has changed has another, so it restores nothing wrongly.
pub(super) fn mask_of(key: &str, spelling: &str, strength: Strength) -> String {
    Masks::of(key).mask(strength, &hex::encode(Sha256::digest(format!("{key}\0{spelling}"))))
}

/// What to put in place of a mask of some strength, if anything.
type Replacement<'a> = &'a dyn Fn(&[u8], Strength) -> Option<String>;

fn replace_in_bytes(masks: Masks, bytes: &[u8], replacement: Replacement) -> Vec<u8> {
    let (mut replaced, mut done) = (Vec::with_capacity(bytes.len()), 0);
    for (place, strength) in masks.in_bytes(bytes) {
        if let Some(text) = replacement(&bytes[place.clone()], strength) {
            replaced.extend_from_slice(&bytes[done..place.start]);
            replaced.extend_from_slice(text.as_bytes());
            done = place.end;
        }
    }
    replaced.extend_from_slice(&bytes[done..]);
    replaced
}

fn replace_in_text(masks: Masks, text: &str, replacement: Replacement) -> String {
    String::from_utf8(replace_in_bytes(masks, text.as_bytes(), replacement)).expect("text was put in place of text")
}

/// Replaces the masks in the strings and keys of `value`. A number that was sealed becomes a number again.
fn replace_in(masks: Masks, value: Value, replacement: Replacement) -> Value {
    match value {
        Value::String(text) if masks.are_in_text(&text) => {
            let text = replace_in_text(masks, &text, replacement);
            text.strip_prefix(NUMBER).and_then(|digits| digits.parse().ok()).map_or(text.into(), Value::Number)
        }
        Value::Array(items) => items.into_iter().map(|item| replace_in(masks, item, replacement)).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, field)| (replace_in_text(masks, &key, replacement), replace_in(masks, field, replacement)))
            .collect(),
        other => other,
    }
}

impl Patterns {
    /// The text under a mask, if it is among these. It is real if either the mask or these patterns say so.
    fn under(&self, mask: &[u8], strength: Strength) -> Option<(&str, Strength)> {
        let known = self.masks.iter().position(|own| are_of_one_secret(own.as_bytes(), mask))?;
        Some((&self.spellings[known], self.strengths[known].min(strength)))
    }
}

impl Secrets {
    /// A digest of the values of both sets, whichever of them each is in.
    pub fn fingerprint_with(&self, other: &Self) -> String {
        let all = [self, other].into_iter().flat_map(|set| &set.0).flat_map(|patterns| &patterns.spellings);
        let sorted = Vec::from_iter(BTreeSet::from_iter(all.map(String::as_str)));
        hex::encode(Sha256::digest(sorted.join("\0")))
    }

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
        replace_in_bytes(patterns.of_store, &bytes, &|mask, strength| Some(patterns.under(mask, strength)?.0.into()))
    }

    /// `value` as it was before it was sealed. The mask of a secret that is not among these stays.
    pub fn restore(&self, value: Value) -> Value {
        let Some(patterns) = &self.0 else { return value };
        replace_in(patterns.of_store, value, &|mask, strength| Some(patterns.under(mask, strength)?.0.into()))
    }

    /// The same, but real secrets stay sealed too.
    pub fn restore_guessed(&self, value: Value) -> Value {
        let Some(patterns) = &self.0 else { return value };
        replace_in(patterns.of_store, value, &|mask, strength| match patterns.under(mask, strength)? {
            (text, Strength::Guessed) => Some(text.into()),
            (_, Strength::Real) => None,
        })
    }

    /// `value` with a plain mask for each real secret that stands in it as it is.
    pub fn mask_real(&self, value: Value) -> Value {
        let Some(patterns) = &self.0 else { return value };
        self.for_publishing(patterns.of_store, self.seal(value))
    }

    /// A sealed value as anyone may read it: with its guessed secrets restored, and a plain mask for each real one.
    /// The mask of a guessed secret that is not among these stays.
    pub fn for_publishing(&self, masks: Masks, value: Value) -> Value {
        replace_in(masks, value, &|mask, strength| match (
            self.0.as_ref().and_then(|patterns| patterns.under(mask, strength)),
            strength,
        ) {
            (Some((text, Strength::Guessed)), _) => Some(text.into()),
            (None, Strength::Guessed) => None,
            _ => Some(MASK.into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secrets(key: &str, values: &[&str]) -> Secrets {
        Secrets::sealing_with(key, values.iter().map(|value| (value.to_string(), Strength::Guessed))).unwrap()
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
    fn only_a_guessed_secret_is_published_also_by_whoever_lacks_the_real_ones() {
        let long = "long enough to be a real one";
        let given = [("postgres", Strength::Guessed), ("declared", Strength::Real), (long, Strength::Guessed)];
        let all = Secrets::sealing_with("key", given.map(|(value, strength)| (value.into(), strength))).unwrap();
        let sealed = all.seal(json!(["postgres", "declared", long]));
        for publisher in [all, secrets("key", &["postgres"]), secrets("key", &["postgres", "declared"])] {
            assert_eq!(publisher.for_publishing(Masks::of("key"), sealed.clone()), json!(["postgres", MASK, MASK]));
        }
    }

    #[test]
    fn another_key_or_another_value_restores_nothing() {
        let sealed = secrets("key", &["postgres"]).seal(json!("postgres"));
        assert_eq!(secrets("other", &["postgres"]).restore(sealed.clone()), sealed);
        assert_eq!(secrets("key", &["rotated"]).restore(sealed.clone()), sealed);
    }
}
