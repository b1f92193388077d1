//! What a commit holds.

use rondo_testkit::{Running, step};

use super::*;

const SECRET: &str = "decoy-0123456789";
/// Makes an environment that git does not ignore, and touches a lock file.
const MESSY: &str = "workflow.setup = 'mkdir -p .venv/lib; touch .venv/pyvenv.cfg .venv/lib/a.py; echo setup >> deps.lock'\n\
    workflow.check = 'echo passed > report.xml; touch .venv/lib/b.py'";

fn run_with_secret(project: &Project, arguments: &[&str]) -> rondo_testkit::Ran {
    Running::start(project.command(arguments).env("API_SECRET", SECRET)).wait()
}

/// Whether any object of the repository, reachable or not, holds `text`.
fn any_object_holds(project: &Project, text: &str) -> bool {
    let mut git = std::process::Command::new("git");
    let all = git.args(["cat-file", "--batch-all-objects", "--batch"]).current_dir(project.path()).output().unwrap();
    String::from_utf8_lossy(&all.stdout).contains(text)
}

#[test]
fn what_setup_and_the_check_made_is_left_out_also_when_the_base_has_moved() {
    let project = with_agent("echo x > made; touch .venv/lib/installed.py");
    project.commit("deps.lock", "pinned\n");
    project.config(MESSY);
    isolated(&project, &[AGENT, CHECK, COMMIT, ASK, MERGE, REMOVE]);
    project.rondo(&["run", "job"]).exits(3);
    let start = project.commit("meanwhile", "x");
    let run = project.json(&["approve", "last"]);

    assert_eq!(merged_since(&project, &start), "made");
    assert_eq!((told(&project).as_str(), &step(&run, "remove")["output"]["removed"]), ("", &true.into()));
}

#[test]
fn an_idle_agent_fails_whatever_setup_and_the_check_touched() {
    let project = with_agent("true");
    project.commit("deps.lock", "pinned\n");
    project.config(&MESSY.replace("echo passed", "echo formatted >> README.md; echo passed"));
    isolated(&project, &[AGENT, CHECK, COMMIT]);
    project.rondo(&["run", "job"]).exits(1).tells("there is nothing to commit");
}

