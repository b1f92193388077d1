schemaVersion: 2
kind: Activity
metadata:
  name: worktree_gc
spec:
  type: deterministic
  description: Remove the worktrees whose tasks are done, archived or rejected, unless they hold work that no branch does.
  action: worktree_gc
  input_schema_json:
    type: object
    properties:
      older_than_hours: {type: integer, minimum: 0, description: "How long ago their run must have ended. Default: 0."}
      run_id: {type: string, description: "Look only at this run's."}
      dry_run: {type: boolean}
  output_schema_json:
    type: object
    properties:
      dry_run: {type: boolean}
      bytes_reclaimed: {type: integer}
      reports: {type: array, description: "For each worktree: its `path`, run and task, the `action` (`removed` or `kept`) and the `reason`."}
