//! `[workflow] commit_message`.

use serde::{Deserialize, Serialize};

use crate::expr::render_plain;

/// A template for the first line of a commit's message, which is known to render.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct CommitMessage(String);

/// What the template can name.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct CommitFacts<'a> {
    /// One line about the change.
    pub title: &'a str,
    /// Empty without a task.
    pub task_id: &'a str,
    pub run_id: &'a str,
}

impl CommitMessage {
    pub fn render(&self, facts: CommitFacts) -> Result<String, String> {
        let text = render_plain(&self.0, facts).map_err(|why| {
            format!("`commit_message` cannot be filled in ({why}); it can name `title`, `task_id` and `run_id`")
        })?;
        if text.trim().is_empty() {
            return Err("`commit_message` gives an empty message; try \"fix: {{ title }}\"".into());
        }
        Ok(text)
    }
}

impl TryFrom<String> for CommitMessage {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let template = Self(text);
        template.render(CommitFacts { title: "Title", task_id: "TASK-1", run_id: "run" })?;
        Ok(template)
    }
}
