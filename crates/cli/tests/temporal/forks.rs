//! Forks, on both engines.

use serde_json::{Value, json};

use crate::conformance::{agent, on_both};
use crate::{lines, script, sh, shared};

#[test]
fn forks_keep_files_refuse_the_checkout_and_wait_to_land() {
    on_both(|project| {
        let say = r#"echo "$RONDO_STEP" >> "$S/calls"; case $ENVELOPE in *Twice*) echo again >> log ;; esac"#;
        agent(project, &script(project, &format!(r#"{say}; echo "$RONDO_STEP" >> log; reply '{{}}'"#)));
        let steps = "{id: a, agent: One}, {id: b, agent: Two}";
        project.write(".orbit/resources/here.yaml", &format!("isolation: none\nsteps: [{steps}]"));
        project.write(
            ".orbit/resources/job.yaml",
            &format!("isolation: none\nsteps: [{{id: tree, target: 'activity:worktree_setup'}}, {steps}, {{id: commit, target: 'activity:git_commit', default_input: {{message: Work}}}}, {{id: out, target: 'activity:git_push'}}]"),
        );
        let id = |run: &Value| run["id"].as_str().unwrap().to_owned();
        let pushed = |run: &Value| project.git(&["ls-remote", "origin", run["branch"].as_str().unwrap()]);
        let origin = project.json(&["run", "job"]);
        let before = pushed(&origin);

        let fork = project.rondo(&["fork", &id(&origin), "--from", "b", "--note", "Twice", "--json"]);
        let fork = fork.exits(3).tells("has already delivered").json();

        assert_eq!((lines(project, "calls"), pushed(&fork)), (["a", "b", "b"].map(String::from).into(), String::new()));
        project.rondo(&["diff", &id(&fork)]).exits(0).prints("+a\n+again\n+b\n");
        project.rondo(&["approve", &id(&fork)]).exits(0);
        assert!(!pushed(&fork).is_empty() && pushed(&origin) == before);
        let compared = project.json(&["compare", &id(&origin), &id(&fork)]);

        let here = project.json(&["run", "here"]);
        project.rondo(&["fork", &id(&here), "--from", "b"]).exits(1).tells("in the checkout").tells("--from a");
        let whole = project.json(&["fork", &id(&here)]);
        project.rondo(&["diff", &id(&whole)]).exits(0).prints("@@\n+a\n+b\n");

        let gist = |run: &Value| json!([run["status"], run["diffstat"], run["forked_from"]["step"]]);
        compared.as_array().unwrap().iter().map(gist).collect()
    });
}

#[test]
fn a_fork_inside_an_isolated_item_merges_the_kept_changes_with_its_own() {
    on_both(|project| {
        let write = |id: &str| {
            let command = sh(project, r#"cat "$S/word" >> "$INPUT_NAME""#);
            format!("{{id: {id}, default_input: {{name: '{{{{ item }}}}'}}, {command}}}")
        };
        let worker = format!("{{id: item, isolation: worktree, steps: [{}, {}]}}", write("one"), write("two"));
        let each = format!(
            "{{id: each, fan_in: {{join: {{mode: all}}}}, fan_out: {{items: [x, y, z], max_workers: 1, worker: {worker}}}}}"
        );
        project.job("job", &format!("isolation: worktree\nsteps: [{{id: draft, run: touch draft}}, {each}]"));
        std::fs::write(shared(project, "word"), "old\n").unwrap();
        project.json(&["run", "job"]);
        std::fs::write(shared(project, "word"), "new\n").unwrap();

        let fork = project.json(&["fork", "last", "--from", "each[1]/item/two"]);

        let diff = project.rondo(&["diff", fork["id"].as_str().unwrap()]).exits(0);
        let diff = diff.prints("b/draft").prints("+old\n+new\n").stdout;
        assert_eq!(diff.matches("+old\n+old\n").count(), 2, "the items before and after it are kept");
        fork["status"].clone()
    });
}

#[test]
fn no_fork_lacks_the_ignored_files_of_a_kept_step() {
    on_both(|project| {
        project.commit(".gitignore", "dist/\n");
        let steps =
            "{id: draft, run: touch draft}, {id: build, run: 'mkdir dist; touch dist/a'}, {id: list, run: ls dist}";
        project.job("job", &format!("isolation: worktree\nsteps: [{steps}]"));
        let origin = project.json(&["run", "job"]);
        let fork = |from| project.rondo(&["fork", origin["id"].as_str().unwrap(), "--from", from]);

        let made = if crate::host(&origin, "list").is_null() {
            fork("list")
        } else {
            fork("list").exits(1).tells("(dist/)").tells("--from build`");
            fork("build")
        };

        assert_eq!(made.exits(0).stdout, "a\n");
        Value::Null
    });
}
