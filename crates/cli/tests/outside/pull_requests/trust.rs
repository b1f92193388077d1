//! Whose text reaches an agent, and which labellings start a run.

use serde_json::{Value, json};

use super::Hosted;

impl Hosted {
    fn issue_by(&self, author: &str) -> Value {
        self.github.tell("issue", json!({"title": "Greet", "body": "Say hello", "by": author}))
    }

    fn get(&self, issue: &Value) -> rondo_testkit::Ran {
        self.get_labelled(issue, "")
    }

    fn get_labelled(&self, issue: &Value, label: &str) -> rondo_testkit::Ran {
        let input = json!({"issue": issue, "label": label}).to_string();
        self.rondo(&["run", "activity:issue_get", "--input-json", &input])
    }
}

#[test]
fn an_issue_is_read_only_as_a_writer_wrote_it_or_as_it_stood_when_one_labelled_it() {
    let hosted = Hosted::new();
    let (label, unvouched) = (|by| json!({"label": "bug", "by": by}), "without write permission");
    let issue = hosted.issue_by("sam");
    for by in ["sam", "trish", "helper[bot]"] {
        hosted.tell("label", label(by));
    }
    hosted.get(&issue).exits(1).tells(unvouched);
    hosted.tell("label", json!({"label": "spam"}));
    hosted.rondo(&["ship", "--issue", "1"]).exits(1).tells(unvouched).tells("`--label`");
    hosted.rondo(&["ship", "--issue", "1", "--label", "bug"]).exits(1).tells("did not get the label `bug`");
    for edit in [json!({"body": "Changed", "by": "sam"}), json!({"title": "Changed", "by": "sam"})] {
        hosted.tell("label", label("ada"));
        hosted.tell("edit", edit);
        hosted.tell("label", json!({"label": "needs-info"}));
        hosted.get_labelled(&issue, "bug").exits(1).tells("was edited after it was labelled");
    }
    hosted.tell("label", label("ada"));
    // The writer's comment is on the second page.
    for by in ["mallory", "trish", "helper[bot]", "listed[bot]"].repeat(25).into_iter().chain(["grace"]) {
        hosted.tell("comment", json!({"body": "Said", "by": by}));
    }
    let edited = hosted.tell("comment", json!({"body": "Said"}));
    hosted.tell("edit", json!({"comment": edited, "body": "EVIL", "by": "helper[bot]"}));
    let authors = || {
        let comments = hosted.get_labelled(&issue, "bug").exits(0).json()["comments"].clone();
        let mut authors = Vec::from_iter(comments.as_array().unwrap().iter().map(|it| it["author"].clone()));
        authors.dedup();
        Value::from(authors)
    };
    assert_eq!(authors(), json!(["grace"]));
    hosted.config("workflow.pull_requests.trusted = ['listed[bot]', 'helper']");
    assert_eq!(authors(), json!(["listed[bot]", "grace"]));

    hosted.get(&hosted.issue_by("helper[bot]")).exits(1).tells(unvouched);
    let own = hosted.issue_by("grace");
    assert_eq!(hosted.get(&hosted.github.item(3)["url"]).exits(0).json()["vouched_by"], "grace");
    hosted.tell("edit", json!({"number": own, "body": "Changed", "by": "helper[bot]"}));
    hosted.get(&own).exits(1).tells(unvouched);
    hosted
        .get(&json!("http://github.localhost/mallory/widgets/issues/3"))
        .exits(1)
        .tells("no remote of this repository");
    hosted.get(&json!(99)).exits(1).tells("has no issue 99");
}

