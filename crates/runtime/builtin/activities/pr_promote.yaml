schemaVersion: 2
kind: Activity
metadata:
  name: pr_promote
spec:
  type: deterministic
  description: Move the tasks to `review`, with a comment that names their pull request.
  action: pr_promote
  input_schema_json:
    type: object
    properties:
      workspace_path: {type: string, description: "The worktree to work in. Default: the run's own, else the checkout."}
      task_id: {type: string}
      task_ids: {type: array, items: {type: string}}
      completed_task_ids: {type: array, items: {type: string}}
      pr_url: {type: [string, "null"]}
      pr_number: {type: [string, integer, "null"]}
      no_diff_expected: {type: boolean, description: "Allows there to be no pull request."}
  output_schema_json:
    type: object
    properties:
      phase: {type: string}
      decision: {type: string}
      performed_task_ids: {type: array, items: {type: string}}
      reused_task_ids: {type: array, items: {type: string}}
