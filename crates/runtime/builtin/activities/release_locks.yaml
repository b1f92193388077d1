schemaVersion: 2
kind: Activity
metadata:
  name: release_locks
spec:
  type: deterministic
  description: End a reservation.
  action: release_locks
  input_schema_json:
    type: object
    required: [reservation_id]
    properties:
      reservation_id: {type: string}
  output_schema_json:
    type: object
    properties:
      released: {type: boolean, description: "False if no such reservation was made."}
