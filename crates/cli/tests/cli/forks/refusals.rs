//! Where a fork cannot begin, and what it cannot be given.

use serde_json::json;

use super::{THREE_STEPS, calls, file_of, id, job, project};

#[test]
fn after_a_writer_in_the_checkout_the_nearest_step_is_that_writer() {
    let project = project();
    let reader = "{id: read, spec: {type: agent_loop, fsProfile: reviewer}}";
    job(&project, &format!("isolation: none\n{}", THREE_STEPS.replace('[', &format!("[{reader}, "))));
    let origin = project.json(&["run", "job"]);
    calls(&project);

    let refused = project.rondo(&["fork", id(&origin), "--from", "c"]).exits(1).tells("`a` worked in the checkout");
    refused.tells(&format!("rondo fork {} --from a", id(&origin)));

    let fork = project.json(&["fork", id(&origin), "--from", "a", "--crew", "second"]);
    assert_eq!(calls(&project), "second a, second b, second c");
    assert_eq!(file_of(&fork, "log"), "second a\nsecond b\nsecond c\n");
    assert_eq!(project.read("log"), "first a\nfirst b\nfirst c\n");
}

#[test]
fn between_writers_that_share_a_folder_it_is_their_block_and_readers_are_no_obstacle() {
    let project = project();
    let reader = |id| format!("{{id: {id}, spec: {{type: agent_loop, fsProfile: reviewer}}}}");
    job(
        &project,
        &format!(
            "steps:
  - {{id: a, agent: One}}
  - {{id: both, parallel: {{join: {{mode: all}}, branches: [{{id: x, run: touch x}}, {{id: y, run: touch y}}]}}}}
  - {{id: look, parallel: {{join: {{mode: all}}, branches: [{}, {}]}}}}",
            reader("read1"),
            reader("read2")
        ),
    );
    let origin = project.json(&["run", "job"]);
    calls(&project);

    project.rondo(&["fork", id(&origin), "--from", "y"]).exits(1).tells("`both/x` was writing").tells("--from both`");

    let fork = project.json(&["fork", id(&origin), "--from", "read2", "--crew", "second"]);
    assert_eq!(calls(&project), "second look/read2");
    assert_eq!(["x", "y", "log"].map(|name| file_of(&fork, name)), ["", "", "first a\n"]);
}

#[test]
fn an_option_that_is_wrong_or_would_do_nothing_makes_no_fork() {
    let project = project();
    job(&project, "steps: [{id: a, agent: One}, {id: check, run: 'false'}, {id: never, run: 'true'}]");
    project.rondo(&["run", "job"]).exits(1);
    for (options, code, words) in [
        ("--from chek", 2, "`check`"),
        ("--from never", 1, "the nearest step that it did begin is `check`"),
        ("--crew second --crew nobody", 2, "nobody"),
        ("--from check --crew second", 2, "`--crew` would change nothing"),
        ("--from check --model big", 2, "`--model` would change nothing"),
        ("--from check --note Hello", 2, "no agent to give the note to"),
        ("--note ''", 2, "must not be empty"),
    ] {
        project.paste(&format!("rondo fork last {options}")).exits(code).tells(words);
    }
    assert_eq!(json!(project.json(&["runs"]).as_array().unwrap().len()), 1);
}
