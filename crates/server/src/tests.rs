//! The API, called in this process on a store of its own and a clock that stands still.

use std::net::Ipv4Addr;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{Request, StatusCode, header, request};
use axum::routing::post;
use rondo_dashboard::Dashboard;
use rondo_runtime::access::{self, Role};
use rondo_runtime::{Background, Caller, Clock, Error, ErrorKind, Home, Runtime, Surroundings, Workspace};
use serde_json::{Value, json};
use tempfile::TempDir;
use tower::ServiceExt;

use crate::auth::{WORKSPACE_HEADER, Worker};
use crate::error::ApiError;
use crate::guard::Hosts;
use crate::{Server, WorkerRoutes};

const START: &str = "2030-01-02T03:04:05Z";

/// A server with two workspaces.
struct TestServer {
    router: Router,
    clock: Clock,
    admin: Caller,
    here: Workspace,
    elsewhere: Workspace,
    _dir: TempDir,
}

/// Sends requests with one token, in one workspace or in none.
#[derive(Clone)]
struct TestClient {
    router: Router,
    secret: String,
    workspace: Option<String>,
}

#[derive(Debug, PartialEq)]
struct Answer {
    status: u16,
    body: Value,
}

impl TestServer {
    fn new() -> Self {
        Self::with_workers(None)
    }

    fn with_workers(workers: Option<WorkerRoutes>) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let clock = Clock::manual(START.parse().unwrap());
        let surroundings = Surroundings { clock: clock.clone(), background: Background::Thread };
        let runtime = Runtime::open_with(Home::at(&dir.path().join("home")), surroundings).unwrap();
        let admin = Caller::local(&runtime, "admin");
        let [here, elsewhere] = ["here", "elsewhere"].map(|name| {
            std::fs::create_dir_all(dir.path().join(name).join(".orbit")).unwrap();
            access::workspace_at(&admin, &dir.path().join(name)).unwrap()
        });
        let dashboard = Dashboard::new(runtime.clone(), here.clone()).unwrap();
        let hosts = Hosts::new(Ipv4Addr::LOCALHOST.into(), Vec::new());
        let router = crate::router(&Server::new(runtime), dashboard, hosts, workers);
        Self { router, clock, admin, here, elsewhere, _dir: dir }
    }

    /// A client in `here`, whose token reaches every workspace.
    fn client(&self, user: &str, role: Role) -> TestClient {
        self.limited_client(user, role, &[]).within(&self.here)
    }

    /// A client that names no workspace, and whose token reaches only these.
    fn limited_client(&self, user: &str, role: Role, workspaces: &[&Workspace]) -> TestClient {
        let workspaces: Vec<_> = workspaces.iter().copied().cloned().collect();
        let (_, secret) = access::create_token(&self.admin, user, role, &workspaces).unwrap();
        TestClient { router: self.router.clone(), secret, workspace: None }
    }

    /// Starts an approval in `here`, and gives its path and its continuation token.
    async fn waiting_approval(&self) -> (String, Value) {
        let operator = self.client("olga", Role::Operator);
        operator.post("/activities", approval("sign-off")).await.expect(201);
        let run = operator.post("/activities/sign-off/runs", json!({ "input": "Ship it?" })).await.expect(201);
        assert_eq!(run["state"], "awaiting_human_decision", "{run}");
        (format!("/activities/sign-off/runs/{}", text(&run["id"])), run["continuation_token"].clone())
    }
}

impl TestClient {
    fn within(&self, workspace: &Workspace) -> Self {
        Self { workspace: Some(workspace.id.clone()), ..self.clone() }
    }

    fn request(&self, method: &str, path: &str) -> request::Builder {
        let request = anonymous(method, path).header(header::AUTHORIZATION, format!("Bearer {}", self.secret));
        request.header(WORKSPACE_HEADER, self.workspace.as_deref().unwrap_or_default())
    }

    async fn call(&self, method: &str, path: &str, body: Value) -> Answer {
        send(&self.router, self.request(method, &format!("/api/v1{path}")), body.to_string()).await
    }

    async fn get(&self, path: &str) -> Answer {
        self.call("GET", path, json!({})).await
    }

    async fn post(&self, path: &str, body: Value) -> Answer {
        self.call("POST", path, body).await
    }

