//! `rondo fork` and `rondo compare`.

mod comparing;
mod delivery;
mod keeping;
mod refusals;

use std::fs;
use std::path::Path;

use rondo_testkit::{Project, step};
use serde_json::{Value, json};

/// Each crew notes `CREW STEP` in `$HOME/calls`, keeps its envelope in `$HOME/STEP`, and adds a line to the file `log`
/// unless its step's id begins with `read`. A call costs one dollar. `first` is the default.
fn project() -> Project {
    let project = crate::project();
    for crew in ["third", "second", "first"] {
        let script = format!(
            r#"id=${{RONDO_STEP##*/}}; echo "{crew} $RONDO_STEP" >> "$HOME/calls"; printf %s "$ENVELOPE" > "$HOME/$id"
            case $id in read*) ;; *) echo "{crew} $id" >> log ;; esac
            reply '{{"by":"{crew}"}}' '{{"input_tokens":10,"output_tokens":1,"cost_usd":1}}'"#
        );
        project.crew(crew, &script);
    }
    project
}

fn job(project: &Project, text: &str) {
    project.write(".orbit/resources/job.yaml", text);
}

/// The calls since this was last asked.
fn calls(project: &Project) -> String {
    let file = project.user_home().join("calls");
    let calls = fs::read_to_string(&file).unwrap_or_default();
    fs::write(file, "").unwrap();
    Vec::from_iter(calls.lines()).join(", ")
}

fn envelope(project: &Project, step: &str) -> Value {
    serde_json::from_str(&fs::read_to_string(project.user_home().join(step)).unwrap()).unwrap()
}

fn id(run: &Value) -> &str {
    run["id"].as_str().unwrap()
}

fn file_of(run: &Value, name: &str) -> String {
    fs::read_to_string(Path::new(run["worktree"].as_str().unwrap()).join(name)).unwrap()
}

const THREE_STEPS: &str = "steps: [{id: a, agent: One}, {id: b, agent: Two}, {id: c, agent: Three}]";

#[test]
fn a_fork_keeps_the_files_and_results_before_its_step_and_leaves_its_origin_alone() {
    let project = project();
    job(
        &project,
        "steps:
  - {id: a, agent: One}
  - {id: commit, target: 'activity:git_commit', default_input: {message: One}}
  - {id: l, loop: {max_iterations: 2, on_exhausted: continue, steps: [{id: b, agent: Two}]}}
  - {id: c, agent: Three, default_input: {earlier: '{{ steps.a.output.by }}'}}",
    );
    let origin = project.json(&["run", "job"]);
    calls(&project);

    let options = ["--from", "l[1]/b", "--crew", "second", "--model", "big", "--note", "Mind {{ this }}"];
    let fork = project.json(&[&["fork", id(&origin)], &options[..]].concat());

    assert_eq!(calls(&project), "second l[1]/b, second c");
    assert_eq!(file_of(&fork, "log"), "first a\nfirst b\nsecond b\nsecond c\n");
    assert_eq!(file_of(&origin, "log"), "first a\nfirst b\nfirst b\nfirst c\n");
    assert_eq!(project.show(id(&origin)), origin);
    let tip = |run: &Value| project.git(&["rev-parse", run["branch"].as_str().unwrap()]);
    assert_eq!((tip(&fork), &fork["branch"]), (tip(&origin), &json!(format!("rondo/{}", id(&fork)))));
    let (noted, later) = (envelope(&project, "b"), envelope(&project, "c"));
    assert!(noted["instruction"].as_str().unwrap().ends_with("Mind {{ this }}") && !later.to_string().contains("Mind"));
    assert_eq!((&later["input"]["earlier"], &later["model"]), (&json!("first"), &json!("big")));

    assert_eq!(
        (&fork["usage"]["cost_usd"], &fork["forked_from"]["kept_usage"]["cost_usd"]),
        (&json!(2.0), &json!(2.0))
    );
    assert_eq!((&step(&fork, "l[0]/b")["kept"], &step(&fork, "l[1]/b")["kept"]), (&json!(true), &Value::Null));
    assert_eq!(project.json(&["receipt", id(&fork)])["usage"]["cost_usd"], 2.0);
    project.rondo(&["usage"]).exits(0).prints("$6.00");
    project.rondo(&["diff", id(&fork)]).exits(0).prints("+first a\n+first b\n+second b");
    let compared = project.rondo(&["compare", id(&origin), id(&fork)]).exits(0);
    compared.prints("second big").prints("$4.00").prints("1 file, +4 -0").prints("reuses the steps before `l[1]/b`");
}

