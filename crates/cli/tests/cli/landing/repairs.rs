//! What `land` sends back, and who mends it.

use rondo_testkit::{git, step, wait_until};
use serde_json::{Value, json};

use super::*;

const FIX: &str = "steps:
  - id: fix
    agent: Fix what the prompt describes.
    until: npm test
  - id: sign_off
    approve: Merge this?
  - id: land
    target: activity:land
";
const KEEP_BOTH: &str = "grep -v '^[<=>]\\{7\\}' README.md > both; mv both README.md";

/// A project with the job `fix`. Its agent runs `work` or, for a change that was sent back, `repair`.
fn project(work: &str, repair: &str) -> Project {
    let project = crate::project();
    project.script("npm", "true");
    project.commit(".orbit/resources/jobs/fix.yaml", FIX);
    let script = format!(
        r#"case $RONDO_STEP in
        *@recovery) printf '%s\n' "$ENVELOPE" >> "$HOME/repairs"; {repair} ;;
        *) {work} ;;
        esac
        reply '{{"summary":"Did it"}}'"#
    );
    project.crew("mine", &script);
    project
}

fn start(project: &Project) {
    project.rondo(&["run", "fix", "--input", "prompt=Reword the title\nIt is too long."]).exits(3).tells("Merge this?");
}

fn worktree(project: &Project) -> PathBuf {
    project.show("last")["worktree"].as_str().unwrap().into()
}

