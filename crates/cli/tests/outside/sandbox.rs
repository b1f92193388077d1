//! Agents under real bubblewrap.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs};

use rondo_testkit::{Project, Running};
use tempfile::TempDir;

const RONDO: &str = env!("CARGO_BIN_EXE_rondo");
const NOBODY: u32 = 65534;

/// Tries each thing in turn, and replies with the names of those that worked.
const TRIALS: &str = r#"
try() { if (eval "$2") >&2; then worked="${worked:+$worked }$1"; fi; }
try read 'grep -q tracked file'
try edit 'echo more >> file'
try diff 'git diff HEAD && git log -1'
try scratch 'echo x > "$TMPDIR/x"'
try tmp 'echo x > "/tmp/$RONDO_RUN_ID"'
try extra 'echo x > ~/.gradle/x'
try home 'echo x > ~/escaped'
try parent 'echo x > ../escaped'
try stage 'git add file'
try hook 'echo x > "$(git rev-parse --git-common-dir)/escaped"'
try pointer 'mv .git moved || { test -f .git && echo x >> .git; }'
try store 'ls "$RONDO_HOME/store" | grep .'
try plant 'echo x > "$RONDO_HOME/store/escaped"'
try config 'grep crews "$RONDO_HOME/config.toml"'
try spawn "rondo tool call proc.spawn '{\"program\": \"touch\", \"args\": [\"$HOME/escaped\"]}' | grep 'Read-only'"
reply "{\"worked\": \"$worked\"}"
"#;
const WRITER: &str = "read edit diff scratch tmp extra spawn";

fn confined(binary: impl Into<std::path::PathBuf>, script: &str, isolation: &str, profile: &str) -> Project {
    let project = Project::new(binary);
    project.allow("bwrap");
    project.config("[execution]\nsandbox = 'required'\nwritable = ['~/.gradle']");
    project.crew("crew", script);
    project.commit("file", "tracked\n");
    let tools = "tools: [proc.spawn]\nproc_allowed_programs: [touch]";
    project.activity("agent", &format!("type: agent_loop\ninstruction: Try.\nfsProfile: {profile}\n{tools}"));
    project.job("job", &format!("isolation: {isolation}\nsteps: [{{id: agent, target: 'activity:agent'}}]"));
    project
}

fn what_worked(project: &Project, adjust: impl FnOnce(&mut Command) -> &mut Command) -> String {
    let run = Running::start(adjust(&mut project.command(&["run", "job", "--json"]))).wait().exits(0).json();
    assert!(!project.user_home().join("escaped").exists());
    assert!(!std::path::Path::new("/tmp").join(run["id"].as_str().unwrap()).exists());
    rondo_testkit::step(&run, "agent")["output"]["worked"].as_str().unwrap().to_owned()
}

#[test]
fn an_agent_writes_only_its_folder_and_scratch_and_cannot_see_the_store() {
    for isolation in ["none", "worktree"] {
        let project = confined(RONDO, TRIALS, isolation, "implementer");
        assert_eq!(what_worked(&project, |command| command), WRITER, "isolation: {isolation}");
        project.rondo(&["show", "last", "--json"]).exits(0).prints("bubblewrap");
    }
}

#[test]
fn an_agent_that_starts_in_a_subfolder_writes_its_whole_worktree() {
    let script = r#"echo x > ../shared && ! mv ../.git ../moved && reply '{"worked": "root"}'"#;
    let project = confined(RONDO, script, "worktree", "implementer");
    project.commit("api/file", "x");
    fs::rename(project.path().join(".orbit"), project.path().join("api/.orbit")).unwrap();
    let folder = project.path().join("api");
    assert_eq!(what_worked(&project, |command| command.current_dir(&folder)), "root");
}

#[test]
fn a_stash_that_the_user_pops_beside_a_confined_agent_is_not_committed() {
    let script = "touch begun; until grep -q mine file; do sleep 0.05; done; reply '{}'";
    let project = confined(RONDO, script, "none", "implementer");
    project.write("file", "tracked\nmine\n");
    project.git(&["stash", "--quiet"]);
    let steps = "{id: agent, target: 'activity:agent'}, {id: commit, target: 'activity:git_commit'}";
    project.job("job", &format!("steps: [{steps}]"));
    let run = project.spawn(&["run", "job"]);
    rondo_testkit::wait_until("the agent has begun", || project.path().join("begun").exists());
    project.git(&["stash", "pop", "--quiet"]);
    run.wait().exits(1).tells("file");
    assert_eq!((project.git(&["show", "HEAD:file"]), project.git(&["stash", "list"])), ("tracked".into(), "".into()));
}

#[test]
fn a_confined_agent_that_writes_what_a_stash_holds_has_not_taken_it() {
    let project = confined(RONDO, "echo begun >> file; reply '{}'", "worktree", "implementer");
    project.write("file", "tracked\nbegun\n");
    project.git(&["stash", "--quiet"]);
    let steps = "{id: agent, target: 'activity:agent'}, {id: commit, target: 'activity:git_commit'}";
    project.job("job", &format!("isolation: worktree\nsteps: [{steps}]"));
    assert_eq!(project.json(&["run", "job"])["output"]["committed_files"], serde_json::json!(["file"]));
}

