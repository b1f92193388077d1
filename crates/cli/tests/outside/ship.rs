//! Pull requests through the real `gh`, and a ship through the real Claude Code.

use rondo_testkit::{GitHub, Project, Ran, Reply, Running, git, step};
use serde_json::json;

use crate::project;
use crate::vendor::{Vendor, model, turns};

fn hosted() -> (Project, GitHub) {
    let project = project();
    project.allow("gh");
    project.shipping_crew("echo fixed > fix.txt", r#"reply '{"approved":true,"findings":[]}'"#);
    let github = GitHub::hosting(&project);
    (project, github)
}

fn logged_in(project: &Project, github: &GitHub, arguments: &[&str]) -> Ran {
    Running::start(project.command(arguments).envs(github.env())).wait()
}

#[test]
fn a_ship_opens_one_pull_request_even_if_the_reply_is_lost() {
    let (project, github) = hosted();
    let title = "--web $(id) \"é\"";
    let id = project.add_task(json!({"title": title, "description": "Why", "acceptance_criteria": ["It works"]}));
    let unpushed = project.commit("unpushed", "mine");
    github.lose_next_reply();

    let run = logged_in(&project, &github, &["ship", &id, "--json"]).exits(0).json();

    let [pull] = &github.pull_requests()[..] else { panic!("{:#?}", github.pull_requests()) };
    assert_eq!(pull["title"], format!("{title} [{id}]"));
    assert!(pull["body"].as_str().unwrap().contains("Why\n\n- It works\n\nDid it"), "{pull}");
    assert_eq!((&pull["headRefName"], &pull["baseRefName"]), (&run["branch"], &json!("main")));
    assert_eq!((&run["output"]["pr_url"], &step(&run, "land")["attempts"]), (&pull["url"], &json!(2)));
    let files = git(&github.remote(), &["ls-tree", "--name-only", run["branch"].as_str().unwrap()]);
    assert_eq!((files.as_str(), project.git(&["rev-parse", "main"])), ("README.md\nfix.txt", unpushed));
    assert_eq!(project.task(&id)["status"], "review");
}

#[test]
fn a_missing_login_or_a_remote_elsewhere_is_refused_before_anything_is_paid() {
    let (project, github) = hosted();
    let id = project.add_task(json!({"title": "Fix it"}));
    let with_token = |arguments: &[&str], token| {
        Running::start(project.command(arguments).envs(github.env()).env("GH_TOKEN", token)).wait()
    };
    for token in ["", "expired"] {
        with_token(&["ship", &id], token).exits(1).tells("`gh` is not logged in").tells("gh auth login");
    }
    assert_eq!(project.json(&["runs"]), json!([]));
    with_token(&["run", "ship", "--task", &id, "--input", "mode=pr"], "expired").exits(1).tells("gh auth login");

    project.git(&["remote", "remove", "github"]);
    logged_in(&project, &github, &["ship", &id]).exits(1).tells("`origin` is not on GitHub").tells("--mode local");
    assert_eq!(
        (project.user_home().join("launches").exists(), &project.task(&id)["status"]),
        (false, &json!("backlog"))
    );
}

#[test]
fn a_pull_request_ends_with_the_receipt_for_its_commit_however_long_its_task() {
    let (project, github) = hosted();
    project.config("workflow.check = 'true # ```'");
    project.hook("pre-commit", "echo tidy > fix.txt");
    let id = project.add_task(json!({"title": "Fix it", "description": "Why. ".repeat(13_100)}));

    let run = logged_in(&project, &github, &["ship", &id, "--json"]).exits(0).json();

    let pull = &github.pull_requests()[0];
    let (body, commit) = (pull["body"].as_str().unwrap(), pull["headRefOid"].as_str().unwrap());
    assert!(body.chars().count() <= 65_536 && body.ends_with("\n````"));
    let receipt = body.split_once("\n````\n").unwrap().1;
    let (delivered, other) = receipt.split_once("About versions that were not delivered").unwrap();
    assert!(delivered.contains(&format!("Pull request for main: commit {commit:.12}")), "{receipt}");
    assert!(delivered.contains("check     passed in a clean folder: true # ```"), "{receipt}");
    assert!(delivered.contains("review    none of this tree") && delivered.contains("changed fix.txt"), "{receipt}");
    assert!(other.contains("approved by shipper"), "{receipt}");
    project.rondo(&["receipt", run["id"].as_str().unwrap()]).prints(delivered);
}

#[test]
fn a_pull_requests_branch_is_repaired_and_checked_before_it_is_pushed() {
    let (project, github) = hosted();
    project.config("workflow.check = 'test ! -e fix.txt -o ! -e theirs -o -e adapted'");
    let agent = r#"case $RONDO_STEP in
        *@recovery) touch adapted ;;
        *) touch fix.txt; cd "$RONDO_WORKSPACE"; touch theirs; git add theirs; git commit -qm Theirs; git push -q origin main ;;
        esac"#;
    project.shipping_crew(agent, r#"reply '{"approved":true,"findings":[]}'"#);

    let run = logged_in(&project, &github, &["ship", "--new", "Fix it", "--json"]).exits(0).json();

    let branch = run["branch"].as_str().unwrap();
    assert_eq!(git(&github.remote(), &["diff", "--name-only", &format!("{branch}~"), branch]), "adapted\nfix.txt");
    assert_eq!(step(&run, "land")["output"]["check"]["commit"], git(&github.remote(), &["rev-parse", branch]));
    assert_eq!(github.pull_requests().len(), 1);
}

