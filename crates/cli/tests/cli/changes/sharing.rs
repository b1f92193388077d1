//! Commits in a folder that other steps write in at the same time.

use super::*;

fn fan_out(options: &str, steps: &[&str]) -> String {
    format!("{{id: all, fan_out: {{{options}, worker: {}}}, fan_in: {{join: {{mode: all}}}}}}", sequence("each", steps))
}

fn parallel(branches: &[&str]) -> String {
    format!("{{id: both, parallel: {{join: {{mode: all}}, branches: [{}]}}}}", branches.join(", "))
}

fn sequence(id: &str, steps: &[&str]) -> String {
    format!("{{id: {id}, loop: {{max_iterations: 1, steps: [{}]}}}}", steps.join(", "))
}

fn with(step: &str, key: &str) -> String {
    step.replacen('{', &format!("{{{key}, "), 1)
}

fn in_folder(step: &str, folder: &str) -> String {
    with(step, &format!("default_input: {{workspace_path: '{{{{ {folder} }}}}'}}"))
}

#[test]
fn a_commit_beside_other_writers_is_refused_before_anything_runs() {
    let tree = "steps.tree.output.workspace_path";
    let cases = [
        vec![fan_out("items: [1, 2]", &[AGENT, COMMIT])],
        vec![SET_UP.into(), fan_out("items: '{{ input.all }}'", &[&sh("work", "true"), COMMIT])],
        vec![SET_UP.into(), fan_out("items: [1, 2]", &[&in_folder(AGENT, tree), &in_folder(COMMIT, tree)])],
        vec![fan_out("items: [1, 2]", &[SET_UP, REMOVE, AGENT, COMMIT])],
        vec![parallel(&[AGENT, COMMIT])],
        vec![parallel(&[&sequence("first", &[COMMIT]), &fan_out("items: [1]", &[AGENT])])],
    ];
    let project = with_agent("true");
    for steps in cases {
        job(&project, &Vec::from_iter(steps.iter().map(String::as_str)));
        let checked = project.rondo(&["check"]);
        let said = format!("{}{}", checked.stdout, checked.stderr);
        assert!(checked.code != 0 && said.contains("step `commit` would commit what step `work`"), "{steps:?}: {said}");
        project.rondo(&["run", "job"]).exits(2).tells("`activity:worktree_setup`");
    }
}

#[test]
fn a_commit_that_has_its_folder_to_itself_is_accepted() {
    let tree = "steps.tree.output.workspace_path";
    let cases = [
        fan_out("items: [1, 2]", &[SET_UP, AGENT, COMMIT]),
        fan_out("items: [1, 2]", &[SET_UP, &in_folder(AGENT, tree), &in_folder(COMMIT, tree), MERGE]),
        fan_out("items: [a, b]", &[&in_folder(AGENT, "item"), &in_folder(COMMIT, "item")]),
        fan_out("items: [1, 2], max_workers: 1", &[AGENT, COMMIT]),
        fan_out("items: [1]", &[AGENT, COMMIT]),
        fan_out("items: [1, 2]", &[&with(AGENT, "fsProfile: reviewer"), COMMIT]),
        parallel(&[&sequence("own", &[AGENT, COMMIT]), "{id: nap, target: 'activity:sleep'}"]),
        parallel(&[&sequence("own", &[SET_UP, COMMIT]), AGENT]),
        parallel(&[&with(AGENT, "when: '{{ input.write }}'"), &with(COMMIT, "when: '{{ not input.write }}'")]),
    ];
    let project = with_agent("true");
    for step in cases {
        job(&project, &[&step]);
        let checked = project.rondo(&["check"]);
        assert_eq!(checked.code, 0, "{step}: {checked}");
    }
}
