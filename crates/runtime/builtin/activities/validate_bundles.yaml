schemaVersion: 2
kind: Activity
metadata:
  name: validate_bundles
spec:
  type: deterministic
  description: Fail unless each group of tasks is small enough, known, and apart from the others.
  action: validate_bundles
  input_schema_json:
    type: object
    required: [bundles, max_bundle_size, known_task_ids]
    properties:
      bundles: {type: array, items: {type: array, items: {type: string}}}
      max_bundle_size: {type: integer, minimum: 1}
      known_task_ids: {type: array, items: {type: string}}
  output_schema_json:
    type: object
    properties:
      bundles: {type: array}
      bundle_count: {type: integer}
