name: a resume pays only for the file that failed
job: migrate_files
input: {files: "*.js", prompt: Use import, check: npx eslint "$INPUT_FILE", check_all: npm test}
resumes: 1
replies:
  list: {output: {stdout: "a.js\nb c.js\n"}}
  each_file[0]/migrate-agent: [{}]
  each_file[1]/migrate-agent: [{}, {}, {}]
  each_file[0]/migrate-check: {output: {passed: true}}
  each_file[1]/migrate-check:
    - output: {passed: false, report: require is not defined}
    - output: {passed: false, report: require is not defined}
    - output: {passed: true}
  each_file/@merge: [{}]
  check_all: {}
  commit: {output: {commit_sha: abc123}}
expect:
  output: {files: 2, commit_sha: abc123}
  steps:
    each_file[1]/migrate-agent: {input: {file: b c.js}}
---
name: commits nothing if two files' changes conflict
job: migrate_files
input: {files: "*.js", prompt: Use import, check: "true"}
replies:
  list: {output: {stdout: "a.js\nb.js\n"}}
  migrate-agent: {}
  migrate-check: {output: {passed: true}}
  each_file/@merge: {fail: {code: conflict, message: both changed index.js}}
expect:
  status: failed
  error: index.js
  steps:
    commit: {status: pending}
---
name: waits when the budget is spent
job: migrate_files
input: {files: "*.js", prompt: Use import, check: "true"}
replies:
  list: {output: {stdout: "a.js\n"}}
  migrate-agent: {usage: {input_tokens: 20000000}}
expect:
  status: waiting
  steps:
    migrate-check: {status: waiting}
