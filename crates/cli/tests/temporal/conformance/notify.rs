//! The notify command, on both drivers.

use rondo_testkit::wait_until;
use serde_json::{Value, json};

use super::{Rig, on_both};
use crate::{lines, script};

#[test]
fn the_user_is_told_when_a_run_waits_and_when_it_ends() {
    on_both(case);
}

fn case(rig: &Rig) -> Value {
    let program = rig.script("tell", &script(rig, r#"cat >> "$S/told""#));
    rig.config(&format!("notify.command = [{}]", json!(program)));
    rig.job("job", "steps: [{id: gate, spec: {type: approval}}]");
    rig.rondo(&["run", "job"]).exits(3);
    wait_until("the wait is told", || lines(rig, "told").len() == 1);
    rig.rondo(&["approve", "last"]).exits(0);
    wait_until("the end is told", || lines(rig, "told").len() == 2);

    let told = lines(rig, "told").into_iter().map(|line| serde_json::from_str::<Value>(&line).unwrap());
    let seen = Value::from_iter(told.map(|event| json!([event["event"], event["needs_person"]])));
    assert_eq!(seen, json!([["run.waiting", true], ["run.completed", false]]));
    seen
}
