//! `check`, `init` and `doctor`, and the check that comes before a run.

use rondo_testkit::Project;
use serde_json::{Value, json};

use crate::{RONDO, project};

const SOUND: &str = "steps: [{id: nap, target: 'activity:sleep', default_input: {seconds: 0}}]";
const BROKEN: &str = "
steps:
  - id: build
    target: activity:slep
  - id: publish
    target: activity:sleep
    retyr: {max_attempts: 2}
    default_input: {seconds: '{{ steps.biuld.output }}'}
";

fn finding<'a>(report: &'a Value, name: &str) -> &'a Value {
    let found = report["checks"].as_array().unwrap().iter().find(|finding| finding["name"] == name);
    found.unwrap_or_else(|| panic!("no `{name}` in {report:#}"))
}

#[test]
fn every_mistake_is_reported_at_once_with_its_place_and_a_suggestion() {
    let project = project();
    project.job("release", BROKEN);
    let ran = project.rondo(&["check"]).exits(2).prints("3 errors").tells(".orbit/resources/release.yaml:13:");
    ran.tells("did you mean `sleep`?").tells("did you mean `retry`?").tells("did you mean `build`?");
    let report = project.rondo(&["check", "--json"]).exits(2).json();
    let lines: Vec<_> = report["diagnostics"].as_array().unwrap().iter().map(|found| found["line"].clone()).collect();
    assert_eq!((lines, &report["ok"]), (vec![json!(10), json!(13), json!(14)], &json!(false)));
}

#[test]
fn a_run_that_fails_the_check_is_not_created() {
    let project = project();
    project.job("release", BROKEN);
    let ran = project.rondo(&["run", "release", "--json"]).exits(2).tells("did you mean `retry`?");
    assert_eq!(ran.json()["error"]["diagnostics"].as_array().unwrap().len(), 3);
    assert_eq!(project.json(&["runs"]), json!([]));
}

#[test]
fn a_broken_file_blocks_neither_other_jobs_nor_a_check_of_other_paths() {
    let project = project();
    project.job("sound", SOUND);
    project.write(".orbit/resources/junk.yaml", "kind: [unclosed\n");
    project.rondo(&["run", "sound"]).exits(0);
    project.rondo(&["check", ".orbit/resources/sound.yaml"]).exits(0).prints("1 definition: no errors");
    project.rondo(&["check", ".orbit/resources"]).exits(2).tells("junk.yaml");
    project.rondo(&["job", "list"]).exits(0).prints("sound").tells("junk.yaml");
}

#[test]
fn a_file_as_editors_save_it_gives_the_same_result_as_a_clean_one() {
    let project = project();
    project.shell("say", "echo привет");
    let clean = project.read(".orbit/resources/say.yaml");
    project.write("elsewhere/saved.yml", &format!("\u{feff}#\ta comment\n{clean}").replace('\n', "\r\n"));
    std::fs::remove_dir_all(project.path().join(".orbit")).unwrap();
    project.rondo(&["check", "elsewhere"]).exits(0).prints("1 definition: no errors");
    assert_eq!(project.rondo(&["run", "elsewhere/saved.yml"]).exits(0).stdout, "привет\n");
}

#[test]
fn a_path_with_nothing_to_check_is_an_error() {
    let project = project();
    project.write("notes/a.txt", "");
    project.rondo(&["check", "missing"]).exits(2).tells("no such file");
    project.rondo(&["check", "notes"]).exits(2).tells("no definition");
}

#[test]
fn warnings_do_not_fail_the_check_and_mistakes_in_routines_and_settings_do() {
    let project = project();
    project.job("old", &format!("owns_task_worktree: true\n{SOUND}"));
    project.rondo(&["check"]).exits(0).prints("no errors, 1 warning").tells("owns_task_worktree");
    project.write(".orbit/config.toml", "[workflow]\ndefault_crwe = 'x'\n");
    project.write(".orbit/routines/nightly.yaml", "name: [\n");
    project.rondo(&["check"]).exits(2).tells("default_crwe").tells("nightly.yaml");
}

