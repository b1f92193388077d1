//! Steps with `isolation: worktree`, and how their changes come back.

use rondo_testkit::step;
use serde_json::json;

use super::*;

/// An isolated step that runs a script. `more` are further fields.
fn apart(id: &str, more: &str, script: &str) -> String {
    format!("{{id: {id}, isolation: worktree, {more} run: {}}}", Value::from(script))
}

fn side_by_side(branches: &[String]) -> String {
    format!("{{id: both, parallel: {{join: {{mode: all}}, branches: [{}]}}}}", branches.join(", "))
}

fn branch_of(run: &Value, path: &str) -> String {
    step(run, &format!("{path}/@change"))["output"]["branch"].as_str().unwrap().into()
}

#[test]
fn branches_start_from_uncommitted_files_and_only_their_changes_come_back() {
    let project = crate::project();
    project.commit("list", "1\n2\n3\n4\n5\n6\n7\n");
    project.commit("old", "");
    project.write("mine", "the user's\n");
    let first = apart("first", "", "cat draft mine > seen; sed -i s/1/one/ list; mv old new; chmod +x new");
    let second = apart("second", "", "test ! -e seen; sed -i s/7/seven/ list");
    job(&project, &[&sh("draft", "echo draft > draft"), &side_by_side(&[first, second]), COMMIT]);
    let before = head(&project);

    let run = project.json(&["run", "job"]);

    assert_eq!(
        (project.read("seen"), project.read("list")),
        ("draft\nthe user's\n".into(), "one\n2\n3\n4\n5\n6\nseven\n".into())
    );
    assert_eq!(step(&run, "both/second/@change")["output"]["files"], json!(["list"]));
    assert_eq!(merged_since(&project, &before), "draft list new seen");
    assert!(project.git(&["ls-tree", "HEAD", "new"]).starts_with("100755"));
    assert_eq!(project.git(&["status", "--porcelain", "mine", "list"]), "?? mine");
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn a_conflict_names_its_files_and_merges_nothing_until_a_person_mends_the_branch() {
    let project = crate::project();
    let paid = r#"echo >> "$HOME/paid""#;
    let first = apart("first", "", &format!("{paid}; echo one > README.md; touch other"));
    job(&project, &[&side_by_side(&[first, apart("second", "", &format!("{paid}; echo two > README.md"))])]);

    let told = "the change of `both/second` conflicts with that of `both/first` in README.md; nothing was merged";
    project.rondo(&["run", "job"]).exits(1).tells(told);
    assert_eq!((project.read("README.md"), project.path().join("other").exists()), ("# Test\n".into(), false));

    let mend = "git mv README.md SECOND.md && git checkout main -- README.md && git commit -qm Mend";
    let branch = branch_of(&project.show("last"), "both/second");
    project.paste(&format!("git worktree add ../mend {branch} && cd ../mend && {mend}")).exits(0);
    project.rondo(&["resume", "last"]).exits(0);
    assert_eq!([project.read("README.md"), project.read("SECOND.md"), project.read("other")], ["one\n", "two\n", ""]);
    assert_eq!(fs::read_to_string(project.user_home().join("paid")).unwrap(), "\n\n");
}

#[test]
fn an_agent_repairs_each_conflict_and_the_delivery_asks_again() {
    let project = crate::project();
    let agent = r#"case $RONDO_STEP in
        *@recovery) echo >> "$HOME/repairs"; test -e "$HOME/tried" && sed -i '/^[<=>]/d' README.md; touch "$HOME/tried" ;;
        *) echo "$RONDO_STEP" > README.md ;;
        esac; reply '{}'"#;
    project.crew("mine", agent);
    let worker = "{id: w, isolation: worktree, merge: repair, agent: Write.}";
    let each =
        format!("{{id: each, fan_in: {{join: {{mode: all}}}}, fan_out: {{items: [a, b, c], worker: {worker}}}}}");
    isolated(&project, &[ASK, &each, COMMIT]);
    project.rondo(&["run", "job"]).exits(3);

    project.rondo(&["approve", "last"]).exits(3);

    let merged = fs::read_to_string(worktree(&project).join("README.md")).unwrap();
    assert_eq!(merged, "each[0]/w\neach[1]/w\neach[2]/w\n");
    assert_eq!(fs::read_to_string(project.user_home().join("repairs")).unwrap().len(), 3);
    assert_eq!(step(&project.show("last"), "commit")["status"], "waiting");
}

