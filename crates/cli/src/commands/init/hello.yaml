# yaml-language-server: $schema=../../schemas/job.json
# Run it with `rondo run hello`, or `rondo run hello --input name=Ada`. It needs no agent.
description: Greet someone, and count the files in this folder.
default_input:
  name: world
steps:
  - id: count
    run: ls | wc -l
  - id: greet
    # A script reads these as $INPUT_NAME and $INPUT_FILES.
    default_input:
      name: "{{ input.name }}"
      files: "{{ steps.count.output.stdout | trim }}"
    run: |
      echo "Hello, $INPUT_NAME. Files in this folder: $INPUT_FILES"
