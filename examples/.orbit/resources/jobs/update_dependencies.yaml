# rondo routine enable nightly-dependencies, or once: rondo run update_dependencies
description: Update the dependencies in a worktree, test them, and merge once a person has approved.
isolation: worktree
default_input:
  update: cargo update
  check: cargo test
steps:
  - id: update
    run: sh -ec "$INPUT_UPDATE" >&2 && git status --porcelain

  - id: check
    when: &changed "{{ steps.update.output.stdout }} != ''"
    # If the update breaks something, an agent gets one try at it.
    recovery_activity: adapt_to_update
    spec:
      type: deterministic
      action: local_shell
      config:
        script: sh -ec "$INPUT_CHECK" >&2
        timeout_ms: 1800000

  - id: sign_off
    when: *changed
    timeout_seconds: 72000
    approve: The dependencies are updated and the tests pass. Merge?

  - id: commit
    when: *changed
    target: activity:git_commit
    default_input:
      message: Update dependencies

  - id: merge
    when: *changed
    target: activity:git_merge
    default_input: {}

  # Or each night would leave a worktree behind, with all that the check built in it.
  - id: clean_up
    target: activity:worktree_remove
    default_input: {}
output:
  merged: "{{ steps.merge.output.merged | default(false) }}"
---
schemaVersion: 2
kind: Activity
metadata:
  name: adapt_to_update
spec:
  type: agent_loop
  description: Mend what a dependency update broke.
  instruction: >-
    The dependencies in this folder were just updated, as `git diff` shows, and the tests now fail with
    `input.stderr`. Adapt the code to the new versions, or hold back the one dependency that is at fault. Do not
    weaken a test.
