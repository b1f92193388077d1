//! What people, CI and bad luck do at the stand-in.

use serde_json::{Value, json};

use super::PROJECT;
use super::hub::{Hub, Item, Job, Pull, WorkflowRun, user};

pub const VERBS: &str = "\
`by` is `ada` unless it is given. She and `grace` may write, `trish` may only triage, and any other name is a stranger's.
issue     {title, body, by}                      opens an issue
label     {number, label, by}; unlabel likewise
edit      {number, title or body, by}            with comment: the body of that one in the conversation
comment   {number, body, by}                     with path and line: on that line; with thread: a reply to that comment
resolve   {number, thread}
review    {number, state, body, by}              APPROVED, CHANGES_REQUESTED or COMMENTED, of the present head
ci        {number or branch, name, conclusion, log, event}   a job of GitHub Actions; without a conclusion it is running
status    {number, name, state}                  a status of an older service: pending, success, failure or error
close, reopen, draft, ready, merge, dequeue {number}
copy      {number}                               one more pull request just like that one
settings  {permissions, methods, required_checks, required_approvals, up_to_date, merge_queue, allowance}
fault     {on: \"METHOD END-OF-PATH\", kind, seconds}  once: lost_reply, no_reply, outage, forbidden, rate_limit or secondary_limit
show      {number}; without one, all";

impl Hub {
    pub fn control(&mut self, verb: &str, details: &Value) -> Result<Value, String> {
        self.follow_pushes();
        let text = |key: &str| details[key].as_str().unwrap_or_default().to_owned();
        let (number, by) = (details["number"].as_u64().unwrap_or(0), details["by"].as_str().unwrap_or("ada"));
        match verb {
            "issue" => {
                let (repository, title, body, author) = (PROJECT.into(), text("title"), text("body"), by.into());
                return Ok(self.add(Item { repository, title, body, author, ..Item::default() }).into());
            }
            "label" | "unlabel" => {
                let item = self.note_event(number, &format!("{verb}ed"), by, json!({"name": text("label")}))?;
                item.labels.retain(|label| *label != text("label"));
                item.labels.extend((verb == "label").then(|| text("label")));
            }
            "edit" if details["comment"].is_u64() => {
                let item = self.touch(number)?;
                let comment = item.comments.iter_mut().find(|it| it["id"] == details["comment"]);
                comment.ok_or("there is no such comment")?["body"] = details["body"].clone();
                let edit = (item.updated_at.clone(), by.to_owned());
                self.edits.insert(format!("C_{}", details["comment"]), edit);
            }
            "edit" if details["title"].is_string() => {
                self.note_event(number, "renamed", by, Value::Null)?.title = text("title")
            }
            "edit" => {
                let item = self.touch(number)?;
                (item.body, item.edit) = (text("body"), Some((item.updated_at.clone(), by.into())));
            }
            "comment" => {
                let comment = match details["thread"].as_u64() {
                    Some(first) => self.reply(number, first, by, &details["body"]).ok_or("there is no such thread")?,
                    None => self.comment(number, by, &details["body"], details)?,
                };
                return Ok(comment["id"].clone());
            }
            "resolve" => self.pull_mut(number)?.resolved.extend(details["thread"].as_u64()),
            "review" => {
                let (id, url) = (self.id(), self.touch(number)?.url());
                let pull = self.pull_mut(number)?;
                pull.reviews.push(json!({
                    "id": id, "node_id": format!("C_{id}"), "user": user(by), "state": text("state"), "body": text("body"), "commit_id": pull.head_sha,
                    "html_url": format!("{url}#review-{id}"), "author_association": "MEMBER",
                }));
            }
            "ci" => self.report_job(number, details)?,
            "status" => {
                let commit = self.pull_mut(number)?.head_sha.clone();
                self.statuses.insert((commit, text("name")), text("state"));
            }
            "close" | "reopen" => self.touch(number)?.is_closed = verb == "close",
            "draft" | "ready" | "dequeue" => {
                self.touch(number)?;
                let pull = self.pull_mut(number)?;
                (pull.is_draft, pull.is_queued) = (verb == "draft", false);
            }
            "merge" => return Ok(self.merge(number, "squash").ok_or("it cannot be merged")?.into()),
            "copy" => {
                let (item, number) =
                    (self.items.get(&number).ok_or("there is no such number")?, self.items.len() as u64 + 1);
                self.items.insert(number, Item { number, ..item.clone() });
                return Ok(number.into());
            }
            "settings" => {
                for (key, value) in details.as_object().into_iter().flatten() {
                    self.settings[key] = value.clone();
                }
            }
            "fault" => self.faults.push(details.clone()),
            "show" if number == 0 => return Ok(self.items.values().map(Item::shown).collect()),
            "show" => return Ok(self.items.get(&number).ok_or("there is no such number")?.shown()),
            _ => return Err(format!("there is no verb `{verb}`\n{VERBS}")),
        }
        Ok(json!({}))
    }

    fn pull_mut(&mut self, number: u64) -> Result<&mut Pull, String> {
        self.items
            .get_mut(&number)
            .and_then(|item| item.pull.as_mut())
            .ok_or(format!("there is no pull request {number}"))
    }

    fn note_event(&mut self, number: u64, event: &str, by: &str, label: Value) -> Result<&mut Item, String> {
        let id = self.id();
        let item = self.touch(number)?;
        item.events
            .push(json!({"id": id, "event": event, "actor": user(by), "created_at": item.updated_at, "label": label}));
        Ok(item)
    }

    /// Sets a job of the workflow's run for a pull request's head, or for a branch.
    fn report_job(&mut self, number: u64, details: &Value) -> Result<(), String> {
        let (source, branch, commit, event) = match details["branch"].as_str() {
            Some(name) => {
                (PROJECT.into(), name.into(), self.tip(PROJECT, name).ok_or("there is no such branch")?, "push")
            }
            None => {
                let Pull { source, head, head_sha, .. } = self.pull_mut(number)?.clone();
                (source, head, head_sha, "pull_request")
            }
        };
        let (run_id, id, event) = (self.id(), self.id(), details["event"].as_str().unwrap_or(event).to_owned());
        let known = self.runs.iter().position(|run| run.commit == commit && run.branch == branch && run.event == event);
        let index = known.unwrap_or_else(|| {
            self.runs.push(WorkflowRun { id: run_id, commit, source, branch, event, attempt: 1, jobs: Vec::new() });
            self.runs.len() - 1
        });
        let (name, conclusion) = (details["name"].as_str().unwrap_or("test"), details["conclusion"].as_str());
        let lines =
            details["log"].as_str().unwrap_or_default().lines().map(|line| format!("\u{1b}[31m{line}\u{1b}[0m"));
        let end = ["##[error]Process completed with exit code 1.", "Post job cleanup."].map(String::from);
        let log = lines.chain(end).map(|line| format!("2027-03-01T09:30:00.0000000Z {line}\n")).collect();
        let jobs = &mut self.runs[index].jobs;
        jobs.retain(|job| job.name != name);
        jobs.push(Job { id, name: name.into(), conclusion: conclusion.map(String::from), log });
        Ok(())
    }
}
