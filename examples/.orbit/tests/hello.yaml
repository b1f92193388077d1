name: adds up the counts
job: hello
input: {name: Ada, folders: [src, docs]}
replies:
  measure[0]/count: {output: {json: 5}}
  measure[1]/count: {output: {json: 2}}
  greet: {output: {stdout: Hello}}
expect:
  output: Hello
  steps:
    greet: {input: {name: Ada, files: 7}}
