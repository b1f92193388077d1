//! Reads from a launch that has ended what it showed about the files: a review, or a delivery.

use rondo_machine::{
    DeliveryEvidence, DeliveryWay, Ending, Evidence, Failure, Outcome, Part, Payload, ReviewEvidence, Work,
};
use rondo_spec::activity::Kind;
use rondo_spec::frozen::LAND;
use rondo_spec::json::as_text;
use rondo_spec::text::shortened;
use rondo_spec::verdict::Verdict;
use serde::Deserialize;
use serde_json::Value;

use crate::Context;
use crate::landing::PassedCheck;

/// How many of a review's findings are kept as evidence, and how many characters of each. Its output has all.
const MAX_FINDINGS: usize = 20;
const FINDING_CHARS: usize = 600;

/// Records the evidence in the launch's output.
pub fn record_output(context: &Context, outcome: &Outcome) -> Result<(), Failure> {
    let (Ending::Done(output) | Ending::Reviewed { output, .. }) = &outcome.ending else { return Ok(()) };
    let load = |output: &Payload| output.load::<Value>(&*context.host);
    let review = |approved: bool, findings: Vec<String>| {
        let tree = outcome.checkpoint.as_ref().map(|checkpoint| checkpoint.tree.clone());
        context.record(Evidence::Review(ReviewEvidence { tree, approved, findings }));
    };
    match &context.request.launch.work {
        Work::Activity(activity) => match &activity.kind {
            Kind::Agent(_) if Verdict::of(activity) == Some(Verdict::Review) => {
                let output = load(output)?;
                review(output["approved"] == true, findings(&output["findings"]));
            }
            Kind::Action(action) if NAMING_A_COMMIT.contains(&action.action.as_str()) => {
                record_action(context, &action.action, &load(output)?)?;
            }
            _ => {}
        },
        Work::Loop(work) => match work.part {
            Part::Review(_) => {
                // The feedback of an approval says why the change is right.
                let output = load(output)?;
                let approved = output["approved"] == true;
                review(approved, if approved { Vec::new() } else { findings(&output["feedback"]) });
            }
            Part::Finish { approved: true } => record_commit(context, load(output)?["commit_sha"].as_str())?,
            _ => {}
        },
        Work::RecordFiles | Work::Worktree | Work::Chore(_) => {}
    }
    Ok(())
}

fn findings(given: &Value) -> Vec<String> {
    let all = match given {
        Value::Array(all) => all.as_slice(),
        Value::Null => &[],
        one => std::slice::from_ref(one),
    };
    let texts = all.iter().map(as_text);
    texts
        .filter(|text| !text.trim().is_empty())
        .take(MAX_FINDINGS)
        .map(|text| shortened(&text, FINDING_CHARS))
        .collect()
}

/// The actions whose output names a commit that they delivered. `pr_open` records its own.
const NAMING_A_COMMIT: [&str; 4] = ["git_commit", "git_push", "git_merge", LAND];

fn record_action(context: &Context, action: &str, output: &Value) -> Result<(), Failure> {
    if let Ok(check) = PassedCheck::deserialize(&output["check"]) {
        context.record(check.evidence());
    }
    let text = |key: &str| output[key].as_str();
    match action {
        "git_commit" if output["committed"] == true || output["decision"] == "already_committed" => {
            record_commit(context, text("commit_sha"))
        }
        "git_push" => record_delivery(context, DeliveryWay::Pushed, text("branch"), text("local_sha"), None),
        // It records the commit that the forge has made itself.
        "git_merge" if context.input["strategy"] == "pr_merge" => Ok(()),
        "git_merge" | LAND if output["merged"] == true => {
            let (own, whole) = (text("head_sha"), output["delivered"]["commit"].as_str());
            record_delivery(context, DeliveryWay::Merged, text("base"), whole.or(own), own)
        }
        _ => Ok(()),
    }
}

fn record_commit(context: &Context, commit: Option<&str>) -> Result<(), Failure> {
    let branch = context.tracker()?.repo().branch()?;
    record_delivery(context, DeliveryWay::Committed, branch.as_deref(), commit, None)
}

/// Records that `commit` went to `branch`, if there is a commit.
fn record_delivery(
    context: &Context,
    way: DeliveryWay,
    branch: Option<&str>,
    commit: Option<&str>,
    own_commit: Option<&str>,
) -> Result<(), Failure> {
    let (tracker, Some(commit)) = (context.tracker()?, commit) else { return Ok(()) };
    context.record(Evidence::Delivery(DeliveryEvidence {
        worktree: tracker.name().into(),
        way,
        branch: branch.map(String::from),
        commit: commit.into(),
        tree: tracker.repo().tree_of(commit)?,
        own_commit: own_commit.filter(|own| *own != commit).map(String::from),
        left_out: tracker.left_out()?,
    }));
    Ok(())
}
