//! The seven types of activity.

use serde_json::json;

use super::*;
use crate::activity::{Access, Agent, Kind, OnDenial, Programs};
use crate::config::Effort;
use crate::loops::{Harness, LoopActivity, Shape};
use crate::policy::{Conflict, ToolPolicy};

const GENERATOR: &str = "{persona_id: engineer, role: generator},";
const REVIEWER: &str = "{persona_id: critic, role: reviewer},";
const AGGREGATOR: &str = "{persona_id: critic, role: aggregator},";

fn kind(fields: &str) -> Kind {
    catalog(&activity("a", fields)).activity("a").unwrap().kind.clone()
}

fn agent(fields: &str) -> Agent {
    let Kind::Agent(agent) = kind(&format!("type: agent_loop, {fields}")) else { panic!("not an agent") };
    agent
}

fn loop_of(fields: &str) -> LoopActivity {
    let Kind::Loop(activity) = kind(fields) else { panic!("not a loop") };
    activity
}

#[track_caller]
fn assert_each(base: &str, cases: &[(&str, &str)]) {
    for (fields, expected) in cases {
        assert_says(&activity("a", &format!("{base}{fields}")), &[expected]);
    }
}

#[test]
fn an_agent_with_no_fields_has_no_tools_and_three_hours() {
    let agent = agent("backend: cli");
    assert_eq!((agent.policy, agent.programs), (ToolPolicy::Allow(vec![]), Programs::Only(vec![])));
    assert_eq!((agent.access, agent.on_denial), (Access::Write, OnDenial::Terminate));
    assert_eq!((agent.wall_clock_timeout_seconds, agent.idle_timeout_seconds), (10_800, None));
}

#[test]
fn every_field_of_an_agent_is_kept() {
    let read = agent(
        "instruction: Go, tool_disallow_list: [orbit.task.update], on_denial: continue, fsProfile: reviewer, \
         proc_disallowed_programs: [rm], provider: anthropic, model: opus, reasoning_effort: high, \
         wall_clock_timeout_seconds: 9, idle_timeout_seconds: 4, mcp_servers: [docs]",
    );
    let expected = Agent {
        instruction: "Go".into(),
        policy: ToolPolicy::Deny {
            list: vec!["orbit.task.update".into()],
            on_conflict: Conflict::Refuse,
            may_ask: false,
        },
        on_denial: OnDenial::Continue,
        programs: Programs::AllBut(vec!["rm".into()]),
        access: Access::ReadOnly,
        provider: Some("claude".into()),
        model: Some("opus".into()),
        effort: Some(Effort::High),
        wall_clock_timeout_seconds: 9,
        idle_timeout_seconds: Some(4),
        mcp_servers: Some(vec!["docs".into()]),
    };
    assert_eq!(read, expected);
    assert!(matches!(agent("tools: [], tool_disallow_list: []").policy, ToolPolicy::Deny { .. }));
}

#[test]
fn mistakes_in_an_agent_are_errors() {
    assert_each(
        "type: agent_loop, ",
        &[
            ("instructions: x", "error: unknown key…did you mean `instruction`?"),
            ("tools: [orbit.task.shwo]", "error: …`orbit.task.show`"),
            ("tools: [orbit.task.delete]", "error: …orbit.task.delete"),
            ("tools: ['orbit.tsak.*']", "error: …matches no known tool"),
            ("provider: gemini, reasoning_effort: low", "error: …takes no effort"),
            ("tools: ['*']", "error: "),
            ("tool_disallow_list: ['orbit.*']", "error: "),
            ("tools: orbit.task.show", "error: `tools` must be a list"),
            ("tools: [orbit.task.show], tool_disallow_list: []", "error: …not both"),
            ("proc_allowed_programs: [], proc_disallowed_programs: []", "error: …not both"),
            ("backend: http", "error: …http"),
            ("backend: auto", "error: …auto"),
            ("role: reviewer", "error: …`crew`"),
            ("model_id: m", "error: …for loop activities"),
            ("fsProfile: docs_only", "error: `fsProfile` must be"),
            ("provider: clade", "error: …claude"),
            ("provider: command", "error: …define a crew"),
            ("wall_clock_timeout_seconds: 0", "error: …at least 1"),
            (
                "output_schema_json: {anyOf: [{properties: {a/b: {type:\n strng}}}]}",
                "w.yaml:6:2: error: …JSON Schema…`string`",
            ),
            ("output_schema_json: {$ref: '#/nowhere'}", "error: …not a valid JSON Schema"),
            ("input_schema_json: text", "error: …must be a JSON Schema"),
        ],
    );
}