fn repairs(project: &Project) -> Vec<Value> {
    lines(project, "repairs").iter().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn subjects(project: &Project) -> String {
    project.git(&["log", "--format=%s", "-2", "main"])
}

#[test]
fn the_eight_line_job_lands_one_checked_commit() {
    let project = project("echo agent > README.md", ":");
    project.config("workflow.check = 'test -s README.md'");
    start(&project);
    let run = project.json(&["approve", "last"]);
    assert_eq!(subjects(&project), "Reword the title\nWrite .orbit/resources/jobs/fix.yaml");
    assert_eq!(project.read("README.md"), "agent\n");
    assert_eq!(run["output"]["check"]["tree"], project.git(&["rev-parse", "main^{tree}"]));
}

#[test]
fn a_conflict_goes_to_the_agent_with_both_intents_and_the_person_is_asked_again() {
    let project = project("echo agent > README.md", KEEP_BOTH);
    start(&project);
    project.write("README.md", "person\n");
    project.git(&["commit", "--quiet", "--all", "--message", "Name the product\n\nNobody knew it."]);

    project.rondo(&["approve", "last"]).exits(3).tells("changed after the approval").tells("README.md");

    let told = repairs(&project)[0].to_string();
    for part in ["markers:\\nREADME.md", "Nobody knew it.", "It is too long.", "Fix what the prompt describes."] {
        assert!(told.contains(part), "{part} in {told}");
    }
    assert_eq!(project.read("README.md"), "person\n");
    project.rondo(&["approve", "last"]).exits(0);
    assert_eq!(project.read("README.md"), "person\nagent\n");
    assert_eq!(subjects(&project), "Reword the title\nName the product");
    assert!(!project.git(&["log", "--patch", "main"]).contains("<<<<<<<"));
    assert!(!project.git(&["log", "main"]).contains("Rondo-Conflict"));
    project.rondo(&["receipt", "last"]).prints("An agent made repairs in land/@recovery.");
}

#[test]
fn a_conflict_is_named_and_only_a_repair_that_passes_the_check_is_asked_about() {
    let repair = r#"if grep -q broken README.md; then echo mended; else echo broken; fi > new; mv new README.md"#;
    let project = project("echo agent > README.md", repair);
    project.config("workflow.check = '! grep broken README.md'");
    start(&project);
    project.commit("README.md", "person\n");
    const CONFLICT: &str = "the change conflicts with `main` in README.md";

    let asked = project.rondo(&["approve", "last"]).exits(3);

    assert_eq!(asked.stderr.matches(CONFLICT).count(), 1, "{}", asked.stderr);
    assert_eq!(fs::read_to_string(worktree(&project).join("README.md")).unwrap(), "mended\n");
    project.rondo(&["logs", "last", "land"]).prints(CONFLICT);
    let diff = project.rondo(&["diff", "last"]).exits(0);
    assert!(!diff.stderr.contains("stays in the history"), "{}", diff.stderr);
    project.rondo(&["approve", "last"]).exits(0);
    project.rondo(&["show", "last"]).prints("ended with: the change");
    assert_eq!((repairs(&project).len(), project.read("README.md").as_str()), (2, "mended\n"));
}

#[test]
fn markers_never_land_rounds_are_bounded_and_a_persons_resolution_stays() {
    let project = project("echo agent > README.md", ":");
    start(&project);
    project.commit("README.md", "person\n");
    project.rondo(&["approve", "last"]).exits(1).tells("there are conflict markers in README.md");
    assert_eq!(repairs(&project).len(), 4);
    project.rondo(&["resume", "last"]).exits(1).tells("there are conflict markers in README.md");
    assert_eq!((repairs(&project).len(), project.read("README.md").as_str()), (8, "person\n"));
    assert!(git(&worktree(&project), &["status", "--porcelain", "--branch"]).starts_with("## rondo/"));

    fs::write(worktree(&project).join("README.md"), "by hand\n").unwrap();
    project.commit("later", "x");
    project.rondo(&["resume", "last"]).exits(3).tells("changed after the approval");
    project.rondo(&["approve", "last"]).exits(0);
    assert_eq!((repairs(&project).len(), project.read("README.md").as_str()), (8, "by hand\n"));
}

#[test]
fn a_job_without_an_agent_starts_none() {
    let project = project(":", KEEP_BOTH);
    let steps = "[{id: edit, run: 'echo job > README.md'}, {id: ask, approve: 'Merge this?'}, {id: land, target: 'activity:land'}]";
    project.commit(".orbit/resources/jobs/fix.yaml", &format!("isolation: worktree\nsteps: {steps}"));
    start(&project);
    project.commit("README.md", "person\n");
    project
        .rondo(&["approve", "last"])
        .exits(1)
        .tells("conflicts with `main` in README.md")
        .tells("resolve the markers in");
    assert!(repairs(&project).is_empty());
}

#[test]
fn the_repair_has_the_crew_and_the_tools_of_the_jobs_agent() {
    let project =
        project("echo agent > README.md", &format!(r#"echo "[$ORBIT_ACTIVITY_TOOLS]" > "$HOME/tools"; {KEEP_BOTH}"#));
    project.crew("default", "exit 1");
    let agent = "{id: fix, default_input: {crew: mine}, spec: {type: agent_loop, tools: [orbit.search]}}";
    let steps = format!("steps: [{agent}, {{id: ask, approve: 'Merge this?'}}, {{id: land, target: 'activity:land'}}]");
    project.commit(".orbit/resources/jobs/fix.yaml", &steps);
    start(&project);
    project.commit("README.md", "person\n");
    project.rondo(&["approve", "last"]).exits(3);
    assert_eq!(lines(&project, "tools"), ["[orbit.search]"]);
}

#[test]
fn a_check_that_passes_only_through_a_file_that_is_not_delivered_sends_the_change_back() {
    let project = crate::project();
    project.commit(".gitignore", "*.local\n");
    project.config("workflow.check = 'test ! -e user || cat helper.*'");
    let agent = r#"case $RONDO_STEP in
        *@recovery) printf '%s\n' "$ENVELOPE" >> "$HOME/repairs"; mv helper.local helper.txt ;;
        *) touch user helper.local ;;
        esac"#;
    project.shipping_crew(agent, APPROVE);

    project.rondo(&["ship", "--new", "Use a helper"]).exits(0);

    let told = repairs(&project)[0].to_string();
    assert!(told.contains("helper.local is ignored by git") && told.contains("No such file"), "{told}");
    assert_eq!(project.git(&["ls-files"]), ".gitignore\nREADME.md\nhelper.txt\nuser");
    assert_eq!(subjects(&project), "Use a helper [TASK-1]\nWrite .gitignore");
}

#[test]
fn what_a_pre_commit_hook_refuses_goes_to_the_agent_without_the_checks_that_passed() {
    let project = project("echo untidy > made", "echo tidy > made");
    let refuse = "echo 'lint.....Failed'; echo 'made:1 is untidy'; echo 'spelling.....Passed'; exit 1";
    project.hook("pre-commit", &format!("if grep -q untidy made; then {refuse}; fi"));
    start(&project);

    project.rondo(&["approve", "last"]).exits(3).tells("changed after the approval");
    project.rondo(&["approve", "last"]).exits(0);

    let told = repairs(&project)[0].to_string();
    assert!(told.contains("refused the commit: lint failed") && told.contains("made:1 is untidy"), "{told}");
    assert!(!told.contains("Passed"), "{told}");
    assert_eq!(project.read("made"), "tidy\n");
}

#[test]
fn no_agent_is_paid_for_a_hook_that_lacks_its_program() {
    let project = project("touch made", ":");
    project.hook("pre-commit", "no-such-linter");
    start(&project);
    project.rondo(&["approve", "last"]).exits(1).tells("install what the hook needs");
    assert!(repairs(&project).is_empty());
}

#[test]
fn a_hand_edit_after_the_check_is_checked_before_it_lands() {
    let project = crate::project();
    project.config("workflow.check = 'test ! -e broken'");
    project.shipping_crew("touch made", APPROVE);
    project.hook("pre-commit", r#"test -e "$HOME/go""#);
    project.rondo(&["ship", "--new", "Fix it"]).exits(1).tells("hook refused");

    fs::write(project.user_home().join("go"), "").unwrap();
    fs::write(worktree(&project).join("broken"), "").unwrap();
    project.rondo(&["resume", "last"]).exits(1).tells("failed the check twice in a clean folder");

    assert_eq!(project.git(&["ls-files"]), "README.md");
    assert!(project.task("TASK-1")["comments"].to_string().contains("failed the check twice"));
}

#[test]
fn of_two_tasks_that_clash_the_later_is_told_what_the_other_was_for_and_mends_it() {
    let project = crate::project();
    project.commit("old_name", "");
    project.config(r#"workflow.check = 'test ! -e caller || ls $(cat caller)'"#);
    let agent = r#"case $ORBIT_TASK_ID/$RONDO_STEP in
        *@recovery) printf '%s\n' "$ENVELOPE" >> "$HOME/repairs"; echo new_name > caller ;;
        TASK-1/*) until grep -q TASK-2 "$HOME/launches"; do sleep 0.05; done; mv old_name new_name ;;
        *) until [ -e "$RONDO_WORKSPACE/new_name" ]; do sleep 0.05; done; echo old_name > caller ;;
        esac"#;
    project.shipping_crew(agent, APPROVE);
    project.add_task(json!({"title": "Rename it", "description": "The old name misleads."}));
    project.add_task(json!({"title": "Call it"}));

    project.rondo(&["ship", "--all"]).exits(0);

    let told = repairs(&project)[0].to_string();
    assert!(told.contains("The old name misleads.") && told.contains("old_name") && told.contains("Call it"), "{told}");
    assert_eq!(subjects(&project), "Call it [TASK-2]\nRename it [TASK-1]");
    assert_eq!(project.read("caller"), "new_name\n");
}

#[test]
fn a_run_shows_its_place_in_the_queue() {
    let project = project(r#"touch changed "$RONDO_RUN_ID""#, ":");
    let hold = r#"echo >> "$HOME/checks"; until [ -e "$HOME/go" ]; do sleep 0.05; done"#;
    project.config(&format!("workflow.check = '[ -e changed ] || exit 0; {hold}'"));
    let steps = "max_active_runs: 0\nsteps: [{id: fix, agent: Fix it.}, {id: land, target: 'activity:land'}]";
    project.commit(".orbit/resources/jobs/fix.yaml", steps);
    let first = project.spawn(&["run", "fix"]);
    wait_until("the first is being checked", || !lines(&project, "checks").is_empty());
    let second = project.spawn(&["run", "fix"]);

    const PLACE: &str = "number 2 of 2 in the queue for `main`";
    wait_until("it says so", || project.rondo(&["show", "last"]).stdout.contains(PLACE));
    assert_eq!(step(&project.show("last"), "land")["doing"], PLACE);

    fs::write(project.user_home().join("go"), "").unwrap();
    first.wait().exits(0);
    second.wait().exits(0);
}

const UNASKED: &str = "steps: [{id: fix, agent: Fix it.}, {id: land, target: 'activity:land'}]";
/// Commits another README in the checkout, as a person or another run would.
const OVERTAKE: &str = r#"(cd "$RONDO_WORKSPACE"; echo "other $$" > README.md; git commit -qam Other)"#;

#[test]
fn a_repair_that_drops_the_whole_change_is_not_called_a_merge() {
    let project = project(&format!("echo agent > README.md; {OVERTAKE}"), r#"cp "$RONDO_WORKSPACE/README.md" ."#);
    project.commit(".orbit/resources/jobs/fix.yaml", UNASKED);
    project.rondo(&["run", "fix"]).exits(1).tells("the repair has left nothing of the change");
    project.rondo(&["resume", "last"]).exits(1);
    project.rondo(&["receipt", "last"]).prints("It has delivered nothing.");
}

#[test]
fn repairs_that_are_right_and_come_too_late_do_not_use_up_the_rounds() {
    let repair = format!(r#"echo agent > README.md; [ "$(grep -c . "$HOME/repairs")" -gt 5 ] || {OVERTAKE}"#);
    let project = project(&format!("echo agent > README.md; {OVERTAKE}"), &repair);
    project.commit(".orbit/resources/jobs/fix.yaml", UNASKED);
    project.rondo(&["run", "fix"]).exits(0);
    assert_eq!((repairs(&project).len(), project.read("README.md").as_str()), (6, "agent\n"));
}

#[test]
fn an_edit_of_setup_to_a_tracked_file_does_not_pass_for_the_commits_and_the_receipt_lists_the_failure() {
    let project = project("echo new > manifest", ":");
    project.commit("manifest", "old\n");
    project.commit("lock", "old\n");
    project.commit(".orbit/resources/jobs/fix.yaml", UNASKED);
    project.config("[workflow]\nsetup = 'cp manifest lock'\ncheck = 'cmp manifest lock'");
    project.rondo(&["run", "fix"]).exits(1).tells("`setup` had changed lock.");
    assert_eq!(project.read("manifest"), "old\n");
    project.rondo(&["receipt", "last"]).prints("failed in a clean folder: cmp manifest lock");
}
