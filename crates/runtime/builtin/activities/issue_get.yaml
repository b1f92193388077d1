schemaVersion: 2
kind: Activity
metadata:
  name: issue_get
spec:
  type: deterministic
  description: Read an issue, as far as people with write permission have written it or vouched for it.
  action: issue_get
  input_schema_json:
    type: object
    required: [issue]
    properties:
      issue: {type: [integer, string], description: "Its number or its address."}
      label: {type: string, description: "It must have got this label from somebody with write permission. A stranger's text needs one."}
  output_schema_json:
    type: object
    properties:
      number: {type: integer}
      url: {type: string}
      is_open: {type: boolean}
      title: {type: string}
      body: {type: string}
      comments: {type: array, description: "Those of trusted accounts, each with `author` and `text`."}
      vouched_by: {type: string, description: "Who labelled it, or else wrote it."}
