//! Creating tasks and moving them.

use serde_json::json;

use super::Status::*;
use super::*;

fn person() -> Actor {
    Actor::Person("ada".into())
}

fn agent() -> Actor {
    Actor::Agent("r1/step".into())
}

fn engine() -> Actor {
    Actor::Engine("r1".into())
}

fn create(fields: Value, by: &Actor) -> Result<Task, TaskError> {
    Task::new(7, serde_json::from_value(fields).unwrap(), by, Timestamp::UNIX_EPOCH)
}

fn task(status: Status) -> Task {
    Task { status, ..create(json!({"title": "Fix it"}), &person()).unwrap() }
}

fn patch(task: &Task, fields: Value, by: &Actor) -> Result<Task, TaskError> {
    task.patched(serde_json::from_value(fields).unwrap(), by, Timestamp::MAX, false)
}

#[test]
fn only_a_persons_task_starts_in_the_backlog() {
    let statuses = [person(), agent(), engine()].map(|by| create(json!({"title": "t"}), &by).unwrap().status);
    assert_eq!(statuses, [Backlog, Proposed, Proposed]);
}

#[test]
fn a_task_needs_a_short_title_and_a_bounded_size() {
    for fields in [json!({"title": " "}), json!({"title": "a\nb"}), json!({"title": "t", "plan": "x".repeat(1 << 20)})]
    {
        assert!(matches!(create(fields, &person()), Err(TaskError::Invalid(_))));
    }
}

#[test]
fn required_tools_are_sorted_deduplicated_and_fixed() {
    let task = create(json!({"title": "t", "required_tools": ["b.b, a.a", "b.b", ""]}), &person()).unwrap();
    assert_eq!(task.required_tools(), ["a.a", "b.b"]);
    let error = serde_json::from_value::<TaskPatch>(json!({"required_tools": []})).unwrap_err();
    assert_eq!(error.to_string(), TaskError::RequiredToolsFixed.to_string());
}

#[test]
fn statuses_follow_the_table() {
    for (from, next) in [
        (Proposed, "backlog someday in-progress blocked rejected archived"),
        (Backlog, "proposed someday in-progress blocked rejected archived"),
        (Someday, "backlog in-progress blocked rejected archived"),
        (InProgress, "backlog someday review blocked rejected archived"),
        (Review, "backlog in-progress blocked rejected done archived"),
        (Blocked, "backlog in-progress archived"),
        (Rejected, "backlog in-progress blocked archived"),
        (Done, ""),
        (Archived, ""),
    ] {
        let moves = |to: &Status| {
            patch(&task(from), json!({"status": to, "plan": "p", "execution_summary": "s"}), &person()).is_ok()
        };
        let reached: Vec<_> = Status::ALL.into_iter().filter(|to| *to != from && moves(to)).map(Status::name).collect();
        assert_eq!(reached.join(" "), next, "{from}");
    }
}

#[test]
fn starting_needs_a_plan_except_from_the_backlog() {
    let start = json!({"status": "in_progress", "plan": " "});
    assert_eq!(patch(&task(Someday), start.clone(), &person()), Err(TaskError::NeedsPlan(Someday)));
    assert_eq!(patch(&task(Backlog), start, &person()).unwrap().status, InProgress);
}

#[test]
fn done_needs_a_summary_or_a_completed_run() {
    assert_eq!(patch(&task(Review), json!({"approve": true}), &person()), Err(TaskError::NeedsEvidence));
    assert_eq!(task(Review).patched(TaskPatch::status(Done), &engine(), Timestamp::MAX, true).unwrap().status, Done);
}

#[test]
fn approval_stands_alone() {
    let proposed = create(json!({"title": "t"}), &agent()).unwrap();
    let approved = patch(&proposed, json!({"approve": true, "comment": "yes"}), &person()).unwrap();
    assert_eq!((approved.status, approved.approved, approved.comments.len()), (Backlog, true, 1));
    assert!(patch(&proposed, json!({"approve": true, "title": "u"}), &person()).is_err());
    assert!(patch(&approved, json!({"approve": true}), &person()).is_err());
}

