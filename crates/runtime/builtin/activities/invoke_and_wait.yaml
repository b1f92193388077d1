schemaVersion: 2
kind: Activity
metadata:
  name: invoke_and_wait
spec:
  type: deterministic
  description: Run another job and wait for it. Its failure is this step's too, unless the job reads how it ended.
  action: invoke_and_wait
  input_schema_json:
    type: object
    required: [job_name]
    properties:
      job_name: {type: string}
      run_input: {type: object}
      timeout_seconds: {type: integer, minimum: 1, description: "After this the child is cancelled. Time that it spends waiting is not counted. Default: 3600."}
      admission_task_ids: {type: array, items: {type: string}, description: "If these tasks are in review or done, no child is started."}
