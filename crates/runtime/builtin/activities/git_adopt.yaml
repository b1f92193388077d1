schemaVersion: 2
kind: Activity
metadata:
  name: git_adopt
spec:
  type: deterministic
  description: Merge the change of an isolated step that was kept apart into the working folder.
  action: git_adopt
  input_schema_json:
    type: object
    required: [change]
    properties:
      change: {type: [object, "null"], description: "`steps.ID.change`, or one of `steps.ID.changes`. Null fails the step."}
      repair: {type: boolean, description: "Have the job's first agent that may write resolve a conflict."}
      workspace_path: {type: string}
  output_schema_json:
    type: object
    properties:
      tree: {type: string, description: "The folder's files afterwards."}
      files: {type: array, items: {type: string}}
      branches: {type: array, items: {type: object}, description: "The change's `branch` and `commit`."}