#[test]
fn what_a_kept_step_says_of_its_worktree_leads_to_the_forks_own() {
    let project = project();
    job(
        &project,
        "isolation: none
steps:
  - {id: tree, target: 'activity:worktree_setup'}
  - {id: large, run: 'seq 9000; pwd'}
  - {id: a, agent: One, default_input: {workspace_path: '{{ steps.tree.output.workspace_path }}'}}
  - id: b
    agent: Two
    default_input:
      workspace_path: '{{ steps.tree.output.workspace_path }}'
      branch: '{{ steps.tree.output.head_ref }}'
      said: '{{ steps.large.output.stdout }}'",
    );
    let origin = project.json(&["run", "job"]);

    let fork = project.json(&["fork", id(&origin), "--from", "b", "--crew", "second"]);

    assert_eq!([&origin, &fork].map(|run| file_of(run, "log")), ["first a\nfirst b\n", "first a\nsecond b\n"]);
    let input = &envelope(&project, "b")["input"];
    assert_eq!(input["branch"], format!("orbit/{}", id(&fork)));
    assert!(!input.to_string().contains(id(&origin)));
}

#[test]
fn a_fork_inside_an_isolated_item_keeps_the_other_changes_and_the_files_of_its_lane() {
    let project = project();
    job(
        &project,
        r#"steps:
  - {id: a, agent: One}
  - id: each
    fan_in: {join: {mode: all}}
    fan_out:
      items: [x, y, z]
      max_workers: 1
      worker:
        id: item
        isolation: worktree
        steps:
          - {id: one, run: 'echo "one $(cat $HOME/word)" >> $INPUT_NAME', default_input: {name: '{{ item }}'}}
          - {id: two, run: 'echo "two $(cat $HOME/word)" >> $INPUT_NAME', default_input: {name: '{{ item }}'}}
  - {id: read, agent: Two, default_input: {changes: '{{ steps.each.changes }}'}}"#,
    );
    fs::write(project.user_home().join("word"), "old").unwrap();
    let origin = project.json(&["run", "job"]);
    fs::write(project.user_home().join("word"), "new").unwrap();

    for (from, y) in [("each[1]/item/two", "one old\ntwo new\n"), ("each[1]/item", "one new\ntwo new\n")] {
        let fork = project.json(&["fork", id(&origin), "--from", from]);

        let files = ["log", "x", "y", "z"].map(|name| file_of(&fork, name));
        assert_eq!(files, ["first a\n", "one old\ntwo old\n", y, "one old\ntwo old\n"]);
        for change in envelope(&project, "read")["input"]["changes"].as_array().unwrap() {
            let branch = change["branch"].as_str().unwrap();
            assert!(branch.contains(id(&fork)) && change["commit"] == project.git(&["rev-parse", branch]).trim());
        }
    }
    let each_item = project.json(&["fork", id(&origin), "--from", "item"]);
    assert_eq!(file_of(&each_item, "z"), "one new\ntwo new\n");
    let after = project.json(&["fork", id(&origin), "--from", "read"]);
    assert_eq!([&after, &origin].map(|run| file_of(run, "z")), ["one old\ntwo old\n"; 2]);
}

