//! What lands has passed the checks that its job gave it.

use rondo_testkit::wait_until;

use super::*;

/// It fails where both `A` and `B` are, and where the ignored file that the agent makes is not.
const UNTIL: &str = r#"echo ran >> "$HOME/checks"; test -e made && test ! -e A -o ! -e B"#;
const LAND: &str = "{id: land, target: 'activity:land', default_input: {message: Work}}";

/// A project whose job has an agent write the file that its input names, waits for an event, and then runs `delivery`.
fn project(delivery: &str, repair: &str) -> Project {
    let project = crate::project();
    project.commit(".gitignore", "made\n");
    project.crew(
        "mine",
        &format!(
            r#"case $RONDO_STEP in
            *@recovery) printf '%s\n' "$ENVELOPE" >> "$HOME/repairs"; {repair} ;;
            *) case $ENVELOPE in *file-B*) : > B ;; *) : > A ;; esac; : > made ;;
            esac; reply 0"#
        ),
    );
    let wait = "{id: wait, target: 'activity:wait_for_event', default_input: {key: go}}";
    let job = format!("max_active_runs: 0\nsteps: [{{id: work, agent: Work., until: '{UNTIL}'}}, {wait}, {delivery}]");
    project.commit(".orbit/resources/job.yaml", &job);
    project
}

/// Starts a run that writes `file`, and gives its id once it waits.
fn start(project: &Project, file: &str) -> String {
    project.rondo(&["run", "job", "--input", &format!("prompt=file-{file}"), "--detach"]).exits(0);
    project.wait_for_status("last", "waiting")["id"].as_str().unwrap().into()
}

/// Lets the runs go on together, and gives how each has ended.
fn finish<const N: usize>(project: &Project, runs: [&str; N]) -> [String; N] {
    for running in runs.map(|run| project.spawn(&["signal", run, "go"])) {
        running.wait();
    }
    runs.map(|run| {
        wait_until("the run has ended", || project.show(run)["finished_at"].is_string());
        let run = project.show(run);
        run["error"]["message"].as_str().or(run["status"].as_str()).unwrap().to_owned()
    })
}

#[test]
fn the_check_runs_again_only_on_other_files_and_finds_the_ignored_ones() {
    for (has_moved, checks) in [(false, 1), (true, 2)] {
        let project = project(LAND, ":");
        let run = start(&project, "A");
        if has_moved {
            project.commit("other", "");
        }
        assert_eq!(finish(&project, [&run]), ["completed"]);
        assert_eq!(lines(&project, "checks").len(), checks);
        let delivered = &project.json(&["receipt", &run])["deliveries"][0];
        assert_eq!(delivered["tree"], project.git(&["rev-parse", "main^{tree}"]));
        assert_eq!(delivered["checks"][0]["passed"], true);
    }
}

#[test]
fn a_change_that_fails_it_on_a_moved_base_goes_back_to_its_agent() {
    let project = project(LAND, "mv A mended");
    project.config("workflow.check = 'true'");
    let run = start(&project, "A");
    project.commit("B", "");
    assert_eq!(finish(&project, [&run]), ["completed"]);
    assert_eq!(project.git(&["diff", "--name-only", "HEAD~", "HEAD"]), "mended");
    let told = lines(&project, "repairs").concat();
    assert!(told.contains("passed `work[0]/work-check`") && told.contains("Write B"), "{told}");
}

#[test]
fn two_changes_that_fail_it_together_do_not_both_land() {
    let commit = "{id: commit, target: 'activity:git_commit', default_input: {message: Work}}";
    let project = project(&format!("{commit}, {{id: merge, target: 'activity:git_merge'}}"), ":");
    let runs = ["A", "B"].map(|file| start(&project, file));
    let mut endings = finish(&project, [&runs[0], &runs[1]]);
    endings.sort();
    assert!(endings[0] == "completed" && endings[1].contains("fails that check"), "{endings:?}");
    assert_ne!(project.path().join("A").exists(), project.path().join("B").exists());
}

