//! Where a loop stands: its folder and what its earlier parts recorded.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rondo_git::Repo;
use rondo_machine::{Code, Failure, LoopWork};
use rondo_spec::activity::Kind;
use rondo_spec::loops::OutputContract;
use serde_json::Value;

use super::record::{Applied, Begun, Checked, Proposal, Review, Written, load_all};
use crate::Context;

/// A loop as one of its parts finds it.
pub(super) struct LoopState<'a> {
    pub context: &'a Context,
    pub work: &'a LoopWork,
    pub contract: &'a OutputContract,
    pub repo: Repo,
    /// The step's folder. Models name paths from here; git and the records, from the root of the repository.
    pub folder: PathBuf,
    pub begun: Begun,
    /// The proposals of the current round.
    pub proposals: Vec<Proposal>,
    /// What the writer gave, in each round that got as far.
    pub written: Vec<Written>,
    /// The change as it was last applied.
    pub applied: Option<Applied>,
    /// The checks of all rounds that got as far.
    pub checks: Vec<Checked>,
    /// The reviews of all rounds.
    pub reviews: Vec<Review>,
}

impl<'a> LoopState<'a> {
    /// Reads what the earlier parts recorded.
    pub fn load(context: &'a Context, work: &'a LoopWork) -> Result<Self, Failure> {
        let (Kind::Loop(activity), Some(begun)) = (&work.activity.kind, &work.begun) else {
            return Err(damaged("its beginning"));
        };
        let (blobs, rounds) = (&*context.host, &work.rounds);
        let plans = rounds.iter().flat_map(|round| &round.plan);
        let checks = rounds.iter().flat_map(|round| &round.checked).map(|checked| context.load_whole(checked));
        let mut checks: Vec<Checked> = checks.collect::<Result<_, _>>()?;
        // The check of the last round to be applied may have edited the change since.
        let last = rounds.iter().rfind(|round| round.applied.is_some());
        let last_check = checks.last_mut().filter(|_| last.is_some_and(|round| round.checked.is_some()));
        let applied: Option<Applied> = match last_check.and_then(|checked| checked.applied.take()) {
            Some(edited) => Some(edited),
            None => last.and_then(|round| round.applied.as_ref()).map(|it| context.load_whole(it)).transpose()?,
        };
        Ok(Self {
            context,
            work,
            contract: &activity.contract,
            repo: context.tracker()?.repo().clone(),
            folder: context.request.folder.canonicalize()?,
            begun: context.load_whole(begun)?,
            proposals: load_all(rounds.last().into_iter().flat_map(|round| &round.proposals), blobs)?,
            written: plans.map(|plan| context.load_whole(plan)).collect::<Result<_, _>>()?,
            // The diff is for models, who get it masked.
            applied: applied.map(|applied| Applied { diff: context.secrets.seal_text(applied.diff), ..applied }),
            checks,
            reviews: load_all(rounds.iter().flat_map(|round| &round.reviews), blobs)?,
        })
    }

    /// The number of the current round, from one.
    pub fn iteration(&self) -> usize {
        self.work.rounds.len().max(1)
    }

    /// The files as the last apply left them.
    pub fn tree(&self) -> &str {
        self.applied.as_ref().map_or(&self.begun.tree, |applied| &applied.tree)
    }

    /// The files as they are now, without what is no part of the run's change.
    pub fn tree_now(&self) -> Result<String, Failure> {
        Ok(self.context.tracker()?.checkpoint()?.checkpoint.tree)
    }

    /// The files that the activity had changed at the last apply.
    pub fn changed_files(&self) -> &[String] {
        self.applied.as_ref().map_or(&[], |applied| &applied.changed_files)
    }

    /// The `result` of the latest plan.
    pub fn result(&self) -> Option<&Value> {
        self.written.last()?.plan.result.as_ref()
    }

    /// The files in `tree` that differ through the plans and checks so far or are among `fresh`. Others are somebody else's work.
    pub fn own_changes(&self, tree: &str, fresh: &[String]) -> Result<Vec<String>, Failure> {
        let written = self.written.iter().flat_map(|written| &written.changed_files);
        let touched: BTreeSet<_> = written.chain(self.checks.iter().flat_map(|it| &it.edited)).chain(fresh).collect();
        let mut files = self.repo.changed_files(&self.begun.tree, tree)?;
        files.retain(|file| touched.contains(file));
        Ok(files)
    }

    /// A path that a model gave, as git names it.
    pub fn in_repo(&self, path: &str) -> String {
        match self.folder.strip_prefix(self.repo.root()) {
            Ok(prefix) => prefix.join(path).to_string_lossy().into_owned(),
            Err(_) => path.to_owned(),
        }
    }

    /// The step's input as text, led by its `prompt`.
    pub fn request(&self) -> String {
        let mut fields = match &*self.context.input {
            Value::Object(fields) => fields.clone(),
            Value::String(text) => return text.clone(),
            other => return format!("{other:#}"),
        };
        fields.retain(|key, _| !matches!(key.as_str(), "run_id" | "workspace_path" | "commit_mode"));
        let mut parts = Vec::new();
        if let Some(prompt) = fields.get("prompt").and_then(Value::as_str) {
            parts.push(prompt.to_owned());
            fields.shift_remove("prompt");
        }
        if !fields.is_empty() {
            parts.push(format!("Input:\n{:#}", Value::Object(fields)));
        }
        if parts.is_empty() { self.contract.description.clone() } else { parts.join("\n\n") }
    }
}

/// The failure for a loop whose record lacks a part.
pub(super) fn damaged(missing: &str) -> Failure {
    Failure::new(Code::Setup, format!("the record of this loop lacks {missing}")).with_hint("start a new run")
}
