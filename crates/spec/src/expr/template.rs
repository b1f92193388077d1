//! A JSON value whose strings may hold `{{ … }}`.

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::budget::Budget;
use super::data::describe;
use super::text::Text;
use super::{Analysis, Bindings, ExprError, Read};
use crate::json::{depth, parse_text};
use crate::limits::MAX_FAN_OUT_ITEMS;
use crate::yaml::MAX_DEPTH;

/// A JSON value whose strings may hold `{{ … }}`. Stored as its source, and cheap to clone.
#[derive(Clone)]
pub struct Template(Arc<Parsed>);

struct Parsed {
    source: Value,
    node: Node,
    reads: Vec<Read>,
}

enum Node {
    Literal(Value),
    Text(Text),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Template {
    pub fn parse(source: &Value) -> Result<Self, ExprError> {
        let mut analysis = Analysis::default();
        let node = Node::parse(source, &mut analysis);
        Ok(Self(Arc::new(Parsed { source: source.clone(), node, reads: analysis.finish()? })))
    }

    pub fn source(&self) -> &Value {
        &self.0.source
    }

    /// The reads of all its strings, in order.
    pub fn reads(&self) -> &[Read] {
        &self.0.reads
    }

    pub fn render(&self, bindings: &dyn Bindings) -> Result<Value, ExprError> {
        let value = self.0.node.render(bindings, &mut Budget::new())?;
        // A loop that wraps its last result would in the end store what no JSON parser reads back.
        if depth(&value) > MAX_DEPTH {
            return Err(ExprError(format!("the result is nested past the limit of {MAX_DEPTH} levels")));
        }
        Ok(value)
    }

    /// Renders the `items` of a fan-out or loop.
    pub fn render_items(&self, bindings: &dyn Bindings) -> Result<Vec<Value>, ExprError> {
        let items = match self.render(bindings)? {
            Value::Array(items) => items,
            Value::String(text) => items_in(text.trim(), matches!(self.0.node, Node::Literal(_)))?,
            other => return Err(ExprError(format!("`items` must be a list, but it is {}", describe(&other)))),
        };
        check_count(items.len())?;
        Ok(items)
    }
}

fn check_count(items: usize) -> Result<(), ExprError> {
    if items > MAX_FAN_OUT_ITEMS {
        return Err(ExprError("`items` is longer than the limit of 100,000; group them with `| batch(n)`".into()));
    }
    Ok(())
}

/// The items in text, which is a JSON list, or words between commas and white space. `is_literal` says that the
/// job spells it out.
fn items_in(text: &str, is_literal: bool) -> Result<Vec<Value>, ExprError> {
    // Splitting broken JSON would start work on its fragments. A name such as `[id].tsx` is still a word.
    let looks_like_json = text.starts_with('{')
        || text.strip_prefix('[').is_some_and(|rest| rest.ends_with(']') || rest.trim_start().starts_with(['"', '{']));
    if looks_like_json {
        let refuse = |error| ExprError(format!("`items` looks like JSON, but is not a JSON list: {error}"));
        // Counting takes no memory, where the values take many times that of their text.
        check_count(serde_json::from_str::<Vec<IgnoredAny>>(text).map_err(refuse)?.len())?;
        let texts: Vec<&RawValue> = serde_json::from_str(text).map_err(refuse)?;
        let item = |text: &RawValue| parse_text(text.get()).map_err(|fault| ExprError(format!("an item {fault}")));
        return texts.into_iter().map(item).collect();
    }
    // Lines that a step has printed may as well be names with spaces in them.
    if !is_literal
        && text.contains('\n')
        && let Some(name) = text.split(['\n', ',']).map(str::trim).find(|name| name.contains(char::is_whitespace))
    {
        return Err(ExprError(format!(
            "`items` has several lines, and {} could be one item or several; add `| lines` for an item on each line, \
             or `| split` for words",
            describe(&name.into())
        )));
    }
    let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
    Ok(words.take(MAX_FAN_OUT_ITEMS + 1).map(Value::from).collect())
}

impl Node {
    fn parse(source: &Value, analysis: &mut Analysis) -> Self {
        match source {
            Value::String(text) if text.contains("{{") => Self::Text(Text::parse(text, 0..text.len(), analysis)),
            Value::Array(items) => Self::List(items.iter().map(|item| Self::parse(item, analysis)).collect()),
            Value::Object(fields) => {
                Self::Map(fields.iter().map(|(key, value)| (key.clone(), Self::parse(value, analysis))).collect())
            }
            literal => Self::Literal(literal.clone()),
        }
    }

    fn render(&self, bindings: &dyn Bindings, budget: &mut Budget) -> Result<Value, ExprError> {
        match self {
            Self::Literal(value) => Ok(value.clone()),
            Self::Text(text) => text.render(bindings, budget),
            Self::List(items) => items.iter().map(|item| item.render(bindings, budget)).collect(),
            Self::Map(fields) => {
                fields.iter().map(|(key, node)| Ok((key.clone(), node.render(bindings, budget)?))).collect()
            }
        }
    }
}

impl std::fmt::Debug for Template {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Template({})", self.source())
    }
}

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        self.source() == other.source()
    }
}

impl Serialize for Template {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.source().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
