schemaVersion: 2
kind: Job
metadata:
  name: demo
spec:
  description: Mend a bug under review, check the result, ask a person, and merge.
  state: enabled
  default_input:
    prompt: leap.sh takes 1900 for a leap year, so `sh check.sh` fails. Mend leap.sh, and leave check.sh as it is.
  steps:
    - id: fix
      spec:
        type: refinement_loop
        config:
          agents:
            - { id: engineer, persona_id: engineer, role: generator }
            - { id: reviewer, persona_id: reviewer, role: reviewer }
          stop_conditions: { max_iterations: 3 }
          output_contract: { type: files, files: [leap.sh], description: A leap.sh that is right for every year. }

    - id: check
      spec:
        type: deterministic
        action: local_shell
        config: { command: sh, args: [check.sh] }

    - id: approve
      spec: { type: approval, config: {} }
      default_input:
        prompt: The reviewer has approved and the check passes. Merge the fix into main?
        first_review: >-
          {{ 'approved' if steps.fix.output.reviews[0].approved else 'rejected' }}.
          {{ steps.fix.output.reviews[0].feedback }}
        last_review: "approved. {{ steps.fix.output.reviews[-1].feedback }}"

    - id: merge
      target: activity:git_merge
