schemaVersion: 2
kind: Activity
metadata:
  name: workflow_check
spec:
  type: deterministic
  description: Run `[workflow] check` in the working folder. A failing check fails the step, unless the job reads the verdict.
  action: workflow_check
  input_schema_json:
    type: object
    properties:
      workspace_path: {type: string}
      passed_tree: {type: [string, "null"], description: "The `tree` of an earlier pass. If no file has changed, it stands."}
      blame: {type: string, enum: [always, change], description: "`change`: a failure is tried again, and one that the base has too fails the step."}
      clean: {type: boolean, description: "After a pass, the change must also pass alone, in the clean folder."}
      require_change: {type: boolean, description: "Work that has changed no file does not pass."}
  output_schema_json:
    type: object
    properties:
      passed: {type: boolean, description: "Also true when no check is configured."}
      ran: {type: boolean}
      report: {type: string, description: "The command, its exit code and its output, if it failed."}
      tree: {type: [string, "null"]}
