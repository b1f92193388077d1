//! What each place in a job can read, and `depends_on`.

use super::*;

fn nop(id: &str) -> String {
    format!("{{id: {id}, target: activity:nop}},")
}

/// Step `r`, which reads `path`.
fn reads(path: &str) -> String {
    format!("{{id: r, target: activity:nop, default_input: {{v: '{{{{ {path} }}}}'}}}},")
}

fn parallel(steps: &str) -> String {
    format!("{{id: p, parallel: {{join: {{mode: all}}, branches: [{steps}]}}}},")
}

fn repeat(id: &str, steps: &str) -> String {
    format!("{{id: {id}, loop: {{max_iterations: 2, steps: [{steps}]}}}},")
}

fn fan_out(worker: &str) -> String {
    format!("{{id: f, fan_in: {{join: {{mode: all}}, collect: all}}, fan_out: {{items: [1], worker: {worker}}}}},")
}

/// `step`, depending on each of `on`.
fn after(on: &[&str], step: &str) -> String {
    let on: String = on.iter().map(|id| format!("{{step: {id}}},")).collect();
    format!("{{depends_on: [{on}], {}", &step[1..])
}

#[track_caller]
fn assert_steps(steps: &[&str], expected: &[&str]) {
    assert_says(&job("j", &format!("steps: [{}]", steps.concat())), expected);
}

#[test]
fn a_finished_step_can_be_read_also_inside_a_block() {
    let (a, r) = (nop("a"), reads("steps.a.output"));
    assert_steps(&[&a, &r], &[]);
    assert_steps(&[&a, &fan_out(&r)], &[]);
    assert_steps(&[&parallel(&a), &r], &[]);
    assert_steps(&[&repeat("l", &a), &r], &[]);
    assert_steps(&[&fan_out(&a), &reads("steps.all.output")], &[]);
}

#[test]
fn a_step_that_has_not_finished_can_be_read_only_inside_a_loop() {
    let (a, r) = (nop("a"), reads("steps.a.output | default(1)"));
    for (steps, why) in [
        (format!("{r}{a}"), "which runs later"),
        (format!("{}{a}", repeat("inner", &r)), "which runs later"),
        (parallel(&format!("{a}{r}")), "which runs at the same time"),
        (reads("steps.r.output"), "has not finished"),
        (parallel(&reads("steps.p.output")), "has not finished"),
        (fan_out(&reads("steps.all.output")), "has not finished"),
        (parallel(&a).replacen('{', "{when: '{{ steps.a.status }} == x', ", 1), "which runs later"),
    ] {
        assert_steps(&[&steps], &[why]);
        assert_steps(&[&repeat("l", &steps)], &[]);
    }
}

#[test]
fn the_steps_of_a_worker_are_its_own() {
    let (a, r) = (nop("a"), reads("steps.a.output"));
    let private = ["only the workers of `f` can see…steps.f.output"];
    assert_steps(&[&fan_out(&a), &r], &private);
    assert_steps(&[&repeat("l", &format!("{}{r}", fan_out(&a)))], &private);
    assert_steps(&[&fan_out(&repeat("l", &format!("{r}{a}")))], &[]);
    assert_steps(&[&repeat("l", &fan_out(&parallel(&format!("{a}{r}"))))], &["at the same time"]);
}

#[test]
fn break_when_sees_the_pass_and_the_output_sees_the_job() {
    let looped = |path: &str| {
        repeat("l", &nop("a"))
            .replace("steps:", &format!("on_exhausted: fail, break_when: '{{{{ {path} }}}} == 1', steps:"))
    };
    assert_steps(&[&looped("steps.a.output.n")], &[]);
    assert_steps(&[&looped("iteration")], &[]);
    assert_steps(&[&looped("steps.l.output")], &["has not finished"]);
    let output =
        |id: &str| job("j", &format!("output: {{v: '{{{{ steps.{id}.output }}}}'}}, steps: [{}]", fan_out(&nop("a"))));
    assert_says(&output("f"), &[]);
    assert_says(&output("a"), &["the job's `output` reads `steps.a`, which only the workers"]);
}

#[test]
fn item_and_iteration_exist_only_where_a_block_sets_them() {
    assert_steps(&[&reads("item.a")], &["reads `item`, which is not set there"]);
    assert_steps(&[&parallel(&reads("iteration"))], &["reads `iteration`"]);
    assert_steps(&[&repeat("l", &reads("item"))], &["reads `item`"]);
    assert_steps(&[&fan_out(&nop("a")).replace("[1]", "'{{ item }}'")], &["reads `item`"]);
    assert_steps(&[&repeat("l", &reads("item")).replace("steps:", "items: [1], steps:")], &[]);
    assert_steps(&[&fan_out(&repeat("l", &parallel(&reads("[item, iteration]"))))], &[]);
}

#[test]
fn in_a_graph_a_step_reads_only_those_it_depends_on() {
    let (a, r) = (nop("a"), reads("steps.a.output"));
    assert_steps(&[&after(&["b"], &repeat("l", &r)), &after(&["p"], &nop("b")), &parallel(&a)], &[]);
    assert_steps(
        &[&a, &nop("b"), &after(&["b"], &r)],
        &["does not depend on it…add `{step: a}` to the `depends_on` of `r`"],
    );
}

#[test]
fn ancestry_is_exact_in_a_long_graph() {
    // Two chains, odd and even, in which each step reads the one four before it.
    let chain = |wrong: usize| -> String {
        let step = |n: usize| match n {
            0..2 => nop(&format!("s{n}")),
            _ => {
                let read = if n == wrong { n - 3 } else { n.checked_sub(4).unwrap_or(n - 2) };
                after(
                    &[&format!("s{}", n - 2)],
                    &reads(&format!("steps.s{read}.output")).replace("id: r", &format!("id: s{n}")),
                )
            }
        };
        (0..600).map(step).collect()
    };
    assert_steps(&[&chain(0)], &[]);
    assert_steps(&[&chain(411)], &["step `s411` reads `steps.s408`, but does not depend on it"]);
}

#[test]
fn depends_on_names_other_top_level_steps_once_and_without_cycles() {
    let (a, b, c) = (nop("build"), nop("b"), nop("c"));
    assert_steps(&[&a, &after(&["biuld"], &b)], &["does not exist…did you mean `build`?"]);
    assert_steps(&[&after(&["b"], &b)], &["depends on itself"]);
    assert_steps(&[&a, &after(&["build", "build"], &b)], &["twice"]);
    assert_steps(&[&parallel(&a), &after(&["build"], &b)], &["not the id of a top-level step…depend on `p`"]);
    assert_steps(&[&a, &parallel(&after(&["build"], &b))], &["only a top-level step"]);
    assert_steps(&[&after(&["b"], &a), &after(&["c"], &b), &after(&["b"], &c)], &["cycle: b → c → b"]);
}
