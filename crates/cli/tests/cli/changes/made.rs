//! Where what tools make meets what steps write.

use rondo_testkit::step;

use super::*;

#[test]
fn setup_does_not_write_over_the_change_in_a_rebuilt_worktree() {
    let project = with_agent("echo agents > deps.lock; rm stale");
    project.commit("deps.lock", "pinned\n");
    let start = project.commit("stale", "x");
    project.config("workflow.setup = 'echo setups > deps.lock; echo setups > stale'");
    isolated(&project, &[AGENT, ASK, &sh("read", "cat deps.lock; test ! -e stale"), COMMIT, MERGE]);
    project.rondo(&["run", "job"]).exits(3);
    fs::remove_dir_all(worktree(&project)).unwrap();
    let run = project.json(&["approve", "last"]);

    assert_eq!(step(&run, "read")["output"]["stdout"], "agents\n");
    assert_eq!(
        (merged_since(&project, &start), project.read("deps.lock")),
        ("deps.lock stale".into(), "agents\n".into())
    );
}

#[test]
fn a_name_that_builds_also_use_does_not_cost_an_agents_file() {
    let files = ["src/build/plan.py", "build/release.sh", ".env.test", "tests/expected.out", "tests/sample.log"];
    let project = with_agent(&format!("mkdir -p src/build build tests; touch made {}", files.join(" ")));
    project.commit("package.json", "{}");
    project.commit("build/icon.png", "\0");
    project.config("workflow.check = '[ ! -e src/build ] || echo formatted >> src/build/plan.py'");
    project.commit(".gitignore", "build/\n.env*\n*.out\n*.log\n");
    isolated(&project, &[AGENT, CHECK, COMMIT, MERGE, REMOVE]);
    let run = project.json(&["run", "job"]);

    for file in files {
        assert!(run["worktrees"][0]["left_out"].to_string().contains(file), "{file}: {run}");
        assert!(told(&project).contains(file) && worktree(&project).join(file).exists(), "{file}: {}", told(&project));
    }
}

#[test]
fn what_an_agents_build_made_is_passed_over() {
    let project = with_agent(
        r#"mkdir -p dist lib .pytest_cache/v; echo '*' > .pytest_cache/.gitignore; touch made .pytest_cache/v/last
        printf 'PK\0' > dist/a.whl; printf 'ELF\0' > app; chmod +x app
        for a in 1 2 3 4 5; do touch lib/$a.js lib/$a.map lib/$a.d.ts lib/$a.css; done"#,
    );
    project.commit("package.json", "{}");
    project.commit(".gitignore", "dist/\nlib/\napp\n");
    isolated(&project, &[AGENT, COMMIT, MERGE, REMOVE]);
    let run = project.json(&["run", "job"]);
    assert_eq!((told(&project).as_str(), &step(&run, "remove")["output"]["removed"]), ("", &true.into()));
}

#[test]
fn a_file_that_the_check_writes_anew_is_no_agents_only_copy() {
    let project = with_agent("echo x > made; echo agent > test.log");
    project.commit(".gitignore", "*.log\n");
    project.config("workflow.check = 'echo check > test.log'");
    isolated(&project, &[AGENT, CHECK, COMMIT, MERGE, REMOVE]);
    assert_eq!(step(&project.json(&["run", "job"]), "remove")["output"]["removed"], true);
}

