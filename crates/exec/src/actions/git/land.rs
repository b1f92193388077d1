//! `land`: commits the change, and takes it through the queue or to a pull request.

use rondo_machine::{Ending, Failure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{commit, delivery, pull_request, working_tree};
use crate::landing::{Delivered, as_git};
use crate::{Context, actions};

/// How many characters of a prompt may become a commit's title.
const TITLE_LIMIT: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    mode: Mode,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    #[serde(alias = "")]
    Local,
    Pr,
}

pub fn run(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let Input { mode } = actions::input(context)?;
    let mut delivery = delivery::begin(context, delivery::Way { is_remote: mode == Mode::Pr, takes_repairs: true })?;
    if mode == Mode::Local {
        delivery.join_queue()?;
    }
    let (branch, committed) = as_git(context, || {
        let branch = delivery.branch()?;
        // Before the commit, whose hooks would only stumble over them.
        delivery.refuse_markers()?;
        Ok((branch, commit::commit(context, title_of_prompt(context).as_deref())?))
    })?;
    let mut output =
        json!({"merged": false, "head": branch, "base": delivery.base(), "pr_url": null, "pr_number": null});
    if committed.is_skipped() {
        output["decision"] = committed.decision.to_string().into();
        return context.done(&with_delivered(output, None));
    }
    output["committed_tree"] = working_tree(context)?.head_tree()?.into();
    let delivered = match mode {
        Mode::Local => {
            let delivered = delivery.merge()?.1;
            (output["decision"], output["merged"]) = ("merged".into(), true.into());
            delivered
        }
        Mode::Pr => {
            let delivered = delivery.push()?;
            let opened = open_pull_request(context)?;
            output["decision"] = "opened".into();
            (output["pr_url"], output["pr_number"]) = (opened["pr_url"].clone(), opened["pr_number"].clone());
            delivered
        }
    };
    context.done(&with_delivered(output, Some(&delivered)))
}

/// `output` with what was delivered, or with nulls in its place.
pub fn with_delivered(mut output: Value, delivered: Option<&Delivered>) -> Value {
    let delivered = json!(delivered);
    for key in ["head_sha", "head_tree", "delivered", "check"] {
        output[key] = delivered[key].clone();
    }
    output
}

/// The first line of the input's `prompt`.
fn title_of_prompt(context: &Context) -> Option<String> {
    let line = context.input["prompt"].as_str()?.lines().map(str::trim).find(|line| !line.is_empty())?;
    Some(pull_request::fit(line, TITLE_LIMIT))
}

/// The output of `pr_open`.
fn open_pull_request(context: &Context) -> Result<Value, Failure> {
    match pull_request::open(context, &Value::Null)? {
        Ending::Done(output) => Ok(output.load(&*context.host)?),
        other => unreachable!("`pr_open` only succeeds or fails, and gave {other:?}"),
    }
}
