# yaml-language-server: $schema=../../schemas/job.json
# Run it with `rondo run explain --input path=src`. It needs an agent CLI; `rondo doctor` looks for one.
description: Have an agent explain a part of this repository, without changing it.
default_input:
  path: .
steps:
  - id: explain
    agent: Read the path named in the input, and explain in a few paragraphs what the code there does.
    fsProfile: reviewer
