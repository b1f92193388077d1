schemaVersion: 2
kind: Activity
metadata:
  name: worktree_setup
spec:
  type: deterministic
  description: Create a worktree and a branch from the base, and move the tasks to `in-progress`.
  action: worktree_setup
  input_schema_json:
    type: object
    properties:
      task_id: {type: string}
      task_ids: {type: array, items: {type: string}}
      base: {type: string, description: "The base branch. Default: the one the run's worktree started from, else the workspace's."}
      base_branch: {type: string, description: "Another name for `base`."}
      base_sync: {type: string, enum: [remote, local, ""], description: "`remote` (default) fetches the base first."}
      branch_prefix: {type: string, description: "The branch is PREFIX/RUN. Default: `orbit`."}
      run_id: {type: string, description: "Any other than the run's own id gives a separate worktree."}
  output_schema_json:
    type: object
    properties:
      job_run_id: {type: string}
      batch_id: {type: string}
      workspace_path: {type: string}
      head_ref: {type: string}
      base: {type: string}
      base_ref: {type: string}
      base_sha: {type: string}
      check: {type: [string, "null"], description: "`[workflow] check`, to tell an agent."}