#[test]
fn a_secret_reaches_no_object_and_the_agent_is_told_which_file_has_it() {
    for commits in ["", "git add -A; git commit -qm mine"] {
        let project = with_agent(&format!(r#"echo x > made; echo "key=$API_SECRET" > settings.ini; {commits}"#));
        project.config("execution.env.secrets = ['API_SECRET']");
        let start = head(&project);
        isolated(&project, &[AGENT, COMMIT, MERGE]);
        run_with_secret(&project, &["run", "job"]).exits(1).tells("a secret is in settings.ini");

        assert!(told(&project).contains("`settings.ini` holds the value of a secret"), "{}", told(&project));
        assert!(!project.git(&["log", "--all", "--patch"]).contains(SECRET));
        assert!(!commits.is_empty() || !any_object_holds(&project, SECRET));
        fs::remove_file(worktree(&project).join("settings.ini")).unwrap();
        run_with_secret(&project, &["resume", "last"]).exits(0);
        assert_eq!(merged_since(&project, &start), "made");
    }
}

#[test]
fn a_copied_file_stays_out_when_the_agent_rewrites_gitignore() {
    let project = with_agent("echo '*.tmp' > .gitignore");
    project.commit(".gitignore", ".env\n");
    project.write(".env", SECRET);
    project.config("workflow.copy = ['.env']");
    let start = head(&project);
    isolated(&project, &[AGENT, COMMIT, MERGE]);
    project.rondo(&["run", "job"]).exits(0);

    assert_eq!(merged_since(&project, &start), ".gitignore");
    assert!(!any_object_holds(&project, SECRET));
}

#[test]
fn an_ignored_file_that_an_agent_wrote_is_named_and_keeps_its_worktree() {
    let project = with_agent(
        "mkdir -p src/lib target; echo x > src/lib/util.sh; touch target/CACHEDIR.TAG target/built; echo x > made",
    );
    project.commit(".gitignore", "lib/\ntarget/\n");
    isolated(&project, &[AGENT, COMMIT, MERGE, REMOVE]);
    let run = project.json(&["run", "job"]);

    let told = told(&project);
    assert!(told.contains("`src/lib/util.sh` is ignored by git") && !told.contains("target/built"), "{told}");
    assert!(step(&run, "remove")["output"]["reason"].as_str().unwrap().contains("only copy of src/lib/util.sh"));
    project.rondo(&["gc", "--older-than", "0"]).exits(0);
    fs::remove_file(worktree(&project).join("src/lib/util.sh")).unwrap();
    project.rondo(&["gc"]).exits(0);
    assert!(!worktree(&project).exists());
}

#[test]
fn an_agent_that_is_told_can_bring_its_ignored_file_into_the_change() {
    let project = crate::project();
    let mend = r#"case $ENVELOPE in *'"repair"'*) echo /lib/ > .gitignore;; *) mkdir -p src/lib; echo x > src/lib/util.sh;; esac"#;
    project.crew("mine", &format!("{mend}; reply '{{}}'"));
    let start = project.commit(".gitignore", "lib/\n");
    isolated(&project, &[AGENT, COMMIT, MERGE, REMOVE]);
    let run = project.json(&["run", "job"]);

    assert_eq!(merged_since(&project, &start), ".gitignore src/lib/util.sh");
    assert_eq!(step(&run, "remove")["output"]["removed"], true);
}

#[test]
fn in_the_checkout_the_users_files_are_never_committed() {
    let project = with_agent("echo x > made; : > .gitignore");
    project.commit(".gitignore", "hidden\n");
    let start = head(&project);
    project.write("hidden", "private");
    project.write("before", "private");
    job(
        &project,
        &[AGENT, "{id: pause, spec: {type: quiz, config: {quiz: {questions: [{id: word, prompt: Which}]}}}}", COMMIT],
    );
    project.rondo(&["run", "job"]).exits(3);
    project.write("while_waiting", "private");
    project.git(&["add", "while_waiting"]);
    project.rondo(&["answer", "last", "--answers", r#"{"word": "go"}"#]).exits(0);

    assert_eq!(merged_since(&project, &start), ".gitignore made");
    assert!(!project.rondo(&["diff", "last"]).exits(0).stdout.contains("private"));
}

#[test]
fn a_file_that_both_the_user_and_a_step_changed_is_refused_by_name() {
    let project = with_agent("echo step >> README.md; echo x > made");
    let start = head(&project);
    project.write("README.md", "mine\n");
    job(&project, &[AGENT, COMMIT]);
    project.rondo(&["run", "job"]).exits(1).tells("both you and the run have changed README.md");
    assert_eq!((head(&project), project.read("README.md")), (start, "mine\nstep\n".into()));

    project.git(&["commit", "--quiet", "--message", "Both", "README.md"]);
    let run = project.json(&["resume", "last"]);
    assert_eq!(step(&run, "commit")["output"]["committed_files"], serde_json::json!(["made"]));
}

#[test]
fn a_commit_is_refused_while_another_step_writes_in_its_folder() {
    let project = crate::project();
    let slow = sh("slow", r#"echo half > file; touch "$HOME/begun"; until [ -e "$HOME/go" ]; do sleep 0.05; done"#);
    let wait = sh("wait", r#"until [ -e "$HOME/begun" ]; do sleep 0.05; done"#);
    project.job("commits", &format!("steps: [{wait}, {COMMIT}]"));
    let call = "{id: call, target: 'activity:invoke_and_wait', default_input: {job_name: commits}}";
    isolated(&project, &[&format!("{{id: both, parallel: {{join: {{mode: any}}, branches: [{slow}, {call}]}}}}")]);
    let running = project.spawn(&["run", "job", "--json"]);
    rondo_testkit::wait_until("the child has failed", || {
        project.json(&["runs", "--status", "failed"])[0]["job"] == "commits"
    });
    fs::write(project.user_home().join("go"), "").unwrap();
    let run = running.wait().json();
    assert!(step(&run, "both/call")["output"]["error"].as_str().unwrap().contains("another step is still writing"));
}
