# rondo run best_of --input prompt='Fix the off-by-one in the pager' --input crews=claude,codex --input land=true
description: Several crews try the same task alone, and a judge picks the best change that passes the check.
max_active_runs: 0
isolation: worktree
default_input: {judge: ""}
input_schema_json:
  type: object
  required: [prompt, crews]
  properties:
    prompt: {type: string, minLength: 1, description: What to change.}
    crews: {type: array, minItems: 1, items: {type: string, minLength: 1}, description: One attempt for each. A name may repeat.}
    judge: {type: string, description: "The judge's crew. Default: the run's."}
    land: {type: boolean, description: "Whether to merge the winner through the queue. Default: it stays on its branch."}
steps:
  - id: attempts
    fan_out:
      items: "{{ input.crews }}"
      max_workers: 8
      worker:
        id: attempt
        isolation: worktree
        merge: false
        loop: # One pass, which fails with the check. A resume gives each attempt another.
          max_iterations: 1
          break_when: "{{ steps.check.output.passed }}"
          exhausted_message: "This attempt is not judged. {{ steps.check.output.report }}"
          steps:
            - id: implement
              target: activity:agent_implement
              default_input:
                prompt: "{{ input.prompt }}"
                crew: "{{ item }}"
                feedback: "{{ steps.check.output.report | default('') }}"
            - id: check
              target: activity:workflow_check
              timeout_seconds: 7200
              default_input: {clean: true, require_change: true}
        output: "{{ steps.implement.output }}"
    fan_in:
      join: {mode: any}
  - id: diffs
    target: activity:change_diffs
    default_input: {changes: "{{ steps.attempts.changes }}"}
  - id: verdict
    loop:
      max_iterations: 2
      break_when: "{{ steps.judge.output.winner < steps.diffs.output.diffs | length }}"
      exhausted_message: The judge chose a diff that does not exist
      steps:
        - id: judge
          target: activity:agent_judge
          default_input:
            prompt: "{{ input.prompt }}"
            crew: "{{ input.judge }}"
            diffs: "{{ steps.diffs.output.diffs }}"
    output: "{{ steps.diffs.output.positions[steps.judge.output.winner] }}"
  - id: adopt
    target: activity:git_adopt
    default_input: {change: "{{ steps.attempts.changes[steps.verdict.output] }}"}
  - id: confirm # A person may have committed on the winner's branch since its check.
    loop:
      max_iterations: 1
      break_when: "{{ steps.recheck.output.passed }}"
      steps:
        - id: recheck
          target: activity:workflow_check
          timeout_seconds: 7200
          default_input: {clean: true, passed_tree: "{{ steps.attempts.changes[steps.verdict.output].tree }}"}
  - id: commit
    target: activity:git_commit
    default_input: {title_from: "{{ input.prompt }}"}
  - id: land
    when: "{{ input.land | default(false) }}"
    target: activity:land
    retry: {max_attempts: 3} # A remote may be out of reach for a moment.
    default_input: {prompt: "{{ input.prompt }}"}
  - id: clean_up
    when: "{{ steps.land.output.merged | default(false) }}"
    target: activity:worktree_remove
    continue_on_error: true
output:
  winner: "{{ input.crews[steps.verdict.output] }}"
  attempt: "{{ steps.verdict.output }}"
  reason: "{{ steps.judge.output.reason }}"
  summary: "{{ steps.attempts.output[steps.verdict.output].summary }}"
  commit_sha: "{{ steps.land.output.head_sha | default('') or steps.commit.output.commit_sha }}"
  merged: "{{ steps.land.output.merged | default(false) }}"
  changed_files: "{{ steps.adopt.output.files }}"
