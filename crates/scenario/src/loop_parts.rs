//! The parts of a loop activity, with no model and no repository behind them. They leave the records that real ones do.

use std::collections::BTreeSet;

use rondo_exec::loops::record::{Checked, Finished, Plan, Proposal, Review, Written, load_all};
use rondo_machine::{Blobs, CheckEvidence, CheckPlace, Code, Ending, Evidence, Failure, LoopWork, Part, Payload};
use rondo_spec::activity::Kind;
use rondo_spec::yaml::{Field, Fields};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::values::overlaid;

/// What every commit in a test is called.
const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Reports an `output` that the part could not give.
pub(crate) fn check_reply(part: &Part, reply: &Fields<'_>) -> Option<()> {
    match part {
        Part::Write(_) => {
            let fields = reply.require("output")?.fields(&["result", "changed_files"])?;
            if let Some(files) = fields.get("changed_files") {
                files.each(Field::text);
            }
        }
        Part::Review(_) => {
            let fields = reply.require("output")?.fields(&["approved", "feedback"])?;
            fields.string("feedback");
            if !fields.require("approved")?.flag()? {
                fields.require("feedback")?.filled()?;
            }
        }
        Part::Check => {
            let fields = reply.get("output")?.fields(&["passed", "report"])?;
            fields.string("report");
            fields.get("passed")?.flag();
        }
        _ => drop(reply.get("output").map(Field::map)),
    }
    Some(())
}

/// How the part ends, with the `output` of its reply. The error is a plan that breaks the output contract.
pub(crate) fn ending(work: &LoopWork, given: &Value, may_commit: bool, blobs: &dyn Blobs) -> Result<Ending, Failure> {
    let plans: Vec<Written> = load_all(work.rounds.iter().flat_map(|round| &round.plan), blobs)?;
    let changed: BTreeSet<String> = plans.iter().flat_map(|written| written.changed_files.clone()).collect();
    let output = match &work.part {
        Part::Begin | Part::Apply => Payload::store(given, blobs)?,
        Part::Check => match given["passed"].as_bool() {
            None => Payload::store(&Checked::default(), blobs)?,
            Some(approved) => {
                let report = if approved { None } else { Some(given["report"].as_str().unwrap_or_default().into()) };
                return Ok(Ending::Reviewed { approved, output: Payload::store(&Checked::of(report), blobs)? });
            }
        },
        Part::Propose(agent) => {
            let proposal = given.as_object().cloned().unwrap_or_default();
            Payload::store(&Proposal { agent: agent.clone(), proposal }, blobs)?
        }
        Part::Write(agent) => {
            let written = written(agent, given);
            if let Kind::Loop(looped) = &work.activity.kind {
                let has_changed = !(changed.is_empty() && written.changed_files.is_empty());
                // A required file that no plan names may have been there already.
                rondo_exec::check_contract(&looped.contract.shape, written.plan.result.as_ref(), has_changed, |_| true)
                    .map_err(|why| Failure::new(Code::InvalidOutput, why.to_string()))?;
            }
            Payload::store(&written, blobs)?
        }
        Part::Review(agent) => {
            let review = Review {
                iteration: work.rounds.len(),
                agent: agent.clone(),
                approved: given["approved"] == true,
                feedback: given["feedback"].as_str().unwrap_or_default().into(),
            };
            return Ok(Ending::Reviewed { approved: review.approved, output: Payload::store(&review, blobs)? });
        }
        Part::Finish { .. } => {
            let finished = Finished {
                result: plans.last().and_then(|written| written.plan.result.clone()),
                commit_sha: if may_commit && !changed.is_empty() { Some(COMMIT.into()) } else { None },
                changed_files: changed.into_iter().collect(),
                iterations: plans.len(),
                reviews: load_all(work.rounds.iter().flat_map(|round| &round.reviews), blobs)?,
            };
            Payload::store(&overlaid(json!(finished), Some(given)), blobs)?
        }
    };
    Ok(Ending::Done(output))
}

/// What the part has shown about the files, from the `output` of its reply.
pub(crate) fn evidence(part: &Part, given: &Value) -> Option<Evidence> {
    let passed = given["passed"].as_bool().filter(|_| *part == Part::Check)?;
    let failure =
        Failure::new(Code::Failed, "it did not pass").with_stderr(given["report"].as_str().unwrap_or_default());
    Some(Evidence::Check(CheckEvidence {
        command: "check".into(),
        tree: None,
        flaky: false,
        place: CheckPlace::WorkingFolder,
        failure: if passed { None } else { Some(failure) },
    }))
}

/// The record of a writer's turn, from the `output` of its reply.
fn written(agent: &str, given: &Value) -> Written {
    let result = given.get("result").filter(|result| !result.is_null()).cloned();
    let files = given["changed_files"].as_array().into_iter().flatten();
    Written {
        agent: agent.into(),
        plan: Plan { result, ..Plan::default() },
        changed_files: files.filter_map(Value::as_str).map(String::from).collect(),
        diff: None,
        changes: Vec::new(),
    }
}

/// The `output` of the reply that would make `part` end as it did in a real run, where it left `record`.
pub(crate) fn as_reply(part: &Part, record: &Value) -> serde_json::Result<Value> {
    Ok(match part {
        Part::Begin | Part::Apply => json!({}),
        Part::Check => match Checked::deserialize(record)? {
            Checked { passed: Some(passed), report, .. } => json!({"passed": passed, "report": report}),
            _ => json!({}),
        },
        Part::Propose(_) => Proposal::deserialize(record)?.proposal.into(),
        Part::Write(_) => {
            let Written { plan, changed_files, .. } = Written::deserialize(record)?;
            json!({"result": plan.result, "changed_files": changed_files})
        }
        Part::Review(_) => {
            let Review { approved, feedback, .. } = Review::deserialize(record)?;
            json!({"approved": approved, "feedback": feedback})
        }
        Part::Finish { .. } => {
            let Finished { commit_sha, changed_files, .. } = Finished::deserialize(record)?;
            json!({"commit_sha": commit_sha, "changed_files": changed_files})
        }
    })
}