#[test]
fn what_an_agent_can_do_without_is_a_warning() {
    assert_each(
        "type: agent_loop, ",
        &[
            ("max_iterations: 25", "warning: `max_iterations` has no effect"),
            ("trustedHostExecution: true", "warning: `trustedHostExecution` has no effect"),
            ("tool_disallow_list: [orbit.pipeline.invoke]", "warning: …orbit.pipeline.invoke"),
            ("tools: ['orbit.friction.*']", "warning: …orbit.friction.*"),
            ("tools: [proc.spawn]", "warning: …proc_allowed_programs"),
            ("instruction: 'Fix {{ input.bug }}'", "warning: `instruction` is never templated"),
            ("provider: grok", "warning: `provider: grok` has no effect"),
        ],
    );
    assert_eq!(agent("provider: grok, model: grok-4").model, None);
}

#[test]
fn only_a_built_in_may_drop_a_disallowed_requirement() {
    let text = activity("agent_explore", "type: agent_loop, tool_disallow_list: [], on_required_tool_conflict: drop");
    for layer in [Layer::Given, Layer::Workspace, Layer::User, Layer::Stored] {
        assert_found(&catalog_of([Ok(source(layer, "f", &text))]).check(), &["error: only a built-in"]);
    }
    let builtin = catalog_of([Ok(source(Layer::Builtin, "f", &text))]);
    let Kind::Agent(agent) = &builtin.activity("agent_explore").unwrap().kind else { panic!("not an agent") };
    assert_eq!(agent.policy, ToolPolicy::Deny { list: vec![], on_conflict: Conflict::Drop, may_ask: false });
}

#[test]
fn the_type_and_description_are_required() {
    assert_each("", &[("type: agent-loop", "did you mean `agent_loop`?"), ("instruction: x", "needs `type`")]);
    assert_says(&document("Activity", "a", "{type: approval}"), &["needs `description`"]);
}

#[test]
fn an_action_and_its_config_are_checked_against_the_vocabulary() {
    assert_each(
        "type: deterministic, action: ",
        &[
            ("slep", "unknown action `slep`…did you mean `sleep`?"),
            ("local_shell", "a script is needed"),
            ("local_shell, config: {scirpt: x}", "did you mean `script`?"),
            ("local_shell, config: {script: 'echo {{ input.x }}'}", "w.yaml:5:83: error: not templated (use INPUT_)"),
            ("sleep, tools: []", "unknown key `tools`"),
            ("sleep, fsProfile: reviewer", "warning: `fsProfile` has no effect"),
        ],
    );
    let Kind::Action(action) = kind("type: deterministic, action: local_shell, config: {script: ls}") else { panic!() };
    assert_eq!(action.config, json!({"script": "ls"}));
}

#[test]
fn each_loop_accepts_exactly_its_own_roles() {
    for (generators, reviewers, aggregators) in
        (0..4).flat_map(|g| (0..3).flat_map(move |r| (0..3).map(move |a| (g, r, a))))
    {
        let agents =
            [GENERATOR.repeat(generators), REVIEWER.repeat(reviewers), AGGREGATOR.repeat(aggregators)].concat();
        for (kind, fits) in [
            ("direct_loop", (generators, reviewers, aggregators) == (1, 0, 0)),
            ("refinement_loop", generators == 1 && reviewers >= 1 && aggregators == 0),
            ("roundtable_loop", generators >= 2 && reviewers == 0 && aggregators == 1),
        ] {
            let rule = format!("error: a `{kind}` has");
            assert_says(&activity("a", &looping(kind, &agents)), &[rule.as_str()][..usize::from(!fits)]);
        }
    }
}

