schemaVersion: 2
kind: Job
metadata:
  name: roundtable
spec:
  description: An engineer and an architect each propose a change, and a third agent makes the best of both.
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
    - id: roundtable
      spec:
        type: roundtable_loop
        config:
          agents:
            - { persona_id: engineer, role: generator }
            - { persona_id: architect, role: generator }
            - { id: aggregator, persona_id: engineer, role: aggregator }
          check: true
          stop_conditions:
            max_iterations: 1
          output_contract:
            type: text
            description: The requested change to the repository, or the answer if the request is a question.
  output:
    result: "{{ steps.roundtable.output.result }}"
    commit_sha: "{{ steps.roundtable.output.commit_sha }}"
    changed_files: "{{ steps.roundtable.output.changed_files }}"
    iterations: "{{ steps.roundtable.output.iterations }}"
    reviews: "{{ steps.roundtable.output.reviews }}"
