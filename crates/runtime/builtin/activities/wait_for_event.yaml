schemaVersion: 2
kind: Activity
metadata:
  name: wait_for_event
spec:
  type: deterministic
  description: Wait for the event that `rondo signal RUN KEY` brings, and give its `payload`.
  action: wait_for_event
  input_schema_json:
    type: object
    required: [key]
    properties:
      key: {type: string}
