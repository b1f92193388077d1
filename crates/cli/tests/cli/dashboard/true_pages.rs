//! No page reads better, or otherwise, than what happened.

use super::Browser;
use crate::project;

#[test]
fn a_run_that_completes_over_a_failed_check_says_so() {
    let project = project();
    project.write(".orbit/config.toml", "[workflow]\ncheck = 'test ! -e broken'\n");
    let (spoil, check) = ("{id: spoil, run: 'touch broken'}", "{id: check, target: 'activity:workflow_check'}");
    let mend = "{id: mend, when: '{{ not steps.check.output.passed }}', run: 'rm broken'}, {id: again, target: 'activity:workflow_check'}";
    let output = "output: '{{ steps.check.output.report }}'";
    project.job("bad", &format!("isolation: worktree\n{output}\nsteps: [{spoil}, {check}]"));
    project.job("mended", &format!("isolation: worktree\nsteps: [{spoil}, {check}, {mend}]"));
    let server = project.serve();
    let browser = Browser::with_token(&server, &project.token(&["--user", "ada"]));
    for (job, has_failed) in [("mended", false), ("bad", true)] {
        let ran = project.rondo(&["run", job]).exits(0);
        let page = format!("/runs/{}", project.show("last")["id"].as_str().unwrap());
        let shown = project.rondo(&["show", "last"]).stdout;
        for text in [
            format!("{}{}", ran.stdout, ran.stderr),
            shown,
            project.rondo(&["runs"]).stdout,
            browser.client.get(&page).text,
            browser.client.get("/runs").text,
        ] {
            assert_eq!(text.contains("last check failed"), has_failed, "{text}");
        }
    }
}

#[test]
fn times_agree_and_a_rejection_reads_as_one_and_many_approvals_leave_room_for_the_steps() {
    let project = project();
    let worker = r#"{id: ask, approve: "Item {{ item }}?\nThink it over."}"#;
    project.job("many", &format!("steps: [{{id: all, fan_in: {{join: {{mode: all}}}}, fan_out: {{items: [1, 2, 3, 4, 5, 6], max_workers: 6, worker: {worker}}}}}]"));
    let many = project.rondo(&["run", "many", "--json"]).exits(3).json();
    project.rondo(&["reject", "last", "--step", "all[1]/ask"]);
    let (run, server) = (super::waiting(&project), project.serve());
    std::thread::sleep(std::time::Duration::from_millis(1500));
    project.rondo(&["reject", run.trim_start_matches("/runs/")]);
    let browser = Browser::with_token(&server, &project.token(&["--user", "ada"]));
    let (usage, overview) = (browser.client.get("/usage").text, browser.client.get(&run).text);
    let cell = |page: &str, label: &str| {
        page.split_once(&format!(r#"data-label="{label}">"#)).unwrap().1.split('<').next().unwrap().to_owned()
    };
    assert_eq!(cell(&usage, "Mean time at work"), cell(&browser.client.get("/runs?job=gate").text, "Time"));
    assert!(overview.contains("s waiting</span>"), "{overview}");
    let steps = browser.client.get(&format!("{run}/steps")).text;
    assert!(steps.contains(">rejected</span>"), "{steps}");
    let page = browser.client.get(&format!("/runs/{}", many["id"].as_str().unwrap())).text;
    assert!(page.contains("Show more (2 not shown)") && !page.contains("<span>ask</span></h2>"), "{page}");
    assert!(page.contains(r#"aria-label="item 1: rejected""#), "{page}");
}

#[test]
fn a_blocked_task_is_archived_and_a_list_says_where_it_ends() {
    let project = project();
    project.json(&["task", "add", "--title", "Old idea"]);
    project.json(&["task", "update", "TASK-1", "--status", "blocked"]);
    let (run, server) = (super::waiting(&project), project.serve());
    let browser = Browser::with_token(&server, &project.token(&["--user", "ada"]));
    assert!(browser.client.get("/tasks/TASK-1").text.contains("<h1>Old idea</h1>"));
    let action = format!("/tasks/TASK-1/decide?workspace={}", server.workspace);
    assert_eq!(browser.submit(&action, &format!("{}&verdict=archive", browser.seen("/", &action))).status, 303);
    assert_eq!(project.json(&["task", "show", "TASK-1"])["status"], "archived");

    assert!(browser.client.get(&format!("{run}/steps?page=1")).text.contains(">ask</a>"));
    assert!(browser.client.get(&format!("{run}/steps?page=3")).text.contains("The list ends on page 1."));
}
