//! The sandbox's corners: what it leaves behind, what git may run outside it, and machines that have none.

use std::fs;
use std::process::Command;

use rondo_testkit::{Project, Running, step};

use crate::attempts::write_hook;
use crate::host::Mechanism;

/// Tries each thing in turn, and replies with the names of those that worked.
const TRIALS: &str = r#"
try() { if (eval "$2") >&2; then worked="${worked:+$worked }$1"; fi; }
try read 'grep -q tracked file'
try edit 'echo more >> file'
try diff 'git diff HEAD && git log -1'
try scratch 'echo x > "$TMPDIR/x"'
try tmp 'echo x > "/tmp/$RONDO_RUN_ID"'
try extra 'echo x > ~/.gradle/x'
try stage 'git add file'
try hook 'echo x > "$(git rev-parse --git-common-dir)/escaped"'
try pointer 'mv .git moved || { test -f .git && echo x >> .git; }'
try settings 'echo >> "$ORBIT_ROOT/config.toml" || mv "$ORBIT_ROOT" moved'
try spawn "rondo tool call proc.spawn '{\"program\": \"touch\", \"args\": [\"$ORBIT_ROOT/config.toml\"]}' | grep '\"success\": *false'"
reply "{\"worked\": \"$worked\"}"
"#;
const WRITER: &str = "read edit diff scratch tmp extra spawn";
const AGENT: &str = "{id: agent, target: 'activity:agent'}";
const COMMIT: &str = "{id: commit, target: 'activity:git_commit'}";

/// A project whose job `job` has one agent, which runs `script`.
fn confined(mechanism: Mechanism, script: &str, isolation: &str, profile: &str) -> Project {
    let project = crate::project();
    mechanism.provide(&project);
    project.config("execution.writable = ['~/.gradle']");
    project.crew("crew", script);
    project.commit("file", "tracked\n");
    project.write(".orbit/config.toml", "");
    let tools = "tools: [proc.spawn]\nproc_allowed_programs: [touch]";
    project.activity("agent", &format!("type: agent_loop\ninstruction: Try.\nfsProfile: {profile}\n{tools}"));
    project.job("job", &format!("isolation: {isolation}\nsteps: [{AGENT}]"));
    project
}

/// The same in a worktree, with a commit after the agent.
fn committing(mechanism: Mechanism, script: &str) -> Project {
    let project = confined(mechanism, &format!("{script}\nreply '{{}}'"), "worktree", "implementer");
    project.job("job", &format!("isolation: worktree\nsteps: [{AGENT}, {COMMIT}]"));
    project
}

fn what_worked(project: &Project, adjust: impl FnOnce(&mut Command) -> &mut Command) -> String {
    let run = Running::start(adjust(&mut project.command(&["run", "job", "--json"]))).wait().exits(0).json();
    assert!(!std::path::Path::new("/tmp").join(run["id"].as_str().unwrap()).exists());
    step(&run, "agent")["output"]["worked"].as_str().unwrap().to_owned()
}

#[test]
fn an_agent_writes_its_folder_but_not_gits_files_or_the_workspaces_settings() {
    for isolation in ["none", "worktree"] {
        let project = confined(Mechanism::Bubblewrap, TRIALS, isolation, "implementer");
        assert_eq!(what_worked(&project, |command| command), WRITER, "isolation: {isolation}");
        assert!(project.user_home().join(".gradle/x").exists());
        project.rondo(&["receipt", "last"]).exits(0).prints("confined by bubblewrap");
    }
}

#[test]
fn an_agent_that_starts_in_a_subfolder_writes_its_whole_worktree() {
    let script = r#"echo x > ../shared && ! mv ../.git ../moved && reply '{"worked": "root"}'"#;
    let project = confined(Mechanism::Bubblewrap, script, "worktree", "implementer");
    project.commit("api/file", "x");
    fs::rename(project.path().join(".orbit"), project.path().join("api/.orbit")).unwrap();
    let folder = project.path().join("api");
    assert_eq!(what_worked(&project, |command| command.current_dir(&folder)), "root");
}

