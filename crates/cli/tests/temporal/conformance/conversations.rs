//! Steering, questions and `continue`, on both drivers.

use rondo_testkit::step;
use serde_json::{Value, json};

use super::{Rig, agent, on_both};
use crate::{detach, host, wait_for};

#[test]
fn an_agent_is_steered_asks_and_is_continued() {
    on_both(case);
}

fn case(rig: &Rig) -> Value {
    agent(
        rig,
        r#"case $ENVELOPE in
        *'"step":"build"'*'"follow_up"'*'planned'*) reply '"built"' ;;
        *'Ask first.'*'The left one.'*) reply '"planned"' ;;
        *'Ask first.'*) rondo tool call orbit.ask '{"question": "Which?"}' >&2; reply 0 ;;
        *) hold wandering ;;
        esac"#,
    );
    rig.job(
        "job",
        "steps: [{id: plan, spec: {type: agent_loop, may_ask: true}}, {id: build, agent: Go., continue: plan}]",
    );
    let id = detach(rig, &["job"]);
    wait_for(rig, "wandering");
    assert_eq!(rig.json(&["steer", &id, "Ask first."])["status"], "delivered");
    let waiting = rig.wait_for_status(&id, "waiting");
    assert_eq!(step(&waiting, "plan")["waiting"]["asked"]["question"], "Which?");

    let run = rig.json(&["answer", &id, "--text", "The left one."]);
    assert_eq!((&run["output"], host(&run, "build")), (&json!("built"), host(&run, "plan")));
    let each = |list: &str, key: &str| {
        Value::from_iter(step(&run, "plan")[list].as_array().unwrap().iter().map(|it| it[key].clone()))
    };
    let seen = json!([each("launches", "continued"), each("messages", "status")]);
    assert_eq!(seen, json!([[null, "steered", "answered"], ["delivered", "delivered"]]));
    seen
}
