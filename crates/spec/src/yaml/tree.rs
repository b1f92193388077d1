//! Rewriting a document before it is read. Each value keeps its place in the file, so mistakes are reported there.

use serde_json::Value;

use super::{Data, Document, Entry, Node};
use crate::diagnostic::Span;

/// A value that is being rewritten.
#[derive(Clone)]
pub(crate) struct Tree(Node);

/// A map that is being rewritten.
#[derive(Clone)]
pub(crate) struct Map {
    span: Span,
    entries: Vec<Entry>,
}

impl Document {
    /// The document as `rewrite` leaves it. One that did not parse stays as it is.
    pub(crate) fn rewritten(self, rewrite: impl FnOnce(Tree) -> Tree) -> Self {
        let root = self.root.clone().map(|root| rewrite(Tree(root)).0);
        Self { root, written: self.written.or(self.root), ..self }
    }

    /// Whether a chain of keys is written in it.
    pub(crate) fn has_key(&self, keys: &[&str]) -> bool {
        let inner = |node: Node, key: &&str| {
            Tree(node).map()?.entries.into_iter().find(|entry| *entry.key == **key).map(|entry| entry.value)
        };
        self.root.clone().and_then(|root| keys.iter().try_fold(root, inner)).is_some()
    }
}

impl Tree {
    /// A value that stands for what is written at `span`.
    pub fn new(value: impl Into<Value>, span: Span) -> Self {
        let data = match value.into() {
            Value::Null => Data::Null,
            Value::Bool(flag) => Data::Bool(flag),
            Value::Number(number) => Data::Number(number),
            Value::String(text) => Data::Text(text.into()),
            Value::Array(items) => Data::List(items.into_iter().map(|item| Self::new(item, span).0).collect()),
            Value::Object(fields) => {
                return fields
                    .into_iter()
                    .fold(Map::new(span), |map, (key, field)| map.with(&key, Self::new(field, span)))
                    .into();
            }
        };
        Self(Node { span, data })
    }

    pub fn list(items: impl IntoIterator<Item = Self>, span: Span) -> Self {
        Self(Node { span, data: Data::List(items.into_iter().map(|item| item.0).collect()) })
    }

    pub fn span(&self) -> Span {
        self.0.span
    }

    pub fn text(&self) -> Option<&str> {
        if let Data::Text(text) = &self.0.data { Some(text) } else { None }
    }

    pub fn map(&self) -> Option<Map> {
        if let Data::Map(entries) = &self.0.data {
            Some(Map { span: self.0.span, entries: entries.to_vec() })
        } else {
            None
        }
    }

    pub fn json(&self) -> Value {
        self.0.to_json()
    }

    /// A list with each item rewritten. Anything else stays as it is.
    pub fn each(self, rewrite: impl Fn(Self) -> Self) -> Self {
        match &self.0.data {
            Data::List(items) => Self::list(items.iter().cloned().map(Self).map(rewrite), self.0.span),
            _ => self,
        }
    }

    /// A map with the value of `key` rewritten. Anything else stays as it is.
    pub fn at(self, key: &str, rewrite: impl FnOnce(Self) -> Self) -> Self {
        let Some(mut map) = self.map() else { return self };
        let Some(entry) = map.entries.iter_mut().find(|entry| *entry.key == *key) else { return self };
        entry.value = rewrite(Self(entry.value.clone())).0;
        map.into()
    }
}

impl Map {
    pub fn new(span: Span) -> Self {
        Self { span, entries: Vec::new() }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| &*entry.key)
    }

    /// Where a key is written.
    pub fn place_of(&self, key: &str) -> Option<Span> {
        self.entries.iter().find(|entry| *entry.key == *key).map(|entry| entry.key_span)
    }

    /// The value of a key. Null counts as absent.
    pub fn get(&self, key: &str) -> Option<Tree> {
        let entry = self.entries.iter().find(|entry| *entry.key == *key)?;
        if matches!(entry.value.data, Data::Null) { None } else { Some(Tree(entry.value.clone())) }
    }

    /// This map with `key` set. The key is taken to stand where the value does.
    pub fn with(self, key: &str, value: impl Into<Tree>) -> Self {
        let (mut map, Tree(value)) = (self.without(key), value.into());
        map.entries.push(Entry { key: key.into(), key_span: value.span, value });
        map
    }

    pub fn without(mut self, key: &str) -> Self {
        self.entries.retain(|entry| *entry.key != *key);
        self
    }

    /// This map with the entry `key` of `other`, if that has one.
    pub fn with_entry_of(mut self, other: &Self, key: &str) -> Self {
        self.entries.extend(other.entries.iter().find(|entry| *entry.key == *key).cloned());
        self
    }
}

impl From<Map> for Tree {
    fn from(map: Map) -> Self {
        Self(Node { span: map.span, data: Data::Map(map.entries.into()) })
    }
}
