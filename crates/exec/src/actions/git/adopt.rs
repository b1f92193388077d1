//! `git_adopt` merges a change that was kept apart, and `change_diffs` shows several to whoever chooses among them.

use rondo_git::{Changes, DiffLimit};
use rondo_machine::{Code, Ending, Failure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::working_tree;
use crate::isolation::{Change, merge};
use crate::{Context, actions};

#[derive(Deserialize)]
struct Adoption {
    change: Option<Change>,
    #[serde(default)]
    repair: bool,
}

#[derive(Deserialize)]
struct Candidates {
    changes: Vec<Option<Change>>,
}

pub fn adopt(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let Adoption { change, repair } = actions::input(context)?;
    let change = change.ok_or_else(|| {
        Failure::new(Code::InvalidInput, "there is no `change` to adopt")
            .with_hint("pass `steps.ID.change` of an isolated step; that of one which failed or was skipped is null")
    })?;
    context.done(&merge(context, vec![change], repair)?)
}

pub fn diffs(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let (Candidates { changes }, repo) = (actions::input(context)?, working_tree(context)?);
    let mut candidates = Vec::new();
    for (position, change) in changes.into_iter().enumerate() {
        let change = change.map(|change| change.bring_to(context, &repo)).transpose()?;
        candidates.extend(change.filter(|change| !change.files.is_empty()).map(|change| (position, change)));
    }
    if candidates.is_empty() {
        return Err(Failure::new(
            Code::InvalidInput,
            "there is nothing to choose from: no step that succeeded changed a file",
        ));
    }
    // An order that follows from the files alone tells nothing about who wrote which.
    candidates.sort_by(|(_, one), (_, other)| one.tree.cmp(&other.tree));
    let mut diffs = Vec::new();
    for (number, (_, change)) in candidates.iter().enumerate() {
        let diff = Changes::between(repo.clone(), &change.base, &change.tree).diff(DiffLimit::FOR_A_MODEL)?;
        diffs.push(json!({"number": number, "diff": diff}));
    }
    let positions = Vec::from_iter(candidates.iter().map(|(position, _)| position));
    context.done(&json!({"diffs": diffs, "positions": positions}))
}