#[test]
fn a_push_of_files_that_a_later_step_has_spoilt_is_refused() {
    let commit =
        "{id: spoil, run: ': > B'}, {id: commit, target: 'activity:git_commit', default_input: {message: Work}}";
    let project = project(&format!("{commit}, {{id: push, target: 'activity:git_push'}}"), ":");
    let remote = project.add_remote();
    let [ending] = finish(&project, [&start(&project, "A")]);
    assert!(ending.contains("fails that check"), "{ending}");
    assert_eq!(rondo_testkit::git(&remote, &["branch", "--format=%(refname:short)"]), "main");
}

#[test]
fn the_checks_of_all_isolated_items_hold_for_their_merge() {
    let project = crate::project();
    project.crew("mine", "case $RONDO_STEP in *'[0]/work['*) : > A ;; *) : > B ;; esac; reply 0");
    // Only the first item's check objects to the other's file, and the second is checked after it.
    let worker = r#"{id: work, isolation: worktree, agent: Work., until: 'test "$INPUT_N" = 1 -o ! -e B', default_input: {n: '{{ item }}'}}"#;
    let each = format!(
        "{{id: each, fan_out: {{items: [0, 1], max_workers: 1, worker: {worker}}}, fan_in: {{join: {{mode: all}}}}}}"
    );
    let commit = "{id: commit, target: 'activity:git_commit', default_input: {message: Work}}";
    let job = format!("isolation: worktree\nsteps: [{each}, {commit}, {{id: merge, target: 'activity:git_merge'}}]");
    project.commit(".orbit/resources/job.yaml", &job);
    project.rondo(&["run", "job"]).exits(1).tells("passed `each[0]/work[0]/work-check`");
}

/// A project whose job has an agent write `A` under this `until`, runs the steps `between`, and lands.
fn staged(until: &str, between: &str) -> Project {
    let project = project(LAND, ":");
    let job = format!("isolation: worktree\nsteps: [{{id: work, agent: Work., until: {until}}}, {between}, {LAND}]");
    project.commit(".orbit/resources/job.yaml", &job);
    project
}

#[test]
fn a_check_that_the_jobs_own_files_fail_gets_no_repair_and_may_be_marked_as_a_stage() {
    let later = "{id: more, run: ': > B'}, {id: other, agent: Work., until: 'test -e B'}";
    let project = staged("{run: 'test ! -e B'}", later);
    project.rondo(&["run", "job"]).exits(1).tells("as the job left it").tells("mend it in").tells("`stage: true`");
    project.rondo(&["resume", "last"]).exits(1).tells("as the job left it");
    assert!(lines(&project, "repairs").is_empty() && !project.path().join("A").exists());

    let marked = project.read(".orbit/resources/job.yaml").replace("! -e B'", "! -e B', stage: true");
    project.commit(".orbit/resources/job.yaml", &marked);
    project.rondo(&["resume", "last", "--reload"]).exits(0);
    assert_eq!(project.git(&["diff", "--name-only", "HEAD~", "HEAD"]), "A\nB");

    staged("{run: 'test ! -e B', stage: true}", later).rondo(&["run", "job"]).exits(0);
}

#[test]
fn a_check_for_uncommitted_work_is_not_blamed_on_the_rebase() {
    let wait = "{id: wait, target: 'activity:wait_for_event', default_input: {key: go}}";
    let project = staged("'git status --porcelain | grep -q A'", wait);
    let run = start(&project, "A");
    project.commit("other", "");
    let [ending] = finish(&project, [&run]);
    assert!(ending.contains("as the job left it") && lines(&project, "repairs").is_empty(), "{ending}");
}

#[test]
fn a_failed_round_does_not_count_once_a_later_one_has_passed() {
    let until = r#"'test "$INPUT_ROUND" = 1', default_input: {round: '{{ iteration }}'}"#;
    staged(until, "{id: more, run: ': > B'}").rondo(&["run", "job"]).exits(0);
}
