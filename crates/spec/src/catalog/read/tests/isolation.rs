//! A step's `isolation` and `merge`, and who can read its change.

use super::*;

#[test]
fn merge_needs_isolation_and_one_of_three_values() {
    for (fields, expected) in [
        ("isolation: worktree, merge: repair", &[][..]),
        ("isolation: none", &[]),
        ("merge: false", &["`merge` goes with `isolation: worktree` only"]),
        ("isolation: worktree, merge: later", &["`true`, `false` or `repair`"]),
        ("isolation: worktre, merge: false", &["did you mean `worktree`?"]),
    ] {
        assert_says(&job("j", &format!("steps: [{{id: a, {fields}, target: 'activity:nop'}}]")), expected);
    }
}

#[test]
fn only_an_isolated_step_has_a_change_and_only_its_block_has_changes() {
    let steps = "[{id: block, steps: [{id: a, isolation: worktree, run: x}, {id: b, run: x}]}]";
    for (path, expected) in [
        ("a.change", &[][..]),
        ("block.changes", &[]),
        ("b.change", &["has no `change`…`isolation: worktree`"]),
        ("block.change", &["has no `change`…`changes` lists"]),
        ("a.changes", &["has no `changes`…its own is `change`"]),
    ] {
        assert_says(&job("j", &format!("output: '{{{{ steps.{path} }}}}', steps: {steps}")), expected);
    }
}

#[test]
fn an_isolated_item_may_ask_for_approval_while_others_write() {
    let worker = "{id: w, isolation: worktree, steps: [{id: a, agent: Edit.}, {id: b, target: 'activity:gate'}]}";
    let steps =
        format!("steps: [{{id: f, fan_in: {{join: {{mode: all}}}}, fan_out: {{items: [1, 2], worker: {worker}}}}}]");
    assert_says(&job("j", &steps), &[]);
}
