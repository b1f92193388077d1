//! `pr_comment`: comments on a pull request, and replies to what `pr_wait` has found there. Each is posted once.

use rondo_git::forge::quiet;
use rondo_machine::{Code, Ending, Failure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::news::key_of;
use super::number_of;
use super::watch::{Next, patiently};
use crate::actions::git::given;
use crate::{Context, actions};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    #[serde(deserialize_with = "given")]
    body: Option<String>,
    feedback: Option<Vec<Asked>>,
    replies: Vec<Reply>,
    #[serde(deserialize_with = "given")]
    commit: Option<String>,
}

/// An entry of the `feedback` that `pr_wait` gives.
#[derive(Deserialize)]
struct Asked {
    id: String,
    url: String,
    file: Option<String>,
}

#[derive(Deserialize)]
struct Reply {
    id: String,
    text: String,
}

pub fn run(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let Input { body, feedback, replies, commit } = actions::input(context)?;
    if feedback.is_none() && (body.is_none() || !replies.is_empty()) {
        return Err(Failure::new(Code::InvalidInput, "there is nothing to post, or nothing to reply to")
            .with_hint("give the step a `body`, or `replies` with the `feedback` that `pr_wait` gave"));
    }
    let (mut comments, mut unanswered) = (Vec::new(), Vec::new());
    for asked in feedback.into_iter().flatten() {
        // What has no reply is found again by the next `pr_wait`.
        let Some(reply) = replies.iter().find(|reply| reply.id == asked.id && !reply.text.trim().is_empty()) else {
            unanswered.push(asked.id);
            continue;
        };
        let about = if asked.file.is_some() { String::new() } else { format!(", on {}", asked.url) };
        let state = commit.as_ref().map(|commit| format!(" at {commit:.10}")).unwrap_or_default();
        comments.push((asked.id, format!("Rondo{state}{about}:\n\n{}", quiet(&reply.text))));
    }
    comments.extend(body.map(|body| (key_of(context), body)));
    patiently(context, |repo, forge, _| {
        let number = number_of(context, repo, forge)?;
        let posted = forge.comment_once(number, &comments)?;
        Ok(Next::Done(json!({"pr_number": number.to_string(), "posted": posted, "unanswered": unanswered})))
    })
}