#[test]
fn a_failed_steps_change_stays_on_its_branch_and_a_resume_goes_on_from_it() {
    let project = crate::project();
    let steps = [sh("write", "echo once >> work"), sh("test", r#"test -e work -a -e "$HOME/mended""#)].join(", ");
    job(&project, &[&format!("{{id: try, isolation: worktree, steps: [{steps}]}}")]);
    let failed = project.rondo(&["run", "job"]).exits(1);
    let branch = branch_of(&project.show("last"), "try");
    failed.tells(&format!("is on the branch `{branch}`"));
    assert_eq!(
        (project.git(&["show", &format!("{branch}:work")]), project.path().join("work").exists()),
        ("once".into(), false)
    );

    fs::write(project.user_home().join("mended"), "").unwrap();
    project.rondo(&["resume", "last"]).exits(0);
    assert_eq!(project.read("work"), "once\n");
}

#[test]
fn a_change_that_was_kept_apart_arrives_when_it_is_adopted() {
    let project = crate::project();
    let adopt = "{id: adopt, target: 'activity:git_adopt', default_input: {change: '{{ steps.a.change }}'}}";
    isolated(
        &project,
        &[&apart("a", "merge: false,", "touch a"), &sh("meanwhile", "test ! -e a && touch b"), adopt, COMMIT],
    );
    assert_eq!(project.json(&["run", "job"])["output"]["committed_files"], json!(["a", "b"]));
}

#[test]
fn an_approval_inside_an_isolated_step_offers_that_steps_diff() {
    let project = crate::project();
    job(&project, &[&format!("{{id: try, isolation: worktree, steps: [{}, {ASK}]}}", sh("write", "echo apart > new"))]);
    let asked = project.rondo(&["run", "job"]).exits(3);
    project.paste(offered(&(asked.stdout + &asked.stderr), "rondo diff")).exits(0).prints("+apart");
    project.rondo(&["diff", "last"]).exits(0).tells("--step try/ask");

    project.rondo(&["approve", "last"]).exits(0);
    project.rondo(&["diff", "last", "--step", "try"]).exits(0).prints("+apart");
    project.rondo(&["diff", "last", "--step", "try/write"]).exits(2).tells("no isolated step `try/write`");
}

#[test]
fn the_next_item_finds_what_setup_made_and_nothing_of_the_item_before() {
    let project = crate::project();
    project.commit(".gitignore", "packages/\nscratch\n");
    project.config(
        r#"workflow.setup = 'echo >> "$HOME/set_up"; mkdir packages; touch packages/a; echo local >> README.md'"#,
    );
    let script =
        r#"test "$(ls | xargs)" = "README.md packages" && grep local README.md && touch scratch "item-$INPUT_N""#;
    let worker = apart("w", "default_input: {n: '{{ item }}'},", script);
    let each = format!("{{items: [1, 2, 3], max_workers: 1, worker: {worker}}}");
    job(&project, &[&format!("{{id: each, fan_in: {{join: {{mode: all}}}}, fan_out: {each}}}"), COMMIT]);
    assert_eq!(project.json(&["run", "job"])["output"]["committed_files"], json!(["item-1", "item-2", "item-3"]));
    assert_eq!(fs::read_to_string(project.user_home().join("set_up")).unwrap(), "\n");
}

#[test]
fn a_merge_overwrites_no_ignored_file_and_a_secret_reaches_no_branch() {
    let project = crate::project();
    project.commit(".gitignore", "notes\n");
    project.write("notes", "the user's");
    job(&project, &[&apart("a", "", "rm .gitignore; echo theirs > notes")]);
    project.rondo(&["run", "job"]).exits(1).tells("merging would overwrite notes");
    assert_eq!([project.read("notes"), project.read(".gitignore")], ["the user's", "notes\n"]);

    project.config("execution.env.secrets = ['TOKEN']");
    project.export("TOKEN", "a-decoy-value-for-this-test");
    job(&project, &[&apart("a", "", r#"echo "$TOKEN" > leak"#)]);
    project.rondo(&["run", "job"]).exits(1).tells("the value of a secret is in leak");
    assert_eq!(project.git(&["log", "--all", "--oneline", "--", "leak"]), "");
}

#[test]
fn a_merge_that_is_killed_is_made_whole_by_the_resume() {
    let project = crate::project();
    let git = fs::read_link(project.bin().join("git")).unwrap();
    // It holds the first call of git after the files were exchanged, or after the note of that was written.
    for sign in ["one", ".git/rondo-merging.json"] {
        let hold = format!(
            r#"if [ -e "$RONDO_WORKSPACE/{sign}" -a ! -e "$HOME/held" ]; then touch "$HOME/held"; sleep 600; fi
exec '{}' "$@""#,
            git.display()
        );
        project.script("git", &hold);
        job(&project, &[&apart("a", "", "echo $RONDO_RUN_ID | tee one > README.md"), COMMIT]);
        let _engine = project.spawn(&["run", "job"]);
        project.wait_for_file("../home/held");
        project.kill_processes();

        let run = project.json(&["resume", "last"]);
        assert_eq!(run["output"]["committed_files"], json!(["README.md", "one"]));
        assert_eq!(project.git(&["status", "--porcelain", "--ignored"]), "?? .orbit/");
        project.git(&["reset", "--quiet", "--hard", "HEAD~"]);
        fs::remove_file(project.user_home().join("held")).unwrap();
    }
}

#[test]
fn a_recorded_run_with_a_conflict_replays_as_a_test() {
    let project = crate::project();
    job(&project, &[&side_by_side(&[apart("a", "", "echo a > f"), apart("b", "", "echo b > f")])]);
    project.rondo(&["run", "job"]).exits(1);
    project.rondo(&["test", "--record", "last"]).exits(0);
}

#[test]
fn a_folder_outside_git_is_refused_before_a_run_is_made() {
    let project = Project::plain(crate::RONDO);
    job(&project, &[&apart("a", "", "true")]);
    project.rondo(&["run", "job"]).tells("step `a` needs a worktree");
    assert_eq!(project.json(&["runs"]), json!([]));
}

#[test]
fn a_child_run_cannot_push_the_users_files_that_an_isolated_step_started_from() {
    let (project, write) = (crate::project(), sh("write", "touch new"));
    let remote = project.beside("remote.git");
    project.git(&["init", "--quiet", "--bare", remote.to_str().unwrap()]);
    project.git(&["remote", "add", "origin", remote.to_str().unwrap()]);
    project.write("mine", "the user's\n");
    let push = "{id: push, target: 'activity:git_push'}";
    project.job("child", &format!("isolation: worktree\nsteps: [{write}, {COMMIT}, {push}]"));
    let call = "target: 'activity:invoke_and_wait', default_input: {job_name: child}";
    job(&project, &[&format!("{{id: call, isolation: worktree, {call}}}")]);

    project.rondo(&["run", "job"]);

    let runs = project.json(&["runs", "--job", "child"]);
    assert!(runs[0]["error"]["message"].as_str().unwrap().contains("an isolated step's files"), "{runs}");
    assert_eq!(project.git(&["ls-remote", "origin"]), "");
}

#[test]
fn what_an_isolated_agent_left_out_is_named_in_the_approval_the_summary_and_the_receipt() {
    let project = with_agent("mkdir -p dist; touch dist/helper.py main.py");
    project.commit(".gitignore", "dist/\n");
    let inner = "{id: outer, isolation: worktree, steps: [{id: w, isolation: worktree, agent: Write.}]}";
    isolated(&project, &[inner, ASK, COMMIT]);
    let named = "dist/helper.py is ignored by git [outer/w]";
    project.rondo(&["run", "job"]).exits(3).tells(named);
    project.rondo(&["approve", "last"]).exits(0).tells(named);
    project.rondo(&["show", "last"]).prints(named);
    project.rondo(&["receipt", "last"]).prints("left out  dist/helper.py");
}

#[test]
fn the_ignored_output_of_a_script_is_named_and_not_what_setup_or_the_check_made() {
    let project = crate::project();
    project.commit(".gitignore", "dist/\npackages/\nreport\n__pycache__/\ntarget/\n");
    project.config("workflow.setup = 'mkdir packages; touch packages/a'\nworkflow.check = 'touch report'");
    let script = "mkdir dist __pycache__ target; touch dist/a.whl packages/b __pycache__/a target/CACHEDIR.TAG";
    let steps = [sh("write", script), CHECK.into()].join(", ");
    job(&project, &[&format!("{{id: build, isolation: worktree, merge: false, steps: [{steps}]}}")]);
    let named = "dist/a.whl is not tracked by git, so it is not merged [build]";
    project.rondo(&["run", "job"]).exits(0).tells(named);
    project.rondo(&["show", "last"]).prints(named);
    let dropped = |path| json!({"path": path, "reason": "dropped", "step": "build"});
    assert_eq!(project.show("last")["left_out"], json!(["dist/a.whl", "packages/b", "target/"].map(dropped)));
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn gc_removes_the_branches_of_merged_steps_only_and_a_fork_still_works() {
    let project = crate::project();
    let both = side_by_side(&[apart("a", "", "touch a"), apart("b", "", "touch b")]);
    let others = [
        apart("taken", "merge: false,", "touch taken"),
        apart("loser", "merge: false,", "touch loser"),
        apart("failed", "continue_on_error: true,", "touch failed; false"),
        apart("amended", "", "touch amended"),
    ];
    let adopt = "{id: adopt, target: 'activity:git_adopt', default_input: {change: '{{ steps.taken.change }}'}}";
    isolated(&project, &[&both, &others.join(", "), adopt, COMMIT]);
    let run = project.json(&["run", "job"]);
    let id = run["id"].as_str().unwrap();
    project.git(&["branch", "--force", &branch_of(&run, "amended"), "main"]);
    let left = || project.git(&["branch", "--list", "--format=%(refname:short)", &format!("rondo/{id}-*")]);

    assert_eq!(project.json(&["gc", "--dry-run"])["branches"].as_array().unwrap().len(), 3);
    assert_eq!(left().lines().count(), 6);
    project.rondo(&["gc"]).exits(0).prints("Removed the merged branch");
    assert_eq!(left(), ["amended", "failed", "loser"].map(|path| branch_of(&run, path)).join("\n"));

    project.git(&["gc", "--quiet", "--prune=now"]);
    project.rondo(&["diff", id, "--step", "both/a"]).exits(0).prints("b/a");
    let fork = project.json(&["fork", id, "--from", "adopt"]);
    assert_eq!(fork["output"]["committed_files"], run["output"]["committed_files"]);
}

#[test]
fn a_delivery_inside_an_isolated_step_is_refused() {
    let project = crate::project();
    for action in ["land", "git_merge", "git_push", "git_rebase", "pr_prepare"] {
        let deliver = format!("id: deliver, target: 'activity:{action}'");
        let nested = format!("{{id: try, isolation: worktree, steps: [{{id: deeper, steps: [{{{deliver}}}]}}]}}");
        for step in [nested, format!("{{{deliver}, isolation: worktree}}")] {
            job(&project, &[&step]);
            project.rondo(&["run", "job"]).exits(2).tells(action).tells("isolat");
        }
    }
    assert_eq!(project.json(&["runs"]), json!([]));
}

#[test]
fn a_child_run_cannot_deliver_from_an_isolated_steps_worktree() {
    let project = crate::project();
    let (before, call) = (head(&project), "target: 'activity:invoke_and_wait', default_input: {job_name: child}");
    job(&project, &[&format!("{{id: call, isolation: worktree, {call}}}")]);
    for action in ["land", "git_push"] {
        let deliver = format!("{{id: deliver, target: 'activity:{action}'}}");
        project.job("child", &format!("steps: [{}, {deliver}]", sh("write", &format!("touch {action}"))));
        project.rondo(&["run", "job"]);
        let runs = project.json(&["runs", "--job", "child"]);
        let refusal = format!("`{action}` cannot run under a step's `isolation: worktree`");
        assert!(runs[0]["error"]["message"].as_str().unwrap().contains(&refusal), "{runs}");
    }
    assert_eq!(head(&project), before);
}
