schemaVersion: 2
kind: Activity
metadata:
  name: sleep
spec:
  type: deterministic
  description: Wait for `seconds`, up to a year. Past a minute the run waits without a process.
  action: sleep
