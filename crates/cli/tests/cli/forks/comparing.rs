//! The check that speaks for a run with parallel work.

use serde_json::json;

use super::{id, job, project};

#[test]
fn the_check_of_parallel_work_is_not_the_one_that_ended_last() {
    let project = project();
    project.config("workflow.check = '! grep bad answer'");
    let run = |items: &str, mode: &str, code| {
        job(
            &project,
            &format!(
                r#"isolation: worktree
steps:
  - id: each
    fan_in: {{join: {{mode: {mode}}}}}
    fan_out:
      items: {items}
      max_workers: 1
      worker:
        id: item
        isolation: worktree
        merge: false
        loop:
          max_iterations: 1
          break_when: '{{{{ steps.check.output.passed }}}}'
          steps:
            - {{id: write, run: 'echo $INPUT_WORD > answer', default_input: {{word: '{{{{ item }}}}'}}}}
            - {{id: check, target: 'activity:workflow_check', default_input: {{}}}}
  - {{id: adopt, target: 'activity:git_adopt', default_input: {{change: '{{{{ steps.each.changes[0] }}}}'}}}}"#
            ),
        );
        project.rondo(&["run", "job", "--json"]).exits(code).json()
    };
    let (won, failed) = (run("[good, bad]", "any", 0), run("[bad, good]", "all", 1));

    let compared = project.json(&["compare", id(&won), id(&failed)]);

    let expected = [true, false].map(|verdict| json!({"passed": 1, "failed": 1, "last_passed": verdict}));
    assert_eq!([0, 1].map(|at| compared[at]["checks"].clone()), expected);
}
