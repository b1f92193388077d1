//! What agents do to the branch and the index.

use super::*;

fn with_draft(script: &str) -> Project {
    let project = with_agent(script);
    project.git(&["switch", "--quiet", "--create", "draft"]);
    project.commit("unfinished", "x");
    project.git(&["switch", "--quiet", "main"]);
    project
}

#[test]
fn an_agent_that_switches_to_the_users_branch_delivers_nothing_of_it() {
    let project = with_draft(r#"[ "$RONDO_ATTEMPT" != 1 ] || git switch -q draft; echo x > made"#);
    let start = head(&project);
    isolated(&project, &[AGENT, COMMIT, MERGE]);
    project.rondo(&["run", "job"]).exits(1).tells("is now on `draft`");
    project.rondo(&["resume", "last"]).exits(1).tells("is now on `draft`");

    rondo_testkit::git(&worktree(&project), &["switch", "--quiet", "-"]);
    project.rondo(&["resume", "last"]).exits(0);
    assert_eq!(merged_since(&project, &start), "made");
}

#[test]
fn an_agent_may_merge_the_base_and_no_other_branch() {
    let project = with_draft("git merge -q draft; echo x > made");
    let start = head(&project);
    isolated(&project, &[&AGENT.replace("id: work", "id: work, continue_on_error: true"), COMMIT, MERGE]);
    project.rondo(&["run", "job"]).exits(1).tells("commits of another branch");
    assert_eq!(head(&project), start);

    let project = with_agent("git merge -q main; echo x > made");
    isolated(&project, &[ASK, AGENT, COMMIT, MERGE]);
    project.rondo(&["run", "job"]).exits(3);
    let start = project.commit("meanwhile", "x");
    project.rondo(&["approve", "last"]).exits(0);
    assert_eq!(merged_since(&project, &start), "made");
}

#[test]
fn an_agents_commits_on_a_branch_of_its_own_come_back_to_the_runs() {
    let project = with_agent("git switch -qc feature; echo x > made; git add made; git commit -qm Mine; echo x > more");
    let start = head(&project);
    isolated(&project, &[AGENT, COMMIT, MERGE]);
    let run = project.json(&["run", "job"]);
    assert_eq!(merged_since(&project, &start), "made more");
    assert_eq!(project.git(&["rev-parse", run["branch"].as_str().unwrap()]), head(&project));
}

#[test]
fn the_files_count_and_not_what_an_agent_left_in_the_index() {
    let script = "echo staged > ghost; git add ghost; rm ghost
        git update-index --assume-unchanged README.md; echo edited > README.md
        git rm -q --cached kept";
    let project = with_agent(script);
    project.commit("kept", "x");
    isolated(&project, &[AGENT, COMMIT, ASK, MERGE]);
    project.rondo(&["run", "job"]).exits(3);
    let start = project.commit("meanwhile", "x");
    project.rondo(&["approve", "last"]).exits(0);
    assert_eq!(
        (merged_since(&project, &start).as_str(), project.read("README.md").as_str()),
        ("README.md", "edited\n")
    );
}

#[test]
fn what_a_step_commits_and_then_undoes_on_disk_is_undone() {
    let script = "echo x > made; echo skip >> README.md; echo x > debug; git rm -q kept; git add .; git commit -qm All
        git show HEAD~:README.md > README.md; git show HEAD~:kept > kept; rm debug";
    for work in [AGENT, &sh("work", script)] {
        let project = with_agent(script);
        let start = project.commit("kept", "x");
        isolated(&project, &[work, COMMIT, MERGE]);
        project.rondo(&["run", "job"]).exits(0);
        assert_eq!(merged_since(&project, &start), "made");
    }
}
