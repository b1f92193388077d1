schemaVersion: 2
kind: Activity
metadata:
  name: sleep
spec:
  type: deterministic
  description: Wait for `seconds`, from 0 to 3600.
  action: sleep
