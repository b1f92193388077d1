name: commits the change
job: direct
input: {prompt: Add a changelog}
replies:
  direct/plan: {output: {changed_files: [CHANGELOG.md]}}
  direct/commit: {output: {commit_sha: abc123}}
expect:
  output: {commit_sha: abc123, changed_files: [CHANGELOG.md], iterations: 1, reviews: []}
---
name: answers a question without a commit
job: direct
input: {prompt: "Which database is used?"}
replies:
  direct/plan:
    - unusable: the reply holds no JSON object
    - output: {result: SQLite}
expect:
  output: {result: SQLite, commit_sha: null, changed_files: []}
