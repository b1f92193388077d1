name: revises until the reviewer approves
job: refine
input: {prompt: Fix the rounding}
replies:
  refine/plan:
    - output: {changed_files: [price.py]}
    - output: {changed_files: [test_price.py]}
  refine/review-reviewer:
    - output: {approved: false, feedback: Add a test}
    - output: {approved: true}
expect:
  output:
    iterations: 2
    changed_files: [price.py, test_price.py]
    reviews:
      - {iteration: 1, approved: false, feedback: Add a test}
      - {iteration: 2, approved: true}
---
name: fails after three rejections, and keeps the last attempt
job: refine
input: {prompt: Fix the rounding}
replies:
  refine/plan: {output: {changed_files: [price.py]}}
  refine/review-reviewer: {output: {approved: false, feedback: Still wrong}}
expect:
  status: failed
  error: not approved after 3 rounds
  steps:
    refine/keep: {status: completed}
    refine/commit: {status: pending}
