//! What the end of a run, `show` and `diff` tell of its work.

use serde_json::json;

use super::*;

#[test]
fn each_worktree_of_a_run_is_shown() {
    let project = crate::project();
    let write =
        sh("write", r#"echo "$INPUT_NAME" > "$INPUT_NAME""#).replacen('{', "{default_input: {name: '{{ item }}'}, ", 1);
    job(
        &project,
        &[&format!(
            "{{id: each, loop: {{items: [loser, winner], max_iterations: 2, steps: [{SET_UP}, {write}, {COMMIT}]}}}}"
        )],
    );
    let summary = project.rondo(&["run", "job"]).exits(0).tells("loser | 1 +").tells("winner | 1 +").stderr;
    let run = project.show("last");
    let [first, second] = [0, 1].map(|at| run["worktrees"][at]["branch"].as_str().unwrap());
    assert_eq!((&run["branch"], &run["worktree"]), (&json!(first), &run["worktrees"][0]["path"]));
    project.rondo(&["show", "last"]).prints(&format!("{first}, {second}")).prints(&format!("git merge {second}"));

    project.rondo(&["diff", "last"]).exits(0).prints(&format!("+loser\n# Branch {second}\n")).prints("+winner");
    assert_eq!(project.json(&["diff", "last", "--stat"])["changes"][1]["branch"], second);
    let alone = project.paste(offered(&summary, &format!("--branch {second}"))).exits(0).prints("+winner");
    assert!(!alone.stdout.contains("loser"));
    project.rondo(&["diff", "last", "--branch", "main"]).exits(2).tells("no worktree on `main`");
}

#[test]
fn the_files_that_were_left_out_are_named_with_the_reason() {
    let expected = json!([{"path": "src/lib/util.sh", "reason": "ignored"}]);
    for (define, pointer) in [(job as fn(&Project, &[&str]), "/left_out"), (isolated, "/worktrees/0/left_out")] {
        let project = with_agent("mkdir -p src/lib; echo x > src/lib/util.sh; echo x > made");
        project.commit(".gitignore", "lib/\n");
        define(&project, &[AGENT, COMMIT]);
        project.rondo(&["run", "job"]).exits(0).tells("src/lib/util.sh is ignored by git");
        project.rondo(&["show", "last"]).prints("src/lib/util.sh is ignored by git");
        assert_eq!(project.show("last").pointer(pointer), Some(&expected));
        assert!(page(&project, &project.serve()).contains("<code>src/lib/util.sh</code> is ignored by git"));
    }
}

#[test]
fn the_advice_brings_in_the_change_and_not_what_setup_made() {
    let project = with_agent("echo x > made");
    project.config("workflow.setup = 'touch by_setup; echo x >> README.md'");
    isolated(&project, &[AGENT, COMMIT]);
    let summary = project.rondo(&["run", "job"]).exits(0).tells("git merge").stderr;
    assert!(!summary.contains("not all of it"), "{summary}");

    isolated(&project, &[AGENT]);
    project.commit("docs/page", "x");
    let summary = project.paste("cd docs; rondo run job").exits(0).stderr;
    project.paste(&format!("cd docs; {}", offered(&summary, "not all of it"))).exits(0);
    assert_eq!(project.git(&["status", "--porcelain", "--", ":!.orbit"]), "?? made");
}

#[test]
fn after_a_merge_the_advice_brings_in_only_the_rest() {
    let project = with_agent("echo x > made");
    isolated(&project, &[AGENT, COMMIT, MERGE, &sh("more", "echo x > later")]);
    let summary = project.rondo(&["run", "job"]).exits(0).stderr;
    project.paste(offered(&summary, "not all of it")).exits(0);
    assert_eq!(project.git(&["status", "--porcelain", "--", ":!.orbit"]), "?? later");
}
