# What `rondo ship` runs. A job named `ship` in .orbit/resources/jobs/ replaces it.
description: Implement a task in a worktree, check and review it, then merge it or open a pull request.
max_active_runs: 0
isolation: none # The first step makes the worktree, from the base that was asked for.
default_input: {mode: local, base_branch: ""}
input_schema_json:
  type: object
  required: [task_id]
  properties: {task_id: {type: string}, mode: {type: string, enum: [local, pr]}, base_branch: {type: string}}
steps:
  - id: worktree
    target: activity:worktree_setup
    default_input:
      task_id: "{{ input.task_id }}"
      base: "{{ input.base_branch }}"
      base_sync: "{{ 'remote' if input.mode == 'pr' else 'local' }}"
      branch_prefix: rondo
  - id: preflight # Fails before an agent is paid if the work could not be checked or delivered.
    target: activity:preflight
  - id: rounds
    loop:
      max_iterations: 4
      break_when: "{{ steps.recheck.output.passed | default(false) }}"
      steps:
        - id: implement
          target: activity:agent_implement
          continue: implement # It still knows the code that it read in the round before.
          default_input:
            task_id: "{{ input.task_id }}"
            check: "{{ steps.worktree.output.check }}"
            check_files: "{{ steps.preflight.output.check_files }}"
            base_failure: "{{ steps.preflight.output.report }}"
            feedback: "{{ steps.note_faults.output.note | default('') }}" # of the round before
        - id: check
          target: activity:workflow_check
          timeout_seconds: 7200
          default_input: {blame: change, mode: "{{ input.mode }}"}
        - id: review
          when: "{{ steps.check.output.passed }}"
          target: activity:agent_review_repair
          default_input:
            task_id: "{{ input.task_id }}"
            base_sha: "{{ steps.worktree.output.base_sha }}"
            check: "{{ steps.worktree.output.check }}"
            findings: "{{ steps.review.output.findings | default([]) }}"
        - id: recheck # Runs the check again only if the reviewer has made repairs.
          when: "{{ steps.check.output.passed and steps.review.output.approved and not steps.review.output.findings }}"
          target: activity:workflow_check
          timeout_seconds: 7200
          default_input: {blame: change, mode: "{{ input.mode }}", passed_tree: "{{ steps.check.output.tree }}"}
        - id: note_faults
          when: "{{ not steps.recheck.output.passed | default(false) }}"
          target: activity:update_task
          default_input:
            task_id: "{{ input.task_id }}"
            note: >-
              Round {{ iteration + 1 }}: {{ steps.check.output.report or steps.recheck.output.report | default('')
              or 'The review found: ' ~ (steps.review.output.findings | join('; ') or steps.review.output.summary | default('')) }}
  - id: land
    target: activity:land
    retry: {max_attempts: 3} # A remote may be out of reach for a moment.
    default_input:
      task_id: "{{ input.task_id }}"
      mode: "{{ input.mode }}"
      summary: "{{ steps.implement.output.summary }}"
      no_change_reason: "{{ steps.implement.output.no_change_reason | default('') }}"
  - {id: clean_up, target: activity:worktree_remove, continue_on_error: true}
output:
  task_id: "{{ input.task_id }}"
  summary: "{{ steps.implement.output.summary }}"
  base: "{{ steps.worktree.output.base }}"
  commit_sha: "{{ steps.land.output.head_sha }}"
  merged: "{{ steps.land.output.merged }}"
  pr_url: "{{ steps.land.output.pr_url }}"
