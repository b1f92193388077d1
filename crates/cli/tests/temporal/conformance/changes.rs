//! Folders, changes and landing, on both drivers.

use super::*;

cases! {
    a_short_job_goes_on_until_its_command_passes
    later_steps_find_what_items_wrote
    steps_and_children_inherit_their_folder
    a_child_lands_on_its_callers_branch
    a_detached_child_lands_on_the_branch_of_a_caller_that_has_ended
    only_the_change_is_committed_and_a_recovery_asks_again
    a_refinement_makes_one_commit
    each_worktree_is_shown
    submodules_are_filled_and_what_is_written_there_is_left_out
    shipping_merges_a_task
    a_task_that_is_archived_in_the_queue_does_not_land
    conflicts_and_clashes_are_repaired_before_they_land
    a_ship_checks_its_base_and_has_a_receipt
    a_drain_keeps_its_budget
    agents_checks_and_setup_are_confined
    a_loop_feeds_its_check_back
}

fn a_short_job_goes_on_until_its_command_passes(project: &Rig) -> Value {
    agent(
        project,
        r#"case $ENVELOPE in *follow_up*'No such file'*) : > fixed; reply '{"turn": 2}' ;; *) reply '{"turn": 1}'; esac"#,
    );
    project
        .write(".orbit/resources/fix.yaml", "steps: [{id: all, steps: [{id: fix, agent: Fix it., until: cat fixed}]}]");
    let output = project.json(&["run", "fix"])["output"].clone();
    assert_eq!(output, json!({"turn": 2}));
    output
}

/// Defines `refine_it`, whose generator adds a file in each round, and whose reviewer approves the second.
/// `before_review` is given the round's number.
pub fn refinement(project: &Project, before_review: impl Fn(usize) + Send + Sync + 'static) -> ModelServer {
    let server = ModelServer::start(move |request: &ModelRequest| {
        let text = request.text();
        if text.contains("You review another agent's answer") {
            let is_second = text.contains("second.txt");
            before_review(1 + usize::from(is_second));
            return Reply::json(json!({"approved": is_second, "feedback": "One more, please"}));
        }
        let path = if text.contains("One more, please") { "second.txt" } else { "first.txt" };
        let operation = json!({"operation": "create", "path": path, "content": "hello\n"});
        Reply::json(json!({"operations": [operation], "commit_message": "Greet"}))
    });
    project.config(&format!(
        "user.model_id = 'local'\nmodels.local = {{api = 'openai', base_url = '{}/v1'}}",
        server.url()
    ));
    project.job(
        "refine_it",
        "
max_active_runs: 0
default_input: {prompt: Greet the world}
steps:
  - id: work
    spec:
      type: refinement_loop
      config:
        agents: [{persona_id: engineer, role: generator}, {persona_id: reviewer, role: reviewer}]
        stop_conditions: {max_iterations: 3}
        output_contract: {type: text, description: A change.}",
    );
    server
}

