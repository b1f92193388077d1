schemaVersion: 2
kind: Activity
metadata:
  name: change_diffs
spec:
  type: deterministic
  description: Give the diffs of isolated steps' changes, with nothing that tells whose each is.
  action: change_diffs
  input_schema_json:
    type: object
    required: [changes]
    properties:
      changes: {type: array, description: "`steps.ID.changes`. Null and empty ones are left out, and none at all fails the step."}
  output_schema_json:
    type: object
    properties:
      diffs: {type: array, items: {type: object}, description: "Each has its `number`, from 0, and its `diff`."}
      positions: {type: array, items: {type: integer}, description: "For each of those, its position in `changes`."}
