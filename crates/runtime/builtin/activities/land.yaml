schemaVersion: 2
kind: Activity
metadata:
  name: land
spec:
  type: deterministic
  description: Commit the change, check it in a clean folder, and merge it through the queue or open a pull request.
  action: land
  input_schema_json:
    type: object
    properties:
      workspace_path: {type: string, description: "The worktree to work in. Default: the run's own."}
      message: {type: string, description: "Default: the tasks' titles with their ids, else the first line of `prompt`."}
      mode: {type: string, enum: [local, pr, ""], description: "`local` (default) merges. `pr` pushes and opens a pull request."}
      base: {type: string, description: "The base branch. Default: the one the run's worktree started from, else the workspace's."}
      task_id: {type: string}
      task_ids: {type: array, items: {type: string}}
      summary: {type: [string, "null"], description: "What was done, for the tasks and a pull request's body."}
      allow_empty: {type: boolean, description: "Succeed when nothing changed."}
      no_change_reason: {type: [string, "null"], description: "Any text here also allows no change."}
      mends_base: {type: boolean, description: "Whether the change is to mend a base that fails the check."}
      pr_number: {type: [string, integer, "null"], description: "An open pull request to push to, in place of what `mode` says."}
      pr_head_sha: {type: string, description: "With `pr_number`: the `head_sha` that `pr_wait` gave."}
      update_base: {type: boolean, description: "With `pr_number`: whether the branch must take in its base."}
      check_timeout_seconds: {type: integer, minimum: 1, description: "A check that takes longer has failed. Default: 3600."}
  output_schema_json:
    type: object
    properties:
      decision: {type: string, enum: [merged, opened, updated, skipped_not_open, skipped_no_diff_expected, skipped_commit_forbidden]}
      merged: {type: boolean}
      head: {type: string, description: "The branch."}
      base: {type: string}
      committed_tree: {type: string, description: "The change as it was committed, before any rebase."}
      head_sha: {type: [string, "null"], description: "The change's last commit, as it was delivered."}
      head_tree: {type: [string, "null"]}
      delivered: {type: [object, "null"], description: "The `commit` and `tree` that the base moved to, or that were pushed."}
      check: {type: [object, "null"], description: "What that passed: `command`, `commit`, `tree`, `flaky` and `base_was_red`."}
      pr_url: {type: [string, "null"]}
      pr_number: {type: [string, "null"]}
