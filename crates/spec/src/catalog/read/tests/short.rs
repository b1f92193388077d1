//! Jobs without a header, short steps, and the `steps` body.

use super::*;
use crate::job::Isolation;

const FIX: &str = "steps:
  - id: fix
    agent: Fix it.
    until: npm test
    default_input: {workspace_path: app, prompt: '{{ input.prompt }}'}
  - id: after
    steps:
      - {id: count, run: wc -l}
      - {id: sign_off, approve: 'Merge {{ steps.fix.output.final_message }}?'}
    output: '{{ steps.count.output }}'
";

#[test]
fn a_short_job_and_its_expanded_form_are_the_same_job() {
    let short = catalog(FIX);
    assert_found(&short.check(), &[]);
    let job = short.job("w").unwrap();
    assert_eq!((job.disabled, job.isolation), (false, Some(Isolation::Worktree)));
    let ids = Vec::from_iter(job.all_steps().map(|step| step.id.as_str()));
    assert_eq!(ids, ["fix", "fix-agent", "fix-check", "after", "count", "sign_off"]);
    let spelt_out = crate::job::Job { isolation_is_implied: false, ..job.clone() };
    assert_eq!(catalog(&short.expanded_job("w").unwrap().to_string()).job("w").unwrap(), &spelt_out);
}

#[test]
fn only_an_agent_that_may_write_gives_a_job_without_a_header_a_worktree() {
    for (text, expected) in [
        ("steps: [{id: a, run: make}, {id: b, agent: Look., fsProfile: reviewer}]", None),
        ("steps: [{id: a, target: 'activity:edit'}]", Some(Isolation::Worktree)),
        ("isolation: none\nsteps: [{id: a, agent: Edit.}]", Some(Isolation::None)),
        (&job("w", "steps: [{id: a, agent: Edit.}]"), None),
    ] {
        assert_eq!(catalog(text).job("w").unwrap().isolation, expected, "{text}");
    }
}

#[test]
fn a_mistake_in_a_short_step_is_reported_where_it_is_written() {
    for (from, to, expected) in [
        ("Fix it.", "[a]", "w.yaml:3:5…`agent` must be text"),
        ("npm test", "{rnu: make}", "w.yaml:4:13…did you mean `run`?"),
        ("npm test", "{run: make, max_rounds: 0}", "w.yaml:4:36…`max_rounds` must be"),
        ("input.prompt", "steps.nope.output", "w.yaml:5:…step `fix` reads `steps.nope`, which does not exist"),
        ("wc -l}", "'echo {{ input.a }}'}", "w.yaml:8:26…not templated"),
        ("wc -l}", "wc, until: make}", "w.yaml:8:…`until` goes with `agent` only"),
        ("wc -l}", "wc, agent: Count.}", "w.yaml:8:…two bodies, `run` and `agent`"),
        ("?'}", "?', default_input: {prompt: a}}", "w.yaml:9:…`approve` is the step's `prompt`"),
        ("steps.count.output", "iteration", "w.yaml:10:…reads `iteration`"),
        ("steps:\n  - id: fix", "name: fix\nsteps:\n  - id: fix", "w.yaml:1:1…named after the file"),
    ] {
        assert_says(&FIX.replace(from, to), &[expected]);
    }
}

#[test]
fn an_agent_continues_only_its_own_previous_pass() {
    let looped = |step: &str| format!("steps: [{{id: l, loop: {{max_iterations: 2, steps: [{step}]}}}}]");
    assert_says(&looped("{id: a, agent: Go., continue: a}"), &[]);
    assert_says(&looped("{id: a, agent: Go., continue: l}"), &["is not an agent's step"]);
    assert_says(&looped("{id: a, run: make, continue: a}"), &["only an `agent_loop`"]);
    assert_says("steps: [{id: a, agent: Go., continue: a}]", &["no previous pass"]);
}

#[test]
fn children_that_would_queue_behind_each_other_get_a_warning() {
    let call = |id| {
        format!("{{id: {id}, spec: {{type: deterministic, action: invoke_and_wait}}, default_input: {{job_name: c}}}}")
    };
    let (a, b, join) = (call("a"), call("b"), "join: {mode: all}");
    for (steps, overlaps) in [
        (format!("{{id: f, fan_out: {{items: [1, 2], worker: {a}}}, fan_in: {{{join}}}}}"), true),
        (format!("{{id: p, parallel: {{branches: [{a}, {b}], {join}}}}}"), true),
        (format!("{a}, {b}"), false),
    ] {
        let with_child = |keys: &str| {
            job("j", &format!("steps: [{steps}]")) + &job("c", &format!("{keys}steps: [{{id: s, run: make}}]"))
        };
        assert_says(&with_child(""), if overlaps { &["warning: …one at a time…`max_active_runs`"] } else { &[] });
        assert_says(&with_child("max_active_runs: 1, "), &[]);
    }
}

