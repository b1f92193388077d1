//! The turns and checkpoints of a loop activity, with no model and no repository behind them.

use std::collections::BTreeSet;

use rondo_machine::{Blobs, Code, Ending, Failure, LoopWork, Part, Payload};
use rondo_spec::activity::Kind;
use rondo_spec::yaml::{Field, Fields};
use serde_json::{Value, json};

use super::overlaid;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Reports an `output` that the part could not give.
pub(super) fn check(part: &Part, reply: &Fields<'_>) -> Option<()> {
    match part {
        Part::Write(_) => {
            let fields = reply.require("output")?.fields(&["result", "changed_files"])?;
            fields.get("changed_files").map(|files| files.each(Field::text));
        }
        Part::Review(_) => {
            let fields = reply.require("output")?.fields(&["approved", "feedback"])?;
            fields.string("feedback");
            if !fields.require("approved")?.flag()? {
                fields.require("feedback")?.filled()?;
            }
        }
        _ => drop(reply.get("output").map(Field::map)),
    }
    Some(())
}

/// How the part ends, with the `output` of its reply. The error is a plan that breaks the output contract.
pub(super) fn take(work: &LoopWork, given: &Value, may_commit: bool, blobs: &dyn Blobs) -> Result<Ending, Failure> {
    let load =
        |payloads: Vec<&Payload>| payloads.into_iter().map(|it| it.load(blobs)).collect::<Result<Vec<Value>, _>>();
    let plans = load(work.rounds.iter().flat_map(|round| &round.plan).collect())?;
    let files_of = |plan: &Value| plan["changed_files"].as_array().cloned().unwrap_or_default();
    let changed: BTreeSet<String> =
        plans.iter().flat_map(files_of).filter_map(|file| Some(file.as_str()?.into())).collect();
    let output = match &work.part {
        Part::Begin | Part::Apply => given.clone(),
        Part::Propose(agent) => json!({"agent": agent, "proposal": given}),
        Part::Write(agent) => {
            let (result, files) = (given.get("result").filter(|result| !result.is_null()), files_of(given));
            if let Kind::Loop(looped) = &work.activity.kind {
                let has_changed = !(changed.is_empty() && files.is_empty());
                // A required file that no plan names may have been there already.
                rondo_exec::check_contract(&looped.contract.shape, result, has_changed, |_| true)
                    .map_err(|why| Failure::new(Code::InvalidOutput, why.to_string()))?;
            }
            json!({"agent": agent, "plan": {"result": result}, "changed_files": files})
        }
        Part::Review(agent) => {
            let (approved, feedback) = (given["approved"] == true, given["feedback"].as_str().unwrap_or_default());
            let review =
                json!({"iteration": work.rounds.len(), "agent": agent, "approved": approved, "feedback": feedback});
            return Ok(Ending::Reviewed { approved, output: Payload::store(&review, blobs)? });
        }
        Part::Finish { .. } => {
            let finished = json!({
                "result": plans.last().map(|written| &written["plan"]["result"]),
                "commit_sha": (may_commit && !changed.is_empty()).then_some(COMMIT),
                "changed_files": changed,
                "iterations": plans.len(),
                "reviews": load(work.rounds.iter().flat_map(|round| &round.reviews).collect())?,
            });
            overlaid(finished, Some(given))
        }
    };
    Ok(Ending::Done(Payload::store(&output, blobs)?))
}

/// The `output` of the reply that would make `part` end as it did in a real run.
pub(super) fn as_reply(part: &Part, output: &Value) -> Value {
    match part {
        Part::Begin | Part::Apply => json!({}),
        Part::Propose(_) => output["proposal"].clone(),
        Part::Write(_) => json!({"result": output["plan"]["result"], "changed_files": output["changed_files"]}),
        Part::Review(_) => json!({"approved": output["approved"], "feedback": output["feedback"]}),
        Part::Finish { .. } => json!({"commit_sha": output["commit_sha"], "changed_files": output["changed_files"]}),
    }
}
