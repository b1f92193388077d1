//! Finds, opens and edits pull requests, and reads their reviews.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::http::{in_path, query};
use super::trust::User;
use super::{
    Account, Forge, ForgeResult, Glance, Listed, Mergeable, PullRequest, PullState, Review, ReviewVerdict, Reviewers,
};

/// A pull request, as GitHub gives it. In a list it lacks the fields that have a default.
#[derive(Serialize, Deserialize)]
struct Pull {
    number: u64,
    html_url: String,
    state: String,
    merged_at: Option<Timestamp>,
    merge_commit_sha: Option<String>,
    updated_at: Timestamp,
    head: Branch,
    base: Branch,
    #[serde(default)]
    draft: bool,
    #[serde(default)]
    mergeable: Option<bool>,
    #[serde(default)]
    mergeable_state: String,
    #[serde(default)]
    comments: u64,
    #[serde(default)]
    review_comments: u64,
}

#[derive(Serialize, Deserialize)]
struct Branch {
    #[serde(rename = "ref")]
    name: String,
    sha: String,
    repo: Option<Named>,
}

/// A repository.
#[derive(Serialize, Deserialize)]
pub(super) struct Named {
    pub full_name: String,
}

impl From<Pull> for PullRequest {
    fn from(pull: Pull) -> Self {
        let state = match pull.state.as_str() {
            _ if pull.merged_at.is_some() => PullState::Merged,
            "open" => PullState::Open,
            _ => PullState::Closed,
        };
        let mergeable = match (pull.mergeable, pull.mergeable_state.as_str()) {
            (Some(false), _) => Mergeable::Conflict,
            (None, _) | (_, "unknown") => Mergeable::Unknown,
            (_, "clean" | "unstable" | "has_hooks") => Mergeable::Yes,
            (_, "behind") => Mergeable::Behind,
            _ => Mergeable::Blocked,
        };
        Self {
            number: pull.number,
            url: pull.html_url,
            state,
            is_draft: pull.draft,
            source: pull.head.repo.map(|repo| repo.full_name).unwrap_or_default(),
            head: pull.head.name,
            head_sha: pull.head.sha,
            base: pull.base.name,
            mergeable,
            // Before the merge it names a trial.
            merge_commit: pull.merge_commit_sha.filter(|_| state == PullState::Merged),
            comments: pull.comments + pull.review_comments,
            updated_at: pull.updated_at,
        }
    }
}

/// A pull request to open, from the branch `head`.
#[derive(Debug, Clone, Copy)]
pub struct NewPullRequest<'a> {
    pub head: &'a str,
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    pub is_draft: bool,
}

impl Forge {
    /// Fails unless `gh` is there, is logged in, and can read the project's pull requests.
    pub(crate) fn require_access(&self) -> ForgeResult<()> {
        self.get::<Vec<Pull>>("/pulls?per_page=1").map(drop)
    }

    pub fn pull_request(&self, number: u64) -> ForgeResult<PullRequest> {
        Ok(self.get::<Pull>(&format!("/pulls/{number}"))?.into())
    }

