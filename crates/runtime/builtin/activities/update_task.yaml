schemaVersion: 2
kind: Activity
metadata:
  name: update_task
spec:
  type: deterministic
  description: Change a task's status or summary, or add a note to it.
  action: update_task
  input_schema_json:
    type: object
    required: [task_id]
    properties:
      task_id: {type: string}
      status: {type: string}
      note: {type: [string, "null"], description: "Added as a comment."}
      execution_summary: {type: [string, "null"]}
  output_schema_json:
    type: object
    properties:
      task_id: {type: string}
      status: {type: string}
      note: {type: [string, "null"]}
