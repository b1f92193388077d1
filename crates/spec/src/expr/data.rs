//! JSON as minijinja sees it: views into shared values, so that reading a part never copies the whole.

use std::sync::Arc;

use minijinja::value::{Enumerator, Object, ObjectRepr, Value as Jinja, ValueKind};
use serde_json::Value;

use super::budget::Budget;
use super::refuse;
use crate::withheld::{Masks, why_unreadable};

/// Why nothing can be worked out from a text whose mask the engine could not take off.
pub const STILL_MASKED: &str = "a text that it reads holds a masked secret, whose value the run's engine lacks; \
    give the engine that variable as the step had it, or pass the text on unchanged";

/// A place inside a shared value.
#[derive(Debug, Clone)]
pub struct View {
    root: Arc<Value>,
    keys: Vec<String>,
    masks: Option<Masks>,
}

/// A field of an object, or an element of a list; a negative index counts from the end.
fn child<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    match value {
        Value::Object(fields) => fields.get(key),
        Value::Array(items) => {
            let index: isize = key.parse().ok()?;
            items.get(if index < 0 { items.len().checked_add_signed(index)? } else { index.unsigned_abs() })
        }
        _ => None,
    }
}

impl View {
    pub fn new(root: Arc<Value>, masks: Option<Masks>) -> Self {
        Self { root, keys: Vec::new(), masks }
    }

    pub fn value(&self) -> &Value {
        self.keys.iter().try_fold(&*self.root, |value, key| child(value, key)).unwrap_or(&Value::Null)
    }

    pub fn get(&self, key: &str) -> Option<Self> {
        child(self.value(), key)?;
        let mut view = self.clone();
        view.keys.push(key.to_owned());
        Some(view)
    }

    /// The value for an expression to work on, unless it is not all there.
    pub fn into_jinja(self) -> Result<Jinja, minijinja::Error> {
        if let Some(why) = why_unreadable(self.value()) {
            return Err(refuse(format!("`{}` {why}", self.keys.join("."))));
        }
        match self.value() {
            Value::Array(_) | Value::Object(_) => Ok(Jinja::from_object(self)),
            Value::String(text) if self.masks.is_some_and(|masks| masks.are_in_text(text)) => {
                Err(refuse(STILL_MASKED.into()))
            }
            scalar => Ok(minijinja::value::Serde(scalar).into()),
        }
    }
}

impl Object for View {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.value().is_array() { ObjectRepr::Seq } else { ObjectRepr::Map }
    }

    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        Some(self.get(&key_text(key).ok()?)?.into_jinja().unwrap_or_else(Jinja::from))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match self.value() {
            Value::Array(items) => Enumerator::Seq(items.len()),
            Value::Object(fields) => Enumerator::Values(fields.keys().map(|key| Jinja::from(key.as_str())).collect()),
            _ => Enumerator::Empty,
        }
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        let value = self.value();
        value.as_array().map(Vec::len).or(value.as_object().map(serde_json::Map::len))
    }
}

/// A key as text. A list or object is no key, and may be far too large to spell out.
pub fn key_text(key: &Jinja) -> Result<String, String> {
    match key.kind() {
        ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => Err("a key must be text or a number".into()),
        _ => Ok(key.to_string()),
    }
}

/// The result of an expression as JSON, or why it has no such form.
pub fn to_json(value: &Jinja, budget: &mut Budget) -> Result<Value, String> {
    if let Some(view) = value.downcast_object_ref::<View>() {
        return budget.copy(view.value());
    }
    budget.spend(value.as_str().map_or(0, str::len))?;
    let elements = || value.try_iter().map_err(|error| error.to_string());
    match value.kind() {
        ValueKind::Undefined => Err("it gives no value; add `| default(…)`, or an `else`".into()),
        ValueKind::Seq | ValueKind::Iterable => elements()?.map(|item| to_json(&item, budget)).collect(),
        ValueKind::Map => elements()?
            .map(|key| {
                let name = key_text(&key)?;
                budget.spend(name.len())?;
                Ok((name, to_json(&value.get_item(&key).unwrap_or_default(), budget)?))
            })
            .collect(),
        ValueKind::Invalid => Err(value.to_string()),
        kind => match serde_json::to_value(value).map_err(|error| error.to_string())? {
            Value::Null if kind == ValueKind::Number => Err(format!("it gives {value}, which JSON cannot hold")),
            json => Ok(json),
        },
    }
}

/// [`describe`], for a value inside an expression.
pub fn describe_jinja(value: &Jinja) -> String {
    match (value.downcast_object_ref::<View>(), value.kind()) {
        (Some(view), _) => describe(view.value()),
        (None, ValueKind::Seq | ValueKind::Iterable) => "a list".into(),
        (None, ValueKind::Map) => "an object".into(),
        (None, _) => describe(&serde_json::to_value(value).unwrap_or_default()),
    }
}

/// A value in a few words, for an error.
pub fn describe(value: &Value) -> String {
    match value {
        Value::Object(fields) if fields.is_empty() => "an empty object".into(),
        Value::Object(fields) => format!("an object with {}", crate::suggest::listed(fields.keys())),
        Value::Array(items) => format!("a list of length {}", items.len()),
        Value::String(text) => match text.char_indices().nth(60) {
            Some((cut, _)) => format!("the text {:?}…", &text[..cut]),
            None => format!("the text {text:?}"),
        },
        other => format!("`{other}`"),
    }
}