fn later_steps_find_what_items_wrote(project: &Rig) -> Value {
    let write = sh(project, r#"touch "item-$INPUT_ITEM""#);
    let each = format!(
        "{{items: [a, b, c], max_workers: 3, worker: {{id: write, default_input: {{item: '{{{{ item }}}}'}}, {write}}}}}"
    );
    let list = sh(project, "echo item-*");
    project.job(
        "job",
        &format!("steps: [{{id: each, fan_in: {{join: {{mode: all}}}}, fan_out: {each}}}, {{id: list, {list}}}]"),
    );
    let run = project.json(&["run", "job"]);
    assert_eq!(run["output"]["stdout"], "item-a item-b item-c\n");
    gist(&run)
}

fn steps_and_children_inherit_their_folder(project: &Rig) -> Value {
    agent(project, "echo edited > README.md; [ $RONDO_STEP = work ] || touch by_agent; reply '{}'");
    project.write(".orbit/resources/short.yaml", "steps: [{id: more, agent: Go on.}]");
    let read = |then: &str| format!("steps: [{{id: read, {}}}]", sh(project, &format!("cat README.md; touch {then}")));
    project.job("shared", &read("by_child"));
    project.job("apart", &format!("isolation: worktree\n{}", read("kept_apart")));
    project.job(
        "job",
        "
steps:
  - {id: tree, target: 'activity:worktree_setup'}
  - {id: work, spec: {type: agent_loop}}
  - {id: shared, target: 'activity:invoke_and_wait', default_input: {job_name: shared}}
  - {id: apart, target: 'activity:invoke_and_wait', default_input: {job_name: apart}}
  - {id: short, target: 'activity:invoke_and_wait', default_input: {job_name: short}}
  - {id: commit, target: 'activity:git_commit'}",
    );
    let run = project.json(&["run", "job"]);
    let seen = ["shared", "apart"].map(|child| &step(&run, child)["output"]["output"]["stdout"]);
    assert_eq!(seen, ["edited\n"; 2]);
    assert_eq!(step(&run, "commit")["output"]["committed_files"], json!(["README.md", "by_agent", "by_child"]));
    assert_eq!(project.git(&["status", "--porcelain", "README.md"]), "");
    gist(&run)
}

fn a_child_lands_on_its_callers_branch(project: &Rig) -> Value {
    agent(project, r#"touch "by_$RONDO_STEP"; reply '{}'"#);
    let land = "{id: land, target: 'activity:land', default_input: {message: Work}}";
    project.write(".orbit/resources/child.yaml", &format!("steps: [{{id: child, agent: Work.}}, {land}]"));
    let call = "{id: call, target: 'activity:invoke_and_wait', default_input: {job_name: child}}";
    let look = format!("{{id: look, {}}}", sh(project, "test -e by_child && touch by_look"));
    project
        .write(".orbit/resources/job.yaml", &format!("steps: [{{id: parent, agent: Work.}}, {call}, {look}, {land}]"));
    project.rondo(&["run", "job"]).exits(0);
    project.git(&["pull", "--quiet", "--ff-only", "origin", "main"]);
    assert_eq!(project.git(&["ls-files", "by_*"]), "by_child\nby_look\nby_parent");
    project.git(&["rev-list", "--count", "main"]).into()
}

fn a_detached_child_lands_on_the_branch_of_a_caller_that_has_ended(project: &Rig) -> Value {
    agent(project, r#"[ $RONDO_STEP = parent ] || hold child; touch "by_$RONDO_STEP"; reply '{}'"#);
    let land = "{id: land, target: 'activity:land', default_input: {message: Work}}";
    project.write(".orbit/resources/child.yaml", &format!("steps: [{{id: child, agent: Work.}}, {land}]"));
    let call = "{id: call, target: 'activity:invoke_detached', default_input: {job_name: child}}";
    let commit = "{id: commit, target: 'activity:git_commit'}";
    project.write(".orbit/resources/job.yaml", &format!("steps: [{{id: parent, agent: Work.}}, {commit}, {call}]"));
    let run = project.json(&["run", "job"]);
    release(project, "child");
    project.wait_for_status(run["output"]["run_id"].as_str().unwrap(), "completed");
    let files = project.git(&["ls-tree", "--name-only", run["branch"].as_str().unwrap(), "by_child", "by_parent"]);
    assert_eq!(files, "by_child\nby_parent");
    files.into()
}

fn only_the_change_is_committed_and_a_recovery_asks_again(project: &Rig) -> Value {
    agent(project, "echo approved > made; reply '{}'");
    project.config("workflow.setup = 'touch by_setup'\nworkflow.check = 'touch report.xml'");
    project.shell("mend", "echo rewritten > made");
    let test = sh(project, "grep -q rewritten made");
    project.job(
        "job",
        &format!(
            "
isolation: worktree
steps:
  - {{id: work, spec: {{type: agent_loop}}}}
  - {{id: check, target: 'activity:workflow_check'}}
  - {{id: ask, spec: {{type: approval}}}}
  - {{id: test, recovery_activity: mend, {test}}}
  - {{id: commit, target: 'activity:git_commit'}}"
        ),
    );
    project.rondo(&["run", "job"]).exits(3);
    project.rondo(&["approve", "last"]).exits(3).tells("changed after the approval");
    let run = project.json(&["approve", "last"]);
    assert_eq!(step(&run, "commit")["output"]["committed_files"], json!(["made"]));
    gist(&run)
}

fn a_refinement_makes_one_commit(project: &Rig) -> Value {
    let server = refinement(project, |_| {});
    // Workers get a commit that the remote's branches lack.
    project.commit("unpushed.txt", "mine\n");
    let run = project.json(&["run", "refine_it"]);
    let log =
        project.git(&["log", "--format=%s", "--name-only", &format!("main..{}", run["branch"].as_str().unwrap())]);
    assert_eq!((log.as_str(), server.requests().len()), ("Greet\n\nfirst.txt\nsecond.txt", 4));
    json!([gist(&run), project.rondo(&["diff", "last"]).exits(0).stdout])
}

fn each_worktree_is_shown(project: &Rig) -> Value {
    project.job(
        "job",
        &format!(
            "steps:
  - id: each
    loop:
      items: [first, second]
      max_iterations: 2
      steps:
        - {{id: tree, target: 'activity:worktree_setup'}}
        - {{id: write, default_input: {{name: '{{{{ item }}}}'}}, {}}}
        - {{id: commit, target: 'activity:git_commit'}}",
            sh(project, r#"echo x > "$INPUT_NAME""#),
        ),
    );
    project.rondo(&["run", "job"]).exits(0).tells("first | 1 +").tells("second | 1 +");
    let run = project.show("last");
    let branches = run["worktrees"].as_array().unwrap().iter().map(|worktree| worktree["branch"].as_str().unwrap());
    let diffs: Vec<_> = branches.map(|it| project.rondo(&["diff", "last", "--branch", it]).exits(0).stdout).collect();
    assert!(diffs.len() == 2 && diffs[1].contains("b/second"), "{diffs:?}");
    json!(diffs)
}

fn submodules_are_filled_and_what_is_written_there_is_left_out(project: &Rig) -> Value {
    let lib = project.beside("lib").display().to_string();
    let add = format!(
        "git init -q '{lib}'; echo library > '{lib}/file'; git -C '{lib}' add file
        git -C '{lib}' -c user.name=Test -c user.email=test@example.com commit -qm First
        git -c protocol.file.allow=always submodule -q add '{lib}' lib; git commit -qm Submodule"
    );
    project.paste(&add).exits(0);
    agent(project, "cat lib/file > made; touch lib/mine; reply '{}'");
    project.job(
        "job",
        "isolation: worktree\nsteps: [{id: work, spec: {type: agent_loop}}, {id: commit, target: 'activity:git_commit'}]",
    );
    let run = project.json(&["run", "job"]);
    assert_eq!(step(&run, "commit")["output"]["committed_files"], json!(["made"]));
    project.rondo(&["diff", "last"]).exits(0).prints("+library");
    assert_eq!(run["worktrees"][0]["left_out"][0]["path"], "lib/mine");
    gist(&run)
}

fn shipping_merges_a_task(project: &Rig) -> Value {
    agent(
        project,
        r#"if [ "${RONDO_STEP##*/}" = review ]; then reply '{"approved":true,"findings":[]}'
        else echo done > "$ORBIT_TASK_ID.txt"; reply '{"summary":"Did it"}'; fi"#,
    );
    project.config("workflow.setup = 'true'\nworkflow.check = 'ls TASK-*.txt'");
    let tasks = ["One", "Two"].map(|title| project.add_task(json!({"title": title})));
    for shipping in tasks.each_ref().map(|task| project.spawn(&["ship", task, "--mode", "local"])) {
        shipping.wait().exits(0);
    }
    // A worker merges into the remote's branch, and the embedded driver into the checkout's.
    project.git(&["pull", "--quiet", "--ff-only", "origin", "main"]);
    assert_eq!(project.git(&["ls-files", "TASK-*"]), "TASK-1.txt\nTASK-2.txt");
    json!([tasks.map(|task| project.task(&task)["status"].clone()), project.git(&["rev-list", "--count", "main"])])
}

fn a_task_that_is_archived_in_the_queue_does_not_land(project: &Rig) -> Value {
    agent(
        project,
        r#"if [ "${RONDO_STEP##*/}" = review ]; then reply '{"approved":true,"findings":[]}'
        else echo done > made; reply '{"summary":"Did it"}'; fi"#,
    );
    // Only the queue checks a commit that has the file.
    let check = script(project, "if git ls-files --error-unmatch made; then hold queue; fi");
    project.config(&format!("workflow.check = {}", Value::from(check)));
    let shipping = project.spawn(&["ship", "--new", "Make it", "--mode", "local"]);
    wait_for(project, "queue");
    project.rondo(&["task", "update", "TASK-1", "--status", "archived"]).exits(0);
    release(project, "queue");
    shipping.wait().exits(1).tells("TASK-1 was taken from the run");
    project.git(&["pull", "--quiet", "--ff-only", "origin", "main"]);
    assert_eq!(project.git(&["ls-files", "made"]), "");
    project.task("TASK-1")["status"].clone()
}

fn conflicts_and_clashes_are_repaired_before_they_land(project: &Rig) -> Value {
    agent(
        project,
        r#"case $RONDO_STEP/$ENVELOPE in
        *@recovery/*'have conflict markers'*) echo conflict >> "$S/repairs"; grep -v '^[<=>]' log | sort > new; mv new log ;;
        *@recovery/*) echo clash >> "$S/repairs"; touch adapted ;;
        *'Add one'*) hold work; echo one > log; touch one ;;
        *) hold work; echo two > log; touch two ;;
        esac; reply '{}'"#,
    );
    project.config("workflow.check = 'test ! -e one -o ! -e two -o -e adapted'");
    let job = "max_active_runs: 0\nsteps: [{id: fix, agent: Do it.}, {id: land, target: 'activity:land'}]";
    project.write(".orbit/resources/fix.yaml", job);
    let runs =
        ["prompt=Add one", "prompt=Add two"].map(|prompt| project.spawn(&["run", "fix", "--json", "--input", prompt]));
    wait_until("both are at work", || lines(project, "work").len() == 2);
    release(project, "work");
    let outputs = runs.map(|run| run.wait().exits(0).json()["output"].take());
    project.git(&["pull", "--quiet", "--ff-only", "origin", "main"]);
    assert!(outputs.iter().any(|output| output["check"]["commit"] == project.git(&["rev-parse", "main"])));
    let seen = json!([lines(project, "repairs"), project.read("log"), project.git(&["rev-list", "--count", "main"])]);
    assert_eq!(seen, json!([["conflict", "clash"], "one\ntwo\n", "3"]));
    seen
}

fn a_ship_checks_its_base_and_has_a_receipt(project: &Rig) -> Value {
    agent(
        project,
        r#"date +%N > junit.xml
        if [ "${RONDO_STEP##*/}" = review ]; then reply '{"approved":true,"findings":[]}'; exit; fi
        case "$ENVELOPE" in *'"feedback":"Round '[1-4]': The check'*) touch mended ;; *'"base_failure":"The check'*) touch tried ;; esac
        reply '{"summary":"Did it"}'"#,
    );
    project.config("workflow.check = 'run-the-tests'");
    project.rondo(&["ship", "--new", "Mend it", "--mode", "local"]).exits(1).tells("check cannot start");
    assert_eq!(project.task("TASK-1")["status"], "backlog");

    project.config("workflow.check = 'touch junit.xml; test -e mended || { echo broken; false; }'");
    project.rondo(&["task", "update", "TASK-1", "--tag", "mends-base"]).exits(0);
    let run = project.json(&["ship", "TASK-1", "--mode", "local"]);

    project.git(&["pull", "--quiet", "--ff-only", "origin", "main"]);
    assert_eq!(project.git(&["ls-files", "mended", "tried", "junit.xml"]), "mended\ntried");
    project.rondo(&["logs", "last", "rounds[0]/check"]).prints("broken\n");
    let receipt = project.json(&["receipt", "last"]);
    let merged = &receipt["deliveries"][0];
    assert_eq!(merged["tree"], project.git(&["rev-parse", "main^{tree}"]));
    let verdicts = |all: &Value| -> Value {
        all.as_array()
            .unwrap()
            .iter()
            .map(|it| json!([it["step"], it["passed"], it["approved"], it["place"]]))
            .collect()
    };
    assert_eq!(
        (verdicts(&merged["checks"])[1][3].as_str(), &merged["reviews"][0]["approved"]),
        (Some("clean_folder"), &json!(true))
    );
    let errors = ["preflight", "rounds[0]/check"].map(|path| &step(&run, path)["error"]);
    json!([errors, verdicts(&merged["checks"]), verdicts(&receipt["other_trees"]["checks"]), receipt["agents"]])
}

fn a_drain_keeps_its_budget(project: &Rig) -> Value {
    agent(
        project,
        r#"echo done > "$ORBIT_TASK_ID.txt"
        reply '{"summary":"Did it","approved":true,"findings":[]}' '{"input_tokens":9,"output_tokens":1,"cost_usd":1}'"#,
    );
    let tasks = ["One", "Two", "Three"].map(|title| project.add_task(json!({"title": title})));
    let drain = ["ship", "--all", "--mode", "local", "--concurrency", "1", "--budget", "max_cost_usd=3"];
    project.rondo(&drain).exits(3).tells("not shipped: TASK-3");
    let statuses = || tasks.each_ref().map(|task| project.task(task)["status"].clone());
    assert_eq!(statuses(), ["review", "in-progress", "backlog"]);
    project.rondo(&["resume", "last", "--budget", "max_cost_usd=5"]).exits(0);
    project.rondo(&["ship", "--all", "--mode", "local", "--detach"]).exits(0);
    wait_until("the last task is shipped", || statuses() == ["review"; 3]);
    project.wait_for_status("last", "completed")["usage"].clone()
}

fn agents_checks_and_setup_are_confined(project: &Rig) -> Value {
    let decoy = project.beside("decoy");
    fs::write(&decoy, "DECOY").unwrap();
    let is_hidden = format!("! cat '{}' && touch ~/cached", decoy.display());
    agent(project, &format!("{is_hidden} && test -e ~/set-up && touch change && reply '{{}}'"));
    project.config(&format!(
        "workflow = {{setup = \"{is_hidden} ~/set-up\", check = \"{is_hidden}\"}}\n\
         execution = {{sandbox = 'auto', readable = ['{}']}}",
        shared(project, "").display()
    ));
    let land = "{id: land, target: 'activity:land', default_input: {mode: local}}";
    project.job("job", &format!("isolation: worktree\nsteps: [{{id: work, agent: Work.}}, {land}]"));
    let run = project.json(&["run", "job", "--input", "prompt=Change it"]);
    assert_eq!(step(&run, "work")["launches"][0]["confinement"], "landlock");
    let receipt = project.rondo(&["receipt", "last"]).exits(0).prints("confined by landlock").prints("passed").stdout;
    assert!(!receipt.contains("failed"), "{receipt}");
    json!([run["status"], step(&run, "work")["launches"][0]["confinement"]])
}

fn a_loop_feeds_its_check_back(project: &Rig) -> Value {
    let plan =
        |operation, content| json!({"operations": [{"operation": operation, "path": "word", "content": content}]});
    let server = ModelServer::replying(
        [plan("create", "helo"), plan("replace", "hello"), json!({"approved": true})].map(Reply::json),
    );
    project.config(&format!("models.m = {{api = 'openai', base_url = '{}/v1'}}", server.url()));
    project.config("workflow.check = '! grep -s helo word'");
    let run = project.json(&["run", "refine", "--model", "m", "--input", "prompt=Greet"]);
    assert!(server.requests()[1].text().contains("exited with code 1.\n\nhelo"));
    assert_eq!(project.git(&["show", &format!("{}:word", run["branch"].as_str().unwrap())]), "hello");
    step(&run, "refine")["turns"].as_array().unwrap().iter().map(|turn| json!([turn["path"], turn["status"]])).collect()
}
