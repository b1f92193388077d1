schemaVersion: 2
kind: Activity
metadata:
  name: preflight
spec:
  type: deterministic
  description: Fail if the work could not be checked or delivered, and run `[workflow] check` on its untouched base.
  action: preflight
  input_schema_json:
    type: object
    properties:
      workspace_path: {type: string}
      mode: {type: string, description: "With `pr`, it must also be possible to open a pull request."}
      until: {description: "With `green` or `merged`, it must also be possible to read that pull request's checks."}
  output_schema_json:
    type: object
    properties:
      passed: {type: boolean, description: "Whether the base passes the check. Also true when none is configured."}
      report: {type: string, description: "The command, its exit code and its output, if the base failed."}
      check_files: {type: array, items: {type: string}, description: "What the check makes, which no step's write brings into the change."}