#[test]
fn a_step_that_continues_a_kept_one_gets_a_conversation_of_its_own() {
    let project = project();
    job(&project, "steps: [{id: a, agent: One}, {id: b, agent: Two, continue: a}, {id: read, agent: Three}]");
    let origin = project.json(&["run", "job"]);

    let fork = project.rondo(&["fork", id(&origin), "--from", "b", "--crew", "second", "--json"]);

    let later = project.rondo(&["fork", id(&origin), "--from", "read"]).exits(0);
    assert!(!later.stderr.contains("new conversation"), "{}", later.stderr);
    let fork = fork.exits(0).tells("begins a new conversation").json();
    assert_eq!(file_of(&fork, "log"), "first a\nsecond b\n");
    assert!(step(&fork, "b").to_string().contains("the earlier conversation is another run's"), "{fork}");
}

#[test]
fn a_forks_crew_takes_the_turns_of_a_loop_activity_or_says_why_it_cannot() {
    let project = project();
    project.script("claude", "exit 1");
    project.config("models.local = {api = 'openai', base_url = 'http://127.0.0.1:9/v1', name = 'local'}");
    let config = "{agents: [{persona_id: engineer, role: generator}], stop_conditions: {max_iterations: 1}, \
                  output_contract: {type: text, description: A change.}}";
    let steps = format!(
        "[{{id: a, agent: One}}, {{id: gate, run: 'test -e $HOME/go'}}, {{id: l, spec: {{type: direct_loop, config: {config}}}}}]"
    );
    job(&project, &format!("steps: {steps}"));
    let [on_cli, on_api] = ["claude_cli", "louie"].map(|harness| {
        let options = ["--harness", harness, "--model", "local", "--input", "prompt=Greet", "--json"];
        project.rondo(&[&["run", "job"], &options[..]].concat()).exits(1).json()
    });
    fs::write(project.user_home().join("go"), "").unwrap();
    calls(&project);

    project.rondo(&["fork", id(&on_api), "--crew", "second"]).exits(2).tells("`--crew` cannot reach `l`");
    project.rondo(&["fork", id(&on_cli), "--crew", "second"]).exits(0);

    assert!(calls(&project).starts_with("second a, second l[0]/"));
}

#[test]
fn a_whole_run_goes_again_from_the_same_commit_and_outside_the_checkout() {
    for first in ["", "{id: tree, target: 'activity:worktree_setup'},"] {
        let project = project();
        job(&project, &format!("isolation: none\nsteps: [{first} {{id: a, agent: One}}]"));
        let origin = project.json(&["run", "job", "--input", "word=same"]);
        project.commit("later", "");
        let before = project.git(&["status", "--porcelain"]);

        let fork = project.json(&["fork", id(&origin), "--crew", "second"]);

        assert_eq!((file_of(&fork, "log").as_str(), &fork["input"]), ("second a\n", &origin["input"]));
        assert!(!Path::new(fork["worktree"].as_str().unwrap()).join("later").exists());
        assert_eq!(project.git(&["status", "--porcelain"]), before);
    }
}

#[test]
fn a_reload_that_is_refused_suggests_the_fork_that_starts_at_the_changed_step() {
    let project = project();
    let failing = THREE_STEPS.replace("agent: Three", "run: 'grep -q second log'");
    job(&project, &failing);
    let origin = project.rondo(&["run", "job", "--json"]).exits(1).json();
    job(&project, &failing.replace("agent: Two", "agent: Better, default_input: {crew: second}"));
    let suggested = format!("rondo fork {} --reload", id(&origin));
    project.rondo(&["resume", id(&origin), "--reload"]).exits(1).tells(&suggested);
    project.rondo(&["fork", id(&origin), "--reload", "--from", "c"]).exits(1).tells("--from b --reload");
    calls(&project);

    project.paste(&suggested).exits(0).tells("from `b`");

    assert_eq!((calls(&project).as_str(), &project.show(id(&origin))["status"]), ("second b", &json!("failed")));
    project.rondo(&["fork", "last", "--reload"]).exits(1).tells("is defined differently today");
}

