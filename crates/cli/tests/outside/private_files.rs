//! What confined code must not find: git's credentials, the checkout's environment files, and other people's folders.

use std::fs;

use rondo_testkit::{Project, Running};
use tempfile::TempDir;

use crate::attempts::write_hook;
use crate::host::Mechanism;

const AGENT: &str = "{id: agent, target: 'activity:agent'}";

/// Passes if git works, has its other settings, and none of its files holds a credential.
const FINDS_NO_CREDENTIAL: &str = r#"set -e
test "$(git remote get-url origin) $(git config alias.mine)" = "https://example.invalid/app status"
git log -1 > /dev/null
if git config --list | grep Decoy; then exit 1; fi
if grep -rs Decoy "$(git rev-parse --git-common-dir)" private.config; then exit 1; fi
"#;

/// A project whose job `job` has one agent, which must get through `script`.
fn with_agent(mechanism: Mechanism, script: &str, isolation: &str, profile: &str) -> Project {
    let project = crate::project();
    mechanism.provide(&project);
    project.crew("crew", &format!("set -e\n{script}\nreply '{{}}'"));
    project.activity("agent", &format!("type: agent_loop\ninstruction: Look.\nfsProfile: {profile}"));
    project.job("job", &format!("isolation: {isolation}\nsteps: [{AGENT}]"));
    project
}

/// Leaves a decoy wherever git keeps credentials.
fn store_credentials(project: &Project) {
    project.commit("look.sh", FINDS_NO_CREDENTIAL);
    project.commit(".gitignore", "private.config\n");
    project.write("private.config", "[alias]\nmine = status\n[http]\nextraheader = Authorization: Bearer Decoy-1\n");
    project.write(".git/modules/vendor/library/HEAD", "ref: refs/heads/main\n");
    project.write(".git/modules/vendor/library/config", "[remote \"a\"]\nurl = https://me:Decoy-2@example.invalid\n");
    project.write(".git/FETCH_HEAD", "0000\t\tbranch 'main' of https://me:Decoy-3@example.invalid/app\n");
    for setting in [
        "include.path ../private.config",
        "remote.origin.url https://me:Decoy-4@example.invalid/app",
        "submodule.library.url https://me:Decoy-5@example.invalid/library",
        "extensions.worktreeConfig true",
        "--worktree http.https://example.invalid/.extraheader Token:Decoy-6",
    ] {
        project.git(&Vec::from_iter(["config"].into_iter().chain(setting.split(' '))));
    }
}

