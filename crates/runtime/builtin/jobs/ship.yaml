# What `rondo ship` runs. A job named `ship` in .orbit/resources/jobs/ replaces it.
description: Implement a task in a worktree, check and review it, then merge it or open a pull request.
max_active_runs: 0
isolation: none # The first step makes the worktree, from the base that was asked for.
default_input: {mode: local, base_branch: ""}
input_schema_json:
  type: object
  required: [task_id]
  properties:
    task_id: {type: string}
    mode: {type: string, enum: [local, pr]}
    base_branch: {type: string}
    until: {type: string, enum: [opened, green, merged]}
    pull_request: {type: string, description: "The number of the task's open pull request, to take that up."}
    label: {type: string, description: The label that its issue must keep for the work to go on.}
    changes: {type: string, description: What a person wants changed in that pull request.}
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
    when: "{{ input.pull_request is not defined }}"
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
    when: "{{ input.pull_request is not defined }}"
    target: activity:land
    retry: {max_attempts: 3} # A remote may be out of reach for a moment.
    default_input:
      task_id: "{{ input.task_id }}"
      mode: "{{ input.mode }}"
      summary: "{{ steps.implement.output.summary }}"
      no_change_reason: "{{ steps.implement.output.no_change_reason | default('') }}"
  - id: follow # Each pass does what the one before has found, and then waits for more.
    when: >-
      {{ input.pull_request is defined
      or (input.until | default('opened') != 'opened' and steps.land.output.decision == 'opened') }}
    loop:
      max_iterations: 7
      break_when: "{{ steps.watch.output.done }}"
      exhausted_message: "{{ steps.watch.output.pr_url }} still needs work after six rounds; a resume gives it more"
      steps:
        - id: mending
          when: "{{ steps.watch.output.needs_agent | default(false) }}"
          loop:
            max_iterations: 3
            break_when: >-
              {{ not steps.watch.output.needs_review | default(false)
              or (steps.vet.output.approved and not steps.vet.output.findings) }}
            steps:
              - id: mend
                target: activity:agent_mend_pull_request
                continue: {step: implement, optional: true}
                default_input:
                  task_id: "{{ input.task_id }}"
                  check: "{{ steps.worktree.output.check }}"
                  changes: "{{ input.changes | default('') if steps.push.output is not defined else '' }}"
                  failed_checks: "{{ steps.watch.output.failed_checks | default([]) }}"
                  feedback: "{{ steps.watch.output.feedback | default([]) }}"
                  findings: "{{ steps.vet.output.findings | default([]) }}"
              - id: vet # Only if no person has to approve what is merged.
                when: "{{ steps.watch.output.needs_review | default(false) }}"
                target: activity:agent_review_repair
                default_input:
                  task_id: "{{ input.task_id }}"
                  check: "{{ steps.worktree.output.check }}"
                  requests: "{{ steps.watch.output.feedback | default([]) }}"
                  findings: "{{ steps.vet.output.findings | default([]) }}"
        - id: push
          when: "{{ iteration > 0 }}"
          target: activity:land
          retry: {max_attempts: 3}
          default_input:
            task_id: "{{ input.task_id }}"
            pr_number: "{{ steps.watch.output.pr_number | default('') }}"
            pr_head_sha: "{{ steps.watch.output.head_sha | default('') }}"
            update_base: "{{ steps.watch.output.update_base | default(false) }}"
        - id: reply
          when: "{{ steps.watch.output.feedback | default([]) | length > 0 and steps.push.output.decision == 'updated' }}"
          target: activity:pr_comment
          default_input:
            pr_number: "{{ steps.push.output.pr_number }}"
            commit: "{{ steps.push.output.head_sha }}"
            feedback: "{{ steps.watch.output.feedback | default([]) }}"
            replies: "{{ steps.mend.output.replies | default([]) }}"
        - id: watch
          target: activity:pr_wait
          retry: {max_attempts: 3}
          default_input:
            task_id: "{{ input.task_id }}"
            pr_number: "{{ input.pull_request | default('') or steps.land.output.pr_number }}"
            until: "{{ 'merged' if input.until | default('') == 'merged' else 'green' }}"
            round: "{{ iteration }}"
            has_work: "{{ iteration == 0 and input.changes is defined }}"
            tried: "{{ steps.watch.output.work_keys | default([]) }}" # of the pass before
            tried_summary: "{{ steps.mend.output.summary | default('') }}"
  - {id: clean_up, target: activity:worktree_remove, continue_on_error: true}
output:
  task_id: "{{ input.task_id }}"
  summary: "{{ steps.implement.output.summary | default('') }}"
  base: "{{ steps.worktree.output.base }}"
  commit_sha: >-
    {{ steps.watch.output.merge_sha | default('') or steps.watch.output.head_sha | default('') or steps.land.output.head_sha }}
  merged: "{{ steps.watch.output.merged if steps.watch.output is defined else steps.land.output.merged }}"
  pr_url: "{{ steps.watch.output.pr_url | default('') or steps.land.output.pr_url }}"
