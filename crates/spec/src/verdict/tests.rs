use crate::catalog::{Catalog, Layer, Origin, Runnable, Source};
use crate::config::Config;
use crate::frozen::FrozenJob;
use crate::loops::Scope;
use crate::vocabulary::{ActionInfo, Vocabulary};

/// What the capitals in a job stand for.
const BODIES: [(&str, &str); 9] = [
    ("LAND", "spec: {type: deterministic, action: git_merge}"),
    ("GUARD", "spec: {type: deterministic, action: pipeline_success_guard}"),
    ("CHECK", "spec: {type: deterministic, action: workflow_check}"),
    ("CHILD", "spec: {type: deterministic, action: invoke_and_wait}"),
    ("COMMIT", "spec: {type: deterministic, action: git_commit}"),
    ("NOP", "spec: {type: deterministic, action: sleep}"),
    ("QUIZ", "spec: {type: quiz, config: {quiz: {questions: [{id: q, prompt: Why, answer: so}]}}}"),
    ("JOIN", "fan_in: {join: {mode: all}, collect: all}"),
    (
        "REVIEW",
        "spec: {type: agent_loop, output_schema_json: {required: [approved], properties: {approved: {type: boolean}}}}",
    ),
];

/// The steps that must pass in a job with these fields.
#[track_caller]
fn unread(fields: &str) -> String {
    Vec::from_iter(frozen(fields).must_pass).join(" ")
}

#[track_caller]
fn frozen(fields: &str) -> FrozenJob {
    let text = BODIES.iter().fold(fields.to_owned(), |text, (name, body)| text.replace(name, body));
    let source = Source { origin: Origin { layer: Layer::Workspace, path: "j.yaml".into() }, text };
    let actions = ["workflow_check", "invoke_and_wait", "git_commit", "sleep", "git_merge", "pipeline_success_guard"];
    let actions = actions.map(ActionInfo::plain).into();
    let catalog = Catalog::load([Ok(source)], &Vocabulary { actions, tools: Vec::new() });
    let frozen = catalog.freeze(Runnable::Job("j"), &Scope::default(), &Config::default());
    frozen.unwrap_or_else(|error| panic!("{error}\n{fields}")).0
}

#[test]
fn a_verdict_is_read_only_through_a_key_that_may_show_it() {
    for (body, telling, silent) in [
        ("CHECK", "report", "ran"),
        ("REVIEW", "findings[0]", "summary"),
        ("CHILD", "status", "run_id"),
        ("QUIZ", "answers.q", "decision"),
    ] {
        let reading = |path: &str| {
            unread(&format!(
                "steps: [{{id: v, {body}}}, {{id: b, NOP, default_input: {{x: '{{{{ steps.v.{path} }}}}'}}}}]"
            ))
        };
        for path in ["output", "output[input.key]", &format!("output.{telling}")] {
            assert_eq!(reading(path), "", "{body} {path}");
        }
        for path in ["status", "error", &format!("output.{silent}")] {
            assert_eq!(reading(path), "v", "{body} {path}");
        }
    }
}

#[test]
fn every_condition_and_template_can_read_it() {
    for reader in [
        "{id: b, when: READ, NOP}",
        "{id: b, steps: [{id: c, NOP}], output: READ}",
        "{id: b, fan_out: {items: READ, worker: {id: c, NOP}}, JOIN}",
        "{id: b, loop: {max_iterations: 1, break_when: READ, steps: [{id: c, NOP}]}}",
        "{id: b, loop: {max_iterations: 1, items: READ, steps: [{id: c, NOP}]}}",
        "{id: b, agent: Go.}, {id: c, agent: Go., continue: {step: b, message: READ}}",
    ] {
        let reader = reader.replace("READ", "'{{ steps.v.output.passed }}'");
        assert_eq!(unread(&format!("steps: [{{id: v, CHECK}}, {reader}]")), "", "{reader}");
    }
    assert_eq!(unread("steps: [{id: v, CHECK}, {id: b, NOP}]\noutput: '{{ steps.v.output.passed }}'"), "");
}

