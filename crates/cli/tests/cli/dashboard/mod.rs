//! Who gets into the dashboard, and what they may do there. The pages themselves are tested in a browser.

use rondo_testkit::{Answer, Client, Project, Served};
use serde_json::{Value, json};

use crate::project;

mod true_pages;
mod versions;

/// A signed-in browser.
pub struct Browser {
    pub client: Client,
    form_token: String,
}

impl Browser {
    fn welcomed(server: &Served, welcome: Answer) -> Self {
        let cookie = welcome.headers["set-cookie"].to_str().unwrap();
        assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite"), "{cookie}");
        let client = anonymous(server).with("cookie", cookie.split(';').next().unwrap());
        let page = client.get("/").text;
        let form_token = page.split(r#"name="form_token" value=""#).nth(1).unwrap().split('"').next().unwrap().into();
        Self { client, form_token }
    }

    pub fn with_token(server: &Served, secret: &str) -> Self {
        Self::welcomed(server, anonymous(server).send("POST", "/sign-in", Some(&format!("token={secret}"))))
    }

    pub fn submit(&self, path: &str, fields: &str) -> Answer {
        self.client.send("POST", path, Some(&format!("form_token={}&once=1&{fields}", self.form_token)))
    }

    /// The field that names the version of what the form for `action` on `page` is shown with.
    pub fn seen(&self, page: &str, action: &str) -> String {
        let page = self.client.get(page).text;
        let form = page.split_once(&format!(r#"{action}" data-draft"#)).unwrap_or_else(|| panic!("{page}")).1;
        format!("seen={}", form.split(r#"name="seen" value=""#).nth(1).unwrap().split('"').next().unwrap())
    }

    /// The path of the first review in the inbox.
    pub fn review(&self) -> Option<String> {
        self.client.get("/").text.split('"').find(|part| part.contains("/review/")).map(String::from)
    }
}

fn anonymous(server: &Served) -> Client {
    server.without("authorization")
}

/// The path of a run that waits for an approval.
fn waiting(project: &Project) -> String {
    project.job("gate", "steps: [{id: ask, spec: {type: approval, config: {}}}]");
    format!("/runs/{}", project.rondo(&["run", "gate", "--json"]).exits(3).json()["id"].as_str().unwrap())
}

#[test]
fn the_printed_link_signs_in_once() {
    let project = project();
    let server = project.serve();
    let told: Value = serde_json::from_str(&server.process.stdout()).unwrap();
    let link = told["sign_in_url"].as_str().unwrap().strip_prefix(&server.url).unwrap();
    assert_eq!(anonymous(&server).get("/").status, 401);
    let inbox = Browser::welcomed(&server, anonymous(&server).get(link)).client.get("/");
    assert_eq!(inbox.status, 200);
    assert!(inbox.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    assert_eq!(anonymous(&server).get(link).status, 401);
}

#[test]
fn an_unknown_address_gives_a_browser_a_page_and_a_program_the_error_body() {
    let project = project();
    let server = project.serve();
    let page = anonymous(&server).with("accept", "text/html,*/*;q=0.8").get("/rnus");
    assert_eq!(page.status, 404);
    assert!(page.text.contains("no such page") && page.headers.contains_key("content-security-policy"), "{page:?}");
    server.get("/rnus").fails(404, "route_not_found");
}

#[test]
fn a_form_needs_its_token_and_the_role_of_the_api() {
    let project = project();
    let (run, server) = (waiting(&project), project.serve());
    let [viewer, approver] = ["viewer", "approver"]
        .map(|role| Browser::with_token(&server, &project.token(&["--user", role, "--role", role])));
    let decide = format!("{run}/decide");
    assert_eq!(approver.client.send("POST", &decide, Some("verdict=approve")).status, 403);
    assert_eq!(viewer.submit(&decide, "verdict=approve").status, 403);
    assert_eq!(approver.submit(&format!("{run}/cancel"), "").status, 403);
    let operator = Browser::with_token(&server, &project.token(&["--user", "ada"]));
    assert_eq!(operator.submit(&format!("{run}/budget"), "seen=1&budget.max_cost_usd=-1").status, 422);
    assert_eq!(operator.submit(&format!("{run}/budget"), "seen=1&budget.max_cost_usd=inf").status, 422);
    assert_eq!(operator.submit(&decide, "verdict=approve").status, 422, "it must name its question");
    assert_eq!(project.show("last")["status"], "waiting");

    let seen = approver.seen(&approver.review().unwrap(), "/decide");
    assert_eq!(approver.submit(&decide, &format!("{seen}&verdict=approve")).status, 303);
    assert_eq!(project.wait_for_status("last", "completed")["output"]["decided_by"], "approver");
    assert!(operator.submit(&decide, &format!("{seen}&verdict=reject")).text.contains("already approved by approver"));
}

#[test]
fn a_session_has_its_tokens_workspaces_and_ends_with_it() {
    let project = project();
    let (run, server) = (waiting(&project), project.serve());
    let elsewhere = project.beside("elsewhere");
    std::fs::create_dir(&elsewhere).unwrap();
    let secret = project.token(&["--user", "guest", "--workspace", elsewhere.to_str().unwrap()]);
    let guest = Browser::with_token(&server, &secret).client;
    assert_eq!(guest.get(&run).status, 404);
    assert_eq!(guest.get(&format!("/tasks?workspace={}", server.workspace)).status, 404);
    assert!(["/", "/runs"].iter().all(|page| !guest.get(page).text.contains(&run)));

    let tokens = project.json(&["token", "list"]);
    let id = tokens.as_array().unwrap().iter().find(|token| token["user"] == "guest").unwrap()["id"].as_str().unwrap();
    project.rondo(&["token", "revoke", id]).exits(0);
    assert_eq!(guest.get("/").status, 401);
}

#[test]
fn the_page_of_a_wide_fan_out_does_not_grow_with_its_items() {
    let project = project();
    let worker = "{id: nap, target: 'activity:sleep', default_input: {seconds: 0}}";
    project.job("wide", &format!("steps: [{{id: all, fan_in: {{join: {{mode: all}}}}, fan_out: {{items: '{{{{ range(2000) | list }}}}', max_workers: 64, worker: {worker}}}}}]\noutput: done"));
    let run = project.json(&["run", "wide"]);
    let server = project.serve();
    let page = Browser::with_token(&server, &project.token(&["--user", "ada"]))
        .client
        .get(&format!("/runs/{}", run["id"].as_str().unwrap()));
    assert!(page.text.contains("2,000 of 2,000") && page.text.len() < 50_000, "{} bytes", page.text.len());
}

#[test]
fn an_operator_disables_a_stored_activity_and_sees_that_in_its_history() {
    let project = project();
    let server = project.serve();
    let quiz = json!({"quiz": {"questions": [{"id": "word", "prompt": "Which?", "answer": "swordfish"}]}});
    let created =
        server.post("activities", json!({"name": "Ask", "description": "", "type": "quiz", "config": quiz})).is(201);
    let page = format!("/catalog/activity/{}", created["id"].as_str().unwrap());
    let operator = Browser::with_token(&server, &project.token(&["--user", "alice"]));
    assert_eq!(operator.submit(&format!("{page}/status"), "seen=active&status=disabled").status, 303);
    let shown = operator.client.get(&page).text;
    assert!(shown.contains("<strong>disabled</strong>") && shown.contains(">Enable</button>"), "{shown}");
    assert!(operator.client.get("/catalog").text.contains(&page));
    assert_ne!(project.rondo(&["run", "activity:Ask"]).code, 3, "a disabled activity starts no run");

    let approver = Browser::with_token(&server, &project.token(&["--user", "bo", "--role", "approver"]));
    let shown = approver.client.get(&page);
    assert!(shown.status == 200 && !shown.text.contains("swordfish"), "{}", shown.text);
}

#[test]
fn the_web_demo_opens_a_browser_on_a_run_that_waits_at_its_approval() {
    let project = project();
    for opener in ["xdg-open", "open"] {
        project.script(opener, "echo \"$1\" > link.part; mv link.part link");
    }
    let demo = project.spawn(&["demo", "--web"]);
    project.wait_for_file("link");
    assert!(demo.stdout().contains(project.read("link").trim()));
    assert_eq!(project.json(&["runs", "--all"])[0]["status"], "waiting");
}