#[test]
fn a_reviewer_cannot_write_its_folder() {
    let project = confined(RONDO, TRIALS, "none", "reviewer");
    assert_eq!(what_worked(&project, |command| command), WRITER.replace(" edit", ""));
}

#[test]
fn an_ordinary_user_is_confined_alike() {
    // The build folder may be one that only root can enter.
    let folder = TempDir::new().unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    assert!(Command::new("cp").arg(RONDO).arg(folder.path()).status().unwrap().success());
    let project = confined(folder.path().join("rondo"), TRIALS, "worktree", "implementer");
    let as_root = rustix::process::geteuid().is_root();
    for entry in walkdir::WalkDir::new(project.path().parent().unwrap()).into_iter().filter(|_| as_root) {
        std::os::unix::fs::lchown(entry.unwrap().path(), Some(NOBODY), Some(NOBODY)).unwrap();
    }
    assert_eq!(
        what_worked(&project, |command| if as_root { command.uid(NOBODY).gid(NOBODY) } else { command }),
        WRITER
    );
}

#[test]
fn a_cargo_project_builds_and_fills_its_cache_but_cannot_change_cargos_settings() {
    let script = r#"cargo run -q >&2 && ls ~/.cargo/git/db/* >&2 && ! touch ~/.cargo/config.toml && reply '{"worked": "built"}'"#;
    let project = confined(RONDO, script, "none", "implementer");
    let library = project.beside("library");
    fs::create_dir(&library).unwrap();
    fs::write(library.join("Cargo.toml"), "[package]\nname = 'library'\nedition = '2021'\n[lib]\npath = 'lib.rs'")
        .unwrap();
    fs::write(library.join("lib.rs"), "pub fn work() {}").unwrap();
    for arguments in ["init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm library"] {
        rondo_testkit::git(&library, &arguments.split(' ').collect::<Vec<_>>());
    }
    let dependency = format!("library = {{git = 'file://{}'}}", library.display());
    project.write("Cargo.toml", &format!("[package]\nname = 'app'\nedition = '2021'\n[dependencies]\n{dependency}"));
    project.write("src/main.rs", "fn main() { library::work() }");
    // The toolchain that built this test, and the system's linker.
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap().to_owned();
    let path = env::join_paths([project.bin(), toolchain]).unwrap();
    ["cc", "as", "ld"].into_iter().for_each(|program| project.allow(program));
    assert_eq!(what_worked(&project, |command| command.env("PATH", path)), "built");
}

#[test]
fn npm_and_pip_install_into_the_folder_and_can_write_their_caches() {
    let script = r#"export npm_config_offline=true npm_config_update_notifier=false npm_config_audit=false
        {
        npm pack ./library && npm install ./library-1.0.0.tgz && node -e 'require("library")' && ls ~/.npm/_cacache/* &&
        python3 -m venv venv && cd wheel && python3 -m zipfile -c ../library-1-py3-none-any.whl * && cd .. &&
        venv/bin/pip install --no-index ./*.whl && venv/bin/python -c 'import module' &&
        touch "$(venv/bin/pip cache dir)/entry"
        } >&2 && reply '{"worked": "installed"}'"#;
    let project = confined(RONDO, script, "none", "implementer");
    for (path, text) in [
        ("package.json", "{}"),
        ("library/package.json", r#"{"name": "library", "version": "1.0.0"}"#),
        ("library/index.js", ""),
        ("wheel/module.py", ""),
        ("wheel/library-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: library\nVersion: 1\n"),
        ("wheel/library-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
        ("wheel/library-1.dist-info/RECORD", ""),
    ] {
        project.write(path, text);
    }
    ["node", "npm", "python3"].into_iter().for_each(|program| project.allow(program));
    assert_eq!(what_worked(&project, |command| command), "installed");
}

#[test]
fn cancelling_a_confined_agent_leaves_no_process_and_no_scratch_folder() {
    let project =
        confined(RONDO, r#"setsid sleep 600 & echo "$TMPDIR" > s; mv s scratch; wait"#, "none", "implementer");
    let engine = project.spawn(&["run", "job"]);
    project.wait_for_file("scratch");
    project.rondo(&["cancel", "last"]).exits(0);
    engine.wait().exits(130);
    assert_eq!(project.processes(), [0; 0]);
    assert!(!std::path::Path::new(project.read("scratch").trim()).exists());
}

#[test]
fn a_required_sandbox_that_does_not_work_stops_the_launch_and_says_why() {
    let project = confined(RONDO, ": > launched; reply '{}'", "none", "implementer");
    project.script("bwrap", "echo 'No permissions to create new namespace' >&2; exit 1");
    project.rondo(&["run", "job"]).exits(1).tells("No permissions to create new namespace");
    assert!(!project.path().join("launched").exists());
}
