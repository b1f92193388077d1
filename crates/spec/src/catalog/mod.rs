//! Every definition that a workspace can see: lookup by layer, checking and freezing.
//!
//! Loading parses the files and indexes names. A definition is read and checked only when it is asked for.

mod children;
mod definition;
mod error;
mod freeze;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod read;
mod short;
mod source;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use self::definition::{Checked, Parsed};
pub use self::definition::{Definition, DefinitionKind};
pub use self::error::{Error, Refusal};
pub use self::freeze::Runnable;
use self::read::Model;
pub use self::read::step_id_from;
use self::source::Stray;
pub use self::source::{Layer, Origin, Source, Stored, Unreadable};
use crate::activity::Activity;
use crate::diagnostic::{Diagnostic, Severity, SourceFile};
use crate::job::Job;
use crate::loops::Persona;
use crate::suggest::did_you_mean;
use crate::vocabulary::Vocabulary;
pub use crate::yaml::MAX_FILE_BYTES;
use crate::yaml::{self};

#[derive(Debug)]
pub struct Catalog {
    pub(crate) vocabulary: Vocabulary,
    /// By layer, then by path.
    definitions: Vec<Definition>,
    strays: Vec<Stray>,
    by_id: HashMap<String, usize>,
    /// What each name leads to, for each kind.
    by_name: [BTreeMap<String, Resolved>; 3],
}

/// What a name leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resolved {
    Definition(usize),
    /// A broken file seems to define it, so no later layer may answer instead.
    Stray(usize),
    /// Several stored definitions share it, and only their ids tell them apart.
    Shared(usize),
}

impl Catalog {
    /// Makes a catalog of these files. It never fails: what is wrong with a file is kept for those who ask for what is
    /// in it.
    pub fn load(sources: impl IntoIterator<Item = Result<Source, Unreadable>>, vocabulary: &Vocabulary) -> Self {
        Self::load_with(sources, Vec::new(), vocabulary)
    }

    /// As [`Self::load`], with the stored and built-in definitions in `known`.
    pub fn load_with(
        sources: impl IntoIterator<Item = Result<Source, Unreadable>>,
        known: Vec<Definition>,
        vocabulary: &Vocabulary,
    ) -> Self {
        let mut catalog = Self {
            vocabulary: vocabulary.clone(),
            definitions: known,
            strays: Vec::new(),
            by_id: HashMap::new(),
            by_name: Default::default(),
        };
        for source in sources {
            match source {
                Ok(source) => catalog.add(source),
                Err(unreadable) => catalog.strays.push(unreadable.into()),
            }
        }
        catalog.definitions.sort_by(|a, b| (a.origin.layer, &a.origin.path).cmp(&(b.origin.layer, &b.origin.path)));
        catalog.strays.sort_by_key(|stray| stray.origin.layer);
        catalog.index();
        catalog
    }

    /// Every definition in lookup order, also those that an earlier one hides.
    pub fn all(&self) -> impl Iterator<Item = &Definition> {
        self.definitions.iter()
    }

    /// The definition that each name leads to, by name.
    pub fn list(&self, kind: DefinitionKind) -> impl Iterator<Item = &Definition> {
        self.by_name[kind as usize].values().filter_map(|resolved| match resolved {
            Resolved::Definition(index) | Resolved::Shared(index) => Some(&self.definitions[*index]),
            Resolved::Stray(_) => None,
        })
    }

    /// The paths of the files that could not be made out, whose definitions are in no list.
    pub fn broken_files(&self) -> BTreeSet<&str> {
        self.strays.iter().map(|stray| stray.origin.path.as_str()).collect()
    }

    /// Looks up an id or a name. The definition may have mistakes.
    pub fn find(&self, kind: DefinitionKind, key: &str) -> Result<&Definition, Error> {
        self.locate(kind, key).map(|index| &self.definitions[index])
    }

    /// The job, if it and all that it uses are sound.
    pub fn job(&self, key: &str) -> Result<&Job, Error> {
        self.sound(DefinitionKind::Job, key, Model::job)
    }

    /// A sound job as a document without short forms.
    pub fn expanded_job(&self, key: &str) -> Result<serde_json::Value, Error> {
        let isolation = self.job(key)?.isolation;
        let mut document = self.find(DefinitionKind::Job, key)?.long_form();
        if let Some(isolation) = isolation {
            document["spec"]["isolation"] = <&str>::from(isolation).into();
        }
        Ok(document)
    }

    pub fn activity(&self, key: &str) -> Result<&Arc<Activity>, Error> {
        self.sound(DefinitionKind::Activity, key, Model::activity)
    }

