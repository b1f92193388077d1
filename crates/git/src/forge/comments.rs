//! Reads what reviewers have written on a pull request, and replies once.
//!
//! Each comment of Rondo's ends in a hidden mark that names what it answers. So the pull request itself is the record of
//! what has been dealt with, for a launch that is repeated and for a later run. The mark also tells Rondo's comments from
//! those of the person whose login it uses.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::trust::User;
use super::{Account, Feedback, Forge, ForgeResult, Glance, Remark, Review, ReviewVerdict, Unanswered};

const MARK: (&str, &str) = ("<!-- rondo:", " -->");
/// GitHub refuses a comment of over 65,536 characters.
const COMMENT_CHARS: usize = 60_000;
const THREADS: &str = "query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewThreads(first: 100, after: $after) {
    nodes { isResolved comments(first: 1) { nodes { fullDatabaseId } } } pageInfo { hasNextPage endCursor } } } } }";

/// A comment on a line, or in the conversation of a pull request or an issue.
#[derive(Serialize, Deserialize)]
pub(super) struct Comment {
    id: u64,
    node_id: String,
    user: Option<User>,
    body: Option<String>,
    html_url: String,
    path: Option<String>,
    line: Option<u64>,
    original_line: Option<u64>,
    in_reply_to_id: Option<u64>,
    pull_request_review_id: Option<u64>,
}

/// Whose a text is.
#[derive(PartialEq)]
enum Voice {
    /// Rondo's, under this key.
    Own(String),
    Trusted(String),
    Other(String),
}

impl Comment {
    fn text(&self) -> &str {
        self.body.as_deref().unwrap_or_default()
    }
}

impl Forge {
    /// The threads, reviews and comments of trusted accounts that have had no reply. A resolved thread needs none.
    pub fn unanswered(&self, Glance { pull, reviews, .. }: &Glance) -> ForgeResult<Unanswered> {
        let (mut found, mut answered, mut ignored) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        let (conversation, on_lines) = (self.conversation(pull.number)?, self.on_lines(pull.number)?);
        let says_something = |review: &&Review| {
            !matches!(review.verdict, ReviewVerdict::Dismissed | ReviewVerdict::Draft) && !review.body.trim().is_empty()
        };
        let of_reviews = reviews.iter().filter(says_something).map(|review| review.node_id.as_str());
        let of_comments = conversation.iter().chain(&on_lines).map(|comment| comment.node_id.as_str());
        let edited = self.edited_by_others(&Vec::from_iter(of_reviews.chain(of_comments)))?;
        let mut hear = |voice: Voice, node_id: &str, text: &str| match voice {
            Voice::Trusted(_) if edited.contains_key(node_id) => {
                ignored.insert(edited[node_id].clone());
                None
            }
            Voice::Trusted(author) => Some(Remark { author, text: text.into() }),
            Voice::Own(key) => {
                answered.insert(key);
                None
            }
            Voice::Other(author) => {
                ignored.insert(author);
                None
            }
        };
        let alone =
            |id, url: &str, remark| Feedback { id, url: url.into(), file: None, line: None, comments: vec![remark] };
        for review in reviews.iter().filter(says_something) {
            let remark = hear(self.voice(review.author.as_ref(), &review.body)?, &review.node_id, &review.body);
            found.extend(remark.map(|remark| alone(format!("review-{}", review.id), &review.url, remark)));
        }
        for comment in conversation {
            let remark = hear(self.voice_of(&comment)?, &comment.node_id, comment.text());
            found.extend(remark.map(|remark| alone(format!("comment-{}", comment.id), &comment.html_url, remark)));
        }
        let is_draft = |id| reviews.iter().any(|it| Some(it.id) == id && it.verdict == ReviewVerdict::Draft);
        let mut threads = BTreeMap::<u64, Feedback>::new();
        for comment in on_lines.into_iter().filter(|it| !is_draft(it.pull_request_review_id)) {
            let Some(remark) = hear(self.voice_of(&comment)?, &comment.node_id, comment.text()) else { continue };
            let first = comment.in_reply_to_id.unwrap_or(comment.id);
            let earlier = threads.remove(&first).map(|thread| thread.comments).unwrap_or_default();
            let thread = Feedback {
                id: format!("thread-{first}-{}", comment.id),
                url: comment.html_url,
                file: comment.path,
                line: comment.line.or(comment.original_line),
                comments: earlier.into_iter().chain([remark]).collect(),
            };
            threads.insert(first, thread);
        }
        threads.retain(|_, thread| !answered.contains(&thread.id));
        if !threads.is_empty() {
            let resolved = self.resolved_threads(pull.number)?;
            threads.retain(|first, _| !resolved.contains(first));
        }
        found.retain(|feedback| !answered.contains(&feedback.id));
        found.extend(threads.into_values());
        Ok(Unanswered { feedback: found, ignored: ignored.into_iter().collect() })
    }

