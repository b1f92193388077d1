//! A disk that is really full, and a store that another process keeps locked.

use rondo_testkit::{Project, Running};

fn three_steps() -> Project {
    let project = Project::new(env!("CARGO_BIN_EXE_rondo"));
    project.shell("count", "echo \"${RONDO_STEP_KEY#*/}\" >> launches");
    project.shell("middle", "echo middle >> launches; sh middle.sh");
    project.job(
        "job",
        "state: enabled\nsteps: [{id: first, target: 'activity:count'}, {id: middle, target: 'activity:middle'}, {id: last, target: 'activity:count'}]",
    );
    project
}

/// Runs `scenario.sh` with a disk of 8 MB at `folder`, which lasts as long as this one sandbox.
fn run_with_small_disk(project: &Project, folder: &std::path::Path) {
    let template = project.command(&[]);
    let mut command = std::process::Command::new(project.bin().join("bwrap"));
    command
        .env_clear()
        .envs(template.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .current_dir(project.path());
    command.args(["--dev-bind", "/", "/", "--size", "8000000", "--tmpfs"]).arg(folder).args(["sh", "scenario.sh"]);
    Running::start(&mut command).wait().exits(0);
}

#[test]
fn a_full_disk_gives_a_clear_error_and_the_run_resumes_once_there_is_room() {
    let project = three_steps();
    project.allow("bwrap");
    let filler = project.home().join("filler");
    project.write(
        "middle.sh",
        &format!("[ -e filled ] || cat /dev/zero > '{}' 2>/dev/null; touch filled; echo done", filler.display()),
    );
    project.write(
        "scenario.sh",
        "rondo run job 2> full.txt; echo $? > code.txt; rm \"$RONDO_HOME/filler\"; rondo resume last && rondo run job",
    );
    run_with_small_disk(&project, &project.home());

    let said = project.read("full.txt");
    assert_eq!(project.read("code.txt"), "1\n", "{said}");
    assert!(said.contains("the disk is full") || said.contains("No space left on device"), "{said}");
    let launches = project.read("launches");
    assert_eq!(
        ["first", "middle", "last"].map(|step| launches.matches(step).count()),
        [2, 2, 2],
        "once in each run: {launches}"
    );
}

#[test]
fn a_step_is_not_run_again_because_the_disk_had_no_room_for_its_checkpoint() {
    let project = Project::new(env!("CARGO_BIN_EXE_rondo"));
    project.allow("bwrap");
    let records = project.path().join(".git/rondo");
    std::fs::create_dir(&records).unwrap();
    let filler = records.join("filler").display().to_string();
    project.shell("fill", &format!("echo once >> made; cat /dev/zero > '{filler}' 2>/dev/null; true"));
    let steps = "{id: fill, target: 'activity:fill'}, {id: commit, target: 'activity:git_commit'}";
    project.job("job", &format!("steps: [{steps}]"));
    project.write("scenario.sh", &format!("! rondo run job && rm '{filler}' && rondo resume last"));
    run_with_small_disk(&project, &records);
    assert_eq!(project.git(&["show", "HEAD:made"]), "once");
}

#[test]
fn a_disk_that_fills_during_a_merge_leaves_the_checkout_whole() {
    let project = Project::new(env!("CARGO_BIN_EXE_rondo"));
    project.allow("bwrap");
    let work = "echo new > README.md; seq 100000 > large; seq 100001 > larger";
    let steps = format!(
        "[{{id: work, run: '{work}'}}, {{id: commit, target: 'activity:git_commit'}}, {{id: gate, run: 'test -e ~/go'}}, {{id: merge, target: 'activity:git_merge'}}]"
    );
    project.commit(".orbit/resources/job.yaml", &format!("isolation: worktree\nsteps: {steps}"));
    // Each resume has a little more room than the last, until one is enough.
    let scenario = r#"set -e
        cp -a "$1/." .; rondo run job && exit 9; touch ~/go
        for room in 0 4 8 12 16 20 24 28 32 40 48 64 300 700 1100 1150 1200 1250 4000; do
            mkdir -p .git/filler; head -c ${room}K /dev/zero > .git/filler/room
            cat /dev/zero > .git/filler/rest 2>/dev/null || rm .git/filler/room
            if rondo resume last 2>> ~/said; then break; fi
            rm .git/filler/rest; echo "$room [$(git status --porcelain)] $(git log -1 --format=%s)" >> ~/seen
        done
        rm -r .git/filler; test -z "$(git status --porcelain)"; test $(git rev-list --count main) = 3; test -s larger"#;
    let (disk, template) = (project.beside("small disk"), project.command(&[]));
    std::fs::create_dir(&disk).unwrap();
    let mut command = std::process::Command::new(project.bin().join("bwrap"));
    command.env_clear().envs(template.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.args(["--dev-bind", "/", "/", "--size", "8000000", "--tmpfs"]).arg(&disk).arg("--chdir").arg(&disk);
    Running::start(command.args(["sh", "-c", scenario, "sh"]).arg(project.path())).wait().exits(0);

    let [seen, said] = ["seen", "said"].map(|name| std::fs::read_to_string(project.user_home().join(name)).unwrap());
    assert!(seen.lines().count() > 12 && seen.lines().all(|line| line.contains("[]")), "{seen}\n{said}");
}

#[test]
fn a_locked_store_gives_a_clear_error_and_loses_no_result() {
    let project = three_steps();
    project.write("middle.sh", "touch waiting; until [ -e go ]; do sleep 0.05; done");
    let engine = project.spawn(&["run", "job"]);
    project.wait_for_file("waiting");
    let intruder = rusqlite::Connection::open(project.home().join("store/rondo.db")).unwrap();
    intruder.execute_batch("BEGIN IMMEDIATE").unwrap();
    project.write("go", "");
    engine.wait().exits(1).tells("locked by another process");
    assert_eq!(project.show("last")["status"], "interrupted", "readers are not held up");

    drop(intruder);
    project.rondo(&["resume", "last"]).exits(0);
    assert_eq!(project.read("launches"), "first\nmiddle\nlast\n");
}
