# rondo routine enable nightly-dependencies, or once: rondo run update_dependencies
schemaVersion: 2
kind: Job
metadata:
  name: update_dependencies
spec:
  description: Update the dependencies in a worktree, test them, and merge once a person has approved.
  state: enabled
  isolation: worktree
  default_input:
    update: cargo update
    check: cargo test
  steps:
    - id: update
      spec:
        type: deterministic
        action: local_shell
        config:
          script: sh -c "$INPUT_UPDATE" >&2 && git status --porcelain

    - id: check
      when: &changed "{{ steps.update.output.stdout }} != ''"
      # If the update breaks something, an agent gets one try at it.
      recovery_activity: step_failure_recovery
      spec:
        type: deterministic
        action: local_shell
        config:
          script: sh -c "$INPUT_CHECK"

    - id: sign_off
      when: *changed
      timeout_seconds: 72000
      default_input:
        prompt: The dependencies are updated and the tests pass. Merge?
      spec: {type: approval}

    - id: commit
      when: *changed
      target: activity:git_commit
      default_input:
        message: Update dependencies

    - id: merge
      when: *changed
      target: activity:git_merge
      default_input: {}
  output:
    merged: "{{ steps.merge.output.merged | default(false) }}"
