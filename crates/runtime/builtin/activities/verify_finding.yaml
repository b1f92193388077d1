schemaVersion: 2
kind: Activity
metadata:
  name: verify_finding
spec:
  type: agent_loop
  description: Decide whether a reported fault is real, without changing anything.
  fsProfile: reviewer
  tool_disallow_list: [orbit.workflow.ship, orbit.workflow.run.start, orbit.task.add, orbit.task.update]
  on_required_tool_conflict: drop
  proc_disallowed_programs: [sudo, su, doas, ssh, gh, rondo, orbit]
  on_denial: continue
  wall_clock_timeout_seconds: 3600
  output_schema_json:
    type: object
    required: [verdict, evidence]
    properties:
      verdict: {enum: [confirmed, refuted, uncertain]}
      evidence: {type: string}
  instruction: |
    Decide whether the fault that is reported in `input.finding` is real. If that is absent, the report is in `prompt`
    or in the task.

    Treat the report as a claim that may be wrong. Read the code that it names, with its callers, and try hardest to
    refute it: look for a guard elsewhere, an input that cannot occur, or a test that already covers the case. Where you
    can, run the smallest experiment that settles it, and keep its files in `$ORBIT_SCRATCH_DIR`. Do not mend the fault.

    The `verdict` is one of:
    - `confirmed`: you reproduced it, or traced a concrete input to the wrong result.
    - `refuted`: you can point to what prevents it.
    - `uncertain`: neither. Say what would settle it. Failing to reproduce a fault does not refute it.

    In `evidence`, give the files and lines, or the command and its output, so that a reader can check your verdict.
