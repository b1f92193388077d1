//! The failure of a step that has said no to a job which does not listen.

use rondo_spec::json::as_text;
use rondo_spec::text::shortened;
use rondo_spec::verdict::Verdict;
use serde_json::Value;

use crate::{Blobs, Code, Ending, Failure, Launch, Work};

/// How much of a report or of a review's findings a failure shows. The step's output has all.
const SHOWN: usize = 2048;

impl Launch {
    /// `ending`, or a failure with the same output if that is a negative verdict and the launch [`Self::must_pass`].
    pub fn judge(&self, ending: Ending, run: &str, blobs: &dyn Blobs) -> Ending {
        let (true, Work::Activity(activity), Ending::Done(output)) = (self.must_pass, &self.work, &ending) else {
            return ending;
        };
        let error = match output.load::<Value>(blobs) {
            Ok(output) => Verdict::of(activity).and_then(|verdict| refusal(verdict, &output, run, self.path.name())),
            Err(unreadable) => Some(unreadable.into()),
        };
        match error {
            Some(error) => Ending::Failed { error, output: Some(output.clone()) },
            None => ending,
        }
    }
}

fn refusal(verdict: Verdict, output: &Value, run: &str, step: &str) -> Option<Failure> {
    let (failure, remedy, key) = match verdict {
        Verdict::Check if output["passed"] == false => {
            (failed_check(output), format!("mend the files, and `rondo resume {run}` checks them again"), "passed")
        }
        Verdict::Review if output["approved"] == false => {
            (rejection(output), format!("mend the files, and `rondo resume {run}` has them reviewed again"), "approved")
        }
        Verdict::Child if output["status"].as_str().is_some_and(|status| status != "succeeded") => {
            (failed_child(output), format!("`rondo resume {run}` resumes the child too"), "status")
        }
        // A quiz is judged when it is answered.
        _ => return None,
    };
    Some(failure.with_hint(format!(
        "{remedy}. For the job to go on all the same, have a `when` decide on `steps.{step}.output.{key}`, \
         or give the step `continue_on_error: true`"
    )))
}

fn failed_check(output: &Value) -> Failure {
    let report = output["report"].as_str().filter(|report| !report.is_empty()).unwrap_or("The check failed.");
    let (headline, printed) = report.split_once("\n\n").unwrap_or((report, ""));
    let mut message = headline.trim_end_matches('.').to_owned();
    if let Some(first) = message.get_mut(..1) {
        first.make_ascii_lowercase();
    }
    let end = &printed[printed.ceil_char_boundary(printed.len().saturating_sub(SHOWN))..];
    Failure::new(Code::Failed, message).with_stderr(end)
}

/// It is final, like a person's no: a retry would only ask until a reviewer gives in.
fn rejection(output: &Value) -> Failure {
    let findings = output["findings"].as_array().into_iter().flatten();
    let text = Vec::from_iter(findings.map(as_text)).join("\n");
    Failure::new(Code::Rejected, "the review did not approve the work").with_stderr(shortened(&text, SHOWN))
}

fn failed_child(output: &Value) -> Failure {
    let child = output["run_id"].as_str().map_or_else(|| "the child run".into(), |id| format!("the child run {id}"));
    let message = match (output["status"].as_str(), output["error"].as_str()) {
        (Some("timeout"), _) => format!("{child} took longer than `timeout_seconds`, and was cancelled"),
        (Some("cancelled"), _) => format!("{child} was cancelled"),
        (_, Some(why)) => format!("{child} failed: {why}"),
        (_, None) => format!("{child} failed"),
    };
    Failure::new(Code::Failed, message)
}
