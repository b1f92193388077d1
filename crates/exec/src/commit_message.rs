//! The messages of the commits that Rondo words itself.

use rondo_machine::{Code, Failure};
use rondo_spec::config::CommitFacts;

use crate::Request;

/// The first line of a commit about `title`, in the form that the workspace asks for. `None` if it asks for none.
pub(crate) fn configured(request: &Request, title: &str, task_id: &str) -> Result<Option<String>, Failure> {
    let Some(template) = &request.workflow.commit_message else { return Ok(None) };
    let facts = CommitFacts { title, task_id, run_id: &request.run_id };
    template.render(facts).map(Some).map_err(|why| Failure::new(Code::Setup, why))
}
