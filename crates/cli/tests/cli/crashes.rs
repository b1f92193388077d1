//! Killed engines, resumes, queues and damaged records.

use rondo_testkit::{Project, step, wait_until};

use crate::project;

/// Notes its step in `launches`, then waits for the file `go-<item>` if the input says to `hold` that item.
const WORK: &str = r#"echo "${RONDO_STEP_KEY#*/}" >> launches
if [ "$INPUT_ITEM" = "$INPUT_HOLD" ]; then touch "at-$INPUT_ITEM"; until [ -e "go-$INPUT_ITEM" ]; do sleep 0.05; done; fi
[ ! -e "fail-$INPUT_ITEM" ] && printf "did $INPUT_ITEM""#;

const NESTED: &str = "
state: enabled
default_input: {hold: none}
output: '{{ steps.each.output | length }} items, then {{ steps.last.output.stdout }}'
steps:
  - id: each
    fan_out:
      items: [a, b]
      max_workers: 1
      worker:
        id: twice
        loop:
          max_iterations: 2
          steps:
            - {id: work, target: 'activity:work', default_input: {item: '{{ item }}{{ iteration }}', hold: '{{ input.hold }}'}}
    fan_in: {join: {mode: all}}
  - {id: last, target: 'activity:work', default_input: {item: z, hold: '{{ input.hold }}'}}
";

const ONCE_EACH: &str =
    "each[0]/twice[0]/work\neach[0]/twice[1]/work\neach[1]/twice[0]/work\neach[1]/twice[1]/work\nlast\n";

fn nested() -> Project {
    let project = project();
    project.shell("work", WORK);
    project.job("nested", NESTED);
    project
}

#[test]
fn a_killed_run_reads_interrupted_and_resumes_without_its_yaml_repeating_nothing() {
    let project = nested();
    let engine = project.spawn(&["run", "nested", "--input", "hold=b1"]);
    project.wait_for_file("at-b1");
    engine.kill();
    let run = project.show("last");
    assert_eq!(run["status"], "interrupted");
    assert_eq!(step(&run, "each[1]/twice[1]/work")["status"], "interrupted");
    assert_eq!(step(&run, "last")["status"], "pending");

    std::fs::remove_dir_all(project.path().join(".orbit")).unwrap();
    let resumed = project.spawn(&["resume", "last", "--json"]);
    project.wait_for_status("last", "in_progress");
    project.write("go-b1", "");
    let ended = resumed.wait().exits(0).json();
    assert_eq!((&ended["id"], ended["output"].as_str()), (&run["id"], Some("2 items, then did z")));
    assert_eq!(project.read("launches"), ONCE_EACH);
}

#[test]
fn a_resume_does_not_say_that_a_block_under_way_has_started() {
    let project = nested();
    let engine = project.spawn(&["run", "nested", "--input", "hold=a0"]);
    project.wait_for_file("at-a0");
    engine.kill();
    project.write("go-a0", "");
    let told = project.rondo(&["resume", "last"]).exits(0).tells("each: completed").stderr;
    let has_started = ["each", "each[0]/twice", "each[1]/twice"].map(|path| told.contains(&format!("{path}: started")));
    assert_eq!(has_started, [false, false, true], "{told}");
}

#[test]
fn resume_of_a_failed_run_retries_only_what_did_not_finish() {
    let project = nested();
    project.write("fail-a1", "");
    project.rondo(&["run", "nested"]).exits(1).tells("each[0]/twice[1]/work");
    std::fs::remove_file(project.path().join("fail-a1")).unwrap();
    let run = project.json(&["resume", "last"]);
    assert_eq!(project.read("launches"), ONCE_EACH.replace("last\n", "each[0]/twice[1]/work\nlast\n"));
    assert_eq!(step(&run, "each[0]/twice[1]/work")["attempts"], 2);
    assert_eq!(step(&run, "each[0]/twice[0]/work")["attempts"], 1);
}

#[test]
fn resume_of_a_cancelled_run_retries_only_the_step_that_was_stopped() {
    let project = nested();
    project.rondo(&["run", "nested", "--input", "hold=z", "--detach"]).exits(0);
    project.wait_for_file("at-z");
    project.rondo(&["cancel", "last"]);
    assert_eq!(project.show("last")["status"], "cancelled");
    project.write("go-z", "");
    project.rondo(&["resume", "last"]).exits(0);
    assert_eq!(project.read("launches"), format!("{ONCE_EACH}last\n"));
}

#[test]
fn a_tick_takes_up_an_interrupted_run() {
    let project = nested();
    let engine = project.spawn(&["run", "nested", "--input", "hold=a0"]);
    project.wait_for_file("at-a0");
    engine.kill();
    project.write("go-a0", "");
    project.rondo(&["tick", "--dry-run"]).exits(0).prints("would resume nested");
    assert_eq!(project.show("last")["status"], "interrupted");
    project.rondo(&["tick"]).exits(0);
    project.wait_for_status("last", "completed");
    assert_eq!(project.read("launches"), ONCE_EACH);
}

