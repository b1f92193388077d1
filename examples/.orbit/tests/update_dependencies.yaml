name: merges after a repair and an approval
job: update_dependencies
replies:
  update: {output: {stdout: " M Cargo.lock"}}
  check: [{fail: does not compile}, {}]
  check/@recovery: {output: {final_message: Followed the renamed function}}
  sign_off: {decision: approve, after_seconds: 21600}
  commit: {}
  merge: {output: {merged: true}}
  clean_up: {}
expect:
  output: {merged: true}
  steps:
    check/@recovery: {input: {error_message: does not compile}}
---
name: merges nothing that was rejected
job: update_dependencies
replies:
  update: {output: {stdout: " M Cargo.lock"}}
  check: {}
  sign_off: {decision: reject, comment: Not before the release}
expect:
  status: failed
  error: Not before the release
  ran: [update, check, sign_off]
---
name: gives way to the next night when nobody decides
job: update_dependencies
replies:
  update: {output: {stdout: " M Cargo.lock"}}
  check: {}
  sign_off: {decision: none}
expect:
  status: failed
  error: nobody decided in time
---
name: asks nobody when all is up to date
job: update_dependencies
replies:
  update: {output: {stdout: ""}}
  clean_up: {}
expect:
  ran: [update, clean_up]
  output: {merged: false}
