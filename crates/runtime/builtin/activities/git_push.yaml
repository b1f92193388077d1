schemaVersion: 2
kind: Activity
metadata:
  name: git_push
spec:
  type: deterministic
  description: Check a branch in a clean folder and push it, unless the remote already has it.
  action: git_push
  input_schema_json:
    type: object
    properties:
      workspace_path: {type: string, description: "The worktree to work in. Default: the run's own, else the checkout."}
      branch: {type: string, description: "Default: the one that is checked out."}
      rewrite_performed: {type: boolean, description: "Whether a rebase has rewritten it."}
      rewrite_head_before: {type: string, description: "Where it was before the rebase."}
      expected_remote_sha: {type: [string, "null"], description: "The one commit that the push may replace after a rebase."}
      skip_check: {type: boolean, description: "Push it unchecked."}
      check_timeout_seconds: {type: integer, minimum: 1, description: "A check that takes longer has failed. Default: 3600."}
  output_schema_json:
    type: object
    properties:
      phase: {type: string}
      decision: {type: string}
      branch: {type: string}
      local_sha: {type: string}
      remote_sha_before: {type: [string, "null"]}
      force_with_lease: {type: boolean}
      check: {type: [object, "null"], description: "What it passed: `command`, `commit`, `tree`, `flaky` and `base_was_red`."}
