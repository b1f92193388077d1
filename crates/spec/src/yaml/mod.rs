//! YAML as a tree that remembers where each value was written, and readers for its fields.
//!
//! [`parse`] gives a file's documents; [`Document::read`] hands a [`Field`] to a reader and
//! returns every mistake that the reader found.

mod field;
mod parse;
#[cfg(test)]
mod tests;
pub(crate) mod tree;

use std::sync::Arc;

use serde_json::{Number, Value};

pub use self::field::{Field, Fields};
pub(crate) use self::parse::too_large;
pub use self::parse::{MAX_DEPTH, MAX_FILE_BYTES, parse};
use crate::diagnostic::{Diagnostic, Report, SourceFile, Span};

/// Writes a value as YAML.
pub fn write(value: &Value) -> Result<String, String> {
    serde_saphyr::to_string(value).map_err(|error| error.to_string())
}

/// One `---` part of a file.
#[derive(Debug)]
pub struct Document {
    /// All its text, comments included.
    pub span: Span,
    /// Unset when it did not parse.
    root: Option<Node>,
    /// The root as it is in the file, if it has been rewritten since.
    written: Option<Node>,
    /// What is wrong with it as YAML.
    faults: Vec<Diagnostic>,
}

/// Cheap to clone, so that an alias shares what it names.
#[derive(Debug, Clone)]
struct Node {
    span: Span,
    data: Data,
}

#[derive(Debug, Clone)]
enum Data {
    Null,
    Bool(bool),
    Number(Number),
    Text(Arc<str>),
    List(Arc<[Node]>),
    Map(Arc<[Entry]>),
    /// Already reported, so readers say no more about it.
    Invalid,
}

#[derive(Debug, Clone)]
struct Entry {
    key: Arc<str>,
    key_span: Span,
    value: Node,
}

impl Document {
    pub fn parsed(&self) -> bool {
        self.root.is_some()
    }

    /// Whether it is sound as YAML, so that [`Self::json`] gives all that was written.
    pub fn is_well_formed(&self) -> bool {
        self.parsed() && self.faults.is_empty()
    }

    /// Null where it did not parse.
    pub fn json(&self) -> Value {
        self.root.as_ref().map(Node::to_json).unwrap_or_default()
    }

    /// The text under a chain of keys, without reporting anything.
    pub fn peek(&self, keys: &[&str]) -> Option<(&str, Span)> {
        let node = keys.iter().try_fold(self.root.as_ref()?, |node, key| match &node.data {
            Data::Map(entries) => entries.iter().find(|entry| *entry.key == **key).map(|entry| &entry.value),
            _ => None,
        })?;
        match &node.data {
            Data::Text(text) => Some((text, node.span)),
            _ => None,
        }
    }

    /// Runs `reader` on the document. The value is returned only when nothing is an error.
    pub fn read<T>(
        &self,
        file: &SourceFile,
        reader: impl FnOnce(Field<'_>) -> Option<T>,
    ) -> (Option<T>, Vec<Diagnostic>) {
        let Some(root) = &self.root else { return (None, self.faults.clone()) };
        let report = Report::new(file);
        let value = reader(Field::root(&report, root));
        let mut diagnostics = report.finish(|span| self.written.as_ref().unwrap_or(root).path_to(span));
        diagnostics.extend(self.faults.iter().cloned());
        diagnostics.sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
        if diagnostics.iter().any(Diagnostic::is_error) { (None, diagnostics) } else { (value, diagnostics) }
    }
}

impl Node {
    fn to_json(&self) -> Value {
        match &self.data {
            Data::Null | Data::Invalid => Value::Null,
            Data::Bool(value) => Value::Bool(*value),
            Data::Number(value) => Value::Number(value.clone()),
            Data::Text(text) => Value::String(text.to_string()),
            Data::List(items) => items.iter().map(Self::to_json).collect(),
            Data::Map(entries) => entries.iter().map(|entry| (entry.key.to_string(), entry.value.to_json())).collect(),
        }
    }

    /// The keys and positions that lead to `span`, such as `spec.steps[2].when`.
    fn path_to(&self, span: Span) -> Option<String> {
        let mut path = String::new();
        let mut node = self;
        while let Some((part, inner)) = node.child_at(span) {
            path.push_str(&part);
            node = inner;
        }
        if path.is_empty() {
            return None;
        }
        Some(path.strip_prefix('.').unwrap_or(&path).to_owned())
    }

    fn child_at(&self, span: Span) -> Option<(String, &Self)> {
        match &self.data {
            _ if self.span == span => None,
            Data::List(items) => {
                let (index, item) = items.iter().enumerate().find(|(_, item)| item.span.contains(span))?;
                Some((format!("[{index}]"), item))
            }
            Data::Map(entries) => {
                let entry = entries.iter().find(|entry| entry.key_span == span || entry.value.span.contains(span))?;
                Some((format!(".{}", entry.key), &entry.value))
            }
            _ => None,
        }
    }
}
