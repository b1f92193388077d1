# rondo run migrate_files --input files='src/*.js' --input prompt='Replace require() with import' --input check='npx eslint "$INPUT_FILE"'
description: Make the same change in many files, each in its own worktree, and commit it on a branch of its own.
isolation: worktree
budget: {max_tokens: 20000000}
default_input: {check_all: ""}
input_schema_json:
  type: object
  required: [files, prompt, check]
  properties:
    files: {type: string, description: A git pathspec.}
    prompt: {type: string, description: The change to make in each file.}
    check: {type: string, description: The shell command that must pass for each file. It reads the name as "$INPUT_FILE".}
    check_all: {type: string, description: A shell command that must pass once all files are merged.}
steps:
  - id: list
    run: git -c core.quotePath=false ls-files --error-unmatch -- "$INPUT_FILES"

  # If a file fails, `rondo resume` pays for that file only. Each of the four workers runs `setup` once.
  - id: each_file
    fan_out:
      items: "{{ steps.list.output.stdout | lines }}"
      max_workers: 4
      worker:
        id: migrate
        isolation: worktree
        timeout_seconds: 1800
        default_input:
          prompt: "{{ input.prompt }}"
          file: "{{ item }}"
          check: "{{ input.check }}"
        agent: >-
          Make the change that the prompt asks for in `input.file`, and in no other file. Other agents are
          working on the others, in copies of their own.
        until: {run: sh -ec "$INPUT_CHECK", max_rounds: 2}
    fan_in:
      join: {mode: all}

  - id: check_all
    when: "{{ input.check_all != '' }}"
    timeout_seconds: 1800
    run: sh -ec "$INPUT_CHECK_ALL"

  - id: commit
    target: activity:git_commit
    default_input:
      message: "{{ input.prompt }}"
output:
  files: "{{ steps.each_file.output | length }}"
  commit_sha: "{{ steps.commit.output.commit_sha }}"
