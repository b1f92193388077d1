//! The routes of GitHub's REST API under `/repos/OWNER/NAME`.

use serde_json::{Value, json};

use super::hub::{Hub, Item, Pull, WorkflowRun, user};
use super::server::{Reply, Request};
use super::{FORK, HOST, PROJECT, VIEWER};

impl Hub {
    /// `None` for what is not found.
    pub fn rest(&mut self, request: &Request) -> Option<Reply> {
        let parts = Vec::from_iter(request.path.split('/').skip(1));
        let ["repos", owner, name, route @ ..] = &parts[..] else { return None };
        let repository = Some(format!("{owner}/{name}")).filter(|it| self.repositories.contains_key(it))?;
        let list = |key, all| Some(Reply::page(request, key, all));
        let asked = |key: &str| request.query.get(key).map(String::as_str);
        match (request.method.as_str(), route) {
            ("GET", []) => Some(Reply::of(200, self.about(&repository))),
            ("GET", ["collaborators", login, "permission"]) if !login.contains("%5B") => {
                let permission = self.settings["permissions"][login].as_str().unwrap_or("read");
                Some(Reply::of(200, json!({"permission": permission, "user": user(login)})))
            }
            ("GET", ["git", "ref", "heads", branch @ ..]) => Some(Reply::of(
                200,
                json!({"object": {"type": "commit", "sha": self.tip(&repository, &branch.join("/"))?}}),
            )),
            ("GET", ["issues"]) => {
                let has_label =
                    |item: &&Item| asked("labels").is_none_or(|label| item.labels.iter().any(|it| it == label));
                let open = self.items.values().filter(|item| item.repository == repository && !item.is_closed);
                list(None, open.filter(has_label).map(issue).collect())
            }
            ("GET", ["pulls"]) => list(None, self.pulls(&repository, request)),
            ("POST", ["pulls"]) => Some(self.open(&repository, &request.body)),
            (_, ["issues" | "pulls", number, rest @ ..]) => {
                let item = self.items.get(&number.parse().ok()?).filter(|item| item.repository == repository)?.clone();
                if route[0] == "issues" {
                    self.of_issue(request, item, rest)
                } else {
                    self.of_pull(request, &item, rest)
                }
            }
            ("GET", ["actions", "runs"]) => {
                let runs = self.runs.iter().rev().filter(|run| Some(run.commit.as_str()) == asked("head_sha"));
                list(Some("workflow_runs"), runs.map(workflow_run).collect())
            }
            ("GET", ["commits", commit, "check-runs"]) => list(
                Some("check_runs"),
                self.runs.iter().filter(|run| run.commit == *commit).flat_map(check_runs).collect(),
            ),
            ("GET", ["commits", commit, "status"]) => {
                let status =
                    |((_, name), state): (&(String, String), &String)| json!({"context": name, "state": state});
                list(Some("statuses"), self.statuses.iter().filter(|((of, _), _)| of == commit).map(status).collect())
            }
            ("GET", ["actions", "jobs", job, "logs"]) => {
                Some(Reply::of(302, Value::Null).with("location", format!("http://logs.{HOST}/logs/{job}")))
            }
            ("POST", ["actions", "runs", id, "rerun-failed-jobs"]) => self.run_again(id.parse().ok()?),
            _ => None,
        }
    }

    fn of_issue(&mut self, request: &Request, item: Item, route: &[&str]) -> Option<Reply> {
        Some(match (request.method.as_str(), route) {
            ("GET", ["events"]) => Reply::page(request, None, item.events),
            ("GET", ["comments"]) => Reply::page(request, None, item.comments),
            ("POST", ["comments"]) => {
                Reply::of(201, self.comment(item.number, VIEWER, &request.body["body"], &Value::Null).ok()?)
            }
            _ => return None,
        })
    }

