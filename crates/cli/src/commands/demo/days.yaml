description: Have an agent work until the check passes, and land its change.
default_input:
  prompt: Add days.sh, which counts the days of a year
steps:
  - id: write
    agent: Do what the prompt says.
    until: sh check.sh
  # Stands for slow work. It lasts until the demo has killed Rondo's process and made the file that `release` names.
  - id: slow
    when: "{{ input.release is defined }}"
    timeout_seconds: 60
    run: until [ -e "$INPUT_RELEASE" ]; do sleep 0.1 2>/dev/null || true; done
  - id: land
    target: activity:land
