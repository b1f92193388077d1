schemaVersion: 1
name: nightly-dependencies
description: Have a tested update waiting for approval each morning.
trigger:
  cron: "0 3 * * *"
  missed_run: catch_up_once
target: job:update_dependencies