    fn of_pull(&mut self, request: &Request, item: &Item, route: &[&str]) -> Option<Reply> {
        let (pull, body) = (item.pull.as_ref()?, &request.body["body"]);
        Some(match (request.method.as_str(), route) {
            ("GET", []) => Reply::of(200, self.whole_pull(item, pull)),
            ("PATCH", []) if body.as_str()?.chars().count() > 65_536 => invalid("body is too long"),
            ("PATCH", []) => {
                self.touch(item.number).ok()?.body = body.as_str()?.into();
                Reply::of(200, listed_pull(&self.items[&item.number], pull))
            }
            ("GET", ["reviews"]) => Reply::page(request, None, pull.reviews.clone()),
            ("GET", ["comments"]) => Reply::page(request, None, pull.line_comments.clone()),
            ("POST", ["comments", first, "replies"]) => {
                Reply::of(201, self.reply(item.number, first.parse().ok()?, VIEWER, body)?)
            }
            ("PUT", ["merge"]) => self.merge_on_request(item, pull, &request.body),
            _ => return None,
        })
    }

    fn about(&self, repository: &str) -> Value {
        let parent =
            json!({"clone_url": format!("http://{HOST}/{PROJECT}.git"), "ssh_url": self.repositories[PROJECT]});
        json!({
            "full_name": repository,
            "parent": if repository == FORK { parent } else { Value::Null },
            "allow_squash_merge": self.allows("squash"),
            "allow_merge_commit": self.allows("merge"),
            "allow_rebase_merge": self.allows("rebase"),
        })
    }

    fn allows(&self, method: &str) -> bool {
        self.settings["methods"].as_array().is_some_and(|methods| methods.contains(&method.into()))
    }

    fn pulls(&self, repository: &str, request: &Request) -> Vec<Value> {
        let is = |key: &str, value: &str| request.query.get(key).is_none_or(|asked| asked == value);
        let mut found = Vec::new();
        for item in self.items.values().rev().filter(|item| item.repository == repository) {
            let Some(pull) = &item.pull else { continue };
            let head = format!("{}:{}", pull.source.split('/').next().unwrap_or_default(), pull.head);
            let is_shown = !item.is_closed || request.query.get("state").is_some_and(|state| state == "all");
            if is_shown && is("head", &head) && is("base", &pull.base) {
                found.push(listed_pull(item, pull));
            }
        }
        if request.query.get("sort").is_some_and(|key| key == "updated") {
            found.sort_by_key(|pull| std::cmp::Reverse(pull["updated_at"].to_string()));
        }
        found
    }

    fn whole_pull(&mut self, item: &Item, pull: &Pull) -> Value {
        let (mut whole, state) = (listed_pull(item, pull), self.merge_state(item, pull));
        whole["mergeable"] = if state == "unknown" { Value::Null } else { (state != "dirty").into() };
        whole["mergeable_state"] = state.into();
        (whole["comments"], whole["review_comments"]) = (item.comments.len().into(), pull.line_comments.len().into());
        whole
    }

    fn open(&mut self, repository: &str, new: &Value) -> Reply {
        let text = |key: &str| new[key].as_str().unwrap_or_default().to_owned();
        let (source, head) = match text("head").split_once(':') {
            Some((owner, head)) => (format!("{owner}/widgets"), head.to_owned()),
            None => (repository.to_owned(), text("head")),
        };
        let is_same = |pull: &Pull| (&pull.source, &pull.head, &pull.base) == (&source, &head, &text("base"));
        let open = self.items.values().filter(|item| item.repository == repository && !item.is_closed);
        if open.filter_map(|item| item.pull.as_ref()).any(is_same) {
            return invalid(&format!("A pull request already exists for {head}."));
        }
        match (self.tip(&source, &head), self.tip(repository, &text("base"))) {
            (Some(head), Some(base)) if head != base && text("body").chars().count() <= 65_536 => {}
            _ => return invalid(&format!("No commits between {} and {head}", text("base"))),
        }
        let pull = Some(Pull { source, head, base: text("base"), is_draft: new["draft"] == true, ..Pull::default() });
        let (title, body, author) = (text("title"), text("body"), VIEWER.into());
        let number = self.add(Item { repository: repository.into(), title, body, author, pull, ..Item::default() });
        self.follow_pushes();
        let item = &self.items[&number];
        Reply::of(201, item.pull.as_ref().map(|pull| listed_pull(item, pull)).unwrap_or_default())
    }

