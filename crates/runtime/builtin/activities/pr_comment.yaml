schemaVersion: 2
kind: Activity
metadata:
  name: pr_comment
spec:
  type: deterministic
  description: Comment on a pull request, or reply to its reviewers, once.
  action: pr_comment
  input_schema_json:
    type: object
    properties:
      workspace_path: {type: string}
      pr_number: {type: [string, integer, "null"], description: "Default: the pull request from the step's branch."}
      body: {type: string, description: "A comment, which is posted as it is."}
      feedback: {type: array, description: "What `pr_wait` gave."}
      replies: {type: array, description: "Each with the `id` of an entry of `feedback`, and its `text`."}
      commit: {type: [string, "null"], description: "The commit that the replies are about."}
  output_schema_json:
    type: object
    properties:
      pr_number: {type: string}
      posted: {type: integer, description: "How many comments this launch has posted."}
      unanswered: {type: array, items: {type: string}, description: "The ids in `feedback` that had no reply."}
