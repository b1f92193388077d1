name: hands the failure to the agent
job: fix_until_green
input: {command: make test}
replies:
  test:
    - output: {success: false, tail: "expected 3, got 2"}
    - output: {success: true}
  fix: {output: {summary: Counted the last line}}
expect:
  ran: [test, fix, test]
  output: {fixes: 1, summary: Counted the last line}
  steps:
    fix: {input: {feedback: "expected 3, got 2"}}
---
name: calls no agent when the tests pass
job: fix_until_green
input: {command: make test}
replies:
  test: {output: {success: true}}
expect:
  ran: [test]
  output: {fixes: 0}
---
name: gives up after three fixes
job: fix_until_green
input: {command: make test}
replies:
  test: {output: {success: false, tail: broken}}
  fix: {output: {summary: Tried}}
expect:
  status: failed
  ran: [test, fix, test, fix, test, fix, test]