fn one_at_a_time() -> Project {
    let project = project();
    project.shell(
        "work",
        r#"echo "$INPUT_N" >> order; touch "at-$INPUT_N"; until [ -e go ]; do sleep 0.05; done; echo "end" >> order"#,
    );
    project.job("single", "state: enabled\nsteps: [{id: work, target: 'activity:work'}]");
    project
}

fn detach(project: &Project, n: u32) -> String {
    project.json(&["run", "single", "--detach", "--input", &format!("n={n}")])["id"].as_str().unwrap().into()
}

#[test]
fn extra_runs_queue_first_in_first_out_across_processes() {
    let project = one_at_a_time();
    let ids = [1, 2, 3, 4].map(|n| detach(&project, n));
    project.wait_for_file("at-1");
    assert!(ids[1..].iter().all(|id| project.show(id)["status"] == "queued"));
    project.rondo(&["cancel", &ids[2]]);
    project.write("go", "");
    project.wait_for_status(&ids[3], "completed");
    assert_eq!(project.read("order"), "1\nend\n2\nend\n4\nend\n");
    assert_eq!(project.show(&ids[2])["status"], "cancelled");
}

#[test]
fn an_interrupted_run_holds_no_slot() {
    let project = one_at_a_time();
    let engine = project.spawn(&["run", "single", "--input", "n=1"]);
    project.wait_for_file("at-1");
    let second = detach(&project, 2);
    assert_eq!(project.show(&second)["status"], "queued");
    engine.kill();
    project.wait_for_file("at-2");
}

#[test]
fn many_processes_can_create_one_store_at_once() {
    let project = project();
    project.job("quick", "state: enabled\nsteps: [{id: a, target: 'activity:sleep', default_input: {seconds: 0}}]");
    for engine in Vec::from_iter((0..16).map(|_| project.spawn(&["run", "quick"]))) {
        engine.wait().exits(0);
    }
    assert_eq!(project.json(&["runs"]).as_array().unwrap().len(), 16);
}

#[test]
fn an_event_of_an_unknown_shape_is_named_and_leaves_its_run_waiting() {
    let project = crate::project();
    project.job("asks", "steps: [{id: ask, spec: {type: approval}}]");
    project.rondo(&["run", "asks"]).exits(3);
    let store = rusqlite::Connection::open(project.home().join("store/rondo.db")).unwrap();
    let rename = |from, to| store.execute("UPDATE events SET body = replace(body, ?, ?) WHERE seq = 1", [from, to]);
    rename("started", "begun").unwrap();

    for command in ["resume", "approve"] {
        project.rondo(&[command, "last"]).exits(1).tells("event 1 ").tells("`begun`");
    }
    assert_eq!(project.json(&["runs"])[0]["status"], "waiting");
    rename("begun", "started").unwrap();
    project.rondo(&["approve", "last"]).exits(0);
}

#[test]
fn a_damaged_journal_is_named_and_affects_no_other_run() {
    let project = nested();
    project.write("fail-z", "");
    let [damaged, sound] = [(); 2]
        .map(|()| project.rondo(&["run", "nested", "--json"]).exits(1).json()["id"].as_str().unwrap().to_owned());
    let database = rusqlite::Connection::open(project.home().join("store/rondo.db")).unwrap();
    database
        .execute("UPDATE events SET body = '{' WHERE seq = 3 AND run = (SELECT key FROM runs WHERE id = ?)", [&damaged])
        .unwrap();
    std::fs::remove_file(project.path().join("fail-z")).unwrap();

    project.rondo(&["resume", &damaged]).exits(1).tells("damaged").tells("other runs are not affected");
    assert_eq!(project.show(&damaged)["status"], "failed");
    project.rondo(&["resume", &sound]).exits(0);
    wait_until("no process is left", || project.processes().is_empty());
}

#[test]
fn a_run_whose_own_cost_cannot_be_read_is_listed_with_the_others() {
    let project = crate::project();
    project.job("quick", "steps: [{id: nothing, run: 'true'}]");
    let [parent, child] = [(); 2].map(|()| project.json(&["run", "quick"])["id"].as_str().unwrap().to_owned());
    let usage = r#"{"input_tokens":9,"output_tokens":1,"known_cost_usd":0.5,"unpriced_calls":0}"#;
    crate::sql::load(
        &project,
        &format!(
            "UPDATE runs SET usage = '{usage}'; UPDATE runs SET parent = '{parent}' WHERE id = '{child}';
             ALTER TABLE spend RENAME COLUMN known_cost_usd TO damaged"
        ),
    );

    let listed = project.rondo(&["runs"]).exits(0).stdout;

    let row = |id: &str| listed.lines().find(|line| line.starts_with(id)).unwrap().trim_end();
    assert!(row(&parent).ends_with("unknown ($0.50 with children)") && row(&child).ends_with("$0.50"), "{listed}");
}

#[test]
fn a_store_from_a_newer_release_is_refused_with_the_way_out() {
    let project = project();
    project.rondo(&["runs"]).exits(0);
    rusqlite::Connection::open(project.home().join("store/rondo.db"))
        .unwrap()
        .pragma_update(None, "user_version", 999)
        .unwrap();
    project.rondo(&["runs"]).exits(1).tells("newer release").tells("upgrade Rondo");
}