#[test]
fn init_writes_a_job_that_runs_without_an_agent_or_a_repository() {
    let project = Project::plain(RONDO);
    assert_eq!(project.json(&["init"])["created"].as_array().unwrap().len(), 3);
    assert_eq!(project.json(&["check"])["diagnostics"], json!([]));
    project.write("one.txt", "");
    let ran = project.rondo(&["run", "hello", "--input", "name=Ada"]).exits(0);
    assert_eq!(ran.stdout, "Hello, Ada. Files in this folder: 1\n");
}

#[test]
fn init_overwrites_nothing_and_defines_no_name_twice() {
    let project = project();
    project.write(".orbit/config.toml", "# mine\n");
    project.job("hello", SOUND);
    assert_eq!(project.json(&["init"])["created"], json!([".orbit/resources/jobs/explain.yaml"]));
    assert_eq!(project.json(&["init"])["created"], json!([]));
    assert_eq!(project.read(".orbit/config.toml"), "# mine\n");
    project.rondo(&["check"]).exits(0);
}

#[test]
fn a_quick_doctor_finds_agent_programs_without_starting_them() {
    let project = project();
    assert_eq!(finding(&project.json(&["doctor"]), "agents")["status"], "warning");
    let program = project.script("codex", "touch started");
    let report = project.json(&["doctor", "--quick"]);
    assert_eq!(
        finding(&report, "crew codex")["detail"],
        format!("{}, the default as the first on PATH", program.display())
    );
    assert_eq!(finding(&report, "crew claude")["status"], "absent");
    assert!(!project.path().join("started").exists());
}

#[test]
fn doctor_fails_on_what_would_stop_a_run_and_still_reports_the_rest() {
    let project = project();
    project.config("workflow.default_crew = 'claude'\nexecution.sandbox = 'required'");
    let report = project.rondo(&["doctor", "--json"]).exits(1).json();
    let statuses = ["crew claude (default)", "sandbox", "git"].map(|name| finding(&report, name)["status"].clone());
    assert_eq!(statuses, ["error", "error", "ok"]);
    project.config("execution.sandbx = 'off'");
    project.rondo(&["doctor"]).exits(1).prints("sandbx").prints(project.home().to_str().unwrap());
}

#[test]
fn doctor_runs_setup_and_the_check_anew_on_the_base_in_a_clean_folder() {
    let project = project();
    project.config("workflow = {setup = 'touch ready', check = 'test -e ready && cat needed'}");
    project.write("needed", "only in the checkout");
    project.rondo(&["doctor"]).exits(1).prints("exited with code 1").prints("needed: No such file");
    project.rondo(&["doctor", "--quick"]).exits(0);
    project.commit("needed", "committed");
    assert_eq!(finding(&project.json(&["doctor"]), "check")["status"], "ok");
    // What it passed before says nothing of the machine as it is now.
    project.script("cat", "exit 3");
    project.rondo(&["doctor"]).exits(1).prints("exited with code 3");
    assert!(!project.path().join("ready").exists());
    assert_eq!(project.json(&["runs"]), json!([]));

    let project = crate::project();
    project.config("workflow.setup = 'echo no mirror >&2; exit 4'");
    project.git(&["config", "user.useConfigOnly", "true"]);
    project.git(&["config", "--unset", "user.email"]);
    project.rondo(&["doctor"]).exits(1).prints("setup failed").prints("no mirror").prints("user.email");
}

#[test]
fn a_mistyped_command_is_offered_only_those_that_people_use() {
    let project = project();
    project.rondo(&["shop"]).exits(2).tells("'ship'");
    let told = project.rondo(&["land"]).exits(2).to_string();
    assert!(!told.contains("__"), "{told}");
}
