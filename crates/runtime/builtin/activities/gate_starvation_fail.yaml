schemaVersion: 2
kind: Activity
metadata:
  name: gate_starvation_fail
spec:
  type: deterministic
  description: Fail because tasks could not be reserved, and say what was in the way.
  action: gate_starvation_fail
  input_schema_json:
    type: object
    required: [task_ids]
    properties:
      task_ids: {type: array, items: {type: string}}
      conflicts: {type: array, description: "As `reserve_locks` gave them."}
      waiting_on_deps: {type: array, items: {type: string}}
