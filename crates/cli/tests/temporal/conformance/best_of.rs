//! `best_of` with `land`, on both drivers.

use serde_json::{Value, json};

use super::{Rig, agent, on_both};

#[test]
fn the_winner_lands_and_the_ending_says_how_to_get_it() {
    on_both(case);
}

fn case(rig: &Rig) -> Value {
    agent(
        rig,
        r#"case $RONDO_STEP in
        *judge) reply '{"winner": 0, "reason": "Only one"}' ;;
        *) echo 42 > answer; reply '{"summary": "Done"}' ;;
        esac"#,
    );
    let inputs = ["prompt=Answer it", "crews=mine", "land=true"].map(|input| ["--input", input]).concat();

    let ran = rig.rondo(&[&["run", "best_of"], &inputs[..]].concat()).exits(0);

    assert!(!ran.stderr.contains("git merge"), "{}", ran.stderr);
    if rig.served.is_some() {
        ran.tells("merged into origin/main").tells("git pull origin main");
        rig.git(&["pull", "--quiet", "origin", "main"]);
    }
    rig.rondo(&["show", "last"]).prints("merged into main");
    let logs = rig.rondo(&["logs", "last", "land"]).stdout;
    assert!(!logs.contains("refs/heads/"), "{logs}");
    assert_eq!(rig.read("answer"), "42\n");
    json!([rig.show("last")["output"]["merged"], rig.git(&["log", "-1", "--format=%s"])])
}
