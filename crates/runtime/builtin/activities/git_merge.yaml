schemaVersion: 2
kind: Activity
metadata:
  name: git_merge
spec:
  type: deterministic
  description: Rebase the branch onto its local base and fast-forward the base, or merge its pull request.
  action: git_merge
  input_schema_json:
    type: object
    properties:
      workspace_path: {type: string, description: "The worktree to work in. Default: the run's own, else the checkout."}
      base: {type: string, description: "The base branch. Default: the one the run's worktree started from, else the workspace's."}
      strategy: {type: string, enum: [fast_forward, pr_merge]}
  output_schema_json:
    type: object
    properties:
      merged: {type: boolean}
      head: {type: string}
      head_sha: {type: string}
      base: {type: string}
