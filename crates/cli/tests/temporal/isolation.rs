//! Isolated steps, on both drivers and across hosts.

use rondo_testkit::{git, step};
use serde_json::{Value, json};

use crate::conformance::{Rig, agent, on_both};
use crate::{cluster, detach, host, lines, project, release, script, sh, shared, wait_for};

fn file_on(project: &Rig, branch: &Value, name: &str) -> String {
    project.git(&["show", &format!("{}:{name}", branch.as_str().unwrap())])
}

#[test]
fn items_work_apart_and_are_merged_in_order_after_a_resume_and_a_repair() {
    on_both(|project| {
        agent(
            project,
            r#"case $RONDO_STEP in *@recovery) sed -i '/^[<=>]/d' README.md ;; *) touch draft ;; esac; reply '{}'"#,
        );
        let write = sh(
            project,
            r#"set -e; echo "$INPUT_N" >> "$S/paid"; test -e draft; touch "item-$INPUT_N"
case $INPUT_N in 1|3) echo "$INPUT_N" > README.md ;; 2) test -e "$S/mended" ;; esac"#,
        );
        let worker =
            format!("{{id: w, isolation: worktree, merge: repair, default_input: {{n: '{{{{ item }}}}'}}, {write}}}");
        project.job(
            "job",
            &format!(
                "
isolation: worktree
output: '{{{{ steps.each.changes | map(attribute=\"files\") | list }}}}'
steps:
  - {{id: draft, agent: Begin.}}
  - {{id: each, fan_in: {{join: {{mode: all}}}}, fan_out: {{items: [0, 1, 2, 3, 4], max_workers: 3, worker: {worker}}}}}
  - {{id: commit, target: 'activity:git_commit'}}"
            ),
        );
        project.rondo(&["run", "job"]).exits(1);
        let failed = project.show("last");
        assert_eq!(file_on(project, &step(&failed, "each[2]/w/@change")["output"]["branch"], "item-2"), "");

        std::fs::write(shared(project, "mended"), "").unwrap();
        let run = project.json(&["resume", "last"]);
        assert_eq!((lines(project, "paid").len(), file_on(project, &run["branch"], "README.md")), (6, "1\n3".into()));
        assert_eq!(run["output"][4], json!(["item-4"]));

        project.rondo(&["gc", "--older-than", "0"]).exits(0);
        assert_eq!(project.git(&["branch", "--list", "rondo/*-each-*"]), "");
        assert_eq!(git(&project.beside("origin.git"), &["for-each-ref", "refs/rondo/changes"]), "");
        json!([run["output"], step(&run, "commit")["output"]["committed_files"]])
    });
}

#[test]
fn best_of_adopts_the_winner_and_leaves_the_losers_branch() {
    on_both(|project| {
        agent(
            project,
            r#"case $RONDO_STEP in
*/judge) reply '{"winner": 0, "reason": "Only one"}' ;;
*) echo "$RONDO_STEP" | tr -dc 0-9 > answer; reply '{"summary": "Done"}' ;;
esac"#,
        );
        project.config(&format!("workflow.check = {}", Value::from(script(project, "grep -q 1 answer"))));
        let run = project.json(&["run", "best_of", "--input", "prompt=Answer", "--input", r#"crews=["mine","mine"]"#]);
        let loser = &step(&run, "attempts[0]/attempt/@change")["output"]["branch"];
        assert_eq!([file_on(project, &run["branch"], "answer"), file_on(project, loser, "answer")], ["10", "00"]);
        project.rondo(&["diff", "last", "--step", "attempts[0]/attempt"]).exits(0).prints("+00");
        run["output"]["changed_files"].clone()
    });
}

#[test]
fn an_isolated_step_goes_on_elsewhere_when_its_host_is_lost() {
    let mut cluster = cluster(project(), 2);
    let [draft, held] = ["touch draft", "test -e draft && hold held && touch late"].map(|text| sh(&cluster, text));
    cluster.job(
        "job",
        &format!(
            "
isolation: worktree
steps:
  - {{id: draft, {draft}}}
  - {{id: apart, isolation: worktree, {held}}}
  - {{id: commit, target: 'activity:git_commit'}}"
        ),
    );
    let id = detach(&cluster, &["job"]);
    wait_for(&cluster, "held");
    let lost = cluster.worker_named(&host(&cluster.show(&id), "apart"));
    drop(cluster.workers.remove(lost));
    release(&cluster, "held");

    let run = cluster.wait_for_status(&id, "completed");
    assert_eq!(run["output"]["committed_files"], json!(["draft", "late"]));
    assert_eq!(lines(&cluster, "held").len(), 2);
}

#[test]
fn what_an_isolated_step_drops_is_named() {
    on_both(|project| {
        let build = sh(project, "echo dist > .gitignore; mkdir dist; touch dist/a.whl");
        project.job("job", &format!("isolation: worktree\nsteps: [{{id: build, isolation: worktree, {build}}}]"));
        let left_out = project.json(&["run", "job"])["left_out"].clone();
        assert_eq!(left_out, json!([{"path": "dist/a.whl", "reason": "dropped", "step": "build"}]));
        left_out
    });
}
