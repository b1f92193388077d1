#!/bin/sh
status=0
expect() {
  answer=$(sh "$1" "$2")
  if [ "$answer" = "$3" ]; then
    echo "ok    $2 $4"
  else
    echo "FAIL  $2 $4, but $1 says $answer"
    status=1
  fi
}
expect leap.sh 2023 common "is a common year"
expect leap.sh 2024 leap "is a leap year"
expect leap.sh 1900 common "is a common year"
expect leap.sh 2000 leap "is a leap year"
if [ -e days.sh ]; then expect days.sh 1900 365 "has 365 days"; fi
if [ -e february.sh ]; then expect february.sh 2000 29 "has 29 days in February"; fi
exit $status