#[test]
fn an_output_that_is_handed_on_is_read_where_it_arrives() {
    let each = "{id: e, fan_out: {items: [1], worker: {id: s, steps: [{id: u, CHILD}, {id: v, CHILD}]}}, JOIN}";
    for (steps, expected) in [
        ("{id: u, REVIEW}, {id: v, REVIEW}", "u"),
        ("{id: u, REVIEW}, {id: v, CHECK}", "u v"),
        ("{id: v, CHILD}", "v"),
        ("{id: v, QUIZ}", ""),
        ("{id: v, REVIEW}, {id: b, when: 'true', NOP}", "v"),
        ("{id: s, steps: [{id: v, REVIEW}]}", ""),
        ("{id: s, steps: [{id: v, REVIEW}], output: 1}", "v"),
        (
            "{id: s, steps: [{id: v, CHECK}, {id: b, when: 'false', NOP}]}, {id: c, when: '{{ steps.s.output }}', NOP}",
            "",
        ),
        (
            "{id: s, steps: [{id: v, CHECK}, {id: b, when: 'false', COMMIT}]}, {id: c, when: '{{ steps.s.output }}', NOP}",
            "v",
        ),
        ("{id: s, steps: [{id: v, CHECK}]}, {id: b, when: '{{ steps.s.output.passed }}', COMMIT}", ""),
        ("{id: s, steps: [{id: v, CHECK}]}, {id: b, when: '{{ steps.s.output.ran }}', COMMIT}", "v"),
        ("{id: l, loop: {max_iterations: 1, items: [1], steps: [{id: v, CHECK}]}}", "v"),
        ("{id: p, parallel: {join: {mode: all}, branches: [{id: u, CHILD}, {id: v, CHILD}]}}", "u v"),
        (each, "u v"),
        (&each.replace("CHILD", "REVIEW"), "u"),
        (&format!("{each}, {{id: b, NOP}}"), "u v"),
        (&format!("{each}, {{id: b, NOP, default_input: {{results: '{{{{ steps.all.output }}}}'}}}}"), "u"),
        ("{id: v, REVIEW, depends_on: [{step: u}]}, {id: u, REVIEW}", "u"),
        ("{id: b, NOP, depends_on: [{step: v}]}, {id: v, CHECK}", "v"),
    ] {
        assert_eq!(unread(&format!("steps: [{steps}]")), expected, "{steps}");
    }
    assert_eq!(unread("steps: [{id: v, REVIEW}]\noutput: done"), "v");
    assert_eq!(unread("kind: pipeline\nsteps: [{id: v, QUIZ}, {id: b, NOP, depends_on: [{step: v}]}]"), "");
}

#[test]
fn a_quiz_gives_no_verdict_to_read_if_it_has_a_pass_score_or_no_right_answers() {
    for quiz in ["pass_score: 0, questions: [{id: q, prompt: Why, answer: so}]", "questions: [{id: q, prompt: Why}]"] {
        let quiz = format!("{{id: v, spec: {{type: quiz, config: {{quiz: {{{quiz}}}}}}}}}");
        assert_eq!(unread(&format!("steps: [{quiz}, {{id: b, NOP}}]")), "");
    }
}

#[test]
fn only_a_decision_before_the_landing_lets_a_no_pass_it() {
    let shown = "{id: b, NOP, default_input: {x: READ}}";
    let block = "{id: s, steps: [{id: v, JUDGE}], output: READ}";
    let next_pass = |most: u32, fields: &str, after: &str| {
        format!(
            "{{id: r, loop: {{max_iterations: {most}, {fields} steps: [{{id: l, LAND}}, {{id: v, JUDGE}}]}}}}, {after}"
        )
    };
    for (steps, is_held) in [
        (format!("{{id: v, JUDGE}}, {shown}, {{id: l, LAND}}"), true),
        ("{id: v, JUDGE}, {id: l, LAND}, {id: b, when: READ, NOP}".into(), true),
        ("{id: r, loop: {max_iterations: 2, break_when: READ, steps: [{id: v, JUDGE}, {id: l, LAND}]}}".into(), true),
        (format!("{block}, {{id: l, LAND}}"), true),
        (next_pass(2, "", shown), true),
        (next_pass(2, "", "{id: g, GUARD, default_input: {result: READ}}"), true),
        (next_pass(1, "", "{id: g, GUARD, default_input: {result: READ}}"), false),
        (next_pass(2, "break_when: READ,", shown), false),
        (format!("{block}, {{id: l, when: '{{{{ steps.s.output }}}}', LAND}}"), false),
        (format!("{{id: v, JUDGE, continue_on_error: true}}, {shown}, {{id: l, LAND}}"), false),
        ("{id: v, JUDGE}, {id: l, when: READ, LAND}".into(), false),
        ("{id: v, JUDGE}, {id: g, GUARD, default_input: {result: READ}}, {id: l, LAND}".into(), false),
        ("{id: v, JUDGE}, {id: g, approve: READ}, {id: l, LAND}".into(), false),
        ("{id: r, loop: {max_iterations: 2, break_when: READ, steps: [{id: v, JUDGE}]}}, {id: l, LAND}".into(), false),
    ] {
        let job = format!("steps: [{}]", steps.replace("READ", "'{{ steps.v.output }}'"));
        let (child, review) = (frozen(&job.replace("JUDGE", "CHILD")), frozen(&job.replace("JUDGE", "REVIEW")));
        assert_eq!(child.must_pass.contains("v"), is_held, "{steps}");
        assert_eq!((review.binding_reviews.contains("v"), review.must_pass.len()), (is_held, 0), "{steps}");
    }
    assert_eq!(unread("steps: [{id: v, CHILD}, {id: l, LAND}]\noutput: '{{ steps.v.output.output }}'"), "v");
}