    pub fn persona(&self, key: &str) -> Result<&Persona, Error> {
        self.sound(DefinitionKind::Persona, key, Model::persona)
    }

    /// Every error and warning, by file and line.
    pub fn check(&self) -> Vec<Diagnostic> {
        self.check_where(|_| true)
    }

    /// The diagnostics of the chosen files and of every definition that they use.
    pub fn check_where(&self, chosen: impl Fn(&Origin) -> bool) -> Vec<Diagnostic> {
        let definitions = (0..self.definitions.len()).filter(|index| chosen(&self.definitions[*index].origin));
        let strays = (0..self.strays.len()).filter(|index| chosen(&self.strays[*index].origin));
        self.diagnostics(&self.with_uses(definitions.map(Resolved::Definition).chain(strays.map(Resolved::Stray))))
    }

    /// The diagnostics of the definition with this id, without those of what it uses.
    pub fn check_alone(&self, id: &str) -> &[Diagnostic] {
        self.by_id.get(id).map_or(&[], |index| &self.checked(*index).diagnostics)
    }

    /// The definitions that refer to the one with this id.
    pub fn users_of(&self, id: &str) -> Vec<&Definition> {
        let Some(used) = self.by_id.get(id).map(|index| Resolved::Definition(*index)) else { return Vec::new() };
        let users = (0..self.definitions.len()).filter(|index| self.checked(*index).uses.contains(&used));
        users.map(|index| &self.definitions[index]).collect()
    }

    pub(crate) fn resolve(&self, kind: DefinitionKind, key: &str) -> Option<Resolved> {
        let by_id = self.by_id.get(key).filter(|index| self.definitions[**index].kind == kind);
        by_id.map(|index| Resolved::Definition(*index)).or_else(|| self.by_name[kind as usize].get(key).copied())
    }

    /// What a reference stands for, when that is sound in itself.
    pub(crate) fn model(&self, resolved: Resolved) -> Option<&Model> {
        match resolved {
            Resolved::Definition(index) => self.checked(index).model.as_ref(),
            _ => None,
        }
    }

    /// What to try when nothing answers to `key`.
    pub(crate) fn unknown_hint(&self, kind: DefinitionKind, key: &str) -> String {
        let names = self.by_name[kind as usize].keys().map(String::as_str);
        let other = DefinitionKind::ALL.into_iter().find(|other| self.resolve(*other, key).is_some());
        let hint = match (kind, other) {
            (DefinitionKind::Job, Some(DefinitionKind::Activity)) => format!("it is an activity: use `activity:{key}`"),
            (DefinitionKind::Activity, Some(DefinitionKind::Job)) => {
                "it is a job, which a step starts with `activity:invoke_and_wait`".to_owned()
            }
            _ => did_you_mean(key, names).unwrap_or_else(|| format!("`rondo {} list` shows them all", kind.noun())),
        };
        let broken = self.strays.iter().filter(|stray| stray.kinds.contains(&kind)).take(5);
        match Vec::from_iter(broken.map(|stray| stray.origin.path.as_str()).collect::<BTreeSet<_>>()).join(", ") {
            files if files.is_empty() => hint,
            files => format!("{hint} (it may be in a file that did not parse: {files}; `rondo check` says why)"),
        }
    }

    fn add(&mut self, Source { origin, text }: Source) {
        let file = Arc::new(SourceFile::new(&origin.path, text));
        for document in yaml::parse(&file) {
            let parsed = Parsed::new(file.clone(), document, &origin.path);
            let document = &parsed.document;
            let kind = document.peek(&["kind"]).and_then(|(written, _)| written.parse::<DefinitionKind>().ok());
            let (Some(kind), Some((name, _))) = (kind, document.peek(&["metadata", "name"])) else {
                let (_, diagnostics) = document.read(&file, |root| read::header(root).map(drop));
                self.strays.push(Stray::new(origin.clone(), file.slice(document.span), diagnostics));
                continue;
            };
            let name = name.to_owned();
            self.definitions.push(Definition::in_file(kind, &name, origin.clone(), parsed));
        }
    }

