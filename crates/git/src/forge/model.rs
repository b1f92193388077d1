//! What a forge has, in words that fit any forge.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub state: PullState,
    pub is_draft: bool,
    /// Its branch, and the project that has it.
    pub head: String,
    pub source: String,
    pub head_sha: String,
    pub base: String,
    pub mergeable: Mergeable,
    /// What its merge made of the base.
    pub merge_commit: Option<String>,
    /// How many comments it has, on lines and in its conversation.
    pub comments: u64,
    pub updated_at: Timestamp,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullState {
    #[default]
    Open,
    Merged,
    Closed,
}

/// Whether the forge would merge a pull request now.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mergeable {
    /// The forge is still working it out.
    #[default]
    Unknown,
    Yes,
    Conflict,
    /// The branch's protection wants it to hold the latest base.
    Behind,
    /// The branch's protection wants something else, such as a check or a review.
    Blocked,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub state: CheckState,
    pub url: Option<String>,
    /// Set if the forge's own CI runs it, which has logs and can run it again.
    pub job: Option<Job>,
    /// What another service said of it, if that is trusted.
    pub report: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CheckState {
    Running,
    /// A person must let it go on.
    Held,
    Passed,
    /// It says nothing either way.
    Skipped,
    Cancelled,
    Failed,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// Unset where the check stands for a whole pipeline that has no such job.
    pub id: Option<u64>,
    pub pipeline: u64,
    /// Whether its pipeline has been run more than once.
    pub is_rerun: bool,
    pub has_timed_out: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub login: String,
    pub is_bot: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Review {
    pub id: u64,
    /// Unset if the account is gone.
    pub author: Option<Account>,
    pub verdict: ReviewVerdict,
    pub commit: Option<String>,
    /// Anyone may have written these, so they leave this module only as [`Feedback`].
    pub(super) body: String,
    pub(super) url: String,
    /// The forge's own name for it.
    pub(super) node_id: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum ReviewVerdict {
    Approved,
    ChangesRequested,
    Commented,
    Dismissed,
    /// Its author has yet to send it.
    Draft,
}

/// Where the trusted reviewers of a pull request stand.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reviewers {
    /// Those who have approved the commit that it is on now.
    pub approving: Vec<String>,
    pub objecting: Vec<String>,
}

/// A thread, a review or a comment that has had no reply. All of its text is from trusted accounts.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Feedback {
    /// What a reply names it by. A thread gets a new one with each comment.
    pub id: String,
    pub url: String,
    pub file: Option<String>,
    pub line: Option<u64>,
    /// Oldest first.
    pub comments: Vec<Remark>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Remark {
    pub author: String,
    pub text: String,
}

/// The comments of a pull request that need a reply.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Unanswered {
    pub feedback: Vec<Feedback>,
    /// The accounts whose text was left out.
    pub ignored: Vec<String>,
}

/// An issue. All of its text is from trusted accounts, or is as it stood when one of them labelled it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Issue {
    pub number: u64,
    pub url: String,
    pub is_open: bool,
    pub title: String,
    pub body: String,
    pub comments: Vec<Remark>,
    /// Who labelled it, or else wrote it.
    pub vouched_by: String,
}

/// An issue or a pull request in a list.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Listed {
    pub number: u64,
    pub updated_at: Timestamp,
}

/// The last time that a label was put on an issue.
#[derive(Debug, Clone, PartialEq)]
pub struct Labelling {
    pub id: u64,
    pub at: Timestamp,
}

/// How an issue has been taken back from those who work on it.
#[derive(Debug, Clone, PartialEq)]
pub enum Withdrawal {
    Closed,
    /// It no longer has this label from a trusted account.
    Unlabelled(String),
}

/// What came of asking for a merge.
#[derive(Debug, Clone, PartialEq)]
pub enum Merge {
    Done,
    /// The forge's queue has it.
    Queued,
    /// The branch or its base has moved meanwhile.
    Overtaken,
    /// The forge's rules do not allow it now, for this reason.
    Refused(String),
}

/// How a pull request stands with the forge's merge queue.
#[derive(Debug, Clone, PartialEq)]
pub struct MergeQueue {
    /// Whether its base is merged into only through one.
    pub is_required: bool,
    pub holds_it: bool,
    pub is_still_open: bool,
    /// The forge's own name for the pull request.
    pub(super) id: String,
}

/// One look at a pull request.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Glance {
    pub pull: PullRequest,
    /// Those of its head.
    pub checks: Vec<Check>,
    /// Those of its base as that is now. They are read only if one of its own has failed.
    pub base_checks: Vec<Check>,
    pub reviews: Vec<Review>,
}

/// The part of a [`Glance`] whose change could change a decision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    digest: String,
    mergeable: Mergeable,
}

impl Check {
    /// Whether it is under way in the forge's own CI, and so will end by itself.
    pub fn is_bound_to_end(&self) -> bool {
        self.state == CheckState::Running && self.job.is_some()
    }
}

impl Glance {
    /// The state of the checks on the base that have the name of `check`.
    pub fn on_base<'a>(&'a self, check: &'a Check) -> impl Iterator<Item = &'a Check> {
        self.base_checks.iter().filter(|other| other.name == check.name)
    }

    pub fn seen(&self) -> Seen {
        let Self { pull, checks, reviews, .. } = self;
        // Nothing is decided while the forge's own CI is at work, so its jobs may end one by one without a word.
        let checks = (!checks.iter().any(Check::is_bound_to_end)).then(|| {
            let on_base = |check| Vec::from_iter(self.on_base(check).map(|other| other.state));
            Vec::from_iter(checks.iter().map(|check| json!([check.name, check.state, check.job, on_base(check)])))
        });
        let reviews = Vec::from_iter(reviews.iter().map(|review| (review.id, review.verdict)));
        let facts = json!([
            pull.state,
            pull.is_draft,
            pull.head_sha,
            pull.base,
            pull.comments,
            pull.updated_at,
            checks,
            reviews
        ]);
        Seen { digest: hex::encode(&Sha256::digest(facts.to_string())[..16]), mergeable: pull.mergeable }
    }
}

impl Seen {
    /// Whether this is news after `earlier`. That the forge is working out again whether it can merge is none.
    pub fn is_news_after(&self, earlier: &Self) -> bool {
        self.digest != earlier.digest || (self.mergeable != Mergeable::Unknown && self.mergeable != earlier.mergeable)
    }
}