#[test]
fn agents_without_an_id_get_distinct_ones_from_their_persona() {
    let agents = format!("{REVIEWER}{GENERATOR}{REVIEWER}{{persona_id: engineer, role: reviewer, id: critic-2}}");
    let ids: Vec<_> = loop_of(&looping("refinement_loop", &agents)).roles.iter().map(|it| it.id.clone()).collect();
    assert_eq!(ids, ["engineer", "critic", "critic-3", "critic-2"]);
}

#[test]
fn mistakes_in_a_loop_are_errors() {
    let good = looping("refinement_loop", &format!("{GENERATOR}{REVIEWER}"));
    for (from, to, expected) in [
        ("engineer", "enginer", "unknown persona `enginer`…did you mean `engineer`?"),
        ("role: reviewer", "role: reveiwer", "did you mean `reviewer`?"),
        ("role:", "id: x, role:", "two agents have the id `x`"),
        ("role: reviewer", "role: reviewer, id: a/b", "cannot be an id"),
        ("max_iterations: 3", "", "needs at least one of"),
        ("max_iterations: 3", "max_tokens: 1.5", "must be a whole number"),
        ("type: text", "type: json", "needs `schema`"),
        ("type: text", "type: json, schema: {type: 3}", "not a valid JSON Schema"),
        ("type: text", "type: files, files: []", "needs at least one entry"),
        ("type: text", "type: files, files: [../x]", "outside the working folder"),
        ("type: text", "type: text, files: [x]", "goes with `type: files` only"),
        ("description: d", "description: ' '", "must not be empty"),
        ("{agents", "{type: refinement_loop, agents", "`type` is not allowed in `config`"),
        ("config", "harness: claude-cli, config", "claude_cli"),
        ("config", "harness: {kind: louie, config: {a: 1}}, config", "takes no keys"),
        ("config", "harness: {kind: louie, version: v2}, config", "must be `v1`"),
        ("config", "fsProfile: reviewer, config", "cannot be made read-only"),
    ] {
        assert_says(&activity("a", &good.replace(from, to)), &[&format!("error: …{expected}")]);
    }
}

#[test]
fn a_loop_keeps_its_contract_and_takes_a_harness_in_either_form() {
    let fields = looping("direct_loop", GENERATOR).replace("type: text", "type: files, files: [src/a.rs]");
    for harness in ["codex_cli", "{kind: codex_cli, version: v1, config: {}}"] {
        let read = loop_of(&format!("{fields}, harness: {harness}, model_id: null"));
        assert_eq!((read.scope.harness, read.scope.model_id), (Some(Harness::CodexCli), None));
        assert_eq!((read.contract.shape, read.stop.max_iterations), (Shape::Files(vec!["src/a.rs".into()]), Some(3)));
    }
}

#[test]
fn an_approval_takes_no_config_and_a_quiz_needs_one() {
    assert_eq!(kind("type: approval, config: {}, harness: null"), Kind::Approval);
    assert_each(
        "",
        &[
            ("type: approval, config: {who: me}", "error: unknown key `who`"),
            ("type: approval, model_id: m", "warning: `model_id` has no effect"),
            ("type: approval, output_schema_json: {}", "error: the output of type `approval` has a fixed shape"),
            ("type: quiz", "needs `config`"),
            ("type: quiz, config: {}", "needs `quiz`"),
            ("type: quiz, config: {quiz: {questions: [{id: q}]}}", "needs `prompt`"),
            (
                "type: quiz, config: {quiz: {questions: [{id: q, prompt: p},\n {id: q, prompt: p}]}}",
                "w.yaml:6:7: error",
            ),
        ],
    );
    let question = "{id: q, prompt: Ship?, options: [yes, no], answer: no}";
    let Kind::Quiz(quiz) = kind(&format!("type: quiz, config: {{quiz: {{pass_score: 1, questions: [{question}]}}}}"))
    else {
        panic!()
    };
    assert_eq!((quiz.pass_score, &quiz.questions[0].answer), (Some(1.0), &Some(json!("no"))));
}
