//! `rondo ship` with an issue, from a machine that has only `RONDO_SERVER`.

use rondo_testkit::Running;
use serde_json::json;

use super::Hosted;

#[test]
fn an_issue_is_shipped_and_taken_up_through_a_server() {
    let hosted = Hosted::new();
    let (served, token, laptop) = (hosted.serve(), hosted.token(&["--user", "ada"]), crate::project());
    let ship = |arguments: &[&str]| {
        let mut command = laptop.command(&[&["ship"], arguments].concat());
        Running::start(command.envs([("RONDO_SERVER", &served.url), ("RONDO_TOKEN", &token)])).wait()
    };
    hosted.github.tell("issue", json!({"title": "Greet", "by": "sam"}));
    hosted.tell("label", json!({"label": "rondo"}));
    ship(&["--issue", "1"]).exits(1).tells("`--label`");
    ship(&["--issue", "1", "--label", "rondo"]).exits(0).prints("pull/2");

    hosted.tell("ci", json!({"number": 2, "conclusion": "success"}));
    hosted.tell("review", json!({"number": 2, "state": "APPROVED"}));
    ship(&["TASK-1", "--continue", "--until", "merged"]).exits(0);
    assert_eq!((&hosted.github.item(2)["state"], &hosted.task("TASK-1")["status"]), (&json!("MERGED"), &json!("done")));
}
