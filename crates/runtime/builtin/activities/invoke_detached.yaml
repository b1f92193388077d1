schemaVersion: 2
kind: Activity
metadata:
  name: invoke_detached
spec:
  type: deterministic
  description: Start another job and go on without waiting for it.
  action: invoke_detached
  input_schema_json:
    type: object
    required: [job_name]
    properties:
      job_name: {type: string}
      run_input: {type: object}