    /// The comments of trusted accounts on an issue.
    pub(super) fn trusted_remarks(&self, number: u64) -> ForgeResult<Vec<Remark>> {
        let mut remarks = Vec::new();
        let comments = self.conversation(number)?;
        let edited = self.edited_by_others(&Vec::from_iter(comments.iter().map(|it| it.node_id.as_str())))?;
        for comment in comments.iter().filter(|comment| !edited.contains_key(&comment.node_id)) {
            if let Voice::Trusted(author) = self.voice_of(comment)? {
                remarks.push(Remark { author, text: comment.text().into() });
            }
        }
        Ok(remarks)
    }

    /// Posts each text under its key, unless the pull request has a comment of Rondo's under that key. A key that is the
    /// id of a thread's [`Feedback`] makes it a reply there. Gives how many it has posted.
    pub fn comment_once(&self, number: u64, comments: &[(String, String)]) -> ForgeResult<usize> {
        let mut keys = BTreeSet::new();
        let on_lines = self.on_lines(number)?;
        for comment in self.conversation(number)?.iter().chain(&on_lines).filter(|it| mark_in(it.text()).is_some()) {
            if let Voice::Own(key) = self.voice_of(comment)? {
                keys.insert(key);
            }
        }
        let mut posted = 0;
        for (key, text) in comments.iter().filter(|(key, _)| keys.insert(key.clone())) {
            let text: String = text.trim().chars().take(COMMENT_CHARS).collect();
            let body = json!({"body": format!("{text}\n\n{}{key}{}", MARK.0, MARK.1)});
            let thread = key.strip_prefix("thread-").and_then(|ids| ids.split('-').next()?.parse::<u64>().ok());
            let route = match thread {
                Some(first) if on_lines.iter().any(|comment| comment.id == first) => {
                    format!("/pulls/{number}/comments/{first}/replies")
                }
                // A thread that has been deleted meanwhile is answered in the conversation too.
                _ => format!("/issues/{number}/comments"),
            };
            self.send::<IgnoredAny>("POST", &route, &body)?;
            posted += 1;
        }
        Ok(posted)
    }

    fn conversation(&self, number: u64) -> ForgeResult<Vec<Comment>> {
        self.get_all(&format!("/issues/{number}/comments"), |page: Vec<Comment>| page)
    }

    /// Oldest first.
    fn on_lines(&self, number: u64) -> ForgeResult<Vec<Comment>> {
        let mut comments = self.get_all(&format!("/pulls/{number}/comments"), |page: Vec<Comment>| page)?;
        comments.sort_by_key(|comment| comment.id);
        Ok(comments)
    }

    fn voice_of(&self, comment: &Comment) -> ForgeResult<Voice> {
        self.voice(comment.user.clone().map(Account::from).as_ref(), comment.text())
    }

    /// A stranger's mark counts for nothing, or it could hide a reviewer's comment.
    fn voice(&self, author: Option<&Account>, text: &str) -> ForgeResult<Voice> {
        let login = author.map_or_else(|| "ghost".into(), |author| author.login.clone());
        let is_trusted = self.trusts(author)?;
        Ok(match mark_in(text) {
            Some(key) if is_trusted || self.is_own(author)? => Voice::Own(key.into()),
            _ if is_trusted => Voice::Trusted(login),
            _ => Voice::Other(login),
        })
    }

    /// The first comment of each thread that is resolved.
    fn resolved_threads(&self, number: u64) -> ForgeResult<BTreeSet<u64>> {
        let (mut variables, mut resolved) = (self.naming(number), BTreeSet::new());
        loop {
            let data = self.graphql(THREADS, variables.clone())?;
            let page = &data["repository"]["pullRequest"]["reviewThreads"];
            let first = |thread: &Value| thread["comments"]["nodes"][0]["fullDatabaseId"].as_str()?.parse::<u64>().ok();
            let threads = page["nodes"].as_array().into_iter().flatten();
            resolved.extend(threads.filter(|thread| thread["isResolved"] == true).filter_map(first));
            if page["pageInfo"]["hasNextPage"] != true {
                return Ok(resolved);
            }
            variables["after"] = page["pageInfo"]["endCursor"].clone();
        }
    }
}

/// The key in the mark that ends `text`. One that is quoted, or that anything follows, is none.
fn mark_in(text: &str) -> Option<&str> {
    text.trim_end().lines().last()?.strip_prefix(MARK.0)?.strip_suffix(MARK.1)
}