#[test]
fn a_pull_request_that_would_break_its_base_is_not_merged() {
    let (project, github) = hosted();
    project.config("workflow.check = 'test ! -e new -o ! -e theirs'");
    project.job(
        "j",
        r#"isolation: worktree
steps:
  - {id: edit, run: touch new}
  - {id: land, target: 'activity:land', default_input: {mode: pr}}
  - {id: others, run: 'cd "$RONDO_WORKSPACE"; touch theirs; git add theirs; git commit -qm Theirs; git push -q origin main'}
  - {id: merge, target: 'activity:git_merge', default_input: {strategy: pr_merge}}"#,
    );
    logged_in(&project, &github, &["run", "j"]).exits(1).tells("failed the check twice");
    assert_eq!(git(&github.remote(), &["ls-tree", "--name-only", "main"]), "README.md\ntheirs");
}

#[test]
fn a_job_opens_and_merges_its_own_pull_request() {
    let (project, github) = hosted();
    project.shell("edit", "touch new");
    let job = |open: &str| {
        let steps = format!(
            "isolation: worktree
steps:
  - {{id: edit, target: 'activity:edit'}}
  - {{id: commit, target: 'activity:git_commit', default_input: {{message: Add a file}}}}
  - {{id: push, target: 'activity:git_push'}}
  - {{id: open, target: 'activity:pr_open', default_input: {open}}}
  - {{id: merge, target: 'activity:git_merge', default_input: {{strategy: pr_merge}}}}
  - {{id: again, target: 'activity:git_merge', default_input: {{strategy: pr_merge}}}}"
        );
        project.job("j", &steps);
        logged_in(&project, &github, &["run", "j", "--json"])
    };
    project.git(&["push", "--quiet", "origin", "main:landed"]);
    project.commit("later", "x");
    project.git(&["push", "--quiet", "origin", "main"]);
    job("{base: landed, landing_branch: main}").exits(1).tells("already merged into `main`");

    let run = job("{}").exits(0).json();

    assert_eq!(run["output"]["merged"], true);
    assert_eq!(github.pull_requests()[0]["title"], "Add a file");
    assert_eq!(run["output"]["head_tree"], git(&github.remote(), &["rev-parse", "main^{tree}"]));
}

#[test]
fn claude_code_ships_a_task_after_a_failed_check() {
    let done = || Reply::json(json!({"summary": "Wrote the greeting"}));
    let server = model([
        Vendor::Claude.shell("echo helo > greeting"),
        done(),
        Vendor::Claude.shell("echo hello > greeting"),
        done(),
        Vendor::Claude.shell("git status --short"),
        Reply::json(json!({"approved": true, "findings": []})),
    ]);
    let project = project();
    Vendor::Claude.hire(&project, &server);
    project.config(
        "workflow.check = '[ ! -e greeting ] || grep -q hello greeting || { echo found $(cat greeting); exit 1; }'",
    );

    project.rondo(&["ship", "--new", "Greet the reader"]).exits(0);

    assert_eq!(project.read("greeting"), "hello\n");
    assert_eq!(project.git(&["log", "-1", "--format=%s"]), "Greet the reader [TASK-1]");
    let turns = turns(&server);
    assert!(turns[0].text().contains("Greet the reader") && turns[2].text().contains("found helo"));
    assert!(turns[5].tool_results().concat().contains("?? greeting"), "{:?}", turns[5].tool_results());
}
