//! Listing, showing and drawing definitions, and shell completions.

use serde_json::Value;

use crate::project;

fn entry(list: &Value, name: &str) -> Value {
    let mut found = list.as_array().unwrap().iter().filter(|entry| entry["name"] == name);
    found.next().filter(|_| found.next().is_none()).unwrap_or_else(|| panic!("not one `{name}` in {list:#}")).clone()
}

#[test]
fn lists_give_each_name_once_with_where_it_comes_from() {
    let project = project();
    project.shell("sleep", "true");
    let activities = project.json(&["activity", "list"]);
    assert_eq!(entry(&activities, "sleep")["origin"]["layer"], "workspace");
    assert_eq!(entry(&activities, "agent_implement")["type"], "agent_loop");
    assert_eq!(entry(&project.json(&["persona", "list"]), "reviewer")["origin"]["layer"], "builtin");
    project.rondo(&["job", "list"]).exits(0).prints("refine");
}

#[test]
fn a_list_marks_jobs_that_cannot_run() {
    let project = project();
    project.job("off", "state: disabled\nsteps: [{id: a, target: 'activity:sleep'}]");
    project.job("faulty", "steps: [{id: a, target: 'activity:nothing'}]");
    project.rondo(&["job", "list"]).exits(0).prints("off (disabled)").prints("faulty (broken)");
    project.rondo(&["job", "show", "faulty"]).exits(0).prints("activity:nothing").tells("unknown activity");
}

#[test]
fn what_show_prints_can_be_saved_as_ones_own_definition() {
    let project = project();
    let shown = project.rondo(&["job", "show", "refine"]).exits(0).prints("# builtin/jobs/refine.yaml");
    project.write(".orbit/resources/refine.yaml", &shown.stdout);
    project.rondo(&["check"]).exits(0).prints("1 definition: no errors");
    let own = project.json(&["job", "show", "refine"]);
    assert_eq!(project.json(&["job", "show", own["id"].as_str().unwrap()])["origin"]["layer"], "workspace");
    project.rondo(&["persona", "show", "reveiwer"]).exits(2).tells("did you mean `reviewer`?");
}

#[test]
fn a_job_is_drawn_with_its_blocks_and_edges_and_its_text_escaped() {
    let project = project();
    project.job(
        "flow",
        r#"
        steps:
          - id: end
            loop:
              max_iterations: 2
              steps: [{id: work, target: 'activity:sleep'}, {id: ok, spec: {type: approval}}]
          - id: 'say "<no>"'
            depends_on: [{step: end, condition: failure}]
            spec: {type: agent_loop, instruction: Explain.}
        "#,
    );
    let expected = r#"flowchart TD
  subgraph s0 ["end: loop, at most 2 passes"]
    s1["work<br/>sleep"]
    s2{{"ok<br/>approval"}}
    s1 --> s2
    s2 -.->|"again"| s1
  end
  s3(["say #34;#60;no#62;#34;<br/>agent_loop"])
  s0 -. failure .-> s3
"#;
    assert_eq!(project.rondo(&["job", "show", "flow", "--mermaid"]).exits(0).stdout, expected);
}

#[test]
fn completions_offer_the_commands_and_none_of_the_hidden_ones() {
    let project = project();
    for shell in ["bash", "zsh", "fish"] {
        let ran = project.rondo(&["completions", shell]).exits(0).prints("approve").prints("input-json");
        assert!(!ran.stdout.contains("__relay"), "{shell}");
    }
}
