#!/bin/sh
# Runs rustc with the coverage counters that guide libFuzzer. A build script is not linked with it, and gets none.
case ${CARGO_CRATE_NAME:-} in build_script_*) exec "$@" ;; esac
exec "$@" -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table