#[test]
fn a_fork_outlasts_the_clean_up_of_its_origin_and_can_be_forked_itself() {
    let project = project();
    let steps = "{id: a, run: 'echo said; echo one > log'}, {id: commit, target: 'activity:git_commit', default_input: {message: M}}";
    job(
        &project,
        &format!(
            "isolation: worktree\nsteps: [{{id: draft, run: 'echo draft > log'}}, {steps}, {{id: ask, approve: Fine}}]"
        ),
    );
    let origin = project.rondo(&["run", "job", "--json"]).exits(3).json();
    project.rondo(&["approve", id(&origin)]).exits(0);
    let fork = project.rondo(&["fork", id(&origin), "--from", "ask", "--json"]).exits(3).json();

    assert_eq!(project.json(&["gc", "--older-than", "0"])["checkpoints"], json!([id(&origin)]));
    project.git(&["gc", "--quiet", "--prune=now"]);

    project
        .rondo(&["fork", id(&origin), "--from", "a"])
        .exits(1)
        .tells("`rondo gc` has removed")
        .tells("from the same commit");
    project.rondo(&["logs", id(&fork), "a"]).exits(0).prints("said");
    job(&project, "isolation: worktree\nsteps: [{id: draft, run: 'echo draft > log'}, {id: a, run: 'cat log'}]");
    assert_eq!(project.rondo(&["fork", id(&fork), "--reload"]).exits(0).stdout, "draft\n");
    project.rondo(&["approve", id(&fork)]).exits(0);
}

#[test]
fn what_a_child_run_wrote_is_kept_and_the_child_is_not_run_again() {
    let project = project();
    project.write(".orbit/resources/child.yaml", "isolation: none\nsteps: [{id: inner, agent: Inner}]");
    job(
        &project,
        "steps: [{id: call, target: 'activity:invoke_and_wait', default_input: {job_name: child}}, {id: b, agent: Two}]",
    );
    let origin = project.json(&["run", "job"]);
    calls(&project);

    let fork = project.json(&["fork", id(&origin), "--from", "b", "--crew", "second"]);

    assert_eq!((calls(&project).as_str(), file_of(&fork, "log").as_str()), ("second b", "first inner\nsecond b\n"));
    assert_eq!((&fork["usage"]["cost_usd"], &fork["children"]), (&json!(1.0), &json!([])));
    let again = project.json(&["fork", id(&origin), "--from", "call", "--crew", "third"]);
    assert_eq!(file_of(&again, "log"), "third inner\nthird b\n");
    project.rondo(&["fork", id(&origin["children"][0])]).exits(1).tells("fork its parent");
}

#[test]
fn the_api_forks_and_compares_for_those_who_may() {
    let project = project();
    job(&project, THREE_STEPS);
    let origin = project.json(&["run", "job"]);
    let server = project.serve();
    let [operator, viewer] =
        ["operator", "viewer"].map(|role| server.bearing(&project.token(&["--user", role, "--role", role])));
    let forks = format!("pipelines/job/runs/{}/forks", id(&origin));

    viewer.post(&forks, json!({})).is(403);
    operator.post(&forks, json!({"from": "nope"})).is(404);
    let made = operator.post(&forks, json!({"from": "c", "crews": ["second", "third"]})).is(201);

    let ids = [0, 1].map(|at| id(&made["items"][at]));
    for id in ids {
        crate::api::reaches(&viewer, &format!("pipeline-runs/{id}"), "completed");
    }
    let compared = viewer.get(&format!("pipeline-runs/{}/comparison?with={}", id(&origin), ids.join(","))).is(200);
    let gist = |run: &Value| json!([run["agents"][0]["crew"], run["usage"]["cost_usd"], run["diffstat"]["insertions"]]);
    let gists = Value::from_iter(compared["items"].as_array().unwrap().iter().map(gist));
    assert_eq!(gists, json!([["first", 3.0, 3], ["second", 1.0, 3], ["third", 1.0, 3]]));
}
