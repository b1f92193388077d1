//! What stands in a stored value for a part that is not there: one that could not be kept, or a secret.

use std::ops::Range;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// The one key of an object that stands for a value which could not be kept whole.
const UNREADABLE: &str = "$unreadable";
const MASK_START: &str = "[masked:";
/// How many hex digits of a mask tell its store and strength, and how many then tell its secret from others.
const STAMP_DIGITS: usize = 4;
const TAG_DIGITS: usize = 12;
const MASK_LENGTH: usize = MASK_START.len() + STAMP_DIGITS + TAG_DIGITS + 1;

/// How sure it is that a value is a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strength {
    /// It is declared as one, is a model's key, or is too long to be a word.
    Real,
    /// Only its variable's name says so, and it may well be a word such as `postgres`.
    Guessed,
}

/// The masks of one store. Text that only looks like a mask, such as one from another store, is not among them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Masks {
    /// By [`Strength`].
    stamps: [u16; 2],
}

/// Stands for a value that could not be kept whole. A template that reads it fails with `why`, which reads on from the
/// value's name.
pub fn unreadable(why: &str) -> Value {
    json!({ UNREADABLE: why })
}

/// Why `value` cannot be read, if it is one that [`unreadable`] made.
pub fn why_unreadable(value: &Value) -> Option<&str> {
    value.as_object().filter(|fields| fields.len() == 1)?.get(UNREADABLE)?.as_str()
}

impl Masks {
    /// Those of the store with this key.
    pub fn of(key: &str) -> Self {
        let digest = Sha256::digest(key);
        let stamp = u16::from_be_bytes([digest[0], digest[1]]);
        Self { stamps: [stamp & !1, stamp | 1] }
    }

    /// What every mask of this strength begins with.
    pub fn start(self, strength: Strength) -> String {
        format!("{MASK_START}{:04x}", self.stamps[strength as usize])
    }

    /// The mask of the secret whose hash has these hex digits.
    pub fn mask(self, strength: Strength, hash: &str) -> String {
        format!("{}{}]", self.start(strength), &hash[..TAG_DIGITS])
    }

    /// Where the masks in `bytes` are, each with its strength.
    pub fn in_bytes(self, bytes: &[u8]) -> impl Iterator<Item = (Range<usize>, Strength)> {
        bytes.windows(MASK_LENGTH).enumerate().filter_map(move |(at, window)| {
            if window[0] != b'[' {
                return None;
            }
            let digits = window.strip_prefix(MASK_START.as_bytes())?.strip_suffix(b"]")?;
            if !digits.iter().all(u8::is_ascii_hexdigit) {
                return None;
            }
            let mut strengths = [Strength::Real, Strength::Guessed].into_iter();
            let strength = strengths.find(|strength| window.starts_with(self.start(*strength).as_bytes()))?;
            Some((at..at + MASK_LENGTH, strength))
        })
    }

    /// Whether a text holds a mask.
    pub fn are_in_text(self, text: &str) -> bool {
        text.contains(MASK_START) && self.in_bytes(text.as_bytes()).next().is_some()
    }

    /// Whether any text or key in `value` holds a mask.
    pub fn are_in(self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.are_in_text(text),
            Value::Array(items) => items.iter().any(|item| self.are_in(item)),
            Value::Object(fields) => fields.iter().any(|(key, field)| self.are_in_text(key) || self.are_in(field)),
            _ => false,
        }
    }
}

/// Whether two masks stand for the same secret, whatever strength each gives it.
pub fn are_of_one_secret(mask: &[u8], other: &[u8]) -> bool {
    let tag = MASK_START.len() + STAMP_DIGITS..;
    mask.get(tag.clone()) == other.get(tag)
}
