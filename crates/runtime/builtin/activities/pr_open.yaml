schemaVersion: 2
kind: Activity
metadata:
  name: pr_open
spec:
  type: deterministic
  description: Open a pull request with `gh`, unless the branch already has one.
  action: pr_open
  input_schema_json:
    type: object
    properties:
      workspace_path: {type: string, description: "The worktree to work in. Default: the run's own, else the checkout."}
      task_id: {type: string}
      task_ids: {type: array, items: {type: string}}
      completed_task_ids: {type: array, items: {type: string}}
      base: {type: string, description: "The base branch. Default: the one the run's worktree started from, else the workspace's."}
      head: {type: string, description: "Default: the branch that is checked out."}
      title: {type: string, description: "Default: the tasks' titles, else the last commit's subject."}
      body: {type: string, description: "Default: the tasks' descriptions and summaries."}
      receipt: {type: boolean, description: "Whether the body ends with the run's receipt. Default: unless `body` is given."}
      landing_branch: {type: string, description: "Where the base is itself to be merged."}
      base_obsolescence: {type: string, enum: [enforce, ignore]}
  output_schema_json:
    type: object
    properties:
      phase: {type: string}
      decision: {type: string}
      pr_created: {type: boolean}
      pr_reused: {type: boolean}
      pr_number: {type: string}
      pr_url: {type: string}
      base: {type: string}
      head: {type: string}