#[test]
fn no_confined_program_finds_the_credentials_in_gits_files() {
    for isolation in ["none", "worktree"] {
        let script = "sh look.sh; git status --short; if git config a.b c; then exit 1; fi; echo x > made.txt";
        let project = with_agent(Mechanism::Bubblewrap, script, isolation, "implementer");
        project.commit(".gitattributes", "made.txt filter=look\n");
        store_credentials(&project);
        project.git(&["config", "filter.look.clean", "sh look.sh >&2 && tr x y"]);
        project.config("[workflow]\nsetup = 'sh look.sh'\ncheck = 'sh look.sh'");
        write_hook(&project.path().join(".git/hooks/commit-msg"), r#"sh look.sh && echo Looked > "$1""#);
        let rest = "{id: check, target: 'activity:workflow_check'}, {id: commit, target: 'activity:git_commit'}";
        project.job("job", &format!("isolation: {isolation}\nsteps: [{AGENT}, {rest}]"));

        let run = project.json(&["run", "job"]);

        assert_eq!(rondo_testkit::step(&run, "check")["output"]["passed"], true, "{run:#}");
        let commit = run["output"]["commit_sha"].as_str().unwrap();
        assert_eq!(project.git(&["log", "-1", "--format=%s", commit]), "Looked");
        assert_eq!(project.git(&["show", &format!("{commit}:made.txt")]), "y");
        assert!(project.read(".git/config").contains("Decoy-4"));
    }
}

#[test]
fn credentials_stay_hidden_when_git_rewrites_its_settings_beside_an_agent() {
    let script = "touch begun; until test -e rewritten; do sleep 0.05; done; sh look.sh";
    let project = with_agent(Mechanism::Bubblewrap, script, "none", "implementer");
    store_credentials(&project);
    let run = project.spawn(&["run", "job"]);
    project.wait_for_file("begun");
    project.git(&["config", "branch.main.remote", "origin"]);
    project.write("rewritten", "");
    run.wait().exits(0);
}

#[test]
fn without_bubblewrap_a_stored_credential_refuses_the_run_and_a_users_name_does_not() {
    let project = with_agent(Mechanism::Landlock, "git status", "worktree", "implementer");
    project.git(&["remote", "add", "origin", "https://me:Decoy-1@example.invalid/app"]);
    let refused = project.rondo(&["run", "job"]).exits(1).tells(".git/config").tells("persist-credentials: false");
    assert!(!refused.to_string().contains("Decoy"), "{refused}");
    assert_eq!(project.json(&["runs"]), serde_json::json!([]));

    project.git(&["remote", "set-url", "origin", "https://me@example.invalid/app"]);
    project.rondo(&["run", "job"]).exits(0);
}

fn write_env_files(project: &Project) {
    project.commit(".gitignore", ".env*\n");
    project.commit("api/settings.env", "tracked\n");
    for name in [".env", "api/.env.local", ".env.copied", ".env.listed"] {
        project.write(name, "WORD=decoy\n");
    }
    project.config("workflow.copy = ['.env.copied']\nexecution.readable = ['.env.listed']");
}

const READS_ONLY_WHAT_IS_NAMED: &str =
    "cat .env.copied .env.listed api/settings.env >&2; if grep -s decoy .env api/.env.local; then exit 1; fi";

#[test]
fn in_the_checkout_an_agent_reads_only_the_environment_files_that_are_named_and_a_check_reads_all() {
    use Mechanism::{Bubblewrap, Landlock};
    for (mechanism, profile) in [(Bubblewrap, "implementer"), (Bubblewrap, "reviewer"), (Landlock, "reviewer")] {
        let project = with_agent(mechanism, READS_ONLY_WHAT_IS_NAMED, "none", profile);
        write_env_files(&project);
        project.activity("look", "type: deterministic\naction: workflow_check\nconfig: {command: grep decoy .env}");
        project.job("job", &format!("steps: [{AGENT}, {{id: check, target: 'activity:look'}}]"));
        let run = project.json(&["run", "job"]);
        assert!(run["output"]["ran"] == true && run["output"]["passed"] == true, "{run:#}");
        assert_eq!(project.read(".env"), "WORD=decoy\n");
    }
}

#[test]
fn without_bubblewrap_a_writer_in_the_checkout_is_refused_until_its_environment_files_are_named() {
    let project = with_agent(Mechanism::Landlock, "touch launched", "none", "implementer");
    write_env_files(&project);
    project.rondo(&["run", "job"]).exits(1).tells(".env cannot be hidden").tells("`readable`");
    assert!(!project.path().join("launched").exists());
    project.config("execution.readable = ['.']");
    project.rondo(&["run", "job"]).exits(0);
}

#[test]
fn a_top_level_folder_of_data_is_hidden_but_for_toolchains_what_is_listed_and_the_working_folder() {
    // The temporary folder is hidden by another rule, so it cannot stand in.
    let data = TempDir::new_in("/srv").expect("/srv can be written under scripts/test-outside");
    let at = |name: &str| data.path().join(name);
    for name in ["other/.env", "tool/lib/library", "listed/notes", "work/file"] {
        fs::create_dir_all(at(name).parent().unwrap()).unwrap();
        fs::write(at(name), "decoy\n").unwrap();
    }
    write_hook(&at("tool/bin/tool"), r#"cat "$(dirname "$0")/../lib/library""#);
    for mechanism in Mechanism::ALL {
        let script = "{ tool; cat file ../listed/notes; } >&2; touch made; if cat ../other/.env; then exit 1; fi";
        let project = with_agent(mechanism, script, "none", "implementer");
        project.config(&format!("execution.readable = ['{}']", at("listed").display()));
        let path = std::env::join_paths([project.bin(), at("tool/bin")]).unwrap();
        let folder = format!("workspace_path={}", at("work").display());
        Running::start(project.command(&["run", "job", "--input", &folder]).env("PATH", path)).wait().exits(0);
        fs::remove_file(at("work/made")).unwrap();
    }
}
