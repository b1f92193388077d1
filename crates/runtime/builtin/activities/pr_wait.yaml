schemaVersion: 2
kind: Activity
metadata:
  name: pr_wait
spec:
  type: deterministic
  description: Wait until a pull request needs work, is green, or has been merged.
  action: pr_wait
  input_schema_json:
    type: object
    properties:
      workspace_path: {type: string, description: "The worktree to work in. Default: the run's own."}
      pr_number: {type: [string, integer, "null"], description: "Default: the pull request from the step's branch."}
      until: {type: string, enum: [green, merged], description: "`green` (default) leaves the merge to a person."}
      method: {type: string, enum: [squash, merge, rebase], description: "Default: the workspace's, else the first that is allowed."}
      round: {type: integer, minimum: 0, description: "How often it has gone back already, for people to see."}
      has_work: {type: boolean, description: "Whether to end at once with `needs_agent`, for work that the run brings itself."}
      tried: {type: array, items: {type: string}, description: "The `work_keys` that an agent has had. It fails if it finds only those."}
      tried_summary: {type: string, description: "What that agent said, for the failure's message."}
      mends_base: {type: boolean, description: "Whether failures that the base has too are the change's to mend."}
      check_timeout_seconds: {type: integer, minimum: 1, description: "A check that takes longer has failed. Default: 3600."}
  output_schema_json:
    type: object
    properties:
      outcome: {type: string, enum: [work, green, merged]}
      done: {type: boolean, description: "False for `work`."}
      merged: {type: boolean}
      pr_number: {type: string}
      pr_url: {type: string}
      head_sha: {type: string, description: "The commit that all this is about. The step's branch is on it."}
      merge_sha: {type: [string, "null"], description: "Once it is merged: the commit that the base moved to."}
      needs_agent: {type: boolean, description: "Whether there are `failed_checks` or `feedback`, or `has_work` was set."}
      needs_review: {type: boolean, description: "Whether what is pushed next would be merged with no person's approval."}
      update_base: {type: boolean, description: "Whether the next push must take in the base."}
      work_keys: {type: array, description: "A name for each failed check and each entry of feedback at this commit."}
      failed_checks: {type: array, description: "Each with `name`, `url` and `log`."}
      feedback: {type: array, description: "What has had no reply, each with `id`, `url`, `file`, `line` and `comments`."}
