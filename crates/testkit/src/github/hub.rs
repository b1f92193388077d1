//! What the stand-in holds, and what GitHub works out from it: heads, conflicts, protection and merges.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{HOST, PROJECT, VIEWER};
use crate::git;

pub struct Hub {
    /// The bare repositories, by full name.
    pub repositories: BTreeMap<String, PathBuf>,
    /// The issues and pull requests of all of them, by number.
    pub items: BTreeMap<u64, Item>,
    pub runs: Vec<WorkflowRun>,
    /// The statuses of older services, by commit and name.
    pub statuses: BTreeMap<(String, String), String>,
    /// When each comment was last edited and by whom, by its node's id.
    pub edits: HashMap<String, (String, String)>,
    /// See `settings` in [`super::control::VERBS`].
    pub settings: Value,
    pub faults: Vec<Value>,
    pub requests: Vec<String>,
    /// How many requests have counted against the allowance.
    pub used: u64,
    /// The tree that merging a head into a base gives, for the pairs that have been worked out.
    merges: HashMap<(String, String), Option<String>>,
    /// The commit of each branch, by repository and name.
    tips: HashMap<(String, String), String>,
    second: i64,
    last_id: u64,
}

#[derive(Clone, Default)]
pub struct Item {
    pub number: u64,
    pub repository: String,
    pub title: String,
    pub body: String,
    pub author: String,
    pub is_closed: bool,
    pub labels: Vec<String>,
    /// When its body was last edited, and by whom.
    pub edit: Option<(String, String)>,
    pub updated_at: String,
    /// These are as the REST API gives them.
    pub events: Vec<Value>,
    pub comments: Vec<Value>,
    pub pull: Option<Pull>,
}

#[derive(Clone, Default)]
pub struct Pull {
    /// The repository of its branch.
    pub source: String,
    pub head: String,
    pub head_sha: String,
    pub base: String,
    pub is_draft: bool,
    pub is_queued: bool,
    /// The `commit` and `method`, and whether it went `past_protection`.
    pub merge: Option<Value>,
    pub line_comments: Vec<Value>,
    pub reviews: Vec<Value>,
    /// The first comments of the threads that are resolved.
    pub resolved: Vec<u64>,
}

pub struct WorkflowRun {
    pub id: u64,
    pub commit: String,
    pub source: String,
    pub branch: String,
    pub event: String,
    pub attempt: u32,
    pub jobs: Vec<Job>,
}

pub struct Job {
    pub id: u64,
    pub name: String,
    /// Unset while it runs.
    pub conclusion: Option<String>,
    pub log: String,
}

impl WorkflowRun {
    pub fn conclusion(&self) -> Option<&'static str> {
        let all: Vec<&str> = self.jobs.iter().map(|job| job.conclusion.as_deref()).collect::<Option<_>>()?;
        let worst = ["failure", "timed_out", "cancelled"].into_iter().find(|worst| all.contains(worst));
        Some(worst.unwrap_or("success"))
    }
}

impl Item {
    pub fn url(&self) -> String {
        let kind = if self.pull.is_some() { "pull" } else { "issues" };
        format!("http://{HOST}/{}/{kind}/{}", self.repository, self.number)
    }

    /// As GraphQL names it.
    pub fn state(&self) -> &'static str {
        match &self.pull {
            Some(Pull { merge: Some(_), .. }) => "MERGED",
            _ if self.is_closed => "CLOSED",
            _ => "OPEN",
        }
    }

    /// For a test, or a person.
    pub fn shown(&self) -> Value {
        let pull = self.pull.clone().unwrap_or_default();
        json!({
            "number": self.number, "url": self.url(), "state": self.state(), "title": self.title, "body": self.body,
            "labels": self.labels, "comments": self.comments, "source": pull.source, "headRefName": pull.head,
            "headRefOid": pull.head_sha, "baseRefName": pull.base, "lineComments": pull.line_comments,
            "isQueued": pull.is_queued, "isDraft": pull.is_draft, "merge": pull.merge,
        })
    }
}

/// An account, as the REST API gives it.
pub fn user(login: &str) -> Value {
    json!({"login": login, "type": if login.ends_with("[bot]") { "Bot" } else { "User" }})
}

