//! As much of GitHub's GraphQL API as Rondo uses. A query is known by a field that it names.

use serde_json::{Value, json};

use super::VIEWER;
use super::hub::{Hub, Item, Pull};

impl Hub {
    pub fn graphql(&mut self, request: &Value) -> Value {
        match self.data(request["query"].as_str().unwrap_or_default(), &request["variables"]) {
            Ok(data) => json!({"data": data}),
            Err((kind, message)) => json!({"data": null, "errors": [{"type": kind, "message": message}]}),
        }
    }

    fn data(&mut self, query: &str, variables: &Value) -> Result<Value, (&'static str, &'static str)> {
        const MISSING: (&str, &str) = ("NOT_FOUND", "Could not resolve to a node with that number.");
        if query.contains("viewer") {
            return Ok(json!({"viewer": {"login": VIEWER}}));
        }
        if let Some(ids) = variables["ids"].as_array() {
            let node = |id: &Value| {
                let edit = id.as_str().and_then(|id| self.edits.get(id));
                json!({"id": id, "lastEditedAt": edit.map(|(at, _)| at), "editor": edit.map(|(_, by)| actor(by))})
            };
            return Ok(json!({"nodes": Value::from_iter(ids.iter().map(node))}));
        }
        let by_id = || variables["id"].as_str()?.strip_prefix("PR_")?.parse().ok();
        let number = variables["number"].as_u64().or_else(by_id).ok_or(MISSING)?;
        let item = self.items.get(&number).ok_or(MISSING)?.clone();
        let found = match &item.pull {
            None if query.contains("issue(") => return Ok(json!({"repository": {"issue": issue(&item)}})),
            Some(pull) if query.contains("enqueuePullRequest") => {
                if variables["head"] != pull.head_sha || !["clean", "unstable"].contains(&self.merge_state(&item, pull))
                {
                    return Err(("UNPROCESSABLE", "Pull request is not in a state to be queued"));
                }
                self.touch(number).map_err(|_| MISSING)?.pull = Some(Pull { is_queued: true, ..pull.clone() });
                return Ok(json!({"enqueuePullRequest": {"clientMutationId": null}}));
            }
            Some(pull) if query.contains("dequeuePullRequest") => {
                self.touch(number).map_err(|_| MISSING)?.pull = Some(Pull { is_queued: false, ..pull.clone() });
                return Ok(json!({"dequeuePullRequest": {"clientMutationId": null}}));
            }
            Some(pull) if query.contains("reviewThreads") => {
                json!({"reviewThreads": threads(pull, &variables["after"])})
            }
            Some(pull) if query.contains("isInMergeQueue") => json!({
                "id": format!("PR_{number}"), "state": item.state(), "isInMergeQueue": pull.is_queued,
                "isMergeQueueEnabled": self.settings["merge_queue"] == true,
            }),
            _ => return Err(MISSING),
        };
        Ok(json!({"repository": {"pullRequest": found}}))
    }
}

/// A bot's name has no `[bot]` here.
fn actor(login: &str) -> Value {
    match login.strip_suffix("[bot]") {
        Some(name) => json!({"__typename": "Bot", "login": name}),
        None => json!({"__typename": "User", "login": login}),
    }
}

fn issue(item: &Item) -> Value {
    json!({
        "url": item.url(), "state": item.state(), "title": item.title, "body": item.body, "author": actor(&item.author),
        "lastEditedAt": item.edit.as_ref().map(|(at, _)| at), "editor": item.edit.as_ref().map(|(_, by)| actor(by)),
    })
}

/// The hundred threads after the cursor `after`.
fn threads(pull: &Pull, after: &Value) -> Value {
    let firsts =
        pull.line_comments.iter().filter(|it| it["in_reply_to_id"].is_null()).filter_map(|it| it["id"].as_u64());
    let thread = |id| json!({"isResolved": pull.resolved.contains(&id), "comments": {"nodes": [{"fullDatabaseId": id.to_string()}]}});
    let start: usize = after.as_str().and_then(|cursor| cursor.parse().ok()).unwrap_or(0);
    let nodes = Vec::from_iter(firsts.clone().skip(start).take(100).map(thread));
    let end = start + nodes.len();
    json!({"nodes": nodes, "pageInfo": {"hasNextPage": end < firsts.count(), "endCursor": end.to_string()}})
}
