# rondo run review_branch --input base=main --input 'crews=["claude", "codex"]'
description: Have several models review this branch at once, then check and merge their findings.
default_input:
  base: main
  crews: [claude, codex]
steps:
  - id: diff
    run: git diff --end-of-options "$INPUT_BASE...HEAD"

  - id: reviews
    when: "{{ steps.diff.output.stdout }} != ''"
    fan_out:
      items: "{{ input.crews }}"
      worker:
        id: review
        default_input:
          crew: "{{ item }}"
          diff: "{{ steps.diff.output.stdout }}"
        spec:
          type: agent_loop
          fsProfile: reviewer
          instruction: >-
            Review the change in `input.diff`, and read the code around it. Report only faults that the change
            brings in, each with its file and line and an input that goes wrong.
          output_schema_json: &findings
            type: object
            required: [findings]
            properties:
              findings: {type: array, items: {type: string}}
    fan_in:
      # One provider that is down does not cost the others' reviews.
      join: {mode: any}

  - id: verify
    when: "{{ steps.reviews.output | default([]) | select | selectattr('findings') | list | length > 0 }}"
    default_input:
      reviews: "{{ steps.reviews.output | select | list }}"
    spec:
      type: agent_loop
      fsProfile: reviewer
      instruction: >-
        Check each finding in `input.reviews` against the code. Drop those that are wrong, merge those that say the
        same, and list the rest with the most serious first.
      output_schema_json: *findings
output:
  # Fewer than `crews` if one of them failed.
  reviews: "{{ steps.reviews.output | default([]) | select | list | length }}"
  findings: "{{ steps.verify.output.findings | default([]) }}"
