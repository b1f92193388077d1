schemaVersion: 2
kind: Activity
metadata:
  name: pr_prepare
spec:
  type: deterministic
  description: Fetch the base, and report how the branch stands to it and to the remote.
  action: pr_prepare
  input_schema_json:
    type: object
    properties:
      workspace_path: {type: string, description: "The worktree to work in. Default: the run's own, else the checkout."}
      base: {type: string, description: "The base branch. Default: the one the run's worktree started from, else the workspace's."}
      base_sync: {type: string, enum: [remote, local, ""], description: "`remote` (default) fetches the base first."}
  output_schema_json:
    type: object
    properties:
      phase: {type: string}
      decision: {type: string}
      head: {type: string}
      head_sha: {type: string}
      base: {type: string}
      base_ref: {type: string}
      base_sha: {type: string}
      remote_sha: {type: [string, "null"]}
      commits_behind: {type: integer}
      commits_ahead: {type: integer}
      sync_required: {type: boolean}