impl Hub {
    pub fn new(remote: &Path) -> Self {
        Self {
            repositories: BTreeMap::from([(PROJECT.into(), remote.into())]),
            items: BTreeMap::new(),
            runs: Vec::new(),
            statuses: BTreeMap::new(),
            edits: HashMap::new(),
            settings: json!({
                "permissions": {VIEWER: "admin", "ada": "write", "grace": "write", "trish": "read"},
                "methods": ["squash", "merge", "rebase"],
                "allowance": 5000,
            }),
            faults: Vec::new(),
            requests: Vec::new(),
            used: 0,
            merges: HashMap::new(),
            tips: HashMap::new(),
            second: 0,
            last_id: 3_000_000_000,
        }
    }

    /// The time of a change. Each has a second of its own.
    pub fn now(&mut self) -> String {
        self.second = Timestamp::now().as_second().max(self.second + 1);
        Timestamp::from_second(self.second).expect("a time").to_string()
    }

    pub fn id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// The item, which is about to change.
    pub fn touch(&mut self, number: u64) -> Result<&mut Item, String> {
        let now = self.now();
        let item = self.items.get_mut(&number).ok_or(format!("there is no number {number}"))?;
        item.updated_at = now;
        Ok(item)
    }

    pub fn add(&mut self, item: Item) -> u64 {
        let (number, updated_at) = (self.items.len() as u64 + 1, self.now());
        self.items.insert(number, Item { number, updated_at, ..item });
        number
    }

    /// Adds a comment to the conversation or, if `place` has a `path`, to a line.
    pub fn comment(&mut self, number: u64, by: &str, body: &Value, place: &Value) -> Result<Value, String> {
        let id = self.id();
        let item = self.touch(number)?;
        let mut comment = json!({
            "id": id, "node_id": format!("C_{id}"), "user": user(by), "body": body, "html_url": format!("{}#comment-{id}", item.url()),
            "author_association": "MEMBER", "created_at": item.updated_at,
        });
        match &mut item.pull {
            Some(pull) if place["path"].is_string() => {
                for key in ["path", "line", "in_reply_to_id"].into_iter().filter(|key| !place[key].is_null()) {
                    comment[key] = place[key].clone();
                }
                pull.line_comments.push(comment.clone());
            }
            _ => item.comments.push(comment.clone()),
        }
        Ok(comment)
    }

    /// Adds a reply to the thread that begins with the comment `first`.
    pub fn reply(&mut self, number: u64, first: u64, by: &str, body: &Value) -> Option<Value> {
        let comments = &self.items.get(&number)?.pull.as_ref()?.line_comments;
        let mut place = comments.iter().find(|it| it["id"] == first && it["in_reply_to_id"].is_null())?.clone();
        place["in_reply_to_id"] = first.into();
        self.comment(number, by, body, &place).ok()
    }

    pub fn tip(&self, repository: &str, branch: &str) -> Option<String> {
        self.tips.get(&(repository.into(), branch.into())).cloned()
    }

    /// Takes in what git has been pushed.
    pub fn follow_pushes(&mut self) {
        self.tips.clear();
        for (name, path) in &self.repositories {
            let listed = git(path, &["for-each-ref", "--format=%(objectname) %(refname:strip=2)", "refs/heads"]);
            for (commit, branch) in listed.lines().filter_map(|line| line.split_once(' ')) {
                self.tips.insert((name.clone(), branch.into()), commit.into());
            }
        }
        for number in Vec::from_iter(self.items.keys().copied()) {
            let Item { pull: Some(pull), is_closed: false, repository, .. } = &self.items[&number] else { continue };
            let Some(tip) = self.tip(&pull.source, &pull.head).filter(|tip| *tip != pull.head_sha) else { continue };
            let (source, refspec) =
                (&self.repositories[&pull.source], format!("+{}:refs/pull/{number}/head", pull.head));
            git(&self.repositories[repository], &["fetch", "--quiet", &source.to_string_lossy(), &refspec]);
            if let Ok(Item { pull: Some(pull), .. }) = self.touch(number) {
                (pull.head_sha, pull.is_queued) = (tip, false);
            }
        }
    }

