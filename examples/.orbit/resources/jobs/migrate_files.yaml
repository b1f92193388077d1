# rondo run migrate_files --input files='src/*.js' --input prompt='Replace require() with import' --input check='npm test'
description: Make the same change in many files, four at a time, and commit it on a branch of its own.
isolation: worktree
budget: {max_tokens: 20000000}
input_schema_json:
  type: object
  required: [files, prompt, check]
  properties:
    files: {type: string, description: A git pathspec.}
    prompt: {type: string, description: The change to make in each file.}
    check: {type: string, description: The shell command that must pass afterwards.}
steps:
  - id: list
    run: git -c core.quotePath=false ls-files --error-unmatch -- "$INPUT_FILES"

  # If a file fails, `rondo resume` pays for that file only.
  - id: each_file
    fan_out:
      items: "{{ steps.list.output.stdout | lines }}"
      max_workers: 4
      worker:
        id: migrate
        retry: {max_attempts: 2}
        timeout_seconds: 900
        default_input:
          prompt: "{{ input.prompt }}"
          file: "{{ item }}"
        agent: >-
          Make the change that the prompt asks for in `input.file`, and in no other file. Other agents are
          working on the others, so do not run the tests or git.
    fan_in:
      join: {mode: all}

  - id: check
    spec:
      type: deterministic
      action: local_shell
      config:
        script: sh -c "$INPUT_CHECK"
        timeout_ms: 1800000

  - id: commit
    target: activity:git_commit
    default_input:
      message: "{{ input.prompt }}"
output:
  files: "{{ steps.each_file.output | length }}"
  commit_sha: "{{ steps.commit.output.commit_sha }}"
