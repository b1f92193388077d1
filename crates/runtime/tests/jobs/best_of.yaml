name: adopts the change that the judge chooses among those that pass
job: best_of
input: {prompt: Fix the pager, crews: [a, b, c]}
replies:
  implement: {output: {summary: Fixed}}
  check: {output: {passed: true}}
  attempts[0]/check: {output: {passed: false, report: It is still off by one}}
  attempts[2]/attempt/@change: {output: {files: [pager.py]}}
  diffs: {output: {diffs: [{number: 0, diff: one}, {number: 1, diff: other}], positions: [2, 1]}}
  judge:
    - output: {winner: 2, reason: There is no such diff}
    - output: {winner: 0, reason: It has a test}
  adopt: {output: {files: [pager.py]}}
  recheck: {output: {passed: true}}
  commit: {output: {commit_sha: abc123}}
expect:
  output: {winner: c, attempt: 2, reason: It has a test, summary: Fixed, commit_sha: abc123, merged: false, changed_files: [pager.py]}
  steps:
    diffs: {input: {changes: [null, {step: "attempts[1]/attempt"}, {step: "attempts[2]/attempt"}]}}
    adopt: {input: {change: {files: [pager.py]}}}
---
name: lands the winner if it is told to
job: best_of
input: {prompt: Fix the pager, crews: [a], land: true}
replies:
  implement: {output: {summary: Fixed}}
  check: {output: {passed: true}}
  diffs: {output: {diffs: [{number: 0, diff: one}], positions: [0]}}
  judge: {output: {winner: 0, reason: It is the only one}}
  adopt: {output: {files: [pager.py]}}
  recheck: {output: {passed: true}}
  commit: {output: {commit_sha: abc123}}
  land: {output: {decision: merged, merged: true, head_sha: def456}}
  clean_up: {}
expect:
  output: {merged: true, commit_sha: def456}
---
name: fails if no attempt passes the check
job: best_of
input: {prompt: Fix the pager, crews: [a, b]}
replies:
  implement: {output: {summary: Fixed}}
  check: {output: {passed: false, report: It is still off by one}}
expect:
  status: failed
  steps:
    judge: {status: pending}
---
name: fails if the judge does
job: best_of
input: {prompt: Fix the pager, crews: [a]}
replies:
  implement: {output: {summary: Fixed}}
  check: {output: {passed: true}}
  diffs: {output: {diffs: [{number: 0, diff: one}], positions: [0]}}
  judge: {fail: None of them fixes it}
expect:
  status: failed
  error: None of them fixes it
  steps:
    adopt: {status: pending}
