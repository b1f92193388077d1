#!/bin/sh
status=0
expect() {
  answer=$(sh leap.sh "$1")
  if [ "$answer" = "$2" ]; then
    echo "ok    $1 is a $2 year"
  else
    echo "FAIL  $1 is a $2 year, but leap.sh says $answer"
    status=1
  fi
}
expect 2023 common
expect 2024 leap
expect 1900 common
expect 2000 leap
exit $status
