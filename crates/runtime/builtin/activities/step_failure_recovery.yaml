schemaVersion: 2
kind: Activity
metadata:
  name: step_failure_recovery
spec:
  type: agent_loop
  description: Remove what made a step fail, so that its one further try can succeed.
  tool_disallow_list: [orbit.workflow.ship, orbit.workflow.run.start, orbit.task.add, orbit.task.update]
  on_required_tool_conflict: drop
  proc_disallowed_programs: [sudo, su, doas, ssh, gh, rondo, orbit]
  on_denial: continue
  wall_clock_timeout_seconds: 1800
  input_schema_json:
    type: object
    properties:
      failed_step_id: {type: string}
      activity_name: {type: string}
      error_message: {type: string}
      stderr: {type: string}
      attempt: {type: integer}
      max_attempts: {type: integer}
  instruction: |
    The step `input.failed_step_id`, which runs `input.activity_name`, has failed `input.attempt` times out of
    `input.max_attempts`. If you succeed it gets exactly one more try. Your job is to remove what stopped it, not to do
    its work.

    1. Read `input.error_message` and `input.stderr`. `orbit.workflow.run.show` gives the other steps of `input.run_id`.
    2. Find the cause, and confirm it by looking. Do not act on a guess.
    3. If it lies in the working folder, make the smallest repair: install a declared dependency, regenerate a derived
       file, or mend what a formatter or a commit hook objects to. Check that the repair works.

    Never discard uncommitted work, weaken a test, a hook or a permission, or look for credentials. Do not work around
    a refusal of policy or a person's rejection.

    If you made a repair, or have evidence that the fault has passed, say what it was and what you did. If the cause is
    out of your reach, such as a login, a quota or a mistake in the job's definition, fail, and say what a person must do.
