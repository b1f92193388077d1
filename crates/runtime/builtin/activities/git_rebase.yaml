schemaVersion: 2
kind: Activity
metadata:
  name: git_rebase
spec:
  type: deterministic
  description: Rebase the branch onto its base. A conflict names the files and changes nothing.
  action: git_rebase
  input_schema_json:
    type: object
    properties:
      workspace_path: {type: string, description: "The worktree to work in. Default: the run's own, else the checkout."}
      base: {type: string, description: "The base branch. Default: the one the run's worktree started from, else the workspace's."}
      base_sync: {type: string, enum: [remote, local, ""], description: "`remote` (default) fetches the base first."}
      base_sha: {type: string, description: "The commit to rebase onto. Default: where the base is now."}
      base_ref: {type: string}
      head: {type: string, description: "The branch that must be checked out."}
      head_sha: {type: string, description: "Where it was before this step."}
      remote_sha: {type: [string, "null"]}
  output_schema_json:
    type: object
    properties:
      phase: {type: string}
      decision: {type: string}
      head: {type: string}
      head_sha: {type: string}
      head_sha_before: {type: string}
      base: {type: string}
      base_ref: {type: string}
      base_sha: {type: string}
      remote_sha_before: {type: [string, "null"]}
      rewritten: {type: boolean}
