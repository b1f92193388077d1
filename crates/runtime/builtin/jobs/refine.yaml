schemaVersion: 2
kind: Job
metadata:
  name: refine
spec:
  description: An engineer makes the change and revises it until the check passes and a reviewer approves, in three rounds at most.
  state: enabled
  input_schema_json:
    type: object
    required: [prompt]
    properties:
      prompt:
        type: string
        minLength: 1
        description: What to change, or what to answer.
  steps:
    - id: refine
      spec:
        type: refinement_loop
        config:
          agents:
            - { persona_id: engineer, role: generator }
            - { persona_id: reviewer, role: reviewer }
          check: true
          stop_conditions:
            max_iterations: 3
          output_contract:
            type: text
            description: The requested change to the repository, or the answer if the request is a question.
  output:
    result: "{{ steps.refine.output.result }}"
    commit_sha: "{{ steps.refine.output.commit_sha }}"
    changed_files: "{{ steps.refine.output.changed_files }}"
    iterations: "{{ steps.refine.output.iterations }}"
    reviews: "{{ steps.refine.output.reviews }}"