#[test]
fn a_step_takes_over_a_file_that_setup_made_only_when_it_means_to() {
    let write = "echo x > made; echo new >> deps.lock; echo again >> report.xml";
    let meant = format!(r#"case $ENVELOPE in *'"repair"'*) touch deps.lock;; *) {write};; esac; reply '{{}}'"#);
    let update = sh("update", "echo x > made; echo new >> deps.lock");
    let cases = [
        (format!("case $ENVELOPE in *'\"repair\"'*) ;; *) {write};; esac; reply '{{}}'"), AGENT, "made"),
        (meant, AGENT, "deps.lock made"),
        (String::new(), update.as_str(), "deps.lock made"),
    ];
    for (agent, work, merged) in cases {
        let project = crate::project();
        project.crew("mine", &agent);
        project.config("workflow.setup = 'echo first > deps.lock'\nworkflow.check = 'echo passed > report.xml'");
        let start = head(&project);
        isolated(&project, &[CHECK, work, COMMIT, MERGE]);
        project.rondo(&["run", "job"]).exits(0);
        assert_eq!(merged_since(&project, &start), merged);
    }
}

#[test]
fn what_is_private_in_a_copied_file_reaches_no_commit_under_another_name() {
    const KEY: &str = "decoy-0123456789-0123456789";
    let env = format!(
        "DB_PASSWORD=decoy7Kq2mZ1\nURL=db://app:decoy7Kq2mZ2@db/app\nAPI_KEY=\"{KEY}\"\nSECRET=change-me-before-production\n"
    );
    let cases = [
        ("cp .env notes".into(), 1),
        ("mv .env notes".into(), 1),
        ("grep DB_ .env > notes".into(), 1),
        ("grep URL .env > notes".into(), 1),
        (format!("echo 'key = {KEY}' > notes"), 1),
        ("echo 'Replace change-me-before-production' > notes".into(), 0),
    ];
    for (script, code) in cases {
        let project = with_agent(&script);
        project.commit(".env.example", "SECRET=change-me-before-production\n");
        project.commit(".gitignore", ".env\n");
        project.write(".env", &env);
        project.config("workflow.copy = ['.env']");
        isolated(&project, &[AGENT, COMMIT, MERGE]);
        project.rondo(&["run", "job"]).exits(code);

        assert_eq!(told(&project).contains("`notes` holds the value of a secret"), code == 1, "{script}");
        assert!(!project.git(&["log", "--all", "--patch"]).contains(KEY), "{script}");
    }
}

#[test]
fn a_value_that_is_declared_public_is_committed_on_a_resume() {
    let project = with_agent("grep APP_KEY .env > notes");
    project.commit(".gitignore", ".env\n");
    project.write(".env", "APP_KEY=change-me-before-production\nDB_PASSWORD=Decoy7Kq2mZ9pX4vB8nR3tW6\n");
    project.config("workflow.copy = ['.env']");
    isolated(&project, &[AGENT, COMMIT, MERGE]);
    project.rondo(&["run", "job"]).exits(1).tells("APP_KEY of .env").tells("env.public");

    project.config("workflow.copy = ['.env']\nexecution.env.public = ['DB_PASSWORD']");
    project.rondo(&["resume", "last"]).exits(1).tells("APP_KEY of .env");
    project.config("workflow.copy = ['.env']\nexecution.env.public = ['APP_KEY']");
    project.rondo(&["resume", "last"]).exits(0);
    assert_eq!(project.git(&["show", "HEAD:notes"]), "APP_KEY=change-me-before-production");

    project.crew("mine", "cp .env whole; reply '{}'");
    project.rondo(&["run", "job"]).exits(1).tells("DB_PASSWORD of .env");
}

#[test]
fn what_anybody_wrote_outside_git_outlives_its_worktree_by_a_month() {
    let project = with_agent(
        "touch made; mkdir build; for a in 1 2 3 4; do touch build/$a.py build/$a.c build/$a.h build/$a.rs build/$a.go; done",
    );
    project.commit("Makefile", "");
    project.commit(".gitignore", "build/\n*.local\n*.log\n*.xml\nnode_modules/\n");
    project.config("workflow.setup = 'touch setup.local'\nworkflow.check = 'touch junit.xml saved.log saved.local'");
    let script = sh("script", "echo results > results.local; mkdir node_modules; touch node_modules/package");
    isolated(&project, &[AGENT, &script, CHECK, ASK, COMMIT, MERGE, REMOVE]);
    project.rondo(&["run", "job"]).exits(3);
    fs::write(worktree(&project).join("notes.local"), "mine").unwrap();

    let ran = project.rondo(&["approve", "last"]).exits(0);

    let folder = set_aside(&project);
    ran.tells(&folder.display().to_string());
    assert!(!worktree(&project).exists());
    project.rondo(&["gc"]).exits(0).prints(&format!("Kept {}", folder.display()));
    let mut kept: Vec<_> = fs::read_dir(folder.join("1")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    kept.sort();
    assert_eq!(kept, ["build", "notes.local", "results.local", "saved.local", "saved.log"]);
    assert_eq!(fs::read_to_string(folder.join("1/notes.local")).unwrap(), "mine");
    project.rondo(&["gc", "--older-than", "0"]).exits(0);
    assert!(!folder.exists());
}

#[test]
fn what_items_wrote_outside_git_is_set_aside_when_their_worktree_is_used_again() {
    let project = crate::project();
    project.commit(".gitignore", "*.csv\n");
    let worker = "{id: count, isolation: worktree, run: 'echo $RONDO_STEP > out.csv'}";
    job(
        &project,
        &[&format!(
            "{{id: each, fan_out: {{items: [a, b], max_workers: 1, worker: {worker}}}, fan_in: {{join: {{mode: all}}}}}}"
        )],
    );

    project.rondo(&["run", "job"]).exits(0);

    let kept = ["1/out.csv", "2/out.csv"].map(|file| fs::read_to_string(set_aside(&project).join(file)).unwrap());
    assert_eq!(kept, ["each[0]/count\n", "each[1]/count\n"]);
}