    fn merge_on_request(&mut self, item: &Item, pull: &Pull, asked: &Value) -> Reply {
        let method = asked["merge_method"].as_str().unwrap_or("merge");
        if asked["sha"].as_str().is_some_and(|sha| sha != pull.head_sha) {
            return Reply::error(409, "Head branch was modified. Review and try the merge again.");
        }
        if self.settings["merge_queue"] == true {
            return Reply::error(405, "Changes must be made through the merge queue");
        }
        if !self.allows(method) {
            return Reply::error(405, &format!("{method} merges are not allowed on this repository."));
        }
        match self.merge(item.number, method) {
            Some(commit) => Reply::of(200, json!({"sha": commit, "merged": true})),
            None => Reply::error(405, "Pull Request is not mergeable"),
        }
    }

    fn run_again(&mut self, id: u64) -> Option<Reply> {
        let index = self.runs.iter().position(|run| run.id == id)?;
        if self.runs[index].conclusion().is_none() {
            return Some(Reply::error(403, "This workflow is already running"));
        }
        self.runs[index].attempt += 1;
        for at in 0..self.runs[index].jobs.len() {
            let id = self.id();
            let job = &mut self.runs[index].jobs[at];
            if job.conclusion.as_deref() != Some("success") {
                (job.id, job.conclusion) = (id, None);
            }
        }
        Some(Reply::of(201, json!({})))
    }
}

fn invalid(why: &str) -> Reply {
    Reply::of(422, json!({"message": "Validation Failed", "errors": [{"code": "custom", "message": why}]}))
}

/// Pull requests are listed among the issues too.
fn issue(item: &Item) -> Value {
    let mut issue =
        json!({"number": item.number, "title": item.title, "body": item.body, "updated_at": item.updated_at});
    if item.pull.is_some() {
        issue["pull_request"] = json!({"html_url": item.url()});
    }
    issue
}

fn listed_pull(item: &Item, pull: &Pull) -> Value {
    json!({
        "number": item.number, "html_url": item.url(), "title": item.title, "body": item.body, "user": user(&item.author),
        "state": if item.is_closed { "closed" } else { "open" }, "draft": pull.is_draft, "updated_at": item.updated_at,
        "merged_at": pull.merge.as_ref().map(|_| &item.updated_at),
        "merge_commit_sha": pull.merge.as_ref().map_or_else(|| "0".repeat(40).into(), |merge| merge["commit"].clone()),
        "head": {"ref": pull.head, "sha": pull.head_sha, "repo": {"full_name": pull.source}},
        "base": {"ref": pull.base, "sha": "0".repeat(40), "repo": {"full_name": item.repository}},
    })
}

fn status_of(conclusion: Option<&str>) -> &'static str {
    if conclusion.is_some() { "completed" } else { "in_progress" }
}

fn workflow_run(run: &WorkflowRun) -> Value {
    json!({
        "id": run.id, "workflow_id": 1, "name": "CI", "path": ".github/workflows/ci.yml", "event": run.event,
        "status": status_of(run.conclusion()), "conclusion": run.conclusion(), "run_attempt": run.attempt,
        "check_suite_id": run.id, "head_branch": run.branch, "head_repository": {"full_name": run.source},
        "html_url": format!("http://{HOST}/{PROJECT}/actions/runs/{}", run.id),
    })
}

fn check_runs(run: &WorkflowRun) -> impl Iterator<Item = Value> {
    run.jobs.iter().map(|job| {
        json!({
            "id": job.id, "name": job.name, "status": status_of(job.conclusion.as_deref()), "conclusion": job.conclusion,
            "html_url": format!("http://{HOST}/{PROJECT}/actions/runs/{}/job/{}", run.id, job.id),
            "check_suite": {"id": run.id}, "app": {"slug": "github-actions"}, "output": {"title": null, "summary": null},
        })
    })
}
