name: goes on when one model is down
job: review_branch
replies:
  diff: {output: {stdout: "+ total / count"}}
  review:
    - fail: {code: authentication, message: not logged in}
    - output: {findings: [Divides by zero]}
  verify: {output: {findings: [Divides by zero when the list is empty]}}
expect:
  output: {reviews: 1, findings: [Divides by zero when the list is empty]}
  steps:
    review:
      - {status: failed, input: {crew: claude}}
      - {status: completed, input: {crew: codex}, tools: []}
    verify: {input: {reviews: [{findings: [Divides by zero]}]}}
---
name: has nothing to verify when nobody finds a fault
job: review_branch
replies:
  diff: {output: {stdout: "+ total"}}
  review: {output: {findings: []}}
expect:
  ran: [diff, review, review]
  output: {findings: []}
---
name: calls no model for an empty diff
job: review_branch
replies:
  diff: {output: {stdout: ""}}
expect:
  ran: [diff]
