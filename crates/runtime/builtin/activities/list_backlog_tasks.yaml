schemaVersion: 2
kind: Activity
metadata:
  name: list_backlog_tasks
spec:
  type: deterministic
  description: List the backlog tasks that could start now, the most urgent first.
  action: list_backlog_tasks
  input_schema_json:
    type: object
    properties:
      max_tasks: {type: integer, minimum: 0}
      task_ids: {type: array, items: {type: string}, description: "Consider only these. Empty: the whole backlog."}
  output_schema_json:
    type: object
    properties:
      task_count: {type: integer}
      task_ids: {type: array, items: {type: string}}
      bundles: {type: array, description: "Each id in a list of its own."}
      tasks: {type: array}
      excluded: {type: array, description: "`{id, reason}` for each task that must wait."}
