//! One definition as a catalog holds it, parsed and checked on first use.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Resolved;
use super::source::{Origin, Stored, stored_text};
use crate::diagnostic::{Diagnostic, SourceFile, Span};
use crate::read::Model;
use crate::yaml::{self, Document};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DefinitionKind {
    Activity,
    Job,
    Persona,
}

/// A document with a kind and a name. It may still have mistakes.
#[derive(Debug, Serialize)]
pub struct Definition {
    pub kind: DefinitionKind,
    pub id: String,
    pub name: String,
    pub description: String,
    pub origin: Origin,
    #[serde(skip)]
    pub(super) active: bool,
    /// The JSON of a stored definition, from which `parsed` is made on first use.
    #[serde(skip)]
    pub(super) stored_spec: String,
    #[serde(skip)]
    pub(super) parsed: OnceLock<Parsed>,
    /// Another definition of its layer has its name.
    #[serde(skip)]
    pub(super) clash: Option<Diagnostic>,
    #[serde(skip)]
    pub(super) checked: OnceLock<Checked>,
}

#[derive(Debug)]
pub(super) struct Parsed {
    pub(super) file: Arc<SourceFile>,
    pub(super) document: Document,
}

#[derive(Debug)]
pub(super) struct Checked {
    pub(super) model: Option<Model>,
    pub(super) diagnostics: Vec<Diagnostic>,
    pub(super) uses: BTreeSet<Resolved>,
}

impl DefinitionKind {
    pub const ALL: [Self; 3] = [Self::Activity, Self::Job, Self::Persona];

    /// As `kind` spells it.
    pub fn name(self) -> &'static str {
        ["Activity", "Job", "Persona"][self as usize]
    }

    pub fn noun(self) -> &'static str {
        ["activity", "job", "persona"][self as usize]
    }

    /// An id that depends on `parts` alone.
    pub fn derive_id(self, parts: &[&str]) -> String {
        format!("{}_{}", &self.noun()[..3], hex::encode(&Sha256::digest(parts.join("\0"))[..8]))
    }
}

impl Definition {
    /// Its document as written.
    pub fn text(&self) -> &str {
        self.parsed().file.slice(self.parsed().document.span)
    }

    /// The line of its name.
    pub fn line(&self) -> usize {
        self.parsed().file.line_of(self.name_span().start)
    }

    /// An activity's `type`, as written.
    pub fn type_name(&self) -> Option<&str> {
        self.parsed().document.peek(&["spec", "type"]).map(|(name, _)| name)
    }

    /// Its `spec` as written, mistakes included.
    pub fn spec(&self) -> serde_json::Value {
        self.parsed().document.json().get_mut("spec").map(serde_json::Value::take).unwrap_or_default()
    }

    pub(super) fn name_span(&self) -> Span {
        self.parsed().document.peek(&["metadata", "name"]).map(|(_, span)| span).unwrap_or_default()
    }

    pub(super) fn parsed(&self) -> &Parsed {
        self.parsed.get_or_init(|| {
            let text = stored_text(self.kind, &self.name, &self.stored_spec);
            let file = Arc::new(SourceFile::new(&self.origin.path, text));
            Parsed { document: yaml::parse(&file).pop().expect("a JSON object is one document"), file }
        })
    }
}

impl From<Stored> for Definition {
    fn from(Stored { kind, id, name, description, origin, active, spec }: Stored) -> Self {
        let (parsed, checked) = Default::default();
        Self { kind, id, name, description, origin, active, stored_spec: spec, parsed, clash: None, checked }
    }
}
