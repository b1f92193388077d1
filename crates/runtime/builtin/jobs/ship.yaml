# What `rondo ship` runs. A job named `ship` in .orbit/resources/jobs/ replaces it.
schemaVersion: 2
kind: Job
metadata:
  name: ship
spec:
  description: Implement a task in a worktree, check and review it, then merge it or open a pull request.
  state: enabled
  max_active_runs: 0
  default_input:
    mode: local
    base_branch: ""
  input_schema_json:
    type: object
    required: [task_id]
    properties:
      task_id: {type: string}
      mode: {type: string, enum: [local, pr]}
      base_branch: {type: string, description: "Empty: `[workflow] base_branch`, else the default branch."}
  steps:
    - id: worktree
      target: activity:worktree_setup
      default_input:
        task_id: "{{ input.task_id }}"
        base: "{{ input.base_branch }}"
        base_sync: "{{ 'remote' if input.mode == 'pr' else 'local' }}"
        branch_prefix: rondo

    # Fails before an agent is paid if the work could not be checked or delivered.
    - id: preflight
      target: activity:preflight

    - id: rounds
      loop:
        max_iterations: 4
        break_when: "{{ steps.recheck.output.passed | default(false) }}"
        steps:
          - id: implement
            target: activity:agent_implement
            default_input:
              task_id: "{{ input.task_id }}"
              check: "{{ steps.worktree.output.check }}"
              check_files: "{{ steps.preflight.output.check_files }}"
              base_failure: "{{ steps.preflight.output.report }}"
              # Read before this round's check and review, these are the previous round's.
              feedback: >-
                {{ steps.check.output.report | default('')
                   or steps.recheck.output.report | default('')
                   or steps.review.output.findings | default('') }}

          - id: check
            target: activity:workflow_check
            timeout_seconds: 3600

          - id: review
            when: "{{ steps.check.output.passed }}"
            target: activity:agent_review_repair
            default_input:
              task_id: "{{ input.task_id }}"
              base_sha: "{{ steps.worktree.output.base_sha }}"
              check: "{{ steps.worktree.output.check }}"
              findings: "{{ steps.review.output.findings | default([]) }}"

          # A review with findings is no approval. The check runs again only if the reviewer has made repairs.
          - id: recheck
            when: "{{ steps.check.output.passed and steps.review.output.approved and not steps.review.output.findings }}"
            target: activity:workflow_check
            timeout_seconds: 3600
            default_input:
              passed_tree: "{{ steps.check.output.tree }}"

          - id: note_faults
            when: "{{ not steps.recheck.output.passed | default(false) }}"
            target: activity:update_task
            default_input:
              task_id: "{{ input.task_id }}"
              note: >-
                Round {{ iteration + 1 }}:
                {{ steps.check.output.report
                   or steps.recheck.output.report | default('')
                   or 'The review found: ' ~ steps.review.output.findings | default([]) | join('; ') }}

    - id: summarize
      target: activity:update_task
      default_input:
        task_id: "{{ input.task_id }}"
        execution_summary: "{{ steps.implement.output.summary }}"

    - id: land
      target: activity:land
      # A remote may be out of reach for a moment.
      retry: {max_attempts: 3}
      default_input:
        task_id: "{{ input.task_id }}"
        mode: "{{ input.mode }}"
        workspace_path: "{{ steps.worktree.output.workspace_path }}"
        no_change_reason: "{{ steps.implement.output.no_change_reason | default('') }}"

    - id: hand_over
      target: activity:update_task
      default_input:
        task_id: "{{ input.task_id }}"
        status: review
        note: >-
          {{ 'Pull request: ' ~ steps.land.output.pr_url if steps.land.output.pr_url
             else 'Merged into ' ~ steps.land.output.base ~ ' as ' ~ steps.land.output.head_sha if steps.land.output.merged
             else 'No change was needed. ' ~ steps.implement.output.no_change_reason | default('', true)
          }}{{ '. The check is flaky: it failed, and then passed.' if steps.land.output.check and steps.land.output.check.flaky else '' }}

    - id: clean_up
      target: activity:worktree_remove
      continue_on_error: true
      default_input:
        workspace_path: "{{ steps.worktree.output.workspace_path }}"
  output:
    task_id: "{{ input.task_id }}"
    summary: "{{ steps.implement.output.summary }}"
    base: "{{ steps.worktree.output.base }}"
    commit_sha: "{{ steps.land.output.head_sha }}"
    merged: "{{ steps.land.output.merged }}"
    pr_url: "{{ steps.land.output.pr_url }}"
