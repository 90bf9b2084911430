#!/bin/sh
# Wraps rustc with the coverage flags that cargo-fuzz passes. As RUSTC_WORKSPACE_WRAPPER it reaches
# only this workspace's crates, so the dependencies of an ordinary build are reused.
exec "$@" -Cpasses=sancov-module \
  -Cllvm-args=-sanitizer-coverage-level=4 \
  -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
  -Cllvm-args=-sanitizer-coverage-pc-table \
  -Cllvm-args=-sanitizer-coverage-trace-compares