#[test]
fn only_a_person_forces_and_history_says_so() {
    let reopen = json!({"status": "backlog", "force": true, "priority": "high", "title": "Fix it"});
    assert!(matches!(patch(&task(Done), reopen.clone(), &engine()), Err(TaskError::PersonOnly(_))));
    let change = Change {
        at: Timestamp::MAX,
        by: person(),
        status: Some(Backlog),
        fields: vec!["priority".into()],
        forced: true,
    };
    assert_eq!(patch(&task(Done), reopen, &person()).unwrap().history[1], change);
}

#[test]
fn a_patch_that_changes_nothing_leaves_no_trace() {
    assert_eq!(patch(&task(Review), json!({"status": "review", "title": "Fix it"}), &agent()), Ok(task(Review)));
}

#[test]
fn a_run_takes_up_again_the_task_that_it_blocked() {
    let started = patch(&task(Backlog), json!({"status": "in-progress"}), &engine()).unwrap();
    let blocked = patch(&started, json!({"status": "blocked"}), &engine()).unwrap();
    assert!(patch(&blocked, json!({"status": "in-progress"}), &Actor::Engine("r2".into())).is_err());
    assert_eq!(patch(&blocked, json!({"status": "in-progress"}), &engine()).unwrap().job_run_id.unwrap(), "r1");
}

#[test]
fn an_agent_that_rewords_a_backlog_task_sends_it_back_for_approval() {
    assert_eq!(patch(&task(Backlog), json!({"plan": "p", "context_files": ["a"]}), &agent()).unwrap().status, Backlog);
    assert_eq!(patch(&task(Backlog), json!({"description": "other"}), &agent()).unwrap().status, Proposed);
}

#[test]
fn no_sequence_of_agent_updates_approves_or_finishes_a_task() {
    let mut patches = vec![json!({"approve": true}), json!({"title": "other"})];
    for (status, force) in Status::ALL.into_iter().flat_map(|status| [(status, false), (status, true)]) {
        patches.push(json!({"status": status, "force": force, "plan": "p", "execution_summary": "s"}));
        patches.push(json!({"status": status, "force": force, "title": "other"}));
    }
    for start in [create(json!({"title": "other"}), &agent()).unwrap(), task(Backlog), task(Review)] {
        let state = |task: &Task| (task.status, task.approved, task.title.clone(), task.plan.clone());
        let (mut seen, mut open) = (vec![state(&start)], vec![start.clone()]);
        while let Some(task) = open.pop() {
            assert!(!task.status.is_terminal());
            assert!(task.title != "other" || (!task.approved && task.status != Backlog), "{task:?}");
            assert!(start.approved || matches!(task.status, Proposed | Someday | Blocked), "{task:?}");
            for next in patches.iter().filter_map(|fields| patch(&task, fields.clone(), &agent()).ok()) {
                if !seen.contains(&state(&next)) {
                    seen.push(state(&next));
                    open.push(next);
                }
            }
        }
        assert!(seen.len() > 2);
    }
}

#[test]
fn context_files_overlap_by_whole_path_components() {
    let file = |text: &str| text.parse::<ContextFile>();
    for (a, b, expected) in [
        ("./src//a.rs", "file:src/a.rs", true),
        ("src/", "symbol:src/a.rs#main", true),
        ("symbol:a.rs#x", "symbol:a.rs#y", true),
        (".", "b", true),
        ("dir:src", "src2/a.rs", false),
    ] {
        let (a, b) = (file(a).unwrap(), file(b).unwrap());
        assert_eq!((a.overlaps(&b), b.overlaps(&a)), (expected, expected), "{a} {b}");
        assert_eq!(file(&a.to_string()), Ok(a));
    }
    assert!(["/abs", "a/../..", "", "symbol:a.rs"].iter().all(|text| file(text).is_err()));
}

#[test]
fn search_needs_every_word_in_any_case() {
    let task = patch(&task(Backlog), json!({"comment": "ÜBER 100%", "context_files": ["src/a.rs"]}), &agent()).unwrap();
    assert!(task.matches("über fix A.RS task-7") && !task.matches("fix missing"));
}
