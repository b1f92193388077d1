//! The files that a catalog is made from, and what can be told about those that do not parse.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::DefinitionKind;
use crate::diagnostic::{Diagnostic, Severity, SourceFile, Span};
use crate::yaml::MAX_FILE_BYTES;

/// Where definitions come from, in lookup order.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Layer {
    /// A file named on the command line.
    Given,
    Workspace,
    User,
    /// Created through the API.
    Stored,
    Builtin,
    /// Supplied to the API with a pipeline. It comes last, so that the name of a step hides nothing.
    Inline,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Origin {
    pub layer: Layer,
    /// As shown to the user.
    pub path: String,
}

/// YAML or JSON text that holds any number of definitions.
#[derive(Debug, Clone)]
pub struct Source {
    pub origin: Origin,
    pub text: String,
}

/// A definition from the store. It is parsed only when asked for, so that thousands cost a run little.
#[derive(Debug, Clone)]
pub struct Stored {
    pub kind: DefinitionKind,
    pub id: String,
    pub name: String,
    pub description: String,
    pub origin: Origin,
    /// Nothing that uses an inactive one can be frozen.
    pub active: bool,
    /// As JSON.
    pub spec: String,
}

/// A file whose text could not be had.
#[derive(Debug, Clone)]
pub struct Unreadable {
    origin: Origin,
    fault: Box<Diagnostic>,
    /// As much of the text as could be made out.
    legible: String,
}

/// A file or document too broken to say for certain what it defines.
#[derive(Debug)]
pub(super) struct Stray {
    pub origin: Origin,
    pub diagnostics: Vec<Diagnostic>,
    /// What it seems to define.
    pub kinds: Vec<DefinitionKind>,
    pub names: BTreeSet<String>,
    /// Its names could not all be made out, so `names` holds that of the file.
    pub nameless: bool,
}

impl Layer {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_stored(self) -> bool {
        matches!(self, Self::Stored | Self::Inline)
    }
}

impl Source {
    /// Takes a file's bytes as UTF-8 text. The caller need read at most [`MAX_FILE_BYTES`] + 1 of them: that is enough
    /// to refuse it.
    pub fn decode(origin: Origin, bytes: Vec<u8>) -> Result<Self, Unreadable> {
        if bytes.len() > MAX_FILE_BYTES {
            let fault = Box::new(crate::yaml::too_large(&origin.path));
            return Err(Unreadable { origin, fault, legible: String::from_utf8_lossy(&bytes).into_owned() });
        }
        let (legible, start) = match String::from_utf8(bytes) {
            // UTF-16 without a byte-order mark passes for UTF-8 with a NUL in every other byte.
            Ok(text) => match text.find('\0') {
                Some(at) => (text, at),
                None => return Ok(Self { origin, text }),
            },
            Err(error) => (String::from_utf8_lossy(error.as_bytes()).into_owned(), error.utf8_error().valid_up_to()),
        };
        let file = SourceFile::new(&origin.path, legible.clone());
        let start = start - (legible.len() - file.text().len());
        let fault = Diagnostic::new(Severity::Error, &file, Span { start, end: start }, "this is not UTF-8 text");
        Err(Unreadable { origin, fault: Box::new(fault.with_hint("save the file as UTF-8")), legible })
    }
}

/// The document of a stored definition, as JSON that is also YAML.
pub(super) fn stored_text(kind: DefinitionKind, name: &str, spec: &str) -> String {
    let spec: serde_json::Value = serde_json::from_str(spec).unwrap_or_default();
    let json = serde_json::json!({"schemaVersion": 2, "kind": kind.name(), "metadata": {"name": name}, "spec": spec});
    let mut yaml = String::new();
    // JSON lets a few control characters stand bare in a string, where YAML wants them escaped.
    for c in format!("{json:#}\n").chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => yaml.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => yaml.push(c),
        }
    }
    yaml
}

impl Unreadable {
    /// A file that could not be read. `cause` is what the operating system said.
    pub fn new(origin: Origin, cause: impl std::fmt::Display) -> Self {
        let fault = Diagnostic::about(Severity::Error, &origin.path, &format!("cannot read the file: {cause}"));
        Self { origin, fault: Box::new(fault), legible: String::new() }
    }

    pub fn diagnostic(&self) -> &Diagnostic {
        &self.fault
    }

    /// The place and the cause, for where no diagnostic is shown.
    pub fn sentence(&self) -> String {
        format!("{}:{}: {}", self.fault.file, self.fault.line, self.fault.message)
    }
}

impl From<Unreadable> for Stray {
    fn from(file: Unreadable) -> Self {
        Self::new(file.origin, &file.legible, vec![*file.fault])
    }
}

impl Stray {
    pub fn new(origin: Origin, text: &str, diagnostics: Vec<Diagnostic>) -> Self {
        let written: BTreeSet<_> = values_of("kind", text).collect();
        let mut kinds: Vec<_> = DefinitionKind::ALL.into_iter().filter(|kind| written.contains(kind.name())).collect();
        if kinds.is_empty() {
            kinds = DefinitionKind::ALL.into();
        }
        let mut names: BTreeSet<_> = values_of("name", text).map(str::to_owned).collect();
        let nameless = names.is_empty() || text.len() > MAX_FILE_BYTES;
        if nameless {
            let file = origin.path.rsplit('/').next().unwrap_or_default();
            names.insert(file.rsplit_once('.').map_or(file, |(stem, _)| stem).to_owned());
        }
        Self { origin, diagnostics, kinds, names, nameless }
    }
}

/// What follows each `key:` in text that may be broken in any way.
fn values_of<'t>(key: &'t str, text: &'t str) -> impl Iterator<Item = &'t str> {
    const QUOTES: [char; 2] = ['"', '\''];
    text.split(['\n', ',', '{', '}']).filter_map(move |piece| {
        if !piece.contains(key) {
            return None;
        }
        let (before, after) = piece.split_once(':')?;
        let value = after.split(" #").next()?.trim().trim_matches(QUOTES);
        if before.trim().trim_matches(QUOTES) == key && !value.is_empty() { Some(value) } else { None }
    })
}
