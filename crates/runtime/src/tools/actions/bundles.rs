//! `validate_bundles`: makes sure that a grouping of tasks is fit to be shipped, and passes it on.

use std::collections::HashSet;

use rondo_exec::{Context, actions};
use rondo_machine::{Code, Ending, Failure};
use rondo_spec::vocabulary::ActionInfo;
use serde::Deserialize;
use serde_json::{Value, json};

use super::StoreAction;
use crate::tools::StepHost;

pub(super) const ACTION: StoreAction = StoreAction { info: ActionInfo::plain("validate_bundles"), run };

#[derive(Deserialize)]
struct Input {
    bundles: Vec<Vec<String>>,
    max_bundle_size: usize,
    known_task_ids: HashSet<String>,
}

fn run(_: &StepHost, context: &Context, _: &Value) -> Result<Ending, Failure> {
    let Input { bundles, max_bundle_size, known_task_ids } = actions::input(context)?;
    let mut seen = HashSet::new();
    for (index, bundle) in bundles.iter().enumerate() {
        let refuse = |why: String| Err(Failure::new(Code::InvalidInput, format!("bundle {} {why}", index + 1)));
        if bundle.is_empty() {
            return refuse("is empty".into());
        }
        if bundle.len() > max_bundle_size {
            return refuse(format!("has {} tasks, and `max_bundle_size` is {max_bundle_size}", bundle.len()));
        }
        for id in bundle {
            if !known_task_ids.contains(id) {
                return refuse(format!("has {id}, which is not in `known_task_ids`"));
            }
            if !seen.insert(id) {
                return refuse(format!("repeats {id}"));
            }
        }
    }
    context.done(&json!({"bundle_count": bundles.len(), "bundles": bundles}))
}
