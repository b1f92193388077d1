schemaVersion: 2
kind: Activity
metadata:
  name: pr_failure_handoff
spec:
  type: deterministic
  description: As a job's `failure_activity`, push what the failed run has done to a draft pull request, and say where it failed.
  action: pr_failure_handoff
  input_schema_json:
    type: object
    properties:
      failed_step_id: {type: string}
  output_schema_json:
    type: object
    properties:
      decision: {type: string, description: "`handed_off`, `skipped_no_work`, `skipped_refused` or `skipped_already_open`."}
      branch: {type: string}
      head_sha: {type: string}
      committed_files: {type: array, items: {type: string}}
      pr_number: {type: string}
      pr_url: {type: string}
