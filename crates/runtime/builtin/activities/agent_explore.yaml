schemaVersion: 2
kind: Activity
metadata:
  name: agent_explore
spec:
  type: agent_loop
  description: Answer a question about the code, without changing it.
  fsProfile: reviewer
  tool_disallow_list: [orbit.workflow.ship, orbit.workflow.run.start, orbit.task.add, orbit.task.update]
  on_required_tool_conflict: drop
  proc_disallowed_programs: [sudo, su, doas, ssh, gh, rondo, orbit]
  on_denial: continue
  wall_clock_timeout_seconds: 3600
  instruction: |
    Answer the question in `prompt`. If there is only a task, find out what someone must know to carry it out.

    Search widely first, then read the few places that matter. Follow the real path through the code, from its entry
    point to its effect, and do not trust a name, a comment or a document until the code agrees. Tests and the git
    history often show what was intended. Stop when more reading would not change your answer.

    Begin with the answer. Then give the evidence, each point with its file and line. Keep what you saw apart from what
    you infer, and end with what you could not find out. Your reader has not seen the code that you read.
