schemaVersion: 2
kind: Activity
metadata:
  name: land_repair
spec:
  type: agent_loop
  description: Mend a change that `land` or a merge has sent back. It runs with the model and tools of the job's first agent that may write.
  tool_disallow_list: [orbit.workflow.ship, orbit.workflow.run.start]
  proc_disallowed_programs: [sudo, su, doas, ssh, gh, rondo, orbit]
  on_denial: continue
  instruction: |
    The change in this folder is finished, but could not be committed or merged. `input.error_message` says why.
    `input.stderr` has the files at fault, what other changes have landed meanwhile and why, and the output of the check
    or the hook. If other changes are named, the folder already holds them. Make this change work together with them.

    1. Resolve each conflict marker by editing the file. Keep what both sides meant, and do not simply pick one. Where
       one side has no such file, find out why before you keep or delete it.
    2. If the check failed, run it and mend the cause. It ran in a clean folder that holds only committed files and what
       the project's setup makes. If it passes here, it depends on a file that git ignores.
    3. If a git hook refused the commit, mend what it reports. If the fault is not in the files, as when the hook
       cannot start, fail and say so.
    4. Never undo another change, and never weaken, skip or delete a test, a check or a hook. A person may have edited
       the files: keep what they did.

    Only edit files. Do not commit, merge, rebase or switch branches: Rondo commits your edits and checks them again.
    If the two changes cannot both stand, fail, and say what a person must decide.
