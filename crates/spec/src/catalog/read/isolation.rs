//! A step's `isolation` and `merge`.

use serde_json::{Value, json};

use crate::job::{Isolation, MergeBack};
use crate::keys::words;
use crate::yaml::Fields;

const REPAIR: &str = "repair";

pub(super) fn merge_schema() -> Value {
    json!({"enum": [true, false, REPAIR]})
}

/// What becomes of the step's change, if it has a worktree of its own.
pub(super) fn read(step: &Fields<'_>) -> Option<MergeBack> {
    let merge = step.get("merge");
    if step.choice("isolation", &words::<Isolation>()) != Some(Isolation::Worktree) {
        let is_absent = step.get("isolation").is_none_or(|field| field.as_text() == Some("none"));
        if let Some(merge) = merge.filter(|_| is_absent && !step.misspelt("isolation")) {
            merge
                .refuse("`merge` goes with `isolation: worktree` only")
                .hint("add that to the step, or remove `merge`");
        }
        return None;
    }
    let Some(merge) = merge else { return Some(MergeBack::OrFail) };
    let mode = match merge.json() {
        Value::Bool(true) => Some(MergeBack::OrFail),
        Value::Bool(false) => Some(MergeBack::Never),
        word if word == REPAIR => Some(MergeBack::OrRepair),
        _ => merge.expected("`true`, `false` or `repair`"),
    };
    // After a mistake the step still counts as isolated, so that its readers are not faulted too.
    mode.or(Some(MergeBack::OrFail))
}