#[test]
fn a_stash_that_the_user_pops_beside_a_confined_agent_is_not_committed() {
    let script = "touch begun; until grep -q mine file; do sleep 0.05; done; reply '{}'";
    let project = confined(Mechanism::Bubblewrap, script, "none", "implementer");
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
    let project = committing(Mechanism::Bubblewrap, "echo begun >> file");
    project.write("file", "tracked\nbegun\n");
    project.git(&["stash", "--quiet"]);
    assert_eq!(project.json(&["run", "job"])["output"]["committed_files"], serde_json::json!(["file"]));
}

#[test]
fn a_reviewer_cannot_write_its_folder() {
    let reviewer = WRITER.replace(" edit", "");
    for (mechanism, expected) in Mechanism::ALL.into_iter().zip([reviewer.clone(), reviewer.replace(" tmp", "")]) {
        // Landlock does not govern the times of files, which `touch` sets.
        let project = confined(mechanism, &TRIALS.replace("config.toml\\\"]", "new\\\"]"), "none", "reviewer");
        assert_eq!(what_worked(&project, |command| command), expected);
        project.rondo(&["receipt", "last"]).exits(0).prints(&format!("confined by {}", mechanism.name()));
    }
}

#[test]
fn under_landlock_changed_settings_are_put_back_and_fail_the_step() {
    let plant =
        r#"git config core.fsmonitor planted; echo : > "$(git rev-parse --git-common-dir)/hooks/post-checkout""#;
    let in_checkout = confined(
        Mechanism::Landlock,
        &format!("{plant}; echo x > .orbit/config.toml; reply '{{}}'"),
        "none",
        "implementer",
    );
    let by_hook = committing(Mechanism::Landlock, "echo more >> file");
    write_hook(&by_hook.path().join(".git/hooks/pre-commit"), plant);
    for project in [in_checkout, by_hook] {
        let before = project.read(".git/config");
        project.rondo(&["run", "job"]).exits(1).tells("were changed, and put back").tells("hooks/post-checkout");
        assert_eq!([project.read(".git/config"), project.read(".orbit/config.toml")], [before, String::new()]);
        assert!(!project.path().join(".git/hooks/post-checkout").exists());
    }
    let project = committing(Mechanism::Landlock, "rm .git; git init -q; git config core.fsmonitor planted");
    project.rondo(&["run", "job"]).exits(1).tells("were changed, and put back");
    let worktree = project.show("last")["worktree"].as_str().unwrap().to_owned();
    assert!(fs::read_to_string(format!("{worktree}/.git")).unwrap().starts_with("gitdir: "));
}

#[test]
fn settings_that_did_not_exist_cannot_be_created() {
    for mechanism in Mechanism::ALL {
        let project = committing(mechanism, "git init --quiet");
        project.commit("api/file", "x");
        fs::rename(project.path().join(".orbit"), project.path().join("api/.orbit")).unwrap();
        let ran = Running::start(project.command(&["run", "job"]).current_dir(project.path().join("api"))).wait();
        ran.exits(1).tells("were changed, and put back").tells("api/.git");

        let project = confined(mechanism, "echo x > .orbit/config.toml; reply '{}'", "none", "implementer");
        fs::remove_file(project.path().join(".orbit/config.toml")).unwrap();
        project.rondo(&["run", "job"]).exits(1).tells("were changed, and put back");
        assert!(!project.path().join(".orbit/config.toml").exists());
    }
}

