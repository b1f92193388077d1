schemaVersion: 2
kind: Activity
metadata:
  name: git_merge
spec:
  type: deterministic
  description: Take the branch through the queue to its local base, or merge its pull request.
  action: git_merge
  input_schema_json:
    type: object
    properties:
      workspace_path: {type: string, description: "The worktree to work in. Default: the run's own, else the checkout."}
      base: {type: string, description: "The base branch. Default: the one the run's worktree started from, else the workspace's."}
      strategy: {type: string, enum: [fast_forward, pr_merge]}
      method: {type: string, enum: [squash, merge, rebase], description: "For `pr_merge`. Default: the workspace's, else the first that is allowed."}
      check_timeout_seconds: {type: integer, minimum: 1, description: "A check that takes longer has failed. Default: 3600."}
  output_schema_json:
    type: object
    properties:
      merged: {type: boolean}
      head: {type: string}
      head_sha: {type: string}
      base: {type: string}
      head_tree: {type: string}
      delivered: {type: [object, "null"], description: "The `commit` and `tree` that the base moved to."}
      check: {type: [object, "null"], description: "What it passed: `command`, `commit`, `tree`, `flaky` and `base_was_red`."}