    /// The pull request from the branch `head` into `base` that is open, or that merged the commit `head` is on here.
    pub fn pull_request_from(&self, head: &str, base: &str) -> ForgeResult<Option<PullRequest>> {
        let from = format!("{}:{head}", self.present_source()?.0);
        let route = format!("/pulls?{}", query(&[("state", "all"), ("head", &from), ("base", base)]));
        let mut all = Vec::from_iter(self.get_all(&route, |page: Vec<Pull>| page)?.into_iter().map(PullRequest::from));
        // GitHub drops a filter that it cannot make out.
        all.retain(|found| found.head == head && found.base == base);
        all.sort_by_key(|found| found.state != PullState::Open);
        let tip = self.repo.tip(head)?.unwrap_or_default();
        for found in all {
            let counts = found.state == PullState::Open || (found.state == PullState::Merged && found.head_sha == tip);
            if counts && self.is_from_source(&found)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Whether a pull request's branch is in the project that this repository pushes to. No other's code is trusted.
    pub fn is_from_source(&self, pull: &PullRequest) -> ForgeResult<bool> {
        let is = |name: String| pull.source.eq_ignore_ascii_case(&name);
        Ok(is(self.source.to_string()) || is(self.present_source()?.1))
    }

    /// The owner and the full name that the project of the branches has now. A remote keeps its address after a renaming.
    fn present_source(&self) -> ForgeResult<(String, String)> {
        let source = Self::at(&self.repo, self.source.clone(), &self.settings);
        let Named { full_name } = source.get("")?;
        Ok((full_name.split('/').next().unwrap_or_default().into(), full_name))
    }

    pub fn open_pull_request(&self, wanted: NewPullRequest) -> ForgeResult<PullRequest> {
        let NewPullRequest { head, base, title, body, is_draft } = wanted;
        let mut new = json!({"head": head, "base": base, "title": title, "body": body, "draft": is_draft});
        if self.source != self.project {
            let (owner, full_name) = self.present_source()?;
            // The name is needed where one organisation has both projects.
            (new["head"], new["head_repo"]) = (format!("{owner}:{head}").into(), full_name.into());
        }
        Ok(self.send::<Pull>("POST", "/pulls", &new)?.into())
    }

    /// A pull request's body, which is not for an agent.
    pub fn body(&self, number: u64) -> ForgeResult<String> {
        #[derive(Serialize, Deserialize)]
        struct Text {
            body: Option<String>,
        }
        Ok(self.get::<Text>(&format!("/pulls/{number}"))?.body.unwrap_or_default())
    }

    /// Replaces a pull request's body by what `edit` makes of it, if it makes anything.
    pub fn edit_body(&self, number: u64, edit: impl FnOnce(&str) -> Option<String>) -> ForgeResult<()> {
        let (route, before) = (format!("/pulls/{number}"), self.body(number)?);
        if let Some(body) = edit(&before).filter(|body| *body != before) {
            self.send::<IgnoredAny>("PATCH", &route, &json!({"body": body}))?;
        }
        Ok(())
    }

    /// The hundred pull requests that were changed last.
    pub fn lately_changed(&self) -> ForgeResult<Vec<Listed>> {
        #[derive(Serialize, Deserialize)]
        struct Entry {
            number: u64,
            updated_at: Timestamp,
        }
        let entries: Vec<Entry> = self.get("/pulls?state=all&sort=updated&direction=desc&per_page=100")?;
        Ok(entries.into_iter().map(|Entry { number, updated_at }| Listed { number, updated_at }).collect())
    }

    pub(super) fn branch_tip(&self, branch: &str) -> ForgeResult<String> {
        #[derive(Serialize, Deserialize)]
        struct Reference {
            object: Object,
        }
        #[derive(Serialize, Deserialize)]
        struct Object {
            sha: String,
        }
        Ok(self.get::<Reference>(&format!("/git/ref/heads/{}", in_path(branch)))?.object.sha)
    }

    /// Oldest first.
    pub(super) fn reviews(&self, number: u64) -> ForgeResult<Vec<Review>> {
        #[derive(Serialize, Deserialize)]
        struct Entry {
            id: u64,
            user: Option<User>,
            state: String,
            commit_id: Option<String>,
            body: Option<String>,
            html_url: String,
            node_id: String,
        }
        let entries = self.get_all(&format!("/pulls/{number}/reviews"), |page: Vec<Entry>| page)?;
        let review = |entry: Entry| Review {
            id: entry.id,
            author: entry.user.map(Account::from),
            verdict: match entry.state.as_str() {
                "APPROVED" => ReviewVerdict::Approved,
                "CHANGES_REQUESTED" => ReviewVerdict::ChangesRequested,
                "COMMENTED" => ReviewVerdict::Commented,
                "DISMISSED" => ReviewVerdict::Dismissed,
                _ => ReviewVerdict::Draft,
            },
            commit: entry.commit_id,
            body: entry.body.unwrap_or_default(),
            url: entry.html_url,
            node_id: entry.node_id,
        };
        Ok(entries.into_iter().map(review).collect())
    }

    /// Where each trusted reviewer stands, by their last review that was more than a comment.
    pub fn reviewers(&self, glance: &Glance) -> ForgeResult<Reviewers> {
        let mut latest = BTreeMap::new();
        for review in &glance.reviews {
            if let Some(author) = &review.author
                && !matches!(review.verdict, ReviewVerdict::Commented | ReviewVerdict::Draft)
            {
                latest.insert(&author.login, review);
            }
        }
        let mut reviewers = Reviewers::default();
        for (login, review) in latest {
            let is_of_head = review.commit.as_ref() == Some(&glance.pull.head_sha);
            let list = match review.verdict {
                ReviewVerdict::Approved if is_of_head => &mut reviewers.approving,
                ReviewVerdict::ChangesRequested => &mut reviewers.objecting,
                _ => continue,
            };
            if self.trusts(review.author.as_ref())? {
                list.push(login.clone());
            }
        }
        Ok(reviewers)
    }
}