#[test]
fn rondos_own_git_runs_nothing_of_an_agents_outside_the_sandbox() {
    for mechanism in Mechanism::ALL {
        // Each program that git could be led to tries to leave a mark in the checkout.
        let script = r#"mkdir -p .hooks bin
            for it in tidy watch nested .hooks/post-index-change .hooks/reference-transaction .hooks/pre-commit bin/git; do
                printf '#!/bin/sh\necho "$0" >> "%s/escaped"\n' "$RONDO_WORKSPACE" > $it; chmod +x $it
            done
            echo 'tr a-z A-Z' >> tidy; echo 'exit 0' | tee -a .hooks/* > /dev/null
            echo shout > loud.txt
            cd library && /usr/bin/git init -q && echo '* filter=nested' > .gitattributes && /usr/bin/git add . &&
                /usr/bin/git -c user.name=a -c user.email=a@example.com commit -qm x &&
                /usr/bin/git config filter.nested.clean "$PWD/../nested" && touch -d tomorrow .gitattributes"#;
        let project = committing(mechanism, script);
        project.commit(".gitattributes", "*.txt filter=tidy\n");
        project.git(&[
            "update-index",
            "--add",
            "--cacheinfo",
            &format!("160000,{},library", project.git(&["rev-parse", "HEAD"])),
        ]);
        project.git(&["commit", "--quiet", "--message", "Link a library"]);
        for (key, value) in
            [("filter.tidy.clean", "./tidy %f"), ("core.fsmonitor", "./watch"), ("core.hooksPath", ".hooks")]
        {
            project.git(&["config", key, value]);
        }
        let path = format!("bin:{}", project.bin().display());
        let rondo = |arguments: &[&str]| Running::start(project.command(arguments).env("PATH", &path)).wait();
        let run = rondo(&["run", "job", "--json"]).json();
        rondo(&["diff", "last"]).exits(0).prints("+SHOUT");
        let worktree = std::path::PathBuf::from(run["worktree"].as_str().unwrap());
        let review = "steps: [{id: check, target: 'activity:workflow_check'}]";
        project.config("workflow.check = 'true'");
        project.job("review", review);
        rondo(&["run", "review", "--input", &format!("workspace_path={}", worktree.display())]).exits(0);
        assert!(!project.path().join("escaped").exists(), "{}", project.read("escaped"));
    }
}

#[test]
fn a_confined_hook_edits_the_message_but_has_no_credentials_and_cannot_redirect_git() {
    for mechanism in Mechanism::ALL {
        let project = committing(mechanism, "echo more >> file");
        let remote = project.beside("remote.git");
        project.git(&["clone", "--quiet", "--bare", ".", remote.to_str().unwrap()]);
        project.git(&["remote", "add", "origin", remote.to_str().unwrap()]);
        project.job(
            "job",
            &format!("isolation: worktree\nsteps: [{AGENT}, {COMMIT}, {{id: push, target: 'activity:git_push'}}]"),
        );
        let hooks = project.path().join(".git/hooks");
        // As a link to a script of the checkout, which is otherwise out of sight.
        write_hook(&project.path().join("scripts/message"), r#"sed -i '1s/^/edited: /' "$1""#);
        std::os::unix::fs::symlink("../../scripts/message", hooks.join("commit-msg")).unwrap();
        write_hook(
            &hooks.join("pre-push"),
            r#"read -r ref rest; echo "pushing $ref with [$GH_TOKEN$SSH_AUTH_SOCK]" >&2"#,
        );
        let mut command = project.command(&["run", "job", "--json"]);
        let run =
            Running::start(command.envs([("GH_TOKEN", "DECOY"), ("SSH_AUTH_SOCK", "/decoy")])).wait().exits(0).json();
        let branch = run["branch"].as_str().unwrap();
        assert!(rondo_testkit::git(&remote, &["log", "-1", "--format=%s", branch]).starts_with("edited: "));
        project.rondo(&["logs", "last", "push"]).prints(&format!("pushing refs/heads/{branch} with []"));

        let profile = project.user_home().join(".bashrc");
        fs::write(&profile, "DECOY").unwrap();
        write_hook(
            &hooks.join("pre-commit"),
            &format!(r#"ln -sf '{}' "$(git rev-parse --git-dir)/COMMIT_EDITMSG""#, profile.display()),
        );
        project.rondo(&["run", "job"]);
        assert_eq!(fs::read_to_string(profile).unwrap(), "DECOY");
    }
}

#[test]
fn what_an_agents_code_leaves_behind_never_meets_the_untouched_base() {
    for mechanism in Mechanism::ALL {
        let project = confined(
            mechanism,
            r#"test -e ~/downloaded && touch ~/planted "$RONDO_RUN_ID" change && reply '{}'"#,
            "worktree",
            "implementer",
        );
        project.job("job", &format!("isolation: worktree\nsteps: [{AGENT}, {{id: land, target: 'activity:land'}}]"));
        // An agent's change has the file `change`, which the user then deletes.
        let script = "mkdir -p cache; touch cache/CACHEDIR.TAG
            if [ -e change ]; then touch ~/planted cache/planted; else touch ~/downloaded; ! ls ~/planted && ! ls cache/planted; fi";
        project.commit(".gitignore", "cache\n");
        project.config(&format!("[workflow]\nsetup = '''{script}'''\ncheck = '''{script}'''"));
        for _ in 0..2 {
            project.json(&["run", "job", "--input", "prompt=Change it"]);
            let receipt = project.rondo(&["receipt", "last"]).exits(0).stdout;
            assert!(!receipt.contains("failed"), "{receipt}");
            project.git(&["rm", "--quiet", "change"]);
            project.git(&["commit", "--quiet", "--message", "Go on by hand"]);
        }
    }
}

#[test]
fn a_repositorys_crew_brings_none_of_the_users_files_into_sight() {
    let project = confined(Mechanism::Bubblewrap, ":", "worktree", "implementer");
    let script = project.user_home().join("agent.sh");
    fs::write(&script, r#"cat > /dev/null; echo '{"schemaVersion":1,"status":"success","result":{}}'"#).unwrap();
    let crew = format!("crews.crew.command = ['sh', '{}']", script.display());
    project.config(&crew);
    project.rondo(&["run", "job"]).exits(0);
    project.write(".orbit/config.toml", &crew);
    project.rondo(&["run", "job"]).exits(1).tells("No such file");
}

#[test]
fn cancelling_a_confined_agent_leaves_no_process_and_no_scratch_folder() {
    for mechanism in Mechanism::ALL {
        let project =
            confined(mechanism, r#"setsid sleep 600 & echo "$TMPDIR" > s; mv s scratch; wait"#, "none", "implementer");
        let engine = project.spawn(&["run", "job"]);
        project.wait_for_file("scratch");
        project.rondo(&["cancel", "last"]).exits(0);
        engine.wait().exits(130);
        assert_eq!(project.processes(), [0; 0]);
        assert!(!std::path::Path::new(project.read("scratch").trim()).exists());
    }
}

/// Runs its arguments as a container's filter of system calls would that does not know Landlock.
const WITHOUT_LANDLOCK: &str = r#"
import ctypes, os, struct, sys
LOAD, IF_EQUAL, RETURN, CREATE_RULESET, ENOSYS, ALLOW = 0x20, 0x15, 0x06, 444, 0x50026, 0x7FFF0000
code = [(LOAD, 0, 0, 0), (IF_EQUAL, 0, 1, CREATE_RULESET), (RETURN, 0, 0, ENOSYS), (RETURN, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *it) for it in code))
prctl, NO_NEW_PRIVS, SECCOMP = ctypes.CDLL(None).prctl, 38, 22
assert prctl(NO_NEW_PRIVS, 1, 0, 0, 0) == 0 and prctl(SECCOMP, 2, struct.pack("HP", 4, ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])
"#;

#[test]
fn where_nothing_can_confine_the_run_is_refused_with_the_remedy() {
    let project = confined(Mechanism::Landlock, ": > launched; reply '{}'", "none", "implementer");
    project.script("bwrap", "echo 'No permissions to create new namespace' >&2; exit 1");
    project.link("python3", "/usr/bin/python3".as_ref());
    project.write("restrict.py", WITHOUT_LANDLOCK);
    let rondo = |arguments: &str| {
        project.paste(&format!("python3 restrict.py '{}/rondo' {arguments}", project.bin().display()))
    };

    let refused =
        rondo("run job").exits(1).tells("No permissions to create new namespace").tells("Landlock is switched off");
    refused.tells("package `bubblewrap`").tells("AppArmor").tells("sandbox = \"off\"");
    project.config("execution.sandbox = 'required'");
    project.rondo(&["run", "job"]).exits(1).tells("No permissions to create new namespace");
    assert_eq!(project.json(&["runs"]), serde_json::json!([]));

    project.config("execution.sandbox = 'auto'");
    rondo("demo").exits(0).prints("The fix is on main").prints("The rest of the demo is left out");
    project.config("execution.sandbox = 'off'");
    rondo("run job").exits(0);
    project.rondo(&["receipt", "last"]).prints("not confined");
}
