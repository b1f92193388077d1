schemaVersion: 2
kind: Activity
metadata:
  name: agent_implement
spec:
  type: agent_loop
  description: Implement a task, or the request in `prompt`, in the working folder.
  tool_disallow_list: [orbit.workflow.ship, orbit.workflow.run.start]
  proc_disallowed_programs: [sudo, su, doas, ssh, gh, rondo, orbit]
  on_denial: continue
  may_ask: true
  output_schema_json:
    type: object
    required: [summary]
    properties:
      summary:
        type: string
        description: What changed, why, and how it was verified.
      no_change_reason:
        type: [string, "null"]
        description: Why nothing had to change. Left out when files were changed.
  instruction: |
    Implement the tasks in `tasks`. If there are none, implement what `prompt` asks.

    1. Read each task whole: its description, acceptance criteria, plan and comments. Then read its context files, the
       code around them, and the repository's notes for contributors, such as AGENTS.md.
    2. If `input.feedback` holds anything, an earlier attempt is already in the folder and a check or a reviewer found
       fault with it. Mend the cause of each point. Do not start again.
    3. Make the smallest change that meets every acceptance criterion, in the style of the code around it. For a bug,
       first reproduce it, and mend the cause rather than the symptom.
    4. Add or change tests so that one would fail without your change. Never weaken, skip or delete a test or a check
       to make it pass.
    5. Run the tests and linters that bear on the change, and `input.check` if it is given. Then read your own diff, and
       remove scratch files and debugging output.

    If `input.base_failure` holds anything, the check failed so before any change. Nothing is delivered until it passes:
    mend that too if the cause is plain and small, and otherwise fail and say that the base is broken. The files in
    `input.check_files` are made by the check, and are never delivered.

    Keep to the task. File other work that you notice with `orbit.task.add`, after `orbit.search` shows that it is not
    filed already. Leave the task's status alone, and do not reword it to fit what you did.

    Decide for yourself what the task, the code or common practice settles. Only where a wrong guess would be costly or
    hard to undo, and nothing here tells you, ask with `orbit.ask`: the run then waits until a person has answered.

    In `summary`, say what you changed and why, what you ran and what it showed, and what you could not verify. Set
    `no_change_reason` only if the folder already meets the request, and give the evidence. If you cannot do the work,
    fail with the reason: never report a part as the whole.
