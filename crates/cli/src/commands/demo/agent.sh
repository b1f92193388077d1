#!/bin/sh
# Plays the agent in `rondo demo`. It uses nothing but the shell, and calls no model.
# shellcheck disable=SC2016 # It writes scripts, whose expansions must stay as they are.
set -e
read -r envelope || true

answer() {
  usage='{"input_tokens": 0, "output_tokens": 0, "cost_usd": 0}'
  echo "{\"schemaVersion\": 1, \"status\": \"success\", \"result\": $1, \"usage\": $usage}"
}

# The first draft has the old bug. The second is written only once the check's failure has come back.
write_days() {
  case $envelope in
    *'days.sh says 366'*)
      echo 'if [ "$(sh leap.sh "$1")" = leap ]; then echo 366; else echo 365; fi' > days.sh
      answer '{"final_message": "days.sh now asks leap.sh."}'
      ;;
    *)
      echo 'echo $((365 + ($1 % 4 == 0)))' > days.sh
      answer '{"final_message": "Added days.sh."}'
      ;;
  esac
}

# The first two tasks add a line at the same place, so they conflict.
implement() {
  case $ORBIT_TASK_ID in
    TASK-1) echo '- `sh leap.sh YEAR` says whether YEAR is a leap year.' >> README.md ;;
    TASK-2) echo '- `sh days.sh YEAR` counts the days of YEAR.' >> README.md ;;
    *) echo 'echo $(($(sh days.sh "$1") - 337))' > february.sh ;;
  esac
  answer '{"summary": "Done."}'
}

keep_both_sides() {
  merged=$(while IFS= read -r line; do
    case $line in
      '<<<<<<<'* | '|||||||'* | '=======' | '>>>>>>>'*) ;;
      *) echo "$line" ;;
    esac
  done < README.md)
  echo "$merged" > README.md
  answer '{"summary": "Kept both lines."}'
}

case $RONDO_STEP in
  *@recovery) keep_both_sides ;;
  */review) answer '{"approved": true, "findings": []}' ;;
  */implement) implement ;;
  *) write_days ;;
esac