    /// Runs git in the repository of a pull request, and gives its output if it succeeds.
    fn try_git(&self, item: &Item, arguments: &[&str]) -> Option<String> {
        let mut command = Command::new("git");
        command.args(["-c", "user.name=GitHub", "-c", "user.email=noreply@example.com"]).args(arguments);
        command.current_dir(&self.repositories[&item.repository]).envs([("GIT_CONFIG_GLOBAL", "/dev/null")]);
        let output = command.output().expect("git is installed");
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    /// The tree that merging a pull request gives, which is none on a conflict, and whether that was known before.
    fn trial(&mut self, item: &Item, pull: &Pull) -> (Option<String>, bool) {
        let pair = (self.tip(&item.repository, &pull.base).unwrap_or_default(), pull.head_sha.clone());
        if let Some(known) = self.merges.get(&pair) {
            return (known.clone(), true);
        }
        let tree = self.try_git(item, &["merge-tree", "--write-tree", &pair.0, &pair.1]);
        self.merges.insert(pair, tree.clone());
        (tree, false)
    }

    /// The `mergeable_state` of a pull request.
    pub fn merge_state(&mut self, item: &Item, pull: &Pull) -> &'static str {
        match self.trial(item, pull) {
            _ if item.is_closed => "unknown",
            (_, false) => "unknown",
            (None, _) => "dirty",
            _ if pull.is_draft => "draft",
            _ => self.protection(item, pull),
        }
    }

    fn protection(&self, item: &Item, pull: &Pull) -> &'static str {
        let jobs = || self.runs.iter().filter(|run| run.commit == pull.head_sha).flat_map(|run| &run.jobs);
        let has_passed = |job: &Job| job.conclusion.as_deref() == Some("success");
        let mut required = self.settings["required_checks"].as_array().into_iter().flatten();
        let verdicts = pull.reviews.iter().filter(|review| review["state"] != "COMMENTED");
        let latest =
            BTreeMap::from_iter(verdicts.map(|it| (it["user"]["login"].as_str().unwrap_or_default(), &it["state"])));
        let may_write = |login: &str| matches!(self.settings["permissions"][login].as_str(), Some("write" | "admin"));
        let approvals =
            latest.into_iter().filter(|(login, state)| **state == "APPROVED" && may_write(login)).count() as u64;
        let holds_base = || self.try_git(item, &["merge-base", "--is-ancestor", &pull.base, &pull.head_sha]).is_some();
        if self.settings["up_to_date"] == true && !holds_base() {
            "behind"
        } else if !required.all(|name| jobs().any(|job| *name == job.name && has_passed(job)))
            || approvals < self.settings["required_approvals"].as_u64().unwrap_or(0)
        {
            "blocked"
        } else if jobs().all(has_passed) {
            "clean"
        } else {
            "unstable"
        }
    }

    /// Merges a pull request, whatever its protection says, and closes the issues that it names. `None` if it cannot be.
    pub fn merge(&mut self, number: u64, method: &str) -> Option<String> {
        let item = self.items.get(&number).filter(|item| !item.is_closed)?.clone();
        let pull = item.pull.as_ref().filter(|pull| !pull.is_draft)?;
        let (tree, base) = (self.trial(&item, pull).0?, self.tip(&item.repository, &pull.base)?);
        let mut arguments = vec!["commit-tree", &tree, "-m", &item.title, "-p", &base];
        if method == "merge" {
            arguments.extend(["-p", &pull.head_sha]);
        }
        let commit = self.try_git(&item, &arguments)?;
        let past_protection = ["blocked", "behind"].contains(&self.protection(&item, pull));
        self.try_git(&item, &["update-ref", &format!("refs/heads/{}", pull.base), &commit, &base])?;
        let merged = self.touch(number).ok()?;
        merged.is_closed = true;
        let pull = merged.pull.as_mut()?;
        (pull.merge, pull.is_queued) =
            (Some(json!({"commit": commit, "method": method, "past_protection": past_protection})), false);
        for named in item.body.split(&format!("Closes {}#", item.repository)).skip(1) {
            let digits = String::from_iter(named.chars().take_while(char::is_ascii_digit));
            if let Ok(issue) = self.touch(digits.parse().unwrap_or(0)) {
                issue.is_closed = true;
            }
        }
        Some(commit)
    }
}