    /// Follows a run's stream of events, which ends when the run does.
    async fn wait_for_end(&self, run: &Value) {
        let path =
            format!("/pipelines/{}/runs/{}/events/stream", text(&run["pipeline_id"]), text(&run["pipeline_run_id"]));
        self.get(&path).await.expect(200);
    }
}

impl Answer {
    #[track_caller]
    fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    /// The status and the error's code.
    fn error(&self) -> (u16, &str) {
        (self.status, self.body["error"]["code"].as_str().unwrap_or_default())
    }
}

fn anonymous(method: &str, path: &str) -> request::Builder {
    Request::builder().method(method).uri(path).header(header::HOST, "localhost")
}

async fn send(router: &Router, request: request::Builder, body: impl Into<Body>) -> Answer {
    let response = router.clone().oneshot(request.body(body.into()).unwrap()).await.unwrap();
    let status = response.status().as_u16();
    let bytes = to_bytes(response.into_body(), usize::MAX).await.unwrap();
    Answer { status, body: serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into()) }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn approval(name: &str) -> Value {
    json!({ "name": name, "description": "", "type": "approval", "config": {} })
}

fn decision(token: &Value, key: &str, decision: &str) -> Value {
    let result = json!({ "action": "submit_human_decision", "decision": decision });
    json!({ "continuation_token": token, "idempotency_key": key, "result": result })
}

#[tokio::test]
async fn a_missing_unknown_or_revoked_token_is_refused() {
    let server = TestServer::new();
    let request = anonymous("GET", "/api/v1/users/me").body(Body::empty()).unwrap();
    let response = server.router.clone().oneshot(request).await.unwrap();
    assert_eq!(response.status(), StatusCode::UNAUTHORIZED);
    assert_eq!(response.headers()[header::WWW_AUTHENTICATE], "Bearer");

    let client = server.client("vera", Role::Viewer);
    let stranger = TestClient { secret: "rondo_unknown".into(), ..client.clone() };
    assert_eq!(stranger.get("/users/me").await.error(), (401, "authentication_required"));
    assert_eq!(client.get("/users/me").await.expect(200)["id"], "vera");
    access::revoke_token(&server.admin, &access::tokens(&server.admin).unwrap()[0].id).unwrap();
    assert_eq!(client.get("/users/me").await.error(), (401, "authentication_required"));
}

#[tokio::test]
async fn each_role_may_do_only_its_own_part() {
    let server = TestServer::new();
    let task = json!({ "title": "Fix it" });
    for role in [Role::Viewer, Role::Approver] {
        let client = server.client("vera", role);
        client.get("/tasks").await.expect(200);
        let refused = client.post("/tasks", task.clone()).await;
        assert_eq!(refused.error(), (403, "insufficient_role"));
        let message = format!("this needs the role `operator`, and the token has `{}`", role.name());
        assert_eq!(refused.body["error"]["message"], message);
    }
    assert_eq!(server.client("will", Role::Worker).get("/tasks").await.error(), (403, "insufficient_role"));
    let operator = server.client("olga", Role::Operator);
    assert_eq!(operator.post("/tasks", task).await.expect(201)["created_by"]["name"], "olga");
    assert_eq!(operator.get("/tasks").await.expect(200)["total"], 1);
}

#[tokio::test]
async fn a_limited_token_reaches_only_its_workspaces() {
    let server = TestServer::new();
    let client = server.limited_client("lena", Role::Operator, &[&server.elsewhere]);
    let listed = client.get("/workspaces").await.expect(200);
    assert_eq!((&listed["total"], text(&listed["items"][0]["id"])), (&json!(1), server.elsewhere.id.as_str()));
    client.get("/tasks").await.expect(200);

    let denied = (403, "workspace_access_denied");
    assert_eq!(client.within(&server.here).get("/tasks").await.error(), denied);
    assert_eq!(client.get(&format!("/workspaces/{}", server.here.id)).await.error(), denied);
    assert_eq!(client.post("/workspaces", json!({ "root": server.here.root })).await.error(), denied);
}

