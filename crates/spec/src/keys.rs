//! The keys that a map in a YAML file may hold. A reader admits the keys of a table and a JSON Schema describes them,
//! so neither can have a key that the other lacks.
//!
//! Schemas keep to draft 7, which editors know best.

use std::ops::RangeInclusive;

use serde::Serialize;
use serde_json::{Value, json};

use crate::Object;
use crate::yaml::{Field, Fields};

#[derive(Debug, Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    pub need: Need,
    /// What an editor shows for it.
    pub help: &'static str,
    /// The schema of its value.
    pub value: fn() -> Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Required,
    Optional,
    /// Admitted for the sake of Orbit's files, and not acted on. Its help says what to do instead.
    Inert,
}

/// A `&[Key]`. Each entry is its help as a doc comment, then `Need "name": schema,`.
#[macro_export]
macro_rules! keys {
    ($($(#[doc = $help:literal])+ $need:ident $name:literal: $value:expr,)*) => {
        &[$($crate::keys::Key {
            name: $name,
            need: $crate::keys::Need::$need,
            help: concat!($($help),+).trim_ascii(),
            value: || $value,
        }),*]
    };
}

impl<'a> Field<'a> {
    /// A map in which any key but these is an error.
    pub fn keyed(self, keys: &[Key]) -> Option<Fields<'a>> {
        self.fields(&names(keys)).inspect(|fields| fields.warn_of_inert(keys))
    }
}

impl Fields<'_> {
    /// As [`Field::keyed`]. `misplaced` pairs keys that people try with what to do instead.
    pub fn keyed(self, keys: &[Key], misplaced: &[(&str, &str)]) -> Self {
        self.warn_of_inert(keys);
        self.only(&names(keys), misplaced)
    }

    fn warn_of_inert(&self, keys: &[Key]) {
        for key in keys.iter().filter(|key| key.need == Need::Inert) {
            if let Some(field) = self.written(key.name) {
                field.ignore(key.help);
            }
        }
    }
}

pub fn names(keys: &[Key]) -> Vec<&'static str> {
    keys.iter().map(|key| key.name).collect()
}

impl Key {
    fn schema(&self) -> Value {
        let help = json!({"description": self.help});
        match self.need {
            Need::Required => with((self.value)(), help),
            Need::Optional => with(or_null((self.value)()), help),
            Need::Inert => {
                let message = format!("`{}` has no effect: {}", self.name, self.help);
                json!({"description": message, "deprecationMessage": message, "doNotSuggest": true})
            }
        }
    }
}

/// `schema`, also admitting null, which readers take for absent.
fn or_null(mut schema: Value) -> Value {
    if let Some(types) = schema.get_mut("type") {
        let given = types.as_array().cloned().unwrap_or_else(|| vec![types.take()]);
        *types = given.into_iter().chain(["null".into()]).collect();
    }
    for (keyword, null) in [("enum", Value::Null), ("anyOf", json!({"type": "null"}))] {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
            choices.push(null);
        }
    }
    schema
}

/// The schema of a whole file.
pub fn document(title: &str, root: Value) -> Value {
    with(json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": title}), root)
}

/// `schema`, with the keywords of `more` added.
pub fn with(mut schema: Value, more: Value) -> Value {
    if let (Some(schema), Value::Object(more)) = (schema.as_object_mut(), more) {
        schema.extend(more);
    }
    schema
}

/// A map with these keys and no others.
pub fn map(keys: &[Key]) -> Value {
    let properties: Object = keys.iter().map(|key| (key.name.into(), key.schema())).collect();
    let required: Value = keys.iter().filter(|key| key.need == Need::Required).map(|key| key.name).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// A map whose keys are the writer's own.
pub fn map_of(value: Value) -> Value {
    json!({"type": "object", "additionalProperties": value})
}

pub fn list(item: Value) -> Value {
    json!({"type": "array", "items": item})
}

pub fn filled_list(item: Value) -> Value {
    with(list(item), json!({"minItems": 1}))
}

pub fn any() -> Value {
    json!({})
}

pub fn text() -> Value {
    json!({"type": "string"})
}

pub fn flag() -> Value {
    json!({"type": "boolean"})
}

pub fn whole<T: Serialize>(range: RangeInclusive<T>) -> Value {
    json!({"type": "integer", "minimum": range.start(), "maximum": range.end()})
}

pub fn number(range: RangeInclusive<f64>) -> Value {
    json!({"type": "number", "minimum": range.start(), "maximum": range.end()})
}

pub fn among(values: impl IntoIterator<Item: Serialize>) -> Value {
    json!({"enum": Vec::from_iter(values)})
}

/// Each variant of an enum with its name, as a table for [`Field::choice`].
pub(crate) fn words<T: strum::VariantArray + Copy + Into<&'static str>>() -> Vec<(&'static str, T)> {
    T::VARIANTS.iter().map(|&variant| (variant.into(), variant)).collect()
}

/// A schema that admits the words of a table for [`Field::choice`].
pub fn choice<T>(choices: &[(&str, T)]) -> Value {
    among(choices.iter().map(|(word, _)| word))
}

pub fn either(one: Value, other: Value) -> Value {
    json!({"anyOf": [one, other]})
}

/// A schema that applies `then` to a map whose `key` is one of `words`.
pub fn when(key: &str, words: &[&str], then: Value) -> Value {
    json!({"if": {"properties": {key: among(words)}, "required": [key]}, "then": then})
}

/// An entry of the document's `definitions`. Draft 7 would pass over the help beside a bare `$ref`.
pub fn defined(name: &str) -> Value {
    json!({"allOf": [{"$ref": format!("#/definitions/{name}")}]})
}
