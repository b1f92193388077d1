//! One definition as a catalog holds it, parsed and checked on first use.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use strum::{EnumString, IntoStaticStr, VariantArray};

use super::read::Model;
use super::source::{Layer, Origin, Stored, stored_text};
use super::{Resolved, short};
use crate::diagnostic::{Diagnostic, SourceFile, Span};
use crate::quiz;
use crate::yaml::{self, Document, Field};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, EnumString, IntoStaticStr, VariantArray)]
pub enum DefinitionKind {
    Activity,
    Job,
    Persona,
}

/// A document with a kind and a name. It may still have mistakes.
#[derive(Debug)]
pub struct Definition {
    pub kind: DefinitionKind,
    pub id: String,
    pub name: String,
    pub origin: Origin,
    pub(super) active: bool,
    content: Content,
    /// Another definition of its layer has its name.
    pub(super) clash: Option<Diagnostic>,
    pub(super) checked: OnceLock<Checked>,
}

/// A definition's text. A run uses few of those that it can see, so those whose names are known wait to be parsed.
#[derive(Debug)]
enum Content {
    File(Parsed),
    Builtin { text: &'static str, parsed: OnceLock<Parsed> },
    Stored { description: String, spec: String, parsed: OnceLock<Parsed> },
}

#[derive(Debug)]
pub(super) struct Parsed {
    pub(super) file: Arc<SourceFile>,
    /// In the long form.
    pub(super) document: Document,
    /// Whether it is a job that was written without a header.
    pub(super) is_bare: bool,
}

impl Parsed {
    /// Writes out the short forms of a document from the file at `path`.
    pub(super) fn new(file: Arc<SourceFile>, document: Document, path: &str) -> Self {
        let is_bare = short::is_bare_job(&document);
        let document = if is_bare { short::with_header(document, path) } else { document };
        Self { file, document: short::with_long_steps(document), is_bare }
    }
}

#[derive(Debug)]
pub(super) struct Checked {
    pub(super) model: Option<Model>,
    pub(super) diagnostics: Vec<Diagnostic>,
    pub(super) uses: BTreeSet<Resolved>,
}

impl DefinitionKind {
    /// Every variant, in the order of declaration.
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    /// Its name as `kind` spells it.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// What a message calls a definition of this kind.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Activity => "activity",
            Self::Job => "job",
            Self::Persona => "persona",
        }
    }

    /// An id that depends on `parts` alone.
    pub fn derive_id(self, parts: &[&str]) -> String {
        format!("{}_{}", &self.noun()[..3], hex::encode(&Sha256::digest(parts.join("\0"))[..8]))
    }
}

impl Definition {
    /// A definition that comes with Rondo. `text` must be a single document of this kind and name.
    pub fn builtin(kind: DefinitionKind, name: &str, path: String, text: &'static str) -> Self {
        Self::new(
            kind,
            name,
            Origin { layer: Layer::Builtin, path },
            Content::Builtin { text, parsed: OnceLock::new() },
        )
    }

    pub(super) fn in_file(kind: DefinitionKind, name: &str, origin: Origin, parsed: Parsed) -> Self {
        Self::new(kind, name, origin, Content::File(parsed))
    }

    fn new(kind: DefinitionKind, name: &str, origin: Origin, content: Content) -> Self {
        let id = kind.derive_id(&[origin.layer.name(), &origin.path, name]);
        Self { kind, id, name: name.into(), origin, active: true, content, clash: None, checked: OnceLock::new() }
    }

    pub fn description(&self) -> &str {
        match &self.content {
            Content::Stored { description, .. } => description,
            _ => self.parsed().document.peek(&["spec", "description"]).map_or("", |(text, _)| text.trim()),
        }
    }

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

    /// Its `spec` in the long form, mistakes included.
    pub fn spec(&self) -> Value {
        self.parsed().document.json().get_mut("spec").map(Value::take).unwrap_or_default()
    }

    pub(super) fn has_spec_key(&self, key: &str) -> bool {
        self.parsed().document.has_key(&["spec", key])
    }

    /// Its whole document in the long form. A command's words that keep their digits are given as text.
    pub(super) fn long_form(&self) -> Value {
        fn value(field: Field<'_>, is_config: bool, is_word: bool) -> Value {
            let is_word = is_word || (is_config && ["command", "args", "script", "env"].contains(&field.key()));
            let inner = |child| value(child, field.key() == "config", is_word);
            match field.spelling() {
                Some(written) if is_word => written.into(),
                _ if field.is_list() => field.children().into_iter().map(inner).collect(),
                _ if field.is_map() => field.children().into_iter().map(|child| (child.key(), inner(child))).collect(),
                _ => field.json(),
            }
        }
        let Parsed { file, document, .. } = self.parsed();
        document.read(file, |root| Some(value(root, false, false))).0.unwrap_or_default()
    }

    /// Whether it holds a quiz, whose answers only an operator may read. It may have mistakes.
    pub fn has_quiz(&self) -> bool {
        let document = &self.parsed().document;
        if quiz::is_in(&document.json()) {
            return true;
        }
        // Faulty YAML, such as a repeated key, leaves text out of the tree, and only that text can tell.
        !document.is_well_formed() && ["quiz", "answer"].iter().any(|word| self.text().contains(word))
    }

    pub(super) fn name_span(&self) -> Span {
        self.parsed().document.peek(&["metadata", "name"]).map(|(_, span)| span).unwrap_or_default()
    }

    pub(super) fn parsed(&self) -> &Parsed {
        let parse = |text: String| {
            let file = Arc::new(SourceFile::new(&self.origin.path, text));
            let document = yaml::parse(&file).pop().expect("it is one document");
            Parsed::new(file, document, &self.origin.path)
        };
        match &self.content {
            Content::File(parsed) => parsed,
            Content::Builtin { text, parsed } => parsed.get_or_init(|| parse((*text).into())),
            Content::Stored { spec, parsed, .. } => {
                parsed.get_or_init(|| parse(stored_text(self.kind, &self.name, spec)))
            }
        }
    }
}

impl From<Stored> for Definition {
    fn from(Stored { kind, id, name, description, origin, active, spec }: Stored) -> Self {
        let content = Content::Stored { description, spec, parsed: OnceLock::new() };
        Self { kind, id, name, origin, active, content, clash: None, checked: OnceLock::new() }
    }
}

impl Serialize for Definition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { kind, id, name, origin, .. } = self;
        json!({"kind": kind, "id": id, "name": name, "description": self.description(), "origin": origin})
            .serialize(serializer)
    }
}
