schemaVersion: 2
kind: Activity
metadata:
  name: task_pilot
spec:
  type: agent_loop
  description: Prepare a task for implementation by giving it a plan and context files.
  fsProfile: reviewer
  tool_disallow_list: [orbit.workflow.ship, orbit.workflow.run.start, orbit.task.add]
  on_required_tool_conflict: drop
  proc_disallowed_programs: [sudo, su, doas, ssh, gh, rondo, orbit]
  on_denial: continue
  wall_clock_timeout_seconds: 3600
  output_schema_json:
    type: object
    required: [ready, summary]
    properties:
      ready: {type: boolean}
      summary: {type: string}
      questions: {type: array, items: {type: string}}
  instruction: |
    Prepare each task in `tasks`, so that an engineer who has never seen this repository could begin at once. Do not
    implement it.

    1. Read the task and the code that it concerns. Check that the problem is real and is still there.
    2. Look with `orbit.search` for tasks that repeat it, or that must be done before it.
    3. Work out the smallest sound change: the files to edit, the steps in order, the risks, and the tests or commands
       that will show each acceptance criterion to be met.
    4. Record that with `orbit.task.update`, in `plan` and `context_files`. Name only paths that the change will touch,
       since tasks whose files overlap wait for each other. The list replaces the old one, so keep the entries that are
       still right.

    Leave the title, description, acceptance criteria and status as they are. Put doubts about them in a `comment`.

    Set `ready` only if every task can be carried out without a decision from a person. Otherwise list each decision
    in `questions`, with the answer that you recommend.
