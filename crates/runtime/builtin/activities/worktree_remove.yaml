schemaVersion: 2
kind: Activity
metadata:
  name: worktree_remove
spec:
  type: deterministic
  description: Remove a worktree that Rondo made, unless it holds work that no branch does. Its branch stays.
  action: worktree_remove
  input_schema_json:
    type: object
    properties:
      workspace_path: {type: string, description: "The worktree to work in. Default: the run's own, else the checkout."}
  output_schema_json:
    type: object
    properties:
      removed: {type: boolean}
      reason: {type: string, description: "Why it was kept."}