#[tokio::test]
async fn a_token_that_reaches_several_workspaces_must_choose_one() {
    let server = TestServer::new();
    let client = server.limited_client("vera", Role::Viewer, &[&server.here, &server.elsewhere]);
    assert_eq!(client.get("/tasks").await.error(), (409, "workspace_selection_required"));
    client.within(&server.here).get("/tasks").await.expect(200);
}

#[tokio::test]
async fn a_run_in_another_workspace_does_not_exist() {
    let server = TestServer::new();
    let (path, token) = server.waiting_approval().await;
    let run = server.client("vera", Role::Viewer).get(&path).await.expect(200);
    let limited = server.limited_client("lena", Role::Operator, &[&server.elsewhere]);
    let unlimited = server.client("olga", Role::Operator).within(&server.elsewhere);
    for client in [limited, unlimited] {
        let by_id = client.get(&format!("/pipeline-runs/{}", text(&run["pipeline_run_id"]))).await;
        assert_eq!(by_id.error(), (404, "pipeline_run_not_found"));
        let decided = client.post(&format!("{path}/continue"), decision(&token, "key", "approved")).await;
        assert_eq!(decided.error(), (404, "activity_run_not_found"));
        assert_eq!(client.get("/pipeline-runs").await.expect(200)["total"], 0);
    }
}

#[tokio::test]
async fn a_limited_token_changes_a_shared_definition_only_as_its_owner() {
    let server = TestServer::new();
    server.client("olga", Role::Operator).post("/activities", approval("theirs")).await.expect(201);
    let client = server.limited_client("lena", Role::Operator, &[&server.here]);
    client.post("/activities", approval("mine")).await.expect(201);
    let patch = json!({ "description": "Changed" });
    client.call("PATCH", "/activities/mine", patch.clone()).await.expect(200);
    assert_eq!(client.call("PATCH", "/activities/theirs", patch).await.error(), (403, "workspace_access_denied"));
}

#[tokio::test]
async fn a_decision_is_taken_once_and_its_repeat_gets_the_first_reply() {
    let server = TestServer::new();
    let (path, token) = server.waiting_approval().await;
    let (path, approve) = (format!("{path}/continue"), decision(&token, "key", "approved"));
    let viewer = server.client("vera", Role::Viewer);
    assert_eq!(viewer.post(&path, approve.clone()).await.error(), (403, "insufficient_role"));

    let approver = server.client("abe", Role::Approver);
    let first = approver.post(&path, approve.clone()).await.expect(200);
    assert_eq!((text(&first["status"]), text(&first["output"]["decided_by"])), ("completed", "abe"));
    viewer.wait_for_end(&first).await;
    server.clock.advance(Duration::from_secs(60));
    assert_eq!(approver.post(&path, approve.clone()).await.expect(200), first);

    let conflict = (409, "activity_run_token_conflict");
    assert_eq!(approver.post(&path, decision(&token, "other", "rejected")).await.error(), conflict);
    assert_eq!(server.client("ann", Role::Approver).post(&path, approve).await.error(), conflict);

    let run = format!("/pipelines/{}/runs/{}", text(&first["pipeline_id"]), text(&first["pipeline_run_id"]));
    assert_eq!(viewer.get(&run).await.expect(200)["status"], "completed");
    let events = viewer.get(&format!("{run}/events?limit=100")).await.expect(200);
    let events = events["items"].as_array().unwrap().iter();
    let decisions = events.filter(|event| event["event_type"] == "human_decision_submitted");
    assert_eq!(decisions.map(|event| text(&event["actor_id"])).collect::<Vec<_>>(), ["abe"]);
}

#[tokio::test]
async fn a_faulty_decision_leaves_the_question_and_the_key_free() {
    let server = TestServer::new();
    let (path, token) = server.waiting_approval().await;
    let (path, approver) = (format!("{path}/continue"), server.client("abe", Role::Approver));
    let mut faulty = decision(&token, "key", "approved");
    faulty["result"]["answers"] = json!({ "q": "a" });
    assert_eq!(approver.post(&path, faulty.clone()).await.error(), (422, "activity_run_validation_error"));
    faulty["result"]["action"] = "other".into();
    assert_eq!(approver.post(&path, faulty).await.error(), (409, "activity_run_invalid_transition"));

    let rejected = approver.post(&path, decision(&token, "key", "rejected")).await.expect(200);
    assert_eq!(rejected["status"], "failed");
    approver.wait_for_end(&rejected).await;
}

