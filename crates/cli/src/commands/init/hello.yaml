# yaml-language-server: $schema=../../schemas/job.json
# Run it with `rondo run hello`, or `rondo run hello --input name=Ada`. It needs no agent.
schemaVersion: 2
kind: Job
metadata:
  name: hello
spec:
  description: Greet someone, and count the files in this folder.
  state: enabled
  default_input:
    name: world
  steps:
    - id: count
      spec:
        type: deterministic
        action: local_shell
        config:
          script: ls | wc -l
          parse: json
    - id: greet
      # A script reads these as $INPUT_NAME and $INPUT_FILES.
      default_input:
        name: "{{ input.name }}"
        files: "{{ steps.count.output.json }}"
      spec:
        type: deterministic
        action: local_shell
        config:
          script: |
            echo "Hello, $INPUT_NAME. Files in this folder: $INPUT_FILES"