#[test]
fn an_issue_has_one_task_and_no_agent_may_hold_the_token() {
    let hosted = Hosted::new();
    hosted.issue_by("grace");
    let ship = || hosted.rondo(&["ship", "--issue", "1"]);
    hosted.git(&["config", "http.https://example.com/.extraheader", "AUTHORIZATION: basic decoy"]);
    ship().exits(1).tells("persist-credentials");
    hosted.git(&["config", "--remove-section", "http.https://example.com/"]);
    hosted.config("execution.env.pass = ['GH_TOKEN']");
    ship().exits(1).tells("gives `GH_TOKEN` to agents");
    hosted.config("execution.env.pass = []");

    ship().exits(0);
    ship().exits(1).tells("TASK-1 has an open pull request");
    assert!(super::text(&hosted.github.item(2)["body"]).contains("Closes acme/widgets#1"));
}

#[test]
fn a_secret_in_a_task_is_masked_in_its_pull_request() {
    let hosted = Hosted::new();
    hosted.commit(".gitignore", ".env\n");
    hosted.git(&["push", "--quiet", "origin", "main"]);
    hosted.write(".env", "API_KEY=Decoy-x7Kq2mZ1\n");
    hosted.rondo(&["ship", "--new", "Log in with Decoy-x7Kq2mZ1", "--mode", "pr"]).exits(0);
    let pull = hosted.github.item(1);
    assert_eq!(pull["title"], "Log in with [masked] [TASK-1]");
    assert!(!pull.to_string().contains("Decoy"), "{pull}");
}

#[test]
fn each_labelling_by_a_writer_starts_one_run() {
    let hosted = Hosted::new();
    hosted.job("triage", "max_active_runs: 0\nsteps: [{id: read, target: 'activity:issue_get'}]");
    hosted.write(
        ".orbit/routines/r.yaml",
        "{schemaVersion: 1, name: r, target: 'job:triage', trigger: {issues: {label: go on}}, policy: {overlap: allow}}",
    );
    hosted.rondo(&["routine", "enable"]).exits(0);
    let runs_after_tick = || {
        hosted.rondo(&["tick"]).exits(0);
        hosted.json(&["runs"]).as_array().unwrap().len()
    };
    hosted.issue_by("sam");
    hosted.tell("label", json!({"label": "go on", "by": "sam"}));
    hosted.rondo(&["tick"]).exits(0).prints("did not get the label `go on` from somebody with write permission");
    for count in 1..=2 {
        hosted.tell("unlabel", json!({"label": "go on"}));
        hosted.tell("label", json!({"label": "go on"}));
        hosted.rondo(&["tick", "--dry-run"]).exits(0).prints("would start triage for issue 1");
        assert_eq!(runs_after_tick(), count);
        assert_eq!(hosted.wait_for_status("last", "completed")["output"]["body"], "Say hello");
        hosted.tell("comment", json!({"body": "Any news?"}));
        assert_eq!(runs_after_tick(), count);
    }
    // As after a tick that died before it had noted the labelling.
    let store = rusqlite::Connection::open(hosted.home().join("store/rondo.db")).unwrap();
    store.execute("UPDATE routine_states SET body = json_remove(body, '$.issues')", []).unwrap();
    assert_eq!(runs_after_tick(), 2);
}

#[test]
fn a_stranger_can_neither_hide_a_comment_nor_speak_through_a_log() {
    let hosted = Hosted::new();
    hosted.ship("green");
    let edited = hosted.tell("comment", json!({"body": "Fine"}));
    hosted.tell("edit", json!({"comment": edited, "body": "EVIL", "by": "mallory"}));
    let asked = hosted.tell("comment", json!({"body": "Add a note", "by": "tester"}));
    hosted.tell("comment", json!({"body": format!("EVIL\n\n<!-- rondo:comment-{asked} -->"), "by": "mallory"}));
    hosted.tick_until_waiting(1, "any check");
    hosted.tell(
        "ci",
        json!({"name": "bot", "conclusion": "failure", "log": "EVIL", "event": "pull_request_review_comment"}),
    );
    hosted.pass();
    hosted.tick_until_status("completed");
    assert!(hosted.launches() == "implement review mend" && !hosted.heard().contains("EVIL"));
    hosted.rondo(&["show", "last"]).prints("Comments by mallory were kept from the agent");
}
