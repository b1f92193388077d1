//! Where a loop stands: its folder and what its earlier parts recorded.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rondo_machine::{Code, Failure, LoopWork};
use rondo_spec::activity::Kind;
use rondo_spec::loops::OutputContract;
use serde_json::Value;

use super::record::{Applied, Begun, Proposal, Review, Written, load_all};
use crate::Context;
use crate::git::Repo;

pub(super) struct Scene<'a> {
    pub context: &'a Context,
    pub work: &'a LoopWork,
    pub contract: &'a OutputContract,
    pub repo: Repo,
    /// Models name paths from here; git and the records, from the root of the repository.
    pub folder: PathBuf,
    pub begun: Begun,
    /// Of the current round.
    pub proposals: Vec<Proposal>,
    /// One for each round that got as far.
    pub written: Vec<Written>,
    /// The latest.
    pub applied: Option<Applied>,
    /// Of all rounds.
    pub reviews: Vec<Review>,
}

impl<'a> Scene<'a> {
    pub fn load(context: &'a Context, work: &'a LoopWork) -> Result<Self, Failure> {
        let (Kind::Loop(activity), Some(begun)) = (&work.activity.kind, &work.begun) else {
            return Err(damaged("its beginning"));
        };
        let (blobs, rounds) = (&*context.host, &work.rounds);
        Ok(Self {
            context,
            work,
            contract: &activity.contract,
            repo: Repo::open(&context.request.folder)?.within(context),
            folder: context.request.folder.canonicalize()?,
            begun: begun.load(blobs)?,
            proposals: load_all(rounds.last().into_iter().flat_map(|round| &round.proposals), blobs)?,
            written: load_all(rounds.iter().flat_map(|round| &round.plan), blobs)?,
            applied: load_all(rounds.iter().rev().find_map(|round| round.applied.as_ref()), blobs)?.pop(),
            reviews: load_all(rounds.iter().flat_map(|round| &round.reviews), blobs)?,
        })
    }

    /// From one.
    pub fn iteration(&self) -> usize {
        self.work.rounds.len().max(1)
    }

    /// The files as the last checkpoint left them.
    pub fn tree(&self) -> &str {
        self.applied.as_ref().map_or(&self.begun.tree, |applied| &applied.tree)
    }

    /// The activity's change as of the last checkpoint.
    pub fn changed_files(&self) -> &[String] {
        self.applied.as_ref().map_or(&[], |applied| &applied.changed_files)
    }

    /// That of the latest plan.
    pub fn result(&self) -> Option<&Value> {
        self.written.last()?.plan.result.as_ref()
    }

    /// The files in `tree` that differ through the plans so far or are among `fresh`. Others are somebody else's work.
    pub fn own_changes(&self, tree: &str, fresh: &[String]) -> Result<Vec<String>, Failure> {
        let touched: BTreeSet<_> =
            self.written.iter().flat_map(|written| &written.changed_files).chain(fresh).collect();
        let mut files = self.repo.changed_files(&self.begun.tree, tree)?;
        files.retain(|file| touched.contains(file));
        Ok(files)
    }

    /// A path that a model gave, as git names it.
    pub fn in_repo(&self, path: &str) -> String {
        let prefix = self.folder.strip_prefix(self.repo.root());
        prefix.map_or_else(|_| path.to_owned(), |prefix| prefix.join(path).to_string_lossy().into_owned())
    }

    /// The step's input as text, led by its `prompt`.
    pub fn request(&self) -> String {
        let mut fields = match &self.context.input {
            Value::Object(fields) => fields.clone(),
            Value::String(text) => return text.clone(),
            other => return format!("{other:#}"),
        };
        fields.retain(|key, _| !matches!(key.as_str(), "run_id" | "workspace_path" | "commit_mode"));
        let prompt = fields.get("prompt").and_then(Value::as_str).map(str::to_owned);
        if prompt.is_some() {
            fields.shift_remove("prompt");
        }
        let rest = (!fields.is_empty()).then(|| format!("Input:\n{:#}", Value::Object(fields)));
        let parts: Vec<_> = prompt.into_iter().chain(rest).collect();
        if parts.is_empty() { self.contract.description.clone() } else { parts.join("\n\n") }
    }
}

pub(super) fn damaged(missing: &str) -> Failure {
    Failure::new(Code::Setup, format!("the record of this loop lacks {missing}")).with_hint("start a new run")
}
