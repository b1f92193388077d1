# rondo run hello --input name=Ada
description: Greet someone and measure some folders, side by side. Needs no agent.
default_input:
  name: world
  folders: [.orbit/resources, .orbit/tests]
steps:
  - id: measure
    fan_out:
      items: "{{ input.folders }}"
      worker:
        id: count
        default_input:
          folder: "{{ item }}"
        spec:
          type: deterministic
          action: local_shell
          config:
            script: find "./$INPUT_FOLDER" -type f | wc -l
            parse: json
    fan_in:
      join: {mode: all}

  - id: greet
    default_input:
      name: "{{ input.name }}"
      files: "{{ steps.measure.output | map(attribute='json') | sum }}"
    run: printf 'Hello, %s. I counted %s files.' "$INPUT_NAME" "$INPUT_FILES"
output: "{{ steps.greet.output.stdout }}"
