//! Ships a backlog with conflicts, hidden clashes and kills. `scripts/soak-landing` runs the long version.

use rondo_testkit::{git_with_input, wait_until};
use serde_json::json;

use super::*;

/// Every call names the function as `name` does, and every `needs` file has its helper.
const CHECK: &str = r#"! grep -rvxF "$(cat name)" calls && { ! ls needs-* 2>/dev/null || ls helper-*; }"#;
const AGENT: &str = r#"T=$ORBIT_TASK_ID
    rename() { echo "$1" > name; for call in calls/*; do echo "$1" > "$call"; done; }
    read -r kind < "$HOME/kinds/$T"
    case $RONDO_STEP/$kind in
    *@recovery/rename) rename "name-$T" ;;
    *@recovery/*) grep -v '^[<=>]\{7\}' log > new; mv new log; rename "$(cat name)" ;;
    */append) grep -qx "$T" log || echo "$T" >> log ;;
    */rename) rename "name-$T" ;;
    */call) cp name "calls/$T" ;;
    */hopeless) touch "needs-$T" "helper-$T" ;;
    esac
    touch "done/$T""#;
/// `append` conflicts with its like, `rename` too, and `call` clashes with `rename`. `hopeless` passes only in its worktree.
const KINDS: [&str; 10] = ["hopeless", "append", "rename", "call", "append", "call", "own", "own", "own", "own"];
const CONCURRENCY: usize = 6;

fn runs_that_are(project: &Project, statuses: &[&str]) -> Vec<String> {
    let runs = project.json(&["runs", "--limit", "1000"]);
    let chosen = runs.as_array().unwrap().iter().filter(|run| statuses.iter().any(|status| run["status"] == *status));
    chosen.map(|run| run["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn under_conflicts_clashes_and_kills_the_base_stays_green_and_each_task_lands_once_or_is_blocked() {
    let count = setting("RONDO_SOAK_TASKS").unwrap_or(8) as usize;
    let mut random = fastrand::Rng::with_seed(setting("RONDO_SOAK_SEED").unwrap_or(1));
    let project = crate::project();
    for (file, text) in
        [(".gitignore", "helper-*\n"), ("name", "first\n"), ("calls/0", "first\n"), ("log", "0\n"), ("done/0", "")]
    {
        project.write(file, text);
    }
    project.git(&["add", "."]);
    project.git(&["commit", "--quiet", "--message", "Start"]);
    project.config(&format!("workflow.check = {}", json!(format!(r#"echo check >> "$HOME/launches"; {CHECK}"#))));
    project.shipping_crew(AGENT, APPROVE);
    let mut kinds: Vec<_> = KINDS.into_iter().cycle().take(count).collect();
    random.shuffle(&mut kinds);
    fs::create_dir(project.user_home().join("kinds")).unwrap();
    for kind in &kinds {
        let id = project.add_task(json!({"title": kind}));
        fs::write(project.user_home().join("kinds").join(id), format!("{kind}\n")).unwrap();
    }

    let mut kills = 0;
    loop {
        let interrupted = runs_that_are(&project, &["interrupted", "queued"]);
        let mut commands: Vec<_> = interrupted.iter().map(|run| project.spawn(&["resume", run])).collect();
        let free = CONCURRENCY.saturating_sub(interrupted.len());
        if free > 0 {
            commands.push(project.spawn(&["ship", "--all", "--concurrency", &free.to_string()]));
        }
        // By progress and not by the clock, so that a slow machine gets through too.
        let due = lines(&project, "launches").len() + random.usize(10..40);
        wait_until("there is progress", || lines(&project, "launches").len() >= due || project.processes().is_empty());
        std::thread::sleep(std::time::Duration::from_millis(random.u64(0..400)));
        if project.processes().is_empty() && project.json(&["task", "list", "--status", "backlog"]) == json!([]) {
            break;
        }
        kills += usize::from(!project.processes().is_empty());
        cut_the_power(&project);
    }

    let tips = project.git(&["rev-list", "--walk-reflogs", "main"]);
    let tips: Vec<_> = tips.lines().rev().skip(1).collect();
    project.git(&["clone", "--quiet", ".", "../proof"]);
    for commit in &tips {
        git_with_input(&project.beside("proof"), &["checkout", "--quiet", commit], "");
        let check = std::process::Command::new("sh").args(["-c", CHECK]).current_dir(project.beside("proof")).output();
        assert!(check.unwrap().status.success(), "`main` was at {commit}, which fails the check");
    }
    assert!(!project.git(&["log", "--patch", "main"]).contains("<<<<<<<"));
    let (subjects, log) = (project.git(&["log", "--format=%s", "main"]), project.read("log"));
    let mut blocked = Vec::new();
    for (id, kind) in (1..).map(|number| format!("TASK-{number}")).zip(&kinds) {
        let task = project.task(&id);
        let landed = usize::from(task["status"] == "review");
        assert_eq!(subjects.matches(&format!("[{id}]")).count(), landed, "{task:#}");
        assert_eq!(usize::from(project.path().join("done").join(&id).exists()), landed, "{task:#}");
        assert_eq!(log.lines().filter(|line| *line == id).count(), if *kind == "append" { landed } else { 0 });
        if landed == 0 {
            let reason = task["comments"].to_string();
            let is_for_its_change = ["failed the check twice", "conflicts with"].iter().any(|why| reason.contains(why));
            assert!(task["status"] == "blocked" && is_for_its_change && *kind != "own", "{task:#}");
            blocked.push(*kind);
        }
    }
    assert_eq!((project.git(&["status", "--porcelain"]), locks(&project)), (String::new(), Vec::new()));
    let repairs = lines(&project, "launches").iter().filter(|launch| launch.ends_with("@recovery")).count();
    assert!(kills > 0 && repairs > 0);
    println!(
        "{count} tasks, {kills} kills, {repairs} repairs: {} landed once, and {} were blocked {blocked:?}; all {} tips of the base pass",
        count - blocked.len(),
        blocked.len(),
        tips.len()
    );
}
