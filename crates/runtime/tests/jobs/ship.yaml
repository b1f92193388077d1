name: feeds a failed check and then the findings back, and merges
job: ship
tasks: [{title: Fix the rounding, required_tools: [orbit.search]}]
replies:
  worktree: {output: {workspace_path: /wt, base: main, base_sha: b0, check: make test}}
  preflight: {output: {passed: true, report: "", check_files: []}}
  implement: {output: {summary: Rounded half up}}
  check:
    - output: {passed: false, report: 1 test failed, tree: t1}
    - output: {passed: true, report: "", tree: t2}
    - output: {passed: true, report: "", tree: t3}
  review:
    - output: {approved: false, findings: [No test for negatives]}
    - output: {approved: true, findings: []}
  recheck: {output: {passed: true, report: ""}}
  note_faults: [{output: {note: The first note}}, {output: {note: The second note}}]
  land:
    - fail: {code: conflict, message: the index is locked}
    - fail: {code: sent_back, message: the change conflicts}
    - output: {merged: true, base: main, head_sha: c1, pr_url: null, check: {flaky: true}}
  land/@recovery: {output: {final_message: Kept both}}
  clean_up: {}
expect:
  output: {task_id: TASK-1, merged: true, commit_sha: c1, pr_url: null}
  steps:
    implement:
      - {input: {feedback: ""}, tasks: [{title: Fix the rounding}]}
      - input: {feedback: The first note}
      - input: {feedback: The second note}
    note_faults:
      - input: {note: "Round 1: 1 test failed"}
      - input: {note: "Round 2: The review found: No test for negatives"}
      - status: skipped
    recheck: {input: {passed_tree: t3}}
---
name: opens a pull request
job: ship
input: {mode: pr}
tasks: [{title: Fix the rounding}]
replies:
  worktree: {output: {workspace_path: /wt, base: main, base_sha: b0, check: make test}}
  preflight: {output: {passed: true, report: "", check_files: []}}
  implement: {output: {summary: Rounded half up}}
  check: {output: {passed: true, report: "", tree: t1}}
  review: {output: {approved: true, findings: []}}
  recheck: {output: {passed: true, report: ""}}
  land: {output: {merged: false, head_sha: c2, pr_url: "https://example.com/pull/1", check: null}}
  clean_up: {}
expect:
  output: {merged: false, commit_sha: c2, pr_url: "https://example.com/pull/1"}
  ran: [worktree, preflight, implement, check, review, recheck, land, clean_up]
  steps:
    worktree: {input: {base_sync: remote}}
---
name: delivers nothing when no change was needed
job: ship
tasks: [{title: Fix the rounding}]
replies:
  worktree: {output: {workspace_path: /wt, base: main, base_sha: b0, check: make test}}
  preflight: {output: {passed: true, report: "", check_files: []}}
  implement: {output: {summary: Nothing to do, no_change_reason: It already rounds.}}
  check: {output: {passed: true, report: "", tree: t1}}
  review: {output: {approved: true, findings: []}}
  recheck: {output: {passed: true, report: ""}}
  land: {output: {merged: false, head_sha: null, pr_url: null, check: null}}
  clean_up: {}
expect:
  output: {merged: false, commit_sha: null}
  steps:
    land: {input: {summary: Nothing to do, no_change_reason: It already rounds.}}
---
name: commits nothing when the check never passes
job: ship
tasks: [{title: Fix the rounding}]
replies:
  worktree: {output: {workspace_path: /wt, base: main, base_sha: b0, check: make test}}
  preflight: {output: {passed: true, report: "", check_files: []}}
  implement: {output: {summary: Tried}}
  check: {output: {passed: false, report: 1 test failed, tree: t1}}
  note_faults: {}
expect:
  status: failed
  error: did not hold after 4 passes
  steps:
    review: {status: skipped}
    land: {status: pending}
---
name: mends its pull request until a second agent agrees, replies, and sees it merged
job: ship
input: {mode: pr, until: merged}
tasks: [{title: Fix the rounding}]
replies:
  worktree: {output: {workspace_path: /wt, base: main, base_sha: b0, check: make test}}
  preflight: {output: {passed: true, report: "", check_files: []}}
  implement: {output: {summary: Rounded half up}}
  check: {output: {passed: true, report: "", tree: t1}}
  review: {output: {approved: true, findings: []}}
  recheck: {output: {passed: true, report: ""}}
  land: {output: {decision: opened, merged: false, head_sha: c1, pr_number: "1", pr_url: "https://example.com/pull/1"}}
  watch:
    - output:
        done: false
        needs_agent: true
        needs_review: true
        pr_number: "1"
        head_sha: c1
        failed_checks: [{name: test}]
        feedback: [{id: thread-1, url: "https://example.com/pull/1#1"}]
    - output: {done: true, merged: true, pr_number: "1", head_sha: c2, pr_url: "https://example.com/pull/1"}
  mend: {output: {summary: Handled negatives, replies: [{id: thread-1, text: Done}]}}
  vet:
    - output: {approved: false, findings: [No test for negatives]}
    - output: {approved: true, findings: []}
  push: {output: {decision: updated, pr_number: "1", head_sha: c2}}
  reply: {output: {posted: 1}}
  clean_up: {}
expect:
  output: {merged: true, commit_sha: c2, pr_url: "https://example.com/pull/1"}
  ran: [worktree, preflight, implement, check, review, recheck, land, watch, mend, vet, mend, vet, push, reply, watch, clean_up]
  steps:
    mend:
      - input: {failed_checks: [{name: test}], findings: []}
      - input: {findings: [No test for negatives]}
    reply: {input: {commit: c2, replies: [{id: thread-1, text: Done}]}}
