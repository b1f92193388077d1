name: applies only the aggregator's plan
job: roundtable
input: {prompt: Speed up the search}
replies:
  roundtable/propose-engineer: {output: {idea: Cache the results}}
  roundtable/propose-architect: {output: {idea: Add an index}}
  roundtable/plan: {output: {changed_files: [schema.sql], result: Added an index}}
expect:
  output: {result: Added an index, changed_files: [schema.sql], iterations: 1}
---
name: a resume pays only for the proposal that failed
job: roundtable
input: {prompt: Speed up the search}
resumes: 1
replies:
  roundtable/propose-engineer: [{output: {idea: Cache the results}}]
  roundtable/propose-architect: [{fail: overloaded}, {output: {idea: Add an index}}]
  roundtable/plan: {output: {changed_files: [schema.sql]}}