#[tokio::test]
async fn a_changelog_has_each_change_at_the_time_of_the_clock() {
    let server = TestServer::new();
    let client = server.client("olga", Role::Operator);
    client.post("/activities", approval("sign-off")).await.expect(201);
    server.clock.advance(Duration::from_secs(3600));
    let changed = client.call("PATCH", "/activities/sign-off", json!({ "status": "disabled" })).await.expect(200);
    assert_eq!((&changed["version"], text(&changed["created_at"])), (&json!(2), START));

    let log = client.get("/activities/sign-off/changelog").await.expect(200);
    let changes = log["items"].as_array().unwrap().iter();
    let changes: Vec<_> = changes.map(|it| (text(&it["change_type"]), text(&it["changed_at"]))).collect();
    assert_eq!(changes, [("disabled", "2030-01-02T04:04:05Z"), ("created", START)]);
}

#[tokio::test]
async fn each_kind_of_mistake_has_its_status_and_code() {
    let server = TestServer::new();
    let client = server.client("olga", Role::Operator);
    client.post("/activities", approval("sign-off")).await.expect(201);
    client.post("/pipelines", json!({ "name": "release", "steps": [{ "activity_id": "sign-off" }] })).await.expect(201);
    let unknown_step = json!({ "name": "other", "steps": [{ "activity_id": "nothing" }] });
    let none = || json!({});
    for (method, path, body, expected) in [
        ("GET", "/nothing", none(), (404, "route_not_found")),
        ("PUT", "/tasks", none(), (405, "method_not_allowed")),
        ("GET", "/tasks/TASK-9", none(), (404, "task_not_found")),
        ("GET", "/pipelines/nothing", none(), (404, "pipeline_not_found")),
        ("GET", "/tasks?limit=0", none(), (422, "request_validation_error")),
        ("POST", "/activities", approval("a/b"), (422, "activity_validation_error")),
        ("POST", "/pipelines", json!({ "name": "other", "steps": [] }), (422, "invalid_pipeline_steps")),
        ("POST", "/pipelines", unknown_step, (404, "referenced_resource_not_found")),
        ("DELETE", "/activities/sign-off", none(), (409, "resource_in_use")),
        ("DELETE", "/activities/sleep", none(), (409, "definition_read_only")),
        ("DELETE", "/personas/engineer", none(), (409, "builtin_instruction_immutable")),
    ] {
        assert_eq!(client.call(method, path, body).await.error(), expected, "{method} {path}");
    }
    let too_large = client.request("POST", "/api/v1/tasks").header(header::CONTENT_LENGTH, 9 << 20);
    assert_eq!(send(&server.router, too_large, "").await.error(), (413, "request_too_large"));
}

#[test]
fn a_journal_that_does_not_fit_is_a_conflict() {
    let error = ApiError::from(Error::new(ErrorKind::JournalMismatch, "it does not fit").with_hint("go back"));
    assert_eq!((error.status, error.problem.code.as_str()), (StatusCode::CONFLICT, "journal_mismatch"));
    assert_eq!(error.problem.details["hint"], "go back");
}

#[tokio::test]
async fn a_server_without_the_workers_routes_tells_a_worker_so() {
    let server = TestServer::new();
    let refused =
        send(&server.router, server.client("will", Role::Worker).request("POST", "/worker/v1/hello"), "").await;
    assert_eq!(refused.error(), (409, "refused"));
    assert!(text(&refused.body["error"]["message"]).starts_with("this server takes no workers"));
}

#[tokio::test]
async fn the_workers_routes_take_only_a_workers_token() {
    let routes = WorkerRoutes::new().route("/worker/v1/hello", post(async |_: Worker| "hello"));
    let server = TestServer::with_workers(Some(routes));
    let hello = async |request| send(&server.router, request, "").await;
    let with_role = |role| server.client("will", role).request("POST", "/worker/v1/hello");
    assert_eq!(hello(with_role(Role::Worker)).await.expect(200), "hello");
    assert_eq!(hello(with_role(Role::Operator)).await.error(), (403, "insufficient_role"));
    assert_eq!(hello(anonymous("POST", "/worker/v1/hello")).await.error(), (401, "authentication_required"));
}
