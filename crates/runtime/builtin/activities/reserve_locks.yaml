schemaVersion: 2
kind: Activity
metadata:
  name: reserve_locks
spec:
  type: deterministic
  description: Reserve the tasks' context files. A conflict does not fail the step.
  action: reserve_locks
  input_schema_json:
    type: object
    required: [task_ids]
    properties:
      task_ids: {type: array, minItems: 1, items: {type: string}}
      ttl_seconds: {type: integer, description: "From 1 to 7200. Default: 1800."}
  output_schema_json:
    type: object
    properties:
      reserved: {type: boolean}
      reservation_id: {type: [string, "null"]}
      expires_at: {type: [string, "null"]}
      reserved_files: {type: array, items: {type: string}}
      conflicts: {type: array, description: "`{task_id, held_by}` for each task in the way."}
      waiting_on_deps: {type: array, items: {type: string}}
