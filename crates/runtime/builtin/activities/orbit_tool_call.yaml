schemaVersion: 2
kind: Activity
metadata:
  name: orbit_tool_call
spec:
  type: deterministic
  description: Call one of Rondo's agent-facing tools, and give its result.
  action: orbit_tool_call
  input_schema_json:
    type: object
    required: [tool_name]
    properties:
      tool_name: {type: string}
      args: {type: object}
