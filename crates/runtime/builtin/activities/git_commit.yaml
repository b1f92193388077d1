schemaVersion: 2
kind: Activity
metadata:
  name: git_commit
spec:
  type: deterministic
  description: Commit the changes in the working folder, through the repository's hooks.
  action: git_commit
  input_schema_json:
    type: object
    properties:
      workspace_path: {type: string, description: "The worktree to work in. Default: the run's own, else the checkout."}
      task_id: {type: string}
      task_ids: {type: array, items: {type: string}}
      completed_task_ids: {type: array, items: {type: string}}
      message: {type: string, description: "Default: the tasks' titles with their ids."}
      title_from: {type: string, description: "Without a message or a task, the title is the first line of this."}
      scope: {type: string, enum: [all, per_task, per_task_finalize]}
      base_sha: {type: string, description: "Where the work began."}
      allow_empty: {type: boolean, description: "Succeed when nothing changed."}
      no_change_reason: {type: [string, "null"], description: "Any text here also allows no change."}
      allow_moved_head: {type: boolean, description: "`false` refuses commits that earlier steps made."}
      job_run_id: {type: string}
  output_schema_json:
    type: object
    properties:
      phase: {type: string}
      decision: {type: string}
      committed: {type: boolean}
      commit_sha: {type: string}
      base_sha: {type: string}
      job_run_id: {type: string}
      skipped_no_diff_expected: {type: boolean}
      committed_task_ids: {type: array, items: {type: string}}
      skipped_task_ids: {type: array, items: {type: string}}
      committed_files: {type: array, items: {type: string}}
