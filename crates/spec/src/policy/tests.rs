//! The rules of tool policy, one to a test.

use super::*;

const fn tool(name: &'static str, agent_facing: bool, active: bool) -> ToolInfo {
    ToolInfo { name, agent_facing, active }
}

const REGISTRY: [ToolInfo; 6] = [
    tool("orbit.search", true, true),
    tool("orbit.task.add", true, true),
    tool("orbit.task.delete", false, true),
    tool("orbit.task.list", true, false),
    tool("orbit.task.show", true, true),
    tool("proc.spawn", true, true),
];

fn names(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

fn allow(list: &str) -> ToolPolicy {
    ToolPolicy::Allow(names(list))
}

fn deny(list: &str, on_conflict: Conflict) -> ToolPolicy {
    ToolPolicy::Deny { list: names(list), on_conflict, may_ask: false }
}

fn launch(policy: &ToolPolicy, tasks: &[&str]) -> Result<Effective, Refusal> {
    let tools: Vec<_> = tasks.iter().map(|tools| names(tools)).collect();
    let tasks: Vec<_> = ["T-1", "T-2"].iter().zip(&tools).map(|(task, tools)| Requirements { task, tools }).collect();
    effective(policy, &tasks, &REGISTRY)
}

#[test]
fn an_allowlist_gains_the_requirements_without_duplicates() {
    let policy = allow("orbit.task.show orbit.task.show");
    let effective = launch(&policy, &["proc.spawn orbit.task.show orbit.search"]).unwrap();
    assert_eq!(effective.tools, names("orbit.task.show orbit.search proc.spawn"));
    assert_eq!(effective.callable, names("orbit.search orbit.task.show proc.spawn"));
}

#[test]
fn without_requirements_an_allowlist_is_unchanged() {
    let list = "proc.spawn orbit.task.* proc.spawn";
    for tasks in [&[][..], &[""]] {
        assert_eq!(launch(&allow(list), tasks).unwrap().tools, names(list));
    }
}

#[test]
fn with_neither_list_an_agent_gets_only_the_requirements() {
    assert_eq!(launch(&allow(""), &[]), Ok(Effective::default()));
    assert_eq!(launch(&allow(""), &["orbit.search"]).unwrap().callable, ["orbit.search"]);
}

#[test]
fn several_tasks_give_the_union() {
    let effective = launch(&allow(""), &["proc.spawn orbit.search", "orbit.search orbit.task.add"]).unwrap();
    assert_eq!(effective.tools, names("orbit.search orbit.task.add proc.spawn"));
    assert_eq!(effective.required_tools, effective.tools);
}

#[test]
fn no_list_makes_an_inactive_or_inner_tool_callable() {
    for policy in [allow("orbit.task.* orbit.task.delete orbit.task.list"), deny("proc.* orbit.search", Conflict::Drop)]
    {
        assert_eq!(launch(&policy, &[]).unwrap().callable, names("orbit.task.add orbit.task.show"));
    }
}

#[test]
fn a_disallow_list_gives_every_other_tool_by_name_and_proc_spawn_only_to_a_task_that_requires_it() {
    let policy = deny("orbit.task.*", Conflict::Refuse);
    let effective = launch(&policy, &["orbit.search"]).unwrap();
    assert_eq!((effective.tools, effective.required_tools), (names("orbit.search"), names("orbit.search")));
    assert_eq!(launch(&policy, &["proc.spawn"]).unwrap().callable, names("orbit.search proc.spawn"));
}

#[test]
fn a_requirement_that_the_disallow_list_covers_is_refused() {
    for entry in ["orbit.task.add", "orbit.task.*"] {
        let refusal = launch(&deny(entry, Conflict::Refuse), &["orbit.search", "orbit.task.add"]).unwrap_err();
        let reason = Reason::Disallowed { entry: entry.into() };
        assert_eq!(refusal, Refusal { task: "T-2".into(), tool: "orbit.task.add".into(), reason });
    }
}

#[test]
fn a_non_implementer_drops_it_with_a_note_and_cannot_call_it() {
    let effective = launch(&deny("orbit.task.*", Conflict::Drop), &["orbit.task.add orbit.search"]).unwrap();
    assert_eq!(effective.callable, names("orbit.search"));
    assert_eq!((effective.tools, effective.required_tools), (effective.callable, names("orbit.search")));
    assert_eq!(effective.notes, ["dropped `orbit.task.add`, which task T-1 requires: this activity disallows it"]);
}

#[test]
fn each_bad_requirement_has_its_own_refusal_under_every_policy() {
    for policy in [allow("orbit.task.*"), deny("orbit.task.*", Conflict::Refuse), deny("orbit.task.*", Conflict::Drop)]
    {
        for (tool, words) in [
            ("orbit.task.*", "cannot be a wildcard"),
            ("*", "cannot be a wildcard"),
            ("search", "is malformed"),
            ("Orbit.Search", "is malformed"),
            ("orbit..search", "is malformed"),
            ("orbit.task.shwo", "is unknown; did you mean `orbit.task.show`?"),
            ("orbit.task.delete", "is not agent-facing"),
            ("orbit.task.list", "is inactive"),
        ] {
            let message = launch(&policy, &[tool]).unwrap_err().to_string();
            assert!(
                message.starts_with(&format!("task T-1 requires `{tool}`")) && message.contains(words),
                "{message}"
            );
        }
    }
}

#[test]
fn an_entry_is_a_known_name_or_a_family() {
    for (entry, expected) in [
        ("orbit.task.list", Ok(())),
        ("proc.*", Ok(())),
        ("*", Err(PatternFault::TooWide)),
        ("orbit.*", Err(PatternFault::TooWide)),
        ("orbit.ta*", Err(PatternFault::Malformed)),
        ("Bash", Err(PatternFault::Malformed)),
        ("github.*", Err(PatternFault::Unknown { suggestion: None })),
        ("orbit.serach", Err(PatternFault::Unknown { suggestion: Some("orbit.search".into()) })),
        ("orbit.task.delete", Err(PatternFault::NotAgentFacing)),
    ] {
        assert_eq!(check_pattern(entry, &REGISTRY), expected, "{entry}");
    }
    assert!(!covers("orbit.task.*", "orbit.tasks.add") && !covers("orbit.task", "orbit.task.add"));
}
