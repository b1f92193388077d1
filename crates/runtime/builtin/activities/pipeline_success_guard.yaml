schemaVersion: 2
kind: Activity
metadata:
  name: pipeline_success_guard
spec:
  type: deterministic
  description: Fail unless every given result of invoke_and_wait succeeded.
  action: pipeline_success_guard
  input_schema_json:
    type: object
    properties:
      result: {type: object}
      results: {type: array}
      context: {type: string, description: "What the runs were for, to lead the message."}
