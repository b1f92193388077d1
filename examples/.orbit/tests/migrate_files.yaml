name: a resume pays only for the file that failed
job: migrate_files
input: {files: "*.js", prompt: Use import, check: npm test}
resumes: 1
replies:
  list: {output: {stdout: "a.js\nb c.js\n"}}
  each_file[0]/migrate: [{}]
  each_file[1]/migrate: [{after_seconds: 901}, {fail: overloaded}, {}]
  check: {}
  commit: {output: {commit_sha: abc123}}
expect:
  output: {files: 2, commit_sha: abc123}
  steps:
    migrate:
      - {attempts: 1, input: {file: a.js}}
      - {attempts: 3, input: {file: b c.js}}
---
name: waits when the budget is spent
job: migrate_files
input: {files: "*.js", prompt: Use import, check: npm test}
replies:
  list: {output: {stdout: "a.js\n"}}
  migrate: {usage: {input_tokens: 20000000}}
expect:
  status: waiting
  steps:
    check: {status: waiting}
