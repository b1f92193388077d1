schemaVersion: 2
kind: Job
metadata:
  name: direct
spec:
  description: One engineer makes the change.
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
    - id: direct
      spec:
        type: direct_loop
        config:
          agents:
            - { persona_id: engineer, role: generator }
          check: true
          stop_conditions:
            max_iterations: 1
          output_contract:
            type: text
            description: The requested change to the repository, or the answer if the request is a question.
  output:
    result: "{{ steps.direct.output.result }}"
    commit_sha: "{{ steps.direct.output.commit_sha }}"
    changed_files: "{{ steps.direct.output.changed_files }}"
    iterations: "{{ steps.direct.output.iterations }}"
    reviews: "{{ steps.direct.output.reviews }}"