#[test]
fn a_job_without_a_header_may_say_what_kind_of_job_it_is() {
    assert!(catalog("kind: subroutine\nsteps: [{id: a, run: make}]").job("w").unwrap().subroutine);
}

#[test]
fn a_worker_that_reads_its_item_as_a_variable_is_told_to_pass_it() {
    let with_worker = |keys: &str| {
        let worker = format!("{{id: w, run: echo $INPUT_ITEM{keys}}}");
        format!("steps: [{{id: f, fan_out: {{items: [a], worker: {worker}}}, fan_in: {{join: {{mode: all}}}}}}]")
    };
    assert_says(&with_worker(""), &["error: step `w` reads `$INPUT_ITEM`…default_input"]);
    assert_says(&with_worker(", default_input: {item: '{{ item }}'}"), &[]);
}

#[test]
fn secrets_go_to_an_agent_and_its_command_and_never_to_a_block() {
    let sound = catalog("steps: [{id: a, agent: Go., until: make, secrets: [NPM_TOKEN]}, {id: b, run: make}]");
    assert_found(&sound.check(), &[]);
    let secrets = Vec::from_iter(sound.job("w").unwrap().all_steps().map(|step| step.secrets().join(",")));
    assert_eq!(secrets, ["", "NPM_TOKEN", "NPM_TOKEN", ""]);
    for (step, words) in [
        ("steps: [{id: b, run: make}], secrets: [A]", "goes with"),
        ("spec: {type: approval}, secrets: [A]", "runs an agent, a shell command or a check"),
        ("run: make, secrets: [A=value]", "the name of an environment variable"),
        ("run: make, secrets: [RONDO_TOKEN]", "Rondo's own"),
        ("run: make, secrets: A", "list"),
    ] {
        let found = catalog(&format!("steps: [{{id: a, {step}}}]")).check();
        assert!(found.iter().any(|it| it.is_error() && it.message.contains(words)), "{step}: {found:?}");
    }
}

#[test]
fn continue_names_an_agent_that_has_finished_and_that_nothing_else_goes_on_with_meanwhile() {
    let after = |steps: &str| format!("steps: [{{id: a, agent: Go.}}, {steps}]");
    let (b, c) = ("{id: b, agent: Go., continue: a}", "{id: c, agent: Go., continue: a}");
    assert_says(&after(&format!("{b}, {c}")), &[]);
    assert_says(&after("{id: b, agent: Go., continue: a, until: make}, {id: c, agent: Go., continue: b}"), &[]);
    assert_says(&after("{id: b, agent: Go., continue: z}"), &["does not exist"]);
    assert_says(&after("{id: r, run: make}, {id: b, agent: Go., continue: r}"), &["is not an agent's step"]);
    assert_says(&after(&format!("{{id: b, agent: Go., continue: c}}, {c}")), &["has not finished by then"]);
    let both = format!("{{id: p, parallel: {{join: {{mode: all}}, branches: [{b}, {c}]}}}}");
    assert_says(&after(&both), &["at the same time"]);
    let each =
        |worker: &str| format!("{{id: f, fan_in: {{join: {{mode: all}}}}, fan_out: {{items: [1], worker: {worker}}}}}");
    assert_says(&after(&each(b)), &["is not in the same fan-out's item"]);
    assert_says(&format!("steps: [{}]", each(&format!("{{id: w, steps: [{{id: a, agent: Go.}}, {b}]}}"))), &[]);
    let needs = |id: &str, on: &str| format!("{{id: {id}, agent: Go., continue: a, depends_on: [{{step: {on}}}]}}");
    assert_says(&after(&format!("{}, {}", needs("c", "b"), needs("b", "a"))), &[]);
    assert_says(&after(&format!("{}, {}", needs("b", "a"), needs("c", "a"))), &["at the same time"]);
    assert_says(&after(&format!("{}, {c}", needs("b", "a"))), &["has not finished by then"]);
}