    /// Notes what each id and name leads to, and which names clash.
    fn index(&mut self) {
        let mut first_in_layer = HashMap::new();
        let mut clashes = Vec::new();
        for (index, definition) in self.definitions.iter().enumerate() {
            let Definition { kind, name, origin, .. } = definition;
            self.by_id.entry(definition.id.clone()).or_insert(index);
            self.by_name[*kind as usize].entry(name.clone()).or_insert(Resolved::Definition(index));
            let first = *first_in_layer.entry((origin.layer, *kind, name)).or_insert(index);
            if first != index {
                clashes.extend([(first, index), (index, first)]);
            }
        }
        for (index, other) in clashes {
            self.note_clash(index, other);
        }
        for (index, stray) in self.strays.iter().enumerate() {
            for (kind, name) in stray.kinds.iter().flat_map(|kind| stray.names.iter().map(move |name| (kind, name))) {
                let resolved = self.by_name[*kind as usize].entry(name.clone()).or_insert(Resolved::Stray(index));
                if let Resolved::Definition(found) | Resolved::Shared(found) = *resolved
                    && self.definitions[found].origin.layer > stray.origin.layer
                {
                    *resolved = Resolved::Stray(index);
                }
            }
        }
    }

    fn note_clash(&mut self, index: usize, other: usize) {
        let (this, other) = (&self.definitions[index], &self.definitions[other]);
        // The API names stored definitions by id, so two of one name spoil only that name.
        if this.origin.layer.is_stored() {
            let resolved = self.by_name[this.kind as usize].get_mut(&this.name);
            if let Some(resolved) = resolved.filter(|resolved| **resolved == Resolved::Definition(index)) {
                *resolved = Resolved::Shared(index);
            }
            return;
        }
        let message = format!("{} `{}` is defined more than once", this.kind.noun(), this.name);
        let hint = format!("the other is at {}:{}; rename or remove one", other.origin.path, other.line());
        let clash = Diagnostic::new(Severity::Error, &this.parsed().file, this.name_span(), &message).with_hint(hint);
        self.definitions[index].clash = Some(clash);
    }

    fn locate(&self, kind: DefinitionKind, key: &str) -> Result<usize, Error> {
        match self.resolve(kind, key) {
            Some(Resolved::Definition(index)) => Ok(index),
            Some(Resolved::Stray(index)) => Err(Error::Invalid(self.strays[index].diagnostics.clone())),
            Some(Resolved::Shared(_)) => {
                let (message, hint) = shared_name(kind, key);
                Err(Error::Refused { reason: Refusal::Ambiguous, message, hint: hint.into() })
            }
            None => Err(Error::NotFound { kind, name: key.to_owned(), hint: self.unknown_hint(kind, key) }),
        }
    }

    fn sound<T>(&self, kind: DefinitionKind, key: &str, pick: fn(&Model) -> Option<&T>) -> Result<&T, Error> {
        let root = Resolved::Definition(self.locate(kind, key)?);
        let diagnostics = self.diagnostics(&self.with_uses([root]));
        match self.model(root).and_then(pick) {
            Some(model) if !diagnostics.iter().any(Diagnostic::is_error) => Ok(model),
            _ => Err(Error::Invalid(diagnostics)),
        }
    }

    /// A definition as read and checked, which happens on first use.
    fn checked(&self, index: usize) -> &Checked {
        let definition = &self.definitions[index];
        definition.checked.get_or_init(|| {
            let context = read::Context::new(self, definition);
            let Parsed { file, document, .. } = definition.parsed();
            let (model, mut diagnostics) = document.read(file, |root| context.definition(root));
            diagnostics.extend(definition.clash.clone());
            Checked { model, diagnostics, uses: context.into_uses() }
        })
    }

    /// `roots` and everything that they use.
    fn with_uses(&self, roots: impl IntoIterator<Item = Resolved>) -> BTreeSet<Resolved> {
        let (mut reached, mut pending) = (BTreeSet::new(), Vec::from_iter(roots));
        while let Some(next) = pending.pop() {
            if let (true, Resolved::Definition(index)) = (reached.insert(next), next) {
                pending.extend(&self.checked(index).uses);
            }
        }
        reached
    }

    fn diagnostics(&self, of: &BTreeSet<Resolved>) -> Vec<Diagnostic> {
        let lists = of.iter().map(|resolved| match *resolved {
            Resolved::Definition(index) => &self.checked(index).diagnostics[..],
            Resolved::Stray(index) => &self.strays[index].diagnostics,
            Resolved::Shared(_) => &[],
        });
        let mut all: Vec<_> = lists.flatten().cloned().collect();
        all.sort_by(|a, b| (&a.file, a.line, a.column, &a.message).cmp(&(&b.file, b.line, b.column, &b.message)));
        // A file named on the command line may also be in the workspace.
        all.dedup();
        all
    }
}

/// The message and hint for a [`Resolved::Shared`] name.
pub(crate) fn shared_name(kind: DefinitionKind, name: &str) -> (String, &'static str) {
    (format!("more than one stored {} is named `{name}`", kind.noun()), "name it by its id")
}
