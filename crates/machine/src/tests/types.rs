//! The typed forms of paths, parts, decisions and audit events, and the JSON that they are stored as.

use rondo_spec::activity::OnDenial;

use super::*;

#[test]
fn a_path_gives_its_segments_parent_and_index() {
    let path = StepPath::default().child(None, "review").child(Some(12), "checks").child(None, "lint");
    let segments = Vec::from_iter(path.segments().map(|segment| (segment.id, segment.index)));
    assert_eq!(segments, [("review", Some(12)), ("checks", None), ("lint", None)]);
    assert_eq!(StepPath::default().segments().count(), 0);

    let lineage = std::iter::successors(Some(path.clone()), StepPath::parent);
    let lineage = Vec::from_iter(lineage.map(|path| (path.to_string(), path.index())));
    let expected = [("review[12]/checks/lint", None), ("review[12]/checks", Some(12)), ("review", None), ("", None)];
    assert_eq!(lineage, expected.map(|(path, index)| (path.to_owned(), index)));

    assert_eq!(["review", "lint", "rev", "12"].map(|id| path.has_step(id)), [true, true, false, false]);
}

#[test]
fn only_the_records_of_a_loop_activity_have_a_part() {
    use PartKind::*;
    let parts = |run: Run| Vec::from_iter(run.sim.records().iter().map(|record| record.part()));
    let table = start("steps: [{id: plan, do: table}]").go();
    assert_eq!(parts(table), [None, Some(Begin), Some(Propose), Some(Propose), Some(Plan), Some(Apply), Some(Commit)]);

    let refused = start("steps: [{id: r, do: refine}]").on("r[0]/review-x", [review(false)]);
    let refused = parts(refused.on("r[1]/review-x", [review(false)]).go());
    assert_eq!(refused[refused.len() - 3..], [Some(Review), Some(Review), Some(Keep)]);
    assert_eq!(PartKind::of(StepKind::Turn, &"r[0]/review-a-b".into()), Some(Review));
}

#[test]
fn a_record_that_was_stored_without_its_part_is_read_with_it() {
    let run = start("steps: [{id: plan, do: table}, {id: r, do: refine}]").go();
    let mut parts = 0;
    for record in run.sim.records() {
        let mut stored = serde_json::to_value(record).unwrap();
        parts += u32::from(stored.as_object_mut().unwrap().shift_remove("part").is_some());
        assert_eq!(&serde_json::from_str::<StepRecord>(&stored.to_string()).unwrap(), record);
    }
    assert_eq!(parts, 12);
}

#[test]
fn audit_events_keep_their_stored_names_and_details() {
    let decision = HumanDecision {
        hosts: Vec::new(),
        decision: DecisionKind::Rejected,
        comment: String::new(),
        line_comments: Vec::new(),
        decided_by: "ann".into(),
        answers: None,
        score: Some(0.5),
        tree: None,
    };
    let decided = r#"{"decision":"rejected","comment":"","decided_by":"ann","answers":null,"score":0.5,"tree":null}"#;
    let tool = || "t".to_owned();
    let denied = |by, on_denial| AuditEvent::ToolDenied {
        tool: tool(),
        arguments: json!({}),
        by,
        reason: "no".into(),
        on_denial,
    };
    let launched = AuditEvent::AgentLaunched {
        attempt: 1,
        crew: Some("c".into()),
        provider: None,
        model: None,
        effort: None,
        tools: vec![tool()],
        required_tools: Vec::new(),
        notes: Vec::new(),
        tasks: vec!["T-1".into()],
    };
    let worktree = Worktree { path: "/w".into(), branch: "b".into(), base: None, base_sha: "1".into() };
    let events = [
        (
            launched,
            "agent.launched",
            r#"{"attempt":1,"crew":"c","provider":null,"model":null,"effort":null,"tools":["t"],"required_tools":[],"notes":[],"tasks":["T-1"]}"#,
        ),
        (AuditEvent::AgentRefused { reason: "no".into() }, "agent.refused", r#"{"reason":"no"}"#),
        (
            AuditEvent::ToolCalled { tool: tool(), arguments: json!({}), by: None },
            "tool.called",
            r#"{"tool":"t","arguments":{}}"#,
        ),
        (denied(Some("ann".into()), None), "tool.denied", r#"{"tool":"t","arguments":{},"by":"ann","reason":"no"}"#),
        (
            denied(None, Some(OnDenial::Continue)),
            "tool.denied",
            r#"{"tool":"t","arguments":{},"reason":"no","on_denial":"continue"}"#,
        ),
        (AuditEvent::ToolFailed { tool: tool(), error: "e".into() }, "tool.failed", r#"{"tool":"t","error":"e"}"#),
        (AuditEvent::ToolEnabled { tool: tool(), by: "ann".into() }, "tool.enabled", r#"{"tool":"t","by":"ann"}"#),
        (AuditEvent::ToolDisabled { tool: tool(), by: "ann".into() }, "tool.disabled", r#"{"tool":"t","by":"ann"}"#),
        (AuditEvent::HumanDecided(decision.clone()), "human.decided", decided),
        (AuditEvent::HumanOutdated(decision), "human.outdated", decided),
        (
            AuditEvent::WorktreeCreated(worktree),
            "worktree.created",
            r#"{"path":"/w","branch":"b","base":null,"base_sha":"1"}"#,
        ),
        (
            AuditEvent::BranchNotDelivered { branch: None, checkpoint: Some("1".into()), error: "e".into() },
            "branch.not_delivered",
            r#"{"branch":null,"checkpoint":"1","error":"e"}"#,
        ),
    ];
    for (event, name, detail) in events {
        assert_eq!((event.name(), event.detail().to_string().as_str()), (name, detail));
        let sent = serde_json::to_string(&event).unwrap();
        assert_eq!(sent, format!(r#"{{"event":"{name}","detail":{detail}}}"#));
        assert_eq!(serde_json::from_str::<AuditEvent>(&sent).unwrap(), event);
    }
}

#[test]
fn masking_an_audit_event_reaches_its_texts_and_its_arguments() {
    let event = AuditEvent::ToolDenied {
        tool: "hunter2".into(),
        arguments: json!("hunter2"),
        by: Some("hunter2".into()),
        reason: "not hunter2".into(),
        on_denial: None,
    };
    let masked = event.masked(|text| text.replace("hunter2", "*"), |_| json!("hidden"));
    assert_eq!(masked.detail(), json!({"tool": "*", "arguments": "hidden", "by": "*", "reason": "not *"}));
}
