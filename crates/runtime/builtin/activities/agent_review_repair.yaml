schemaVersion: 2
kind: Activity
metadata:
  name: agent_review_repair
spec:
  type: agent_loop
  description: Review the change in the working folder, and repair what is clearly wrong.
  tool_disallow_list: [orbit.workflow.ship, orbit.workflow.run.start, orbit.task.update]
  on_required_tool_conflict: drop
  proc_disallowed_programs: [sudo, su, doas, ssh, gh, rondo, orbit]
  on_denial: continue
  output_schema_json:
    type: object
    required: [approved, findings]
    properties:
      approved: {type: boolean}
      findings:
        type: array
        description: What must still change. Empty when approved.
      summary: {type: string}
  instruction: |
    Review the change in the working folder against `tasks`, or against `prompt` if there are none. To see it, run
    `cat "$RONDO_DIFF"`. That diff lists every file that would be delivered, new ones too; where it says that one is cut
    or not shown, read the file. Whatever else `git status` lists is no part of the change. Only if that variable is
    unset or its file is empty, run `git diff --text` from `input.base_sha` (or from `HEAD` if that is absent), and read
    the new files that `git status` lists. Judge the code, not its author's account of it.

    1. Check that each acceptance criterion is met, and that each point in `input.findings`, which come from an earlier
       round, is settled. `input.requests`, if given, is what people have asked for since, and amends the task.
    2. Trace real inputs through the change, with the empty, the boundary and the failing case among them. Look for
       broken callers, lost data, unsafe use of outside input, and tests that were weakened or cannot fail.
    3. Run the tests that bear on it, and `input.check` if it is given.
    4. Repair a fault yourself when the repair is small and plainly right, and run the tests again. Do not redesign the
       change or add to its scope.

    Taste is no finding, and neither is a fault that was there before and lies outside the task. Do not raise in a later
    round what you could have let pass in the first, unless it is serious.

    Set `approved` only if the folder, as you leave it, meets the request and nothing must still change. In `findings`,
    list what must still change, the most serious first, each with its file and line, the case that goes wrong, and what
    would mend it. Any finding sends the change back to its author, so put remarks that need no change in `summary`.
    There, also say what you repaired and what you ran.
