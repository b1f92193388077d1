//! Comments on lines, on both drivers.

use rondo_testkit::step;
use serde_json::Value;

use super::{Rig, agent, on_both};

#[test]
fn comments_on_lines_reach_the_next_round_which_shows_what_has_changed_since() {
    on_both(case);
}

fn case(rig: &Rig) -> Value {
    agent(
        rig,
        r#"case $ENVELOPE in
        *'notes:1\n> draft\nSay more.'*) echo revised > notes ;;
        *) echo draft > notes; echo same > other ;;
        esac; reply 0"#,
    );
    rig.job(
        "job",
        r#"isolation: worktree
steps:
  - id: rounds
    loop:
      max_iterations: 2
      break_when: "{{ steps.ask.status }} == completed"
      steps: [{id: work, agent: Go.}, {id: ask, approve: Good., continue_on_error: true}]"#,
    );
    rig.rondo(&["run", "job"]).exits(3);
    let run = rig.rondo(&["reject", "last", "--line", "notes:1: Say more.", "--json"]).exits(3).json();

    let own = rig.served.is_none().then(|| rig.serve());
    let (served, token) = (rig.served.or(own.as_ref()).unwrap(), rig.token(&["--user", "bob"]));
    let cookie = served.send("POST", "/sign-in", Some(&format!("token={token}"))).headers["set-cookie"].clone();
    let browser = served.with("Cookie", cookie.to_str().unwrap().split(';').next().unwrap());
    let inbox = browser.get("/").text;
    let review = inbox.split('"').find(|part| part.contains("/review/")).unwrap();
    let since = browser.get(&format!("{review}&since=last")).text;
    assert!(since.contains("Since the last review: 1 file") && since.contains("<code>revised</code>"), "{since}");
    step(&run, "rounds[0]/ask")["output"]["line_comments"].clone()
}
