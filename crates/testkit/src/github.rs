//! As much of GitHub's GraphQL API as `gh pr list`, `create` and `merge` use, over a bare repository.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::loopback::Loopback;
use crate::{TestRepo, git};

/// The one host that `gh` reaches over plain HTTP.
const HOST: &str = "github.localhost";
const TOKEN: &str = "stand-in-token";

pub struct GitHub {
    server: Loopback,
    hub: Arc<Mutex<Hub>>,
}

struct Hub {
    remote: PathBuf,
    pulls: Vec<Value>,
    lose_reply: bool,
}

impl GitHub {
    /// Gives `repo` a bare `origin` for git, and a second remote from which `gh` learns the repository's name.
    pub fn hosting(repo: &TestRepo) -> Self {
        let hub = Arc::new(Mutex::new(Hub { remote: repo.add_remote(), pulls: Vec::new(), lose_reply: false }));
        repo.git(&["remote", "add", "github", &format!("http://{HOST}/acme/widgets.git")]);
        let app = Router::new().route("/graphql", post(graphql)).with_state(hub.clone());
        Self { server: Loopback::serve(app), hub }
    }

    /// What makes `gh` send every request here, logged in.
    pub fn env(&self) -> [(&'static str, String); 4] {
        let proxy = || self.server.url.clone();
        [("GH_HOST", HOST.into()), ("GH_TOKEN", TOKEN.into()), ("HTTP_PROXY", proxy()), ("HTTPS_PROXY", proxy())]
    }

    pub fn remote(&self) -> PathBuf {
        self.hub().remote.clone()
    }

    /// Oldest first, with GraphQL's field names.
    pub fn pull_requests(&self) -> Vec<Value> {
        self.hub().pulls.clone()
    }

    /// The next pull request is created, but its reply is an error.
    pub fn lose_next_reply(&self) {
        self.hub().lose_reply = true;
    }

    fn hub(&self) -> MutexGuard<'_, Hub> {
        self.hub.lock().expect("the hub")
    }
}

async fn graphql(
    State(hub): State<Arc<Mutex<Hub>>>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> (StatusCode, Json<Value>) {
    if !headers.get("authorization").is_some_and(|given| given.as_bytes().ends_with(TOKEN.as_bytes())) {
        return (StatusCode::UNAUTHORIZED, Json(json!({"message": "Bad credentials"})));
    }
    let answer = hub.lock().expect("the hub").answer(body["query"].as_str().unwrap_or_default(), &body["variables"]);
    (
        StatusCode::OK,
        Json(answer.map_or_else(|why| json!({"errors": [{"message": why}]}), |data| json!({"data": data}))),
    )
}

impl Hub {
    fn answer(&mut self, query: &str, variables: &Value) -> Result<Value, String> {
        let index = |number: &Value| number.as_u64().map_or(usize::MAX, |number| number as usize - 1);
        if query.contains("createPullRequest") {
            self.create(&variables["input"])
        } else if query.contains("mergePullRequest") {
            self.merge(&variables["input"])
        } else if query.contains("pullRequests(") {
            let head = variables.get("headBranch").unwrap_or(&variables["headRefName"]);
            let nodes: Vec<_> = self.pulls.iter().rev().filter(|pull| pull["headRefName"] == *head).collect();
            let page = json!({"totalCount": nodes.len(), "nodes": nodes, "pageInfo": {"hasNextPage": false}});
            Ok(json!({"repository": {"pullRequests": page}}))
        } else if query.contains("pullRequest(") {
            Ok(json!({"repository": {"pullRequest": self.pulls.get(index(&variables["pr_number"]))}}))
        } else if query.contains("__type") {
            Ok(json!({}))
        } else {
            let repository = json!({
                "id": "R_1", "name": "widgets", "owner": {"login": "acme"}, "viewerPermission": "WRITE",
                "defaultBranchRef": {"name": git(&self.remote, &["branch", "--show-current"])},
            });
            Ok(json!({"repository": repository, "repo_000": repository, "viewer": {"login": "tester"}}))
        }
    }

    fn tip(&self, branch: &Value) -> String {
        let name = format!("refs/heads/{}", branch.as_str().unwrap_or_default());
        git(&self.remote, &["for-each-ref", "--format=%(objectname)", &name])
    }

    fn create(&mut self, input: &Value) -> Result<Value, String> {
        let (head, base) = (self.tip(&input["headRefName"]), self.tip(&input["baseRefName"]));
        if head.is_empty() || base.is_empty() || head == base {
            return Err(format!("No commits between {} and {}", input["baseRefName"], input["headRefName"]));
        }
        let number = self.pulls.len() + 1;
        let pull = json!({
            "id": format!("PR_{number}"), "number": number, "url": format!("http://{HOST}/acme/widgets/pull/{number}"),
            "state": "OPEN", "mergeStateStatus": "CLEAN", "isCrossRepository": false, "headRefOid": head,
            "headRefName": input["headRefName"], "baseRefName": input["baseRefName"],
            "title": input["title"], "body": input["body"],
        });
        self.pulls.push(pull.clone());
        if std::mem::take(&mut self.lose_reply) {
            return Err("Something went wrong while executing your query".into());
        }
        Ok(json!({"createPullRequest": {"pullRequest": pull}}))
    }

    fn merge(&mut self, input: &Value) -> Result<Value, String> {
        let pull = self.pulls.iter_mut().find(|pull| pull["id"] == input["pullRequestId"] && pull["state"] == "OPEN");
        let pull = pull.ok_or("Pull Request is not mergeable")?;
        if pull["headRefOid"] != input["expectedHeadOid"] {
            return Err("Head branch was modified".into());
        }
        let text = |key: &str| pull[key].as_str().unwrap_or_default();
        git(&self.remote, &["branch", "--force", text("baseRefName"), text("headRefOid")]);
        pull["state"] = "MERGED".into();
        Ok(json!({"mergePullRequest": {"clientMutationId": ""}}))
    }
}
