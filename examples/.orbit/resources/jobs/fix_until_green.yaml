# rondo run fix_until_green --input command="cargo test"
description: Run the tests and hand each failure to an agent, three times at most.
isolation: none
input_schema_json:
  type: object
  required: [command]
  properties:
    command: {type: string, description: The shell command that runs the tests.}
steps:
  - id: until_green
    loop:
      max_iterations: 4
      break_when: "{{ steps.test.output.success }}"
      steps:
        # The first pass only tests, so that every fix is followed by a test.
        - id: fix
          when: "{{ iteration > 0 }}"
          target: activity:agent_implement
          default_input:
            prompt: Make the tests pass by mending the code, not the tests.
            check: "{{ input.command }}"
            feedback: "{{ steps.test.output.tail }}"

        - id: test
          spec:
            type: deterministic
            action: local_shell
            config:
              script: sh -ec "$INPUT_COMMAND"
              allow_nonzero_exit: true
              timeout_ms: 1800000
output:
  fixes: "{{ steps.until_green.output.iterations - 1 }}"
  summary: "{{ steps.fix.output.summary | default('The tests already pass.') }}"
